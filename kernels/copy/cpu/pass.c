/* Plans and runs the passes that move a tile into or out of a dense buffer. */
#include "pass.h"

#include <weir/convert.h>

/* Dense rows move whole from these lengths on. Shorter ones are faster by shuffle or by element. */
#define GATHER_ROW_BYTES 64
#define SCATTER_ROW_ELEMENTS 6

/* A shorter row has too few whole lines to stream. */
#define STREAM_ROW_BYTES 256

/* Scattered rows wait longer for memory than a sequential read, so they are asked for earlier. */
#define AHEAD_BYTES (3 * WEIR_PREFETCH_BYTES)

/* Lists an operand's offsets over the block's axes [first, end). */
static void fill_table(weir_table *table, const weir_pass *pass, int operand, int first, int end) {
  int count = 1;
  table->offset[0] = 0;
  for (int i = first; i < end; i++) {
    int64_t stride = pass->loop.axis[i].stride[operand];
    int inner = count, total = inner * (int)pass->block.extent[i];
    for (; count < total; count++) table->offset[count] = table->offset[count - inner] + stride;
  }
  table->count = count;
}

/* Plans a table over the strided operand, of whole rows if they are dense and `row` bytes long. */
static void plan_table(weir_pass *pass, const weir_loop *loop, int strided, int64_t row) {
  const weir_axis *inner = &loop->axis[0];
  int64_t size = weir_element_size(loop, strided);
  bool by_row = inner->stride[strided] == size && inner->size * size >= row;
  pass->loop = *loop;
  pass->block = weir_box_unit();
  if (by_row) pass->block.extent[0] = inner->size;
  pass->unit = pass->block.extent[0] * size;
  weir_box_fill(&pass->block, loop, by_row, loop->rank, WEIR_TABLE_SIZE);
  fill_table(&pass->table, pass, strided, by_row, loop->rank);
}

/* Covers the lane that starts at entry `first` with windows that stay inside the block's range.
 * Returns how many it took. */
static int plan_lane(weir_pass *pass, int first) {
  weir_shuffle *shuffle = &pass->shuffle;
  const int64_t *offset = &pass->table.offset[first];
  int count = (int)weir_min(shuffle->pitch, pass->table.count - first), windows = 0;
  for (unsigned left = (1U << count) - 1; left; windows++) {
    int64_t start = pass->low + weir_max(pass->span - WEIR_LANE, 0);
    for (int i = 0; i < count; i++)
      if (left >> i & 1) start = weir_min(start, offset[i]);
    shuffle->start[first + windows] = start - pass->low;
    for (int i = 0; i < count; i++) {
      if (!(left >> i & 1) || offset[i] + pass->unit > start + WEIR_LANE) continue;
      for (int byte = 0; byte < pass->unit; byte++)
        shuffle->pick[first + windows][i * pass->unit + byte] = (int8_t)(offset[i] - start + byte);
      left &= ~(1U << i);
    }
  }
  return windows;
}

/* Succeeds if elements that are neighbours in the output lie close enough to share loads, as with
 * reversed axes, small steps, broadcasts and interleaved channels. */
static bool plan_shuffle(weir_pass *pass) {
  weir_shuffle *shuffle = &pass->shuffle;
  int64_t high = pass->low = 0;
  for (int i = 0; i < pass->table.count; i++) {
    pass->low = weir_min(pass->low, pass->table.offset[i]);
    high = weir_max(high, pass->table.offset[i]);
  }
  pass->span = high + pass->unit - pass->low;
  shuffle->pitch = WEIR_LANE / (int)pass->unit;
  shuffle->lanes = shuffle->windows = 0;
  memset(shuffle->start, 0, sizeof shuffle->start);
  memset(shuffle->pick, -1, sizeof shuffle->pick);
  for (int first = 0; first < pass->table.count; first += shuffle->pitch, shuffle->lanes++) {
    shuffle->windows = (int)weir_max(shuffle->windows, plan_lane(pass, first));
    if (4 * shuffle->windows > 3 * shuffle->pitch) return false;
  }
  return true;
}

/* Succeeds if the destination's inner axes hold a lane, and so do other axes that are dense in the
 * source. */
static bool plan_transpose(weir_pass *pass, const weir_loop *loop) {
  int64_t size = weir_element_size(loop, WEIR_SRC), bytes = size;
  int columns = 0, rows = 0;
  while (columns < loop->rank && bytes < WEIR_LANE) bytes *= loop->axis[columns++].size;
  if (columns == 0 || columns == loop->rank) return false;

  weir_loop rest = *loop;
  for (int i = 0; i < columns; i++) rest.axis[i].size = 1;
  weir_loop_simplify(&rest, WEIR_SRC);
  for (bytes = size; rows < rest.rank && rest.axis[rows].stride[WEIR_SRC] == bytes; rows++)
    bytes *= rest.axis[rows].size;
  if (bytes < WEIR_LANE) return false;

  pass->loop = rest;
  pass->loop.rank += columns;
  memcpy(pass->loop.axis, loop->axis, columns * sizeof(weir_axis));
  memcpy(pass->loop.axis + columns, rest.axis, rest.rank * sizeof(weir_axis));
  pass->unit = size;
  pass->block = weir_box_unit();
  weir_box_fill(&pass->block, &pass->loop, 0, columns, WEIR_TABLE_SIZE);
  weir_box_fill(&pass->block, &pass->loop, columns, columns + rows, WEIR_TABLE_SIZE);
  fill_table(&pass->table, pass, WEIR_SRC, 0, columns);
  fill_table(&pass->rows, pass, WEIR_DST, columns, columns + rows);
  return true;
}

