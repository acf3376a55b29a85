/* Sets up one described copy, times it beside its floor, and verifies its result. */
#include "trial.h"

#include <stdlib.h>

#include "load.h"
#include "machine.h"
#include "operand.h"
#include "processes.h"
#include "source_file.h"
#include "streaming.h"
#include "team.h"

/* Long enough for weir's threads to stop spinning, so that a floor on all cores has them all. */
enum { HOST_PAUSE_MS = 3 };

typedef struct trial {
  copy_spec spec; /* with its defaults filled in */
  operand *srcs, *dsts;
  weir_copy_pair *pairs;
  weir_context *contexts[MAX_CHANNELS];
  source_file file;
  bool is_cold;  /* the sources are pieces of `cold`, and new ones for each sample */
  bool checking; /* this run's result will be verified */
  cold_memory cold;
  baseline floor;
} trial;

static values data_of(const trial *run, int index) {
  const copy_spec *spec = &run->spec;
  return (values){(uint64_t)index + 1, spec->dtype, spec->dtype != spec->to_dtype};
}

static weir_status describe_tensors(trial *run) {
  const copy_spec *spec = &run->spec;
  layout view;
  TRY(layout_parse(spec->shape, spec->slice, spec->permute,
                   spec->scatter ? spec->to_offset : spec->offset, &view));
  layout dense =
      layout_dense(view.rank, view.shape, spec->scatter ? spec->offset : spec->to_offset);
  for (int i = 0; i < spec->flow.count; i++) {
    bool back = traffic_goes_back(&spec->flow, i % spec->flow.channels);
    run->srcs[i] = (operand){.place = back ? spec->flow.to : spec->flow.from,
                             .dtype = spec->dtype,
                             .layout = spec->scatter ? dense : view};
    run->dsts[i] = (operand){.place = back ? spec->flow.from : spec->flow.to,
                             .dtype = spec->to_dtype,
                             .layout = spec->scatter ? view : dense};
  }
  return WEIR_OK;
}

static weir_status create_source(trial *run, int index) {
  operand *src = &run->srcs[index];
  if (run->spec.from_file)
    return source_file_append(&run->file, data_of(run, index), src->layout.extent);
  if (run->is_cold) return WEIR_OK;
  TRY(operand_allocate(src));
  return operand_fill(src, data_of(run, index));
}

static void list_pairs(trial *run) {
  for (int i = 0; i < run->spec.flow.count; i++)
    run->pairs[i] = (weir_copy_pair){run->dsts[i].view, run->srcs[i].view, run->dsts[i].place};
}

static weir_status set_up(trial *run) {
  const traffic *flow = &run->spec.flow;
  TRY(describe_tensors(run));
  TRY(weir_place_check(flow->from));
  TRY(weir_place_check(flow->to));
  for (int channel = 0; channel < flow->channels; channel++)
    TRY(weir_context_create(traffic_driver(flow, channel), &run->contexts[channel]));
  for (int i = 0; i < flow->count; i++) {
    TRY(create_source(run, i));
    if (flow->fresh) continue;
    TRY(operand_allocate(&run->dsts[i]));
    /* Pages count as used only once touched, and the next allocation asks what is free. */
    if (is_pageable(run->dsts[i].place)) TRY(operand_poison(&run->dsts[i]));
  }
  list_pairs(run);
  if (!run->is_cold) return WEIR_OK;
  /* The floor reads pieces too, and they are larger if the copy widens. */
  const int64_t largest = round_up(larger(operand_bytes(run->srcs), operand_bytes(run->dsts)), 256);
  return cold_create(data_of(run, 0), largest * flow->count, &run->cold);
}

static weir_status renew_sources(trial *run) {
  const int count = run->spec.flow.count;
  for (int i = 0; i < count; i++) operand_release(&run->srcs[i]);
  const int64_t bytes = operand_bytes(run->srcs);
  if (!run->is_cold) TRY(source_file_reopen(&run->file));
  char *data = run->is_cold ? cold_next(&run->cold, count * bytes) : run->file.pages;
  for (int i = 0; i < count; i++, data += bytes) {
    if (run->is_cold && run->checking) values_fill(data_of(run, i), data, run->srcs->layout.extent);
    TRY(operand_wrap(&run->srcs[i], data));
  }
  return WEIR_OK;
}

