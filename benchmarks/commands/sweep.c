/* Contiguous copies beside the raw call on the same kinds of memory: across sizes in the sweep, and
 * across pairs of places in the overview. */
#include <stdio.h>

#include "cli/report.h"
#include "commands.h"
#include "measure/advice.h"
#include "measure/trial.h"

enum { STEP = 4, LATENCY_BYTES = 4 };

static result time_bytes(const options *given, traffic flow, int64_t bytes, double budget_ms) {
  /* The widest elements are the quickest to draw and check, and all copy alike. */
  weir_dtype dtype = bytes % 8 == 0 ? WEIR_UINT64 : bytes % 4 == 0 ? WEIR_UINT32 : WEIR_UINT8;
  label shape = label_of("%lld", (long long)(bytes / width_of(dtype)));
  copy_spec spec = {.flow = flow, .dtype = dtype, .shape = shape.text, .floor = FLOOR_SAME_CALLS};
  result row = {.name = label_of("%s %s", traffic_name(&flow).text, size_label(bytes).text)};
  trial_run(&spec, sampling_of(given, bytes > 256 * MIB ? 3 : 9, budget_ms), &row);
  return row;
}

/* A GPU that beats its PCIe link reaches the host by another, as in a Grace Hopper machine. */
static label share_of_link(traffic flow, double gb_per_s) {
  const double most = link_rate(this_machine()->link);
  const bool crosses =
      is_gpu(flow.from) != is_gpu(flow.to) && flow.from.device + flow.to.device == 0;
  return crosses && gb_per_s <= most ? label_of("%.0f%%", 100 * gb_per_s / most) : (label){""};
}

static void overview_pair(const options *given, traffic flow, int64_t bytes) {
  result large = time_bytes(given, flow, bytes, 200);
  result small = time_bytes(given, flow, LATENCY_BYTES, 50);
  report_quietly(&large);
  report_quietly(&small);
  label name = traffic_name(&flow);
  if (large.status != WEIR_OK || small.status != WEIR_OK) {
    report_text("%-17s %s", name.text, large.status != WEIR_OK ? large.reason : small.reason);
    return;
  }
  label both = label_of("  read+write %.1f GB/s", rate(large.read_write, large.weir.ms));
  report_text("%-17s %8.1f %8.1f %8s %11s %9s%s%s", name.text, rate(large.bytes, large.weir.ms),
              rate(large.bytes, large.floor.ms),
              share_of_link(flow, rate(large.bytes, large.weir.ms)).text,
              time_label(small.weir.ms).text, time_label(small.floor.ms).text,
              large.read_write ? both.text : "", large.in_cache ? "  fits cache" : "");
}

weir_status run_overview(const options *given) {
  const weir_place places[] = {weir_cpu(), weir_pinned(), weir_cuda(0), weir_cuda(1)};
  const int gpus = weir_device_count(), count = gpus ? 2 + (int)smaller(gpus, 2) : 1;
  const int64_t bytes = or_default(given->size, 256 * MIB);
  report_text("%35s %30s", label_of("GB/s at %s", size_label(bytes).text).text, "latency at 4 B");
  report_text("%26s %8s %8s %11s %9s", "weir", "raw", gpus ? "of link" : "", "weir", "raw");
  for (int pair = 0; pair < count * count; pair++) {
    traffic flow = {.from = places[pair / count], .to = places[pair % count]};
    report_progress(pair, count * count, traffic_name(&flow).text);
    overview_pair(given, flow, bytes);
  }
  report_text("\nMedians, from the call until the data has arrived. GB/s is payload, in 10^9 bytes."
              "\n\"cpu\" is pageable memory. \"raw\" is cudaMemcpyAsync, or memcpy between host "
              "places.\nPacket headers take a part of the link, so 75 to 90%% of it is normal for "
              "a large copy.\nFor your own copies, see 'weir-bench --help'.");
  return WEIR_OK;
}

typedef struct sweep {
  const options *given;
  int64_t min, max;
  int done, total;
} sweep;

static traffic traffic_between(const options *given, weir_place from, weir_place to) {
  int channels = (int)or_default(given->contexts, 1) * (given->both_ways ? 2 : 1);
  return (traffic){.from = from, .to = to, .channels = channels, .both_ways = given->both_ways};
}

