/* Copies through shared memory, a tile per block, in three steps: fetch the source's rows as they
 * are, move and convert the elements into an image of the destination's rows, and store those.
 * Global memory sees only runs of bytes in aligned vectors, whatever the dtypes and the offsets. */
#pragma once

#include "movers.cuh"

/* This says where a row starts, in global and in shared memory. */
struct row {
  char *global;
  int shared;
};

struct tile {
  row first[2];
};

DEVICE int low_field(int64_t fields) { return (int)fields & ((1 << WEIR_FIELD_BITS) - 1); }

DEVICE int64_t fields_at(const weir_nest &nest, uint32_t index) {
  int64_t fields = 0;
#pragma unroll 1
  for (int i = 0; i < nest.rank; i++)
    fields += take_digit(index, nest.axis[i].size) * nest.axis[i].stride;
  return fields;
}

DEVICE tile tile_at(const weir_tiled_args &args, uint32_t index) {
  char *dst = args.side[WEIR_DST].data, *src = args.side[WEIR_SRC].data;
#pragma unroll 1
  for (int i = 0; i < args.rank; i++) {
    uint32_t start = take_digit(index, args.axis[i].count) * args.axis[i].extent;
    if (start > args.axis[i].last) start = args.axis[i].last;
    dst += start * args.axis[i].stride[WEIR_DST];
    src += start * args.axis[i].stride[WEIR_SRC];
  }
  return {{{dst, args.side[WEIR_DST].image + misalignment(dst)},
           {src, args.side[WEIR_SRC].image + misalignment(src)}}};
}

DEVICE int64_t *table_of(const weir_tile_side &side) {
  return (int64_t *)(shared_memory() + side.table);
}

DEVICE void fill_table(const weir_tile_side &side, int thread) {
#pragma unroll 1
  for (uint32_t i = thread; i < side.rows.count; i += WEIR_CUDA_THREADS)
    table_of(side)[i] = fields_at(side.rows, i);
}

DEVICE row row_at(const weir_tile_side &side, row first, uint32_t index) {
  int64_t fields = table_of(side)[index];
  return {first.global + (fields >> WEIR_FIELD_BITS), first.shared + low_field(fields)};
}

/* Calls `visit(row, offset)` for this thread's share of the aligned vectors in and around rows. */
template <class Visit>
DEVICE void each_vector(const weir_tile_side &side, row first, int thread, Visit visit) {
#pragma unroll 1
  for (uint32_t i = thread; i < side.rows.count * side.slots.value; i += WEIR_CUDA_THREADS) {
    uint32_t index = i, slot = take_digit(index, side.slots);
    row at = row_at(side, first, index);
    visit(at, (int)slot * WEIR_CUDA_VECTOR - misalignment(at.global, side.boundary));
  }
}

DEVICE void fetch_rows(const weir_tiled_args &args, row first, int thread) {
  const weir_tile_side &side = args.side[WEIR_SRC];
  each_vector(side, first, thread, [&](row at, int offset) {
    if (offset > -WEIR_CUDA_VECTOR && offset < side.run)
      fetch_within(shared_memory() + (at.shared + offset), at.global + offset, args.source);
  });
}

template <class Unit> DEVICE void store_edges(const weir_tiled_args &args, row first, int thread) {
  const weir_tile_side &side = args.side[WEIR_DST];
  int offset = edge_offset((thread & ((1 << args.edge_shift) - 1)) * sizeof(Unit), side.run);
  if (offset >= side.run) return;
  first = {first.global + offset, first.shared + offset};
  uint32_t step = WEIR_CUDA_THREADS >> args.edge_shift;
#pragma unroll 2
  for (uint32_t i = thread >> args.edge_shift; i < side.rows.count; i += step) {
    row at = row_at(side, first, i);
    if (!holds_vector(side.run, offset - misalignment(at.global)))
      store(at.global, load<Unit>(shared_memory() + at.shared));
  }
}

DEVICE void store_rows(const weir_tiled_args &args, row first, int thread) {
  const weir_tile_side &side = args.side[WEIR_DST];
  if (side.run >= WEIR_CUDA_VECTOR)
    each_vector(side, first, thread, [&](row at, int offset) {
      if (holds_vector(side.run, offset))
        store(at.global + offset, load<vector>(shared_memory() + (at.shared + offset)));
    });
  if (args.edge_unit)
    with_unit(args.edge_unit, [&](auto type) { store_edges<decltype(type)>(args, first, thread); });
}

/* Moves a line's elements `count` at a time, while that many are left. */
template <class Mover, int count>
DEVICE void move_elements(const weir_tiled_args &args, char *&dst, const char *&src, int &left) {
#pragma unroll 1
  for (; left >= count; left -= count) {
    typename Mover::value values[count];
#pragma unroll
    for (int i = 0; i < count; i++)
      values[i] = Mover::read(args.element, src + args.steps[WEIR_SRC][i]);
#pragma unroll
    for (int i = 0; i < count; i++)
      Mover::write(args.element, dst + args.steps[WEIR_DST][i], values[i]);
    dst += args.steps[WEIR_DST][count];
    src += args.steps[WEIR_SRC][count];
  }
}

template <class Mover>
DEVICE void move_line(const weir_tiled_args &args, char *dst, const char *src, int left) {
  if constexpr (sizeof(typename Mover::value) <= 2)
    move_elements<Mover, WEIR_LINE_BATCH>(args, dst, src, left);
  if constexpr (Mover::batch > 1) move_elements<Mover, Mover::batch>(args, dst, src, left);
  move_elements<Mover, 1>(args, dst, src, left);
}

template <class Mover> DEVICE void move_lines(const weir_tiled_args &args, tile at, int thread) {
#pragma unroll 1
  for (uint32_t i = thread; i < args.lines.count; i += WEIR_CUDA_THREADS) {
    int64_t fields = fields_at(args.lines, i) + ((int64_t)args.line_start << WEIR_FIELD_BITS);
    int dst = at.first[WEIR_DST].shared + low_field(fields);
    int src = at.first[WEIR_SRC].shared + low_field(fields >> WEIR_FIELD_BITS);
    int left = args.length + ((int)(fields >> 2 * WEIR_FIELD_BITS) < args.longer);
    move_line<Mover>(args, shared_memory() + dst, shared_memory() + src, left);
  }
}

KERNEL(weir_copy_tiled, weir_tiled_args) {
  tile at = tile_at(args, block_index());
  each_thread([&](int thread) { fill_table(args.side[WEIR_SRC], thread); });
  barrier();
  each_thread([&](int thread) {
    fetch_rows(args, at.first[WEIR_SRC], thread);
    fill_table(args.side[WEIR_DST], thread);
  });
  barrier();
  each_thread([&](int thread) {
    with_mover(args.element, [&](auto mover) { move_lines<decltype(mover)>(args, at, thread); });
  });
  barrier();
  each_thread([&](int thread) { store_rows(args, at.first[WEIR_DST], thread); });
}
