/* Gathers a series of copies into lists, and launches one kernel for each list. */
#include "layout/box.h"
#include "planning.h"

/* A link is full when this many bytes are on their way. More blocks than that takes would only keep
 * multiprocessors from other work. */
#define LINK_BYTES (256 * WEIR_KIB)

/* The GPU fetches its commands across the link too, and those requests queue behind a download's
 * writes. With this many bytes on their way, an indexed download leaves that queue short. */
#define SPARING_BYTES (144 * WEIR_KIB)

/* A copy with at most this many bytes on the link isn't worth a kernel of its own. */
#define WALKED_BYTES (64 * WEIR_KIB)

/* The walks of a list take at most the room of this many items. */
enum { WALK_ROOM = 256 };

typedef struct list {
  const weir_launch_target *target;
  int pinned;
  bool spares_link;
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

static int64_t bytes_in_flight(const list *self) {
  if (!self->is_indexed) return LINK_BYTES;
  /* A block that looks up shifts has its reads on their way for only part of the time. */
  if (self->pinned == WEIR_SRC) return 2 * LINK_BYTES;
  return self->spares_link ? SPARING_BYTES : LINK_BYTES;
}

static weir_status flush(list *self) {
  int count = self->args.count;
  if (count == 0) return WEIR_OK;
  int64_t blocks = self->args.blocks;
  if (self->link_bytes > 0)
    blocks = weir_min(blocks, weir_ceil_div(blocks * bytes_in_flight(self), self->link_bytes));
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

/* These are the lookups of a copy's two sides, and the tables of which the GPU has no copy. */
typedef struct lookups {
  weir_lookup side[2];
  int64_t carried[WEIR_CARRIED_SHIFT_BYTES / sizeof(int64_t)];
} lookups;

_Static_assert(sizeof(lookups) + sizeof(weir_walk) <= (WEIR_SHORT_LIST - 3) * sizeof(weir_item),
               "an empty list has room for any copy");

/* Returns how many of the bytes of `out` are in use. */
static size_t plan_lookups(const weir_loop *loop, const weir_cuda_layout *layout, int64_t steps,
                           lookups *out) {
  memset(out->side, 0, sizeof out->side);
  int64_t *next = out->carried;
  for (const weir_axis *axis = layout->axis + layout->rank; axis-- > layout->axis;) {
    steps = weir_max(steps / axis->size, 1); /* These are the steps inside this axis. */
    for (int k = 0; k < 2; k++) {
      const weir_shifts *shifts = &loop->shifts[k];
      if (!axis->entry_step[k]) continue;
      weir_lookup *lookup = &out->side[k];
      *lookup = (weir_lookup){NULL, shifts->unit, weir_divisor_of(steps),
                              weir_divisor_of(axis->size), .entry_step = 1};
      if (shifts->to_gpu) {
        lookup->table = weir_shifts_on_gpu(shifts);
        lookup->entry_step = axis->entry_step[k];
        continue;
      }
      lookup->carried = (int)(next - out->carried);
      for (int64_t i = 0; i < axis->size; i++) *next++ = shifts->table[i * axis->entry_step[k]];
    }
  }
  return (size_t)((char *)next - (char *)out);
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
  return layout->remote >= 0 &&
         weir_cuda_count(layout) * layout->element.size[layout->remote] > WALKED_BYTES &&
         (weir_cuda_permutes(layout) ||
          layout->element.size[layout->remote] * weir_max(weir_cuda_packing(layout), 1) < 4);
}

/* Scattered reads across the link cost far more than scattered writes on the device. */
static void follow_source(const weir_loop *loop, weir_loop *ordered, weir_cuda_layout *layout) {
  weir_loop_assign(ordered, loop);
  weir_loop_simplify(ordered, WEIR_SRC);
  weir_cuda_describe(ordered, WEIR_SRC, layout);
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
  weir_loop ordered;
  if (self->pinned == WEIR_SRC && weir_cuda_permutes(&layout)) {
    follow_source(loop, &ordered, &layout);
    loop = &ordered;
  }

  weir_walk walk;
  lookups found;
  uint32_t steps = is_run ? (uint32_t)bytes : weir_cuda_walk(&layout, &walk);
  size_t lookup_bytes = is_indexed ? plan_lookups(loop, &layout, steps, &found) : 0;
  int walks_end = self->walks_end + room_for(weir_walk_bytes(layout.rank)) + room_for(lookup_bytes);
  int capacity = is_indexed || self->is_indexed ? WEIR_SHORT_LIST : weir_cuda_longest_list;
  if (walks_end > WALK_ROOM || self->args.count + walks_end >= capacity) WEIR_TRY(flush(self));
  weir_item *item = &self->args.items[self->args.count++];
  *item = (weir_item){{layout.data[0], layout.data[1]}, self->args.blocks, steps, -1, -1};
  if (!is_run) item->walk = keep(self, &self->last_walk, &walk, weir_walk_bytes(walk.rank));
  if (is_indexed) item->lookups = keep(self, &self->last_lookups, &found, lookup_bytes);
  self->is_indexed |= is_indexed;
  self->args.blocks +=
      (uint32_t)(is_run ? weir_ceil_div(bytes, WEIR_BLOCK_BYTES) : weir_walk_blocks(item->count));
  if (self->pinned >= 0) self->link_bytes += count * layout.element.size[self->pinned];
  return WEIR_OK;
}

weir_status weir_cuda_copy_indexed(const weir_launch_target *target, const weir_loop *loop) {
  list self;
  self.target = target;
  self.pinned = -1;
  self.spares_link = false;
  clear(&self);
  WEIR_TRY(add(&self, loop));
  return flush(&self);
}

weir_status weir_cuda_copy_many(const weir_launch_target *target, weir_next_loop next, void *state,
                                int pinned, bool spares_link) {
  list self; /* It is large, and is set only as far as it is used. */
  self.target = target;
  self.pinned = pinned;
  self.spares_link = spares_link;
  clear(&self);
  for (weir_loop loop; next(state, &loop);) WEIR_TRY(add(&self, &loop));
  return flush(&self);
}