/* The last step is cut short so that it lands on the largest size. */
static int64_t next_size(const sweep *run, int64_t bytes) {
  return bytes == run->max ? 0 : smaller(bytes * STEP, run->max);
}

static void sweep_route(sweep *run, weir_place from, weir_place to) {
  const traffic flow = traffic_between(run->given, from, to);
  for (int64_t bytes = run->min; bytes; bytes = next_size(run, bytes)) {
    report_progress(run->done++, run->total, traffic_name(&flow).text);
    result row = time_bytes(run->given, flow, bytes, is_disturbed(run->given) ? 400 : 20);
    label route = traffic_name(&flow);
    row.group = route.text;
    report_row(&row);
    if (row.status != WEIR_OK) return;
  }
}

static void device_matrix(const sweep *run, int gpus) {
  const int64_t bytes = larger(run->min, smaller(run->max, 256 * MIB));
  report_text("\nGB/s at %s as weir/raw, from each row's GPU to each column's:",
              size_label(bytes).text);
  for (int from = 0; from < gpus; from++) {
    char line[20 * (WEIR_MAX_DEVICES + 1)];
    int used = snprintf(line, sizeof line, "cuda:%-3d", from);
    for (int to = 0; to < gpus; to++) {
      traffic flow = traffic_between(run->given, weir_cuda(from), weir_cuda(to));
      report_progress(from * gpus + to, gpus * gpus, traffic_name(&flow).text);
      result row = time_bytes(run->given, flow, bytes, 20);
      row.group = "matrix";
      report_quietly(&row);
      label cell = row.status != WEIR_OK ? label_of("not run")
                                         : label_of("%.1f/%.1f", rate(row.bytes, row.weir.ms),
                                                    rate(row.bytes, row.floor.ms));
      used += snprintf(line + used, sizeof line - (size_t)used, " %15.18s", cell.text);
    }
    report_text("%s", line);
  }
}

static void sweep_main_routes(sweep *run) {
  const weir_place cpu = weir_cpu(), pinned = weir_pinned(), gpu = weir_cuda(0);
  const weir_place routes[][2] = {{pinned, gpu}, {cpu, gpu},    {gpu, gpu},
                                  {cpu, cpu},    {gpu, pinned}, {gpu, cpu}};
  /* The last two are the first two reversed. */
  const int count = COUNT_OF(routes) - (run->given->both_ways ? 2 : 0);
  run->total *= count;
  for (int i = 0; i < count; i++) sweep_route(run, routes[i][0], routes[i][1]);
  if (weir_device_count() > 1) device_matrix(run, weir_device_count());
}

/* A side that wasn't named is every kind of place that the machine has. */
static weir_status chosen_places(const place_list *named, place_list *out) {
  const place_list every = {weir_device_count() ? 3 : 1, {weir_cpu(), weir_pinned(), weir_cuda(0)}};
  *out = named->count ? *named : every;
  for (int i = 0; i < out->count; i++) TRY(weir_place_check(out->places[i]));
  return WEIR_OK;
}

static weir_status sweep_chosen_routes(sweep *run) {
  place_list from, to;
  TRY(chosen_places(&run->given->from, &from));
  TRY(chosen_places(&run->given->to, &to));
  run->total *= from.count * to.count;
  for (int i = 0; i < from.count; i++)
    for (int j = 0; j < to.count; j++) sweep_route(run, from.places[i], to.places[j]);
  return WEIR_OK;
}

weir_status run_sweep(const options *given) {
  sweep run = {.given = given, .max = or_default(given->max, larger(4 * GIB, given->min))};
  run.min = or_default(given->min, smaller(4, run.max));
  if (run.min > run.max)
    return weir_fail(WEIR_ERROR_INVALID, "--min (%s) is above --max (%s)", size_label(run.min).text,
                     size_label(run.max).text);
  for (int64_t bytes = run.min; bytes; bytes = next_size(&run, bytes)) run.total++;
  if (given->from.count || given->to.count) return sweep_chosen_routes(&run);
  sweep_main_routes(&run);
  return WEIR_OK;
}
