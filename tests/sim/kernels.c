/* Work that moves data: DMA, the tests' kernels, and stand-ins for the CUDA copy kernels. */
#include <stdlib.h>
#include <string.h>

#include "copy/copy_kernels.h"
#include "state.h"

static void widen(sim_range *range, int64_t size, int64_t stride) {
  int64_t reach = (size - 1) * stride;
  if (reach < 0) range->start = (const char *)range->start + reach;
  range->bytes += (size_t)(reach < 0 ? -reach : reach);
}

sim_range sim_view_range(const weir_view *view, bool written) {
  size_t size = weir_dtype_size(view->dtype);
  sim_range range = {view->data, size, written};
  for (int i = 0; i < view->rank; i++)
    if (view->shape[i] == 0) return (sim_range){0};
  for (int i = 0; i < view->rank; i++)
    if (view->shape[i] > 1) widen(&range, view->shape[i], view->strides[i] * (int64_t)size);
  return range;
}

static void widen_by_shifts(sim_range *range, const weir_axis *axis, const weir_shifts *shifts,
                            int side) {
  int64_t low = INT64_MAX, high = INT64_MIN;
  for (int64_t i = 0; i < axis->size; i++) {
    int64_t at = i * axis->stride[side] + shifts->table[i * axis->entry_step[side]] * shifts->unit;
    low = weir_min(low, at);
    high = weir_max(high, at);
  }
  range->start = (const char *)range->start + low;
  range->bytes += (size_t)(high - low);
}

sim_range sim_loop_range(const weir_loop *loop, int operand) {
  sim_range range = {loop->data[operand], weir_dtype_size(loop->dtype[operand]),
                     operand == WEIR_DST};
  for (const weir_axis *axis = loop->axis; axis < loop->axis + loop->rank; axis++) {
    if (operand <= WEIR_SRC && axis->entry_step[operand])
      widen_by_shifts(&range, axis, &loop->shifts[operand], operand);
    else
      widen(&range, axis->size, axis->stride[operand]);
  }
  return range;
}

static void do_nothing(const void *args) { (void)args; }

static sim_kernel unless_lost(sim_kernel kernel, int device, const sim_range *ranges, int count) {
  for (int i = 0; i < count; i++)
    if ((ranges[i].written ? sim.loses_peer_writes : sim.loses_peer_reads) &&
        sim_is_on_peer(device, ranges[i]))
      return do_nothing;
  return kernel;
}

weir_status sim_launch(int device, void *stream, sim_kernel kernel, const void *args,
                       size_t args_size, const sim_range *ranges, int range_count) {
  SIM_CALL(SIM_LAUNCH, device);
  sim_work *work =
      sim_work_new(unless_lost(kernel, device, ranges, range_count), args, args_size, range_count);
  for (int i = 0; i < range_count; i++)
    work->accesses[i] = sim_access_new(device, ranges[i], false);
  return sim_submit(sim_stream_of(device, stream), work);
}

static void run_dma(const void *args) {
  const weir_dma *dma = args;
  for (size_t row = 0; row < dma->rows; row++) {
    char *dst = (char *)sim_backing(dma->dst) + row * dma->dst_pitch;
    const char *src = (char *)sim_backing(dma->src) + row * dma->src_pitch;
    SIM_REQUIRE(dst + dma->width <= src || src + dma->width <= dst,
                "a copy from %p to %p overlaps itself", dma->src, dma->dst);
    memcpy(dst, src, dma->width);
  }
}

static weir_status submit_dma(int device, void *stream, const weir_dma *dma, bool by_dma) {
  sim_range ranges[] = {{dma->dst, (dma->rows - 1) * dma->dst_pitch + dma->width, true},
                        {dma->src, (dma->rows - 1) * dma->src_pitch + dma->width, false}};
  sim_work *work = sim_work_new(unless_lost(run_dma, device, ranges, 2), dma, sizeof *dma, 2);
  for (int i = 0; i < 2; i++) work->accesses[i] = sim_access_new(device, ranges[i], by_dma);
  return sim_submit(sim_stream_of(device, stream), work);
}

static bool pitch_fits(size_t pitch, size_t width) { return width <= pitch && pitch <= INT32_MAX; }

weir_status sim_copy(int device, void *stream, const weir_dma *dma) {
  SIM_CALL(SIM_COPY, device);
  SIM_REQUIRE(dma->rows > 0, "a copy of no rows");
  SIM_REQUIRE(dma->rows == 1 || (pitch_fits(dma->dst_pitch, dma->width) &&
                                 pitch_fits(dma->src_pitch, dma->width)),
              "rows of %zu bytes can't have pitches %zu and %zu", dma->width, dma->dst_pitch,
              dma->src_pitch);
  SIM_REQUIRE(sim_backing(dma->dst) != dma->dst || sim_backing(dma->src) != dma->src,
              "a copy from host to host would block");
  return submit_dma(device, stream, dma, true);
}

typedef struct word {
  void *dst;
  uint32_t value;
  size_t bytes;
} word;

static void run_put(const void *args) {
  const word *put = args;
  memcpy(sim_backing(put->dst), &put->value, put->bytes);
}

