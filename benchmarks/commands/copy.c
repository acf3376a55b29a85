/* `weir-bench copy`: times one copy that the command line describes. */
#include "cli/report.h"
#include "commands.h"
#include "measure/trial.h"

static weir_status one_place(const char *option, const place_list *list, weir_place otherwise,
                             weir_place *out) {
  if (list->count > 1)
    return weir_fail(WEIR_ERROR_INVALID, "%s: copy takes one place; sweep takes several", option);
  *out = list->count ? list->places[0] : otherwise;
  return WEIR_OK;
}

static weir_status shape_from_size(const options *given, weir_dtype dtype, label *out) {
  int64_t bytes = or_default(given->size, 256 * MIB);
  if (given->shape && given->size)
    return weir_fail(WEIR_ERROR_INVALID, "give --shape or --size, not both");
  if (bytes % width_of(dtype) != 0)
    return weir_fail(WEIR_ERROR_INVALID, "--size: %lld bytes isn't a whole number of %s elements",
                     (long long)bytes, weir_dtype_name(dtype));
  *out = label_of("%lld", (long long)(bytes / width_of(dtype)));
  return WEIR_OK;
}

static void explain(const options *given, const result *row) {
  const weir_copy_explanation *plan = &row->plan;
  report_text("\nRoute:    %s, moved by %s; the call %s", plan->route, plan->engine,
              plan->blocks ? "waits for the data" : "only enqueues");
  report_text("Payload:  %s, with %s on the link%s", size_label(row->bytes).text,
              size_label(plan->link_bytes).text, given->count > 1 ? " for each tensor" : "");
  report_text("Staging:  %s of pinned slots", size_label(row->staging_bytes).text);
  report_text("Floor:    %s, at %.1f GB/s", row->floor_name.text, rate(row->bytes, row->floor.ms));
  report_text("Verified: %s, after %d samples", row->verified ? "yes" : "NO", row->weir.samples);
}

/* `flat` holds the text of the shape, if that comes from --size. */
static weir_status describe(const options *given, label *flat, copy_spec *out) {
  static const char *const floors[FLOOR_KINDS] = {"hardware", "calls", "pinned-calls"};
  *out = (copy_spec){
      .flow = {.count = (int)given->count, .await_each = given->await_each, .fresh = given->fresh},
      .dtype = given->dtype ? given->dtype : WEIR_FLOAT32,
      .to_dtype = given->to_dtype,
      .slice = given->slice,
      .permute = given->permute,
      .offset = given->offset,
      .to_offset = given->to_offset,
      .scatter = given->scatter,
      .batch = given->count > 1 && !given->one_by_one && !given->await_each,
      .from_file = given->from_file};
  traffic *flow = &out->flow;
  int floor = FLOOR_HARDWARE;
  if (given->floor) TRY(choose("floor", given->floor, floors, FLOOR_KINDS, &floor));
  out->floor = (floor_kind)floor;
  TRY(shape_from_size(given, out->dtype, flat));
  out->shape = given->shape ? given->shape : flat->text;
  TRY(one_place("--from", &given->from, weir_cpu(), &flow->from));
  TRY(one_place("--to", &given->to, weir_device_count() ? weir_cuda(0) : weir_cpu(), &flow->to));
  if (out->from_file && !is_pageable(flow->from))
    return weir_fail(WEIR_ERROR_INVALID, "--from-file needs --from cpu");
  if (flow->fresh && (!is_pageable(flow->to) || out->scatter || out->to_offset))
    return weir_fail(WEIR_ERROR_INVALID, "--fresh needs --to cpu, and no --scatter or --to-offset");
  bool plain = !out->slice && !out->permute && (!out->to_dtype || out->to_dtype == out->dtype);
  out->time_runtime = plain && !out->from_file && out->floor == FLOOR_HARDWARE &&
                      traffic_blocks(flow) && is_gpu(traffic_driver(flow, 0));
  return WEIR_OK;
}

void time_described_copy(const options *described, sampling how, result *row) {
  copy_spec spec;
  label flat;
  result_conclude(row, describe(described, &flat, &spec));
  if (row->status != WEIR_OK) return;
  if (!*row->name.text) row->name = traffic_name(&spec.flow);
  trial_run(&spec, how, row);
}

weir_status run_copy(const options *given) {
  result row = {0};
  report_progress(0, 1, "copy");
  time_described_copy(given, sampling_of(given, 9, is_disturbed(given) ? 900 : 300), &row);
  if (row.status != WEIR_OK) return weir_fail(row.status, "%s", row.reason);
  report_row(&row);
  if (!report_is_compact()) explain(given, &row);
  return WEIR_OK;
}
