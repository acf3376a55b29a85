/* Gathers a series of copies into lists, and launches one kernel for each list. */
#include "layout/box.h"
#include "planning.h"

/* A link is full when this many bytes are on their way. More blocks than that takes would only keep
 * multiprocessors from other work. */
#define LINK_BYTES (256 * WEIR_KIB)

/* The walks of a list take at most the room of this many items. */
enum { WALK_ROOM = 256 };

typedef struct list {
  const weir_launch_target *target;
  int pinned;
  int64_t link_bytes;
  bool is_indexed;                        /* Some item has lookups. */
  int last_walk, last_lookups, walks_end; /* These count items' room too. */
  weir_item walks[WALK_ROOM];
  WEIR_LIST_ARGS(WEIR_LONG_LIST) args;
} list;

_Static_assert(sizeof(WEIR_LIST_ARGS(WEIR_SHORT_LIST)) <= 4096, "any GPU takes these arguments");
_Static_assert(sizeof(WEIR_LIST_ARGS(WEIR_LONG_LIST)) <= 32764, "newer GPUs take these");

static void clear(list *self) {
  self->link_bytes = 0;
  self->is_indexed = false;
  self->last_walk = self->last_lookups = self->walks_end = self->args.count = 0;
  self->args.blocks = 0;
}

static weir_status flush(list *self) {
  int count = self->args.count;
  if (count == 0) return WEIR_OK;
  int64_t blocks = self->args.blocks;
  /* A block that looks up shifts has its reads on their way for only part of the time. */
  int64_t enough = self->is_indexed && self->pinned == WEIR_SRC ? 2 * LINK_BYTES : LINK_BYTES;
  if (self->link_bytes > enough) blocks = weir_ceil_div(blocks * enough, self->link_bytes);
  self->args.launched = (uint32_t)blocks;
  memcpy(&self->args.items[count], self->walks, (size_t)self->walks_end * sizeof(weir_item));
  bool is_short = count + self->walks_end <= WEIR_SHORT_LIST;
  int kernel = is_short ? WEIR_KERNEL_SHORT_LIST : WEIR_KERNEL_LONG_LIST;
  weir_status status =
      weir_cuda_launch(self->target, self->is_indexed ? WEIR_KERNEL_INDEXED_LIST : kernel, blocks,
                       WEIR_BLOCK_BYTES + 2 * WEIR_CUDA_VECTOR, &self->args);
  clear(self);
  return status;
}

static int room_for(size_t bytes) { return (int)weir_ceil_div((int64_t)bytes, sizeof(weir_item)); }

/* Neighbouring items often have the same walk or lookups, and then share those at `last`. */
static int keep(list *self, int *last, const void *data, size_t bytes) {
  int room = room_for(bytes);
  if (*last + room <= self->walks_end &&
      memcmp((const char *)&self->walks[*last], data, bytes) == 0)
    return *last;
  *last = self->walks_end;
  self->walks_end += room;
  memcpy(&self->walks[*last], data, bytes);
  return *last;
}

static int keep_lookups(list *self, const weir_loop *loop, const weir_cuda_layout *layout,
                        int64_t steps) {
  weir_lookup lookups[2];
  memset(lookups, 0, sizeof lookups);
  for (const weir_axis *axis = layout->axis + layout->rank; axis-- > layout->axis;) {
    steps = weir_max(steps / axis->size, 1); /* These are the steps inside this axis. */
    for (int k = 0; k < 2; k++)
      if (axis->entry_step[k])
        lookups[k] =
            (weir_lookup){weir_shifts_on_gpu(&loop->shifts[k]), loop->shifts[k].unit,
                          weir_divisor_of(steps), weir_divisor_of(axis->size), axis->entry_step[k]};
  }
  self->is_indexed = true;
  return keep(self, &self->last_lookups, lookups, sizeof lookups);
}