weir_status sim_put(int device, void *stream, void *dst, uint32_t value, size_t bytes) {
  SIM_CALL(SIM_COPY, device);
  SIM_REQUIRE((bytes == 1 || bytes == 2 || bytes == 4) && (uintptr_t)dst % bytes == 0,
              "%zu bytes at %p are no word", bytes, dst);
  sim_work *work = sim_work_new(run_put, &(word){dst, value, bytes}, sizeof(word), 1);
  work->accesses[0] = sim_access_new(device, (sim_range){dst, bytes, true}, false);
  return sim_submit(sim_stream_of(device, stream), work);
}

/* An indexed side's `data` may lie outside its memory, so each side is found by its first byte. */
typedef struct queued_loop {
  weir_loop loop;
  const char *start[2];
  int carried_at[2]; /* A side whose shifts the GPU has no copy of starts at this entry. */
  int64_t carried[WEIR_CARRIED_SHIFT_BYTES / sizeof(int64_t)];
} queued_loop;

static void run_loop(const void *args) {
  const queued_loop *queued = args;
  weir_loop loop = queued->loop;
  for (int k = 0; k < 2; k++) {
    loop.data[k] = (char *)sim_backing(queued->start[k]) + (loop.data[k] - queued->start[k]);
    if (!loop.shifts[k].table) continue;
    loop.shifts[k].table = loop.shifts[k].to_gpu ? sim_backing(weir_shifts_on_gpu(&loop.shifts[k]))
                                                 : &queued->carried[queued->carried_at[k]];
  }
  weir_cpu_copy(&loop, WEIR_STORES_CACHED);
}

static weir_status submit_loop(const weir_launch_target *target, const weir_loop *loop,
                               int remote) {
  SIM_REQUIRE(remote >= -1 && remote <= WEIR_SRC, "operand %d can't be remote", remote);
  SIM_REQUIRE(loop->rank >= 1 && weir_loop_numel(loop) > 0, "a copy kernel got an empty loop");
  for (int i = 0; i < loop->rank; i++)
    SIM_REQUIRE(loop->axis[i].stride[WEIR_DST] > (i > 0 ? loop->axis[i - 1].stride[WEIR_DST] : 0),
                "a copy kernel got a loop that isn't simplified with the destination leading");
  sim_range ranges[4] = {sim_loop_range(loop, WEIR_DST), sim_loop_range(loop, WEIR_SRC)};
  queued_loop queued = {*loop, .start = {ranges[WEIR_DST].start, ranges[WEIR_SRC].start}};
  int count = 2, carried = 0;
  for (int k = 0; k < 2; k++) {
    if (!loop->shifts[k].table) continue;
    const weir_axis *axis = &loop->axis[weir_indexed_axis(loop, k)];
    if (!loop->shifts[k].to_gpu) {
      int size = (int)axis->size, first = axis->entry_step[k] < 0 ? size - 1 : 0;
      SIM_REQUIRE((carried + axis->size) * (int64_t)sizeof(int64_t) <= WEIR_CARRIED_SHIFT_BYTES,
                  "a launch can't carry so many shifts");
      memcpy(&queued.carried[carried], loop->shifts[k].table - first,
             (size_t)size * sizeof(int64_t));
      queued.carried_at[k] = carried + first;
      carried += size;
      continue;
    }
    ranges[count] = (sim_range){weir_shifts_on_gpu(&loop->shifts[k]), sizeof(int64_t), false};
    widen(&ranges[count++], axis->size, axis->entry_step[k] * (int64_t)sizeof(int64_t));
  }
  sim_work *work = sim_work_new(
      run_loop, &queued, offsetof(queued_loop, carried) + (size_t)carried * sizeof(int64_t), count);
  for (int i = 0; i < count; i++)
    work->accesses[i] = sim_access_new(target->device, ranges[i], false);
  return sim_submit(sim_stream_of(target->device, target->stream), work);
}

weir_status weir_cuda_copy(const weir_launch_target *target, const weir_loop *loop, int remote) {
  SIM_CALL(SIM_LAUNCH, target->device);
  return submit_loop(target, loop, remote);
}

/* It runs the last copy first, which exposes copies that depend on each other. */
static weir_status launch_list(const weir_launch_target *target, const weir_loop *loops, int count,
                               int pinned) {
  SIM_CALL(SIM_LAUNCH, target->device);
  for (int i = count - 1; i >= 0; i--) WEIR_TRY(submit_loop(target, &loops[i], pinned));
  return WEIR_OK;
}

weir_status weir_cuda_copy_many(const weir_launch_target *target, weir_next_loop next, void *state,
                                int pinned, bool spares_link) {
  (void)spares_link;
  enum { LIST = 1000 };
  weir_status status = WEIR_OK;
  for (weir_loop first; status == WEIR_OK && next(state, &first);) {
    weir_loop *loops = sim_zeroed(LIST * sizeof *loops);
    int count = 1;
    for (loops[0] = first; count < LIST && next(state, &loops[count]);) count++;
    status = launch_list(target, loops, count, pinned);
    free(loops);
  }
  return status;
}
