/* One copy that the user describes. */
#include "commands.h"
#include "report.h"
#include "trial.h"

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

weir_status run_copy(const options *given) {
  copy_spec spec = {.flow.count = (int)given->count,
                    .dtype = given->dtype ? given->dtype : WEIR_FLOAT32,
                    .to_dtype = given->to_dtype,
                    .slice = given->slice,
                    .permute = given->permute,
                    .offset = given->offset,
                    .to_offset = given->to_offset,
                    .scatter = given->scatter,
                    .batch = given->count > 1};
  traffic *flow = &spec.flow;
  label flat;
  TRY(shape_from_size(given, spec.dtype, &flat));
  spec.shape = given->shape ? given->shape : flat.text;
  TRY(one_place("--from", &given->from, weir_cpu(), &flow->from));
  TRY(one_place("--to", &given->to, weir_device_count() ? weir_cuda(0) : weir_cpu(), &flow->to));
  bool plain = !spec.slice && !spec.permute && (!spec.to_dtype || spec.to_dtype == spec.dtype);
  spec.time_runtime = plain && traffic_blocks(flow) && is_gpu(traffic_driver(flow, 0));

  result row = {.name = traffic_name(flow)};
  report_progress(0, 1, row.name.text);
  trial_run(&spec, sampling_of(given, 9, 300), &row);
  if (row.status != WEIR_OK) return weir_fail(row.status, "%s", row.reason);
  report_row(&row);
  explain(given, &row);
  return WEIR_OK;
}