/* Tells whether a copy is one run of bytes, which a walk could move only in narrow units. */
static bool is_ragged_run(const weir_cuda_layout *layout) {
  const weir_element *element = &layout->element;
  int size = element->size[WEIR_DST];
  return layout->rank == 1 && size < WEIR_CUDA_VECTOR &&
         element->dtype[WEIR_DST] == element->dtype[WEIR_SRC] &&
         layout->axis[0].stride[WEIR_DST] == size && layout->axis[0].stride[WEIR_SRC] == size;
}

/* A walk would cross the link in scraps, where tiles cross it in whole lines. */
static bool needs_tiles(const weir_cuda_layout *layout) {
  return layout->remote >= 0 && weir_cuda_count(layout) > WEIR_CUDA_FEW_ELEMENTS &&
         (weir_cuda_permutes(layout) ||
          layout->element.size[layout->remote] * weir_max(weir_cuda_packing(layout), 1) < 4);
}

static weir_status add(list *self, const weir_loop *loop);

/* Only a list can look up shifts, so an indexed copy that is too long for an item is cut in two. */
static weir_status add_halves(list *self, const weir_loop *loop) {
  int64_t half = weir_ceil_div(loop->axis[loop->rank - 1].size, 2);
  for (int i = 0; i < 2; i++) {
    weir_loop part = *loop;
    weir_loop_narrow(&part, part.rank - 1, i * half, half);
    weir_loop_simplify(&part, WEIR_DST);
    WEIR_TRY(add(self, &part));
  }
  return WEIR_OK;
}

static weir_status add(list *self, const weir_loop *loop) {
  weir_cuda_layout layout;
  weir_cuda_describe(loop, self->pinned, &layout);
  int64_t count = weir_cuda_count(&layout), bytes = count * layout.element.size[WEIR_DST];
  bool is_indexed = weir_loop_is_indexed(loop), is_run = !is_indexed && is_ragged_run(&layout);
  if (is_indexed && count > INT32_MAX / 2) return add_halves(self, loop);
  if ((is_run ? bytes : count) > INT32_MAX || (!is_run && !is_indexed && needs_tiles(&layout)))
    return weir_cuda_copy(self->target, loop, self->pinned);

  int walks_end = self->walks_end + room_for(weir_walk_bytes(layout.rank)) +
                  (is_indexed ? room_for(2 * sizeof(weir_lookup)) : 0);
  int capacity = is_indexed || self->is_indexed ? WEIR_SHORT_LIST : weir_cuda_longest_list;
  if (walks_end > WALK_ROOM || self->args.count + walks_end >= capacity) WEIR_TRY(flush(self));
  weir_item *item = &self->args.items[self->args.count++];
  *item = (weir_item){{layout.data[0], layout.data[1]}, self->args.blocks, (uint32_t)bytes, -1, -1};
  if (!is_run) {
    weir_walk walk;
    item->count = weir_cuda_walk(&layout, &walk);
    item->walk = keep(self, &self->last_walk, &walk, weir_walk_bytes(walk.rank));
  }
  if (is_indexed) item->lookups = keep_lookups(self, loop, &layout, item->count);
  self->args.blocks +=
      (uint32_t)(is_run ? weir_ceil_div(bytes, WEIR_BLOCK_BYTES) : weir_walk_blocks(item->count));
  if (self->pinned >= 0) self->link_bytes += count * layout.element.size[self->pinned];
  return WEIR_OK;
}

weir_status weir_cuda_copy_indexed(const weir_launch_target *target, const weir_loop *loop) {
  list self;
  self.target = target;
  self.pinned = -1;
  clear(&self);
  WEIR_TRY(add(&self, loop));
  return flush(&self);
}

weir_status weir_cuda_copy_many(const weir_launch_target *target, weir_next_loop next, void *state,
                                int pinned) {
  list self; /* It is large, and is set only as far as it is used. */
  self.target = target;
  self.pinned = pinned;
  clear(&self);
  for (weir_loop loop; next(state, &loop);) WEIR_TRY(add(&self, &loop));
  return flush(&self);
}