static weir_status renew_destinations(trial *run) {
  for (operand *dst = run->dsts; dst < run->dsts + run->spec.flow.count; dst++) {
    operand_release(dst);
    TRY(weir_tensor_create(dst->dtype, &dst->view));
  }
  return weir_memory_trim(run->spec.flow.to);
}

static weir_status renew(void *state) {
  trial *run = state;
  if (run->spec.from_file || run->is_cold) TRY(renew_sources(run));
  if (run->spec.flow.fresh) TRY(renew_destinations(run));
  list_pairs(run);
  return WEIR_OK;
}

/* A copy into pageable memory is complete when the call returns, so it needs no wait. */
static weir_status await_channel(const trial *run, int channel) {
  if (is_pageable(run->pairs[channel].place)) return WEIR_OK;
  return weir_context_synchronize(run->contexts[channel]);
}

static weir_status issue_channel(void *state, int channel) {
  const trial *run = state;
  const traffic *flow = &run->spec.flow;
  for (int i = channel; i < flow->count; i += flow->channels) {
    const weir_copy_pair *pair = &run->pairs[i];
    TRY(weir_tensor_copy_from(pair->dst, pair->src, pair->place, run->contexts[channel]));
    if (flow->await_each) TRY(await_channel(run, channel));
  }
  return WEIR_OK;
}

static weir_status issue(void *state) {
  const trial *run = state;
  const traffic *flow = &run->spec.flow;
  if (run->spec.batch)
    return weir_tensor_copy_many(run->pairs, (size_t)flow->count, run->contexts[0]);
  return team_channels(flow->channels, traffic_blocks(flow), issue_channel, state);
}

static weir_status finish(void *state) {
  const trial *run = state;
  for (int channel = 0; channel < run->spec.flow.channels; channel++)
    TRY(await_channel(run, channel));
  return WEIR_OK;
}

static int64_t view_bytes(const operand *tensor) {
  return layout_numel(&tensor->layout) * width_of(tensor->dtype);
}

/* The bytes that the floor moves for one tensor, as FLOOR_HARDWARE defines them. */
static int64_t payload(const operand *src, const operand *dst) {
  if (is_gpu(src->place) != is_gpu(dst->place)) return view_bytes(is_gpu(src->place) ? dst : src);
  if (is_gpu(src->place)) return (view_bytes(src) + view_bytes(dst)) / 2;
  return larger(view_bytes(src), view_bytes(dst));
}

static baseline plan_floor(const trial *run, floor_kind kind) {
  baseline base = {.flow = run->spec.flow, .bytes = payload(run->srcs, run->dsts)};
  traffic *flow = &base.flow;
  bool on_host = !is_gpu(flow->from) && !is_gpu(flow->to);
  if (kind == FLOOR_SAME_CALLS) return base;
  flow->fresh = false;
  if (!on_host && is_pageable(flow->from)) flow->from = weir_pinned();
  if (!on_host && is_pageable(flow->to)) flow->to = weir_pinned();
  if (kind == FLOOR_HARDWARE) {
    base.bytes *= flow->count;
    base.all_cores = on_host;
    flow->count = flow->channels = 1;
  }
  return base;
}

static weir_status time_beside_floor(trial *run, const contender *ours, sampling how, result *row) {
  contender all[3] = {*ours};
  timing times[3];
  int count = 2;
  run->floor = plan_floor(run, run->spec.floor);
  if (run->is_cold && is_pageable(run->floor.flow.from)) run->floor.cold = &run->cold;
  row->floor_name = baseline_name(&run->floor);
  TRY(baseline_start(&run->floor, &all[1]));
  if (run->floor.all_cores && streaming_is_available())
    all[count++] = baseline_streaming(&run->floor);
  if (run->floor.all_cores && how.pause_ms == 0) how.pause_ms = HOST_PAUSE_MS;
  TRY(measure(all, count, how, times));
  baseline_release(&run->floor);
  row->weir = times[0];
  row->floor = times[count - 1].ms < times[1].ms ? times[count - 1] : times[1];
  return WEIR_OK;
}

/* The runtime's pageable copy takes no turns with the others, since it would change what they find
 * in the caches. */
