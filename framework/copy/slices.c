/* Splits an indexed copy into plain ones, where its consecutive indices make few or long slices. */
#include "indexed.h"
#include "layout/box.h"

/* A copy is split into slices if they are this few, or if they average these many bytes. */
#define FEW_SLICES 4
#define LINK_SLICE_BYTES (2 * WEIR_MIB)
#define LOCAL_SLICE_BYTES (16 * WEIR_MIB)

/* Slices whose rows are shorter than this would each pass over the same cache lines. */
#define SLICE_ROW_BYTES 512

/* Returns where the stretch of equal shifts that starts at `first` ends, along a side's axis. */
static int64_t stretch_end(const weir_loop *loop, int side, int64_t first) {
  const weir_axis *axis = &loop->axis[weir_indexed_axis(loop, side)];
  const int64_t *table = loop->shifts[side].table;
  int64_t end = first + 1, step = axis->entry_step[side];
  while (end < axis->size && table[end * step] == table[first * step]) end++;
  return end;
}

/* Counts a side's stretches, up to just over `most`, which it also gives for short rows. */
static int64_t count_stretches(const weir_loop *loop, int side, int64_t most) {
  if (!loop->shifts[side].table) return 1;
  int axis = weir_indexed_axis(loop, side);
  int64_t count = 0, row_bytes = weir_widest_size(loop);
  for (int64_t at = 0; at < loop->axis[axis].size && count <= most; count++)
    at = stretch_end(loop, side, at);
  for (int i = 0; i <= axis; i++) row_bytes *= loop->axis[i].size;
  return axis == loop->rank - 1 || row_bytes >= count * SLICE_ROW_BYTES ? count : most + 1;
}

static bool splitting_pays(const weir_plan *plan) {
  const weir_loop *loop = &plan->loop;
  if (!weir_loop_is_indexed(loop)) return false;
  int64_t bytes = weir_loop_numel(loop) * weir_widest_size(loop);
  int64_t most =
      weir_max(bytes / (plan->remote < 0 ? LOCAL_SLICE_BYTES : LINK_SLICE_BYTES), FEW_SLICES);
  int64_t dst = count_stretches(loop, WEIR_DST, most), src = count_stretches(loop, WEIR_SRC, most);
  bool is_grid =
      dst > 1 && src > 1 && weir_indexed_axis(loop, WEIR_DST) != weir_indexed_axis(loop, WEIR_SRC);
  return is_grid ? dst <= most / src : dst + src - 1 <= most;
}

static weir_status add_plan(weir_plan_list *list, const weir_plan *plan) {
  WEIR_TRY(WEIR_ARRAY_RESERVE(list, 1));
  list->items[list->count++] = *plan;
  return WEIR_OK;
}

static weir_status add_slices(weir_plan_list *list, const weir_plan *plan) {
  const weir_loop *loop = &plan->loop;
  if (!weir_loop_is_indexed(loop)) {
    WEIR_TRY(add_plan(list, plan));
    weir_plan_layout(&list->items[list->count - 1]);
    return WEIR_OK;
  }
  int side = loop->shifts[WEIR_DST].table ? WEIR_DST : WEIR_SRC,
      axis = weir_indexed_axis(loop, side);
  for (int64_t first = 0, end; first < loop->axis[axis].size; first = end) {
    end = stretch_end(loop, side, first);
    weir_plan slice = *plan;
    weir_loop_narrow(&slice.loop, axis, first, end - first);
    weir_loop_fold_shifts(&slice.loop, side);
    WEIR_TRY(add_slices(list, &slice));
  }
  return WEIR_OK;
}

weir_status weir_indexed_split(const weir_plan *plans, size_t count, weir_plan_list *out) {
  WEIR_ARRAY_INIT(out);
  weir_status status = WEIR_ARRAY_RESERVE(out, (int64_t)count);
  for (const weir_plan *plan = plans; plan < plans + count && status == WEIR_OK; plan++)
    status = splitting_pays(plan) ? add_slices(out, plan) : add_plan(out, plan);
  if (status != WEIR_OK) WEIR_ARRAY_FREE(out);
  return status;
}
