/* Gathers a series of copies into lists, and launches one kernel for each list. */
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
  int last_walk, walks_end; /* These count items' room too. */
  weir_item walks[WALK_ROOM];
  WEIR_LIST_ARGS(WEIR_LONG_LIST) args;
} list;

_Static_assert(sizeof(WEIR_LIST_ARGS(WEIR_SHORT_LIST)) <= 4096, "any GPU takes these arguments");
_Static_assert(sizeof(WEIR_LIST_ARGS(WEIR_LONG_LIST)) <= 32764, "newer GPUs take these");

static void clear(list *self) {
  self->link_bytes = 0;
  self->last_walk = self->walks_end = self->args.count = 0;
  self->args.blocks = 0;
}

static weir_status flush(list *self) {
  int count = self->args.count;
  if (count == 0) return WEIR_OK;
  int64_t blocks = self->args.blocks;
  if (self->link_bytes > LINK_BYTES) blocks = weir_ceil_div(blocks * LINK_BYTES, self->link_bytes);
  self->args.launched = (uint32_t)blocks;
  memcpy(&self->args.items[count], self->walks, (size_t)self->walks_end * sizeof(weir_item));
  bool is_short = count + self->walks_end <= WEIR_SHORT_LIST;
  weir_status status =
      weir_cuda_launch(self->target, is_short ? WEIR_KERNEL_SHORT_LIST : WEIR_KERNEL_LONG_LIST,
                       blocks, WEIR_BLOCK_BYTES + 2 * WEIR_CUDA_VECTOR, &self->args);
  clear(self);
  return status;
}

static int room_for_walk(int rank) {
  return (int)weir_ceil_div((int64_t)weir_walk_bytes(rank), sizeof(weir_item));
}

/* Neighbouring items often have the same walk, and then share it. */
static int keep_walk(list *self, const weir_walk *walk) {
  size_t bytes = weir_walk_bytes(walk->rank);
  int room = room_for_walk(walk->rank);
  if (self->last_walk + room == self->walks_end &&
      memcmp((const char *)&self->walks[self->last_walk], (const char *)walk, bytes) == 0)
    return self->last_walk;
  self->last_walk = self->walks_end;
  self->walks_end += room;
  memcpy(&self->walks[self->last_walk], walk, bytes);
  return self->last_walk;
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

static weir_status add(list *self, const weir_loop *loop) {
  weir_cuda_layout layout;
  weir_cuda_describe(loop, self->pinned, &layout);
  int64_t count = weir_cuda_count(&layout), bytes = count * layout.element.size[WEIR_DST];
  bool is_run = is_ragged_run(&layout);
  if ((is_run ? bytes : count) > INT32_MAX || (!is_run && needs_tiles(&layout)))
    return weir_cuda_copy(self->target, loop, self->pinned);

  int walks_end = self->walks_end + room_for_walk(layout.rank);
  if (walks_end > WALK_ROOM || self->args.count + walks_end >= weir_cuda_longest_list)
    WEIR_TRY(flush(self));
  weir_item *item = &self->args.items[self->args.count++];
  *item = (weir_item){{layout.data[0], layout.data[1]}, self->args.blocks, (uint32_t)bytes, -1};
  if (!is_run) {
    weir_walk walk;
    item->count = weir_cuda_walk(&layout, &walk);
    item->walk = keep_walk(self, &walk);
  }
  self->args.blocks +=
      (uint32_t)(is_run ? weir_ceil_div(bytes, WEIR_BLOCK_BYTES) : weir_walk_blocks(item->count));
  if (self->pinned >= 0) self->link_bytes += count * layout.element.size[self->pinned];
  return WEIR_OK;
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