static weir_status time_runtime(trial *run, result *row) {
  contender runtime;
  timing time;
  run->floor = plan_floor(run, FLOOR_SAME_CALLS);
  TRY(baseline_start(&run->floor, &runtime));
  TRY(measure(&runtime, 1, (sampling){.at_least = 5, .budget_ms = 50}, &time));
  baseline_release(&run->floor);
  row->runtime_ms = time.ms;
  return WEIR_OK;
}

static weir_status verify(trial *run, const contender *ours, result *row) {
  const traffic *flow = &run->spec.flow;
  for (int i = 0; i < flow->count && !flow->fresh; i++) TRY(operand_poison(&run->dsts[i]));
  run->checking = true;
  TRY(load_resume());
  TRY(load_suspend(run_once(ours)));
  double wrong = 0;
  for (int i = 0; i < flow->count; i++) {
    operand *dst = &run->dsts[i];
    void *storage;
    if (flow->fresh) dst->storage = weir_tensor_retain(dst->view);
    TRY(operand_open(dst, true, &storage));
    wrong +=
        !values_match(data_of(run, i), &run->srcs[i].layout, storage, dst->dtype, &dst->layout);
    TRY(operand_close(dst, false));
  }
  TRY(processes_sum(&wrong));
  row->verified = wrong == 0;
  return WEIR_OK;
}

static bool fits_cache(weir_place place, int64_t bytes) {
  return bytes <= (is_gpu(place) ? this_machine()->gpu.cache_bytes : this_machine()->cache_bytes);
}

static weir_status describe_result(const trial *run, result *row) {
  const traffic *flow = &run->spec.flow;
  int64_t read = view_bytes(run->srcs) * flow->count, written = view_bytes(run->dsts) * flow->count;
  bool one_memory = is_gpu(flow->from) ? weir_place_equal(flow->from, flow->to) : !is_gpu(flow->to);
  row->bytes = payload(run->srcs, run->dsts) * flow->count;
  row->read_write = one_memory && is_gpu(flow->to) ? read + written : 0;
  row->in_cache = one_memory ? fits_cache(flow->to, read + written)
                             : fits_cache(flow->from, read) || fits_cache(flow->to, written);
  if (run->is_cold) row->in_cache = false;
  if (is_gpu(traffic_driver(flow, 0))) {
    weir_memory_stats stats = {.size = sizeof stats};
    TRY(weir_memory_get_stats(weir_pinned(), &stats));
    row->staging_bytes = (int64_t)stats.staging;
  }
  row->plan.size = sizeof row->plan;
  return weir_tensor_copy_explain(run->pairs->dst, run->pairs->src, run->pairs->place,
                                  run->contexts[0], &row->plan);
}

static weir_status conduct(trial *run, sampling how, result *row) {
  const traffic *flow = &run->spec.flow;
  run->is_cold = how.cold && is_pageable(flow->from) && !run->spec.from_file;
  bool renews = run->is_cold || run->spec.from_file || run->spec.flow.fresh;
  const contender ours = {renews ? renew : NULL, issue, finish, run};
  TRY(set_up(run));
  TRY(time_beside_floor(run, &ours, how, row));
  if (run->spec.time_runtime && !load_in_use() && !how.in_runs && !how.cold)
    TRY(time_runtime(run, row));
  TRY(verify(run, &ours, row));
  return describe_result(run, row);
}

void trial_run(const copy_spec *spec, sampling how, result *row) {
  trial run = {.spec = *spec};
  traffic *flow = &run.spec.flow;
  if (!spec->dtype) run.spec.dtype = WEIR_FLOAT32;
  if (!spec->to_dtype) run.spec.to_dtype = run.spec.dtype;
  if (!flow->channels) flow->channels = 1;
  if (!flow->count) flow->count = flow->channels;
  run.srcs = allocate((size_t)flow->count, sizeof *run.srcs);
  run.dsts = allocate((size_t)flow->count, sizeof *run.dsts);
  run.pairs = allocate((size_t)flow->count, sizeof *run.pairs);

  result_conclude(row, conduct(&run, how, row));

  baseline_release(&run.floor);
  for (int i = 0; i < flow->count; i++) {
    operand_release(&run.srcs[i]);
    operand_release(&run.dsts[i]);
  }
  for (int channel = 0; channel < flow->channels; channel++)
    weir_context_release(run.contexts[channel]);
  source_file_release(&run.file);
  block_give(&run.cold.memory);
  free(run.srcs);
  free(run.dsts);
  free(run.pairs);
}