void weir_pass_plan_gather(weir_pass *pass, const weir_isa *isa, const weir_loop *loop) {
  pass->isa = isa;
  pass->method = WEIR_TRANSPOSE;
  if (isa->transpose && plan_transpose(pass, loop)) return;
  plan_table(pass, loop, WEIR_SRC, GATHER_ROW_BYTES);
  bool shuffles = isa->shuffle && pass->unit < WEIR_LANE && plan_shuffle(pass);
  pass->method = shuffles ? WEIR_SHUFFLE : WEIR_GATHER;
}

void weir_pass_plan_scatter(weir_pass *pass, const weir_isa *isa, const weir_loop *loop,
                            bool streaming) {
  pass->isa = isa;
  plan_table(pass, loop, WEIR_DST, SCATTER_ROW_ELEMENTS * weir_element_size(loop, WEIR_DST));
  pass->method = streaming && pass->unit >= STREAM_ROW_BYTES ? WEIR_STREAM : WEIR_SCATTER;
}

WEIR_INLINE void move_unit(char *dst, const char *src, int64_t dense, int64_t strided, int64_t unit,
                           bool gather) {
  memcpy(dst + (gather ? dense : strided), src + (gather ? strided : dense), unit);
}

WEIR_INLINE void move_elements(char *dst, const char *src, const weir_table *table, int64_t size,
                               bool gather) {
  int count = table->count;
#pragma GCC unroll 4
  for (int i = 0; i < count; i++) move_unit(dst, src, i * size, table->offset[i], size, gather);
}

static int rows_ahead(const weir_pass *pass) {
  return 1 + AHEAD_BYTES / (int)weir_max(pass->unit, WEIR_CACHE_LINE);
}

WEIR_INLINE void move_rows(char *dst, const char *src, const weir_pass *pass, bool gather) {
  const weir_table *table = &pass->table;
  int64_t bytes = weir_min(pass->unit, WEIR_PREFETCH_BYTES);
  for (int i = 0, asked = 0, ahead = rows_ahead(pass); i < table->count; i++) {
    for (; asked < table->count && asked <= i + ahead; asked++) {
      const char *row = (gather ? src : dst) + table->offset[asked];
      weir_prefetch(row, bytes + (int64_t)((uintptr_t)row % WEIR_CACHE_LINE));
    }
    move_unit(dst, src, i * pass->unit, table->offset[i], pass->unit, gather);
  }
}

WEIR_INLINE void move(char *dst, const char *src, const weir_pass *pass, bool gather) {
  switch (pass->unit) {
  case 1: move_elements(dst, src, &pass->table, 1, gather); break;
  case 2: move_elements(dst, src, &pass->table, 2, gather); break;
  case 4: move_elements(dst, src, &pass->table, 4, gather); break;
  case 8: move_elements(dst, src, &pass->table, 8, gather); break;
  case 16: move_elements(dst, src, &pass->table, 16, gather); break;
  default: move_rows(dst, src, pass, gather);
  }
}

/* A row's partial lines take ordinary stores, whose misses would hold up the streaming ones. */
static void stream_rows(char *dst, const char *src, const weir_pass *pass) {
  const weir_table *table = &pass->table;
  for (int i = 0, asked = 0, ahead = rows_ahead(pass); i < table->count; i++) {
    for (; asked < table->count && asked <= i + ahead; asked++) {
      const char *begin = dst + table->offset[asked], *end = begin + pass->unit;
      if ((uintptr_t)begin % WEIR_CACHE_LINE) __builtin_prefetch(begin, 1);
      if ((uintptr_t)end % WEIR_CACHE_LINE) __builtin_prefetch(end, 1);
    }
    pass->isa->stream(dst + table->offset[i], src + i * pass->unit, pass->unit);
  }
}

static void shuffle(char *dst, const char *src, const weir_pass *pass) {
  char lane[WEIR_LANE] = {0};
  src += pass->low;
  if (pass->span < WEIR_LANE) src = memcpy(lane, src, pass->span);
  pass->isa->shuffle(dst, src, &pass->shuffle);
}

void weir_pass_run(const weir_pass *pass, int64_t dst_shift, int64_t src_shift) {
  weir_cursor at = {.dst = dst_shift, .src = src_shift};
  do {
    char *dst = pass->loop.data[WEIR_DST] + at.dst;
    const char *src = pass->loop.data[WEIR_SRC] + at.src;
    switch (pass->method) {
    case WEIR_GATHER: move(dst, src, pass, true); break;
    case WEIR_SCATTER: move(dst, src, pass, false); break;
    case WEIR_STREAM: stream_rows(dst, src, pass); break;
    case WEIR_SHUFFLE: shuffle(dst, src, pass); break;
    case WEIR_TRANSPOSE: pass->isa->transpose(dst, &pass->rows, src, &pass->table, pass->unit);
    }
  } while (weir_box_next(&pass->block, &pass->loop, &at));
}
