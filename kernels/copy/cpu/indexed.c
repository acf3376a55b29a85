/* Copies an indexed loop on one thread. Rows go straight from side to side where they can. Any
 * other layout is gathered into a buffer or scattered from one, a box at a time, and a plain copy
 * permutes and converts in between. */
#include "isa.h"
#include "layout/box.h"
#include <weir/convert.h>

/* From this length on, a row is worth a call that converts it or stores it past the cache. */
#define LONG_ROW_BYTES 256

/* A row of this length has so many whole lines that its partial ones don't slow streaming down. */
#define RAGGED_ROW_BYTES (2 * WEIR_KIB)

#define BOX_BYTES (32 * WEIR_KIB)

/* The addresses of this many rows are worked out at a time, so that later ones can be prefetched.
 */
enum { LIST_ROWS = 512, MOST_AHEAD = 32 };

/* A row is the dense run along the inner axis, or else one element. */
typedef struct row_list {
  const weir_isa *isa;
  const weir_loop *loop;
  weir_stores stores;
  int64_t elements, bytes[2];
  int count;
  char *at[2][LIST_ROWS];
} row_list;

static bool has_dense_rows(const weir_loop *loop) {
  return !weir_axis_is_indexed(loop->axis) &&
         loop->axis[0].stride[WEIR_DST] == weir_element_size(loop, WEIR_DST) &&
         loop->axis[0].stride[WEIR_SRC] == weir_element_size(loop, WEIR_SRC);
}

WEIR_INLINE void move_short_rows(const row_list *list, size_t bytes) {
  for (int i = 0, count = list->count; i < count; i++) {
    if (i + MOST_AHEAD < count) {
      __builtin_prefetch(list->at[WEIR_SRC][i + MOST_AHEAD]);
      __builtin_prefetch(list->at[WEIR_DST][i + MOST_AHEAD]);
    }
    memcpy(list->at[WEIR_DST][i], list->at[WEIR_SRC][i], bytes);
  }
}

/* If this weren't inlined, GCC would find that it has no effect, and drop the call. */
WEIR_INLINE void prefetch_row(const row_list *list, int row, int64_t most_bytes) {
  bool reads_dst = list->stores == WEIR_STORES_CACHED && list->loop->shifts[WEIR_DST].table;
  for (int k = reads_dst ? WEIR_DST : WEIR_SRC; k <= WEIR_SRC; k++) {
    int64_t lead = (int64_t)((uintptr_t)list->at[k][row] % WEIR_CACHE_LINE);
    weir_prefetch(list->at[k][row] - lead, weir_min(lead + list->bytes[k], most_bytes));
  }
}

static bool continues(const row_list *list, int row) {
  return list->at[WEIR_SRC][row] == list->at[WEIR_SRC][row - 1] + list->bytes[WEIR_SRC] &&
         list->at[WEIR_DST][row] == list->at[WEIR_DST][row - 1] + list->bytes[WEIR_DST];
}

/* Rows that follow each other on both sides move as one. In a large table each row also misses the
 * TLB, and all its lines would wait for that, so the first is asked for well before the rest. */
static void move_long_rows(const row_list *list) {
  int ahead = (int)weir_min(weir_ceil_div(WEIR_PREFETCH_BYTES, list->bytes[WEIR_SRC]), MOST_AHEAD);
  for (int first = 0, end = 1, asked = 0, touched = 0; first < list->count; first = end++) {
    while (end < list->count && continues(list, end)) end++;
    for (asked = (int)weir_max(asked, end); asked < weir_min(end + ahead, list->count); asked++)
      prefetch_row(list, asked, WEIR_PREFETCH_BYTES);
    for (touched = (int)weir_max(touched, asked); touched < weir_min(end + MOST_AHEAD, list->count);
         touched++)
      prefetch_row(list, touched, 1);
    weir_copy_run(list->isa, list->loop, list->at[WEIR_DST][first], list->at[WEIR_SRC][first],
                  (end - first) * list->elements, list->stores);
  }
}

static void move_listed(row_list *list) {
  bool converts = list->loop->dtype[WEIR_DST] != list->loop->dtype[WEIR_SRC];
  switch (converts ? 0 : list->bytes[WEIR_DST]) {
  case 1: move_short_rows(list, 1); break;
  case 2: move_short_rows(list, 2); break;
  case 4: move_short_rows(list, 4); break;
  case 8: move_short_rows(list, 8); break;
  case 12: move_short_rows(list, 12); break;
  case 16: move_short_rows(list, 16); break;
  case 32: move_short_rows(list, 32); break;
  default: move_long_rows(list);
  }
  list->count = 0;
}

static void list_side(char **out, const weir_axis *axis, int side, char *data,
                      const weir_shifts *shifts, int64_t first, int64_t end) {
  int64_t stride = axis->stride[side], step = axis->entry_step[side], unit = shifts->unit;
  const int64_t *table = shifts->table;
  if (step)
    for (int64_t i = first; i < end; i++)
      *out++ = weir_moved(data, i * stride + table[i * step] * unit);
  else
    for (int64_t i = first; i < end; i++) *out++ = weir_moved(data, i * stride);
}

/* Lists the rows of the axes from `inner` to `outer`, and moves them whenever the list is full. */
static void list_rows(row_list *list, int inner, int outer, char *const *data) {
  const weir_axis *axis = &list->loop->axis[outer];
  const weir_shifts *shifts = list->loop->shifts;
  for (int64_t first = 0, end; first < axis->size; first = end) {
    end = outer > inner ? first + 1 : weir_min(axis->size, first + LIST_ROWS - list->count);
    char *start[2];
    for (int k = 0; k < 2; k++)
      list_side(outer > inner ? &start[k] : &list->at[k][list->count], axis, k, data[k], &shifts[k],
                first, end);
    if (outer > inner)
      list_rows(list, inner, outer - 1, start);
    else if ((list->count += (int)(end - first)) == LIST_ROWS)
      move_listed(list);
  }
}

static void copy_rows(const weir_isa *isa, const weir_loop *loop, weir_stores stores) {
  row_list list; /* It is large, and is set only as far as it is used. */
  bool is_dense = has_dense_rows(loop);
  list.isa = isa;
  list.loop = loop;
  list.elements = is_dense ? loop->axis[0].size : 1;
  for (int k = 0; k < 2; k++) list.bytes[k] = list.elements * weir_element_size(loop, k);
  list.stores = list.bytes[WEIR_DST] < LONG_ROW_BYTES ? WEIR_STORES_CACHED : stores;
  list.count = 0;
  list_rows(&list, is_dense ? 1 : 0, loop->rank - 1, loop->data);
  move_listed(&list);
}

/* Puts a buffer in the place of an indexed side of `box`, and gives the copy between the two. */
static void interpose(weir_loop *box, int side, char *buffer, weir_loop *between) {
  weir_loop_simplify(box, side);
  weir_loop_assign(between, box);
  weir_loop_set_dense(between, WEIR_DST + WEIR_SRC - side, buffer, box->dtype[side]);
  weir_loop_set_dense(box, side, buffer, box->dtype[side]);
  weir_loop_simplify(between, WEIR_DST);
}

static void copy_boxes(const weir_isa *isa, const weir_loop *loop, weir_stores stores) {
  _Alignas(WEIR_CACHE_LINE) char buffers[2][BOX_BYTES];
  /* Gathering keeps a core too busy to afford demoting. */
  if (stores == WEIR_STORES_DEMOTED) stores = WEIR_STORES_STREAMED;
  weir_box shape = weir_box_fit(loop, BOX_BYTES / weir_widest_size(loop));
  for (int64_t nth = 0, count = weir_box_count(&shape, loop); nth < count; nth++) {
    weir_loop box, between;
    weir_box_select(&shape, loop, nth, &box);
    weir_loop_simplify(&box, WEIR_DST);
    if (box.shifts[WEIR_SRC].table) {
      interpose(&box, WEIR_SRC, buffers[WEIR_SRC], &between);
      copy_rows(isa, &between, WEIR_STORES_CACHED);
    }
    bool scatters = box.shifts[WEIR_DST].table;
    if (scatters) interpose(&box, WEIR_DST, buffers[WEIR_DST], &between);
    weir_loop_simplify(&box, WEIR_DST);
    weir_cpu_copy_with(isa, &box, scatters ? WEIR_STORES_CACHED : stores);
    if (scatters) copy_rows(isa, &between, stores);
  }
}

static bool goes_by_rows(const weir_loop *loop, weir_stores stores) {
  bool is_dense = has_dense_rows(loop);
  int64_t bytes = (is_dense ? loop->axis[0].size : 1) * weir_element_size(loop, WEIR_DST);
  if (bytes >= RAGGED_ROW_BYTES) return true;
  /* Rows that share cache lines are streamed together, from the buffer. */
  if (stores != WEIR_STORES_CACHED && !loop->shifts[WEIR_DST].table &&
      (bytes < LONG_ROW_BYTES ||
       (bytes | (int64_t)(uintptr_t)loop->data[WEIR_DST]) % WEIR_CACHE_LINE))
    return false;
  if (loop->dtype[WEIR_DST] != loop->dtype[WEIR_SRC]) return bytes >= LONG_ROW_BYTES;
  for (int i = 1; i < loop->rank && !is_dense; i++)
    if (weir_stride_key(&loop->axis[i], WEIR_SRC) < weir_stride_key(loop->axis, WEIR_SRC))
      return false;
  return true;
}

void weir_cpu_copy_indexed(const weir_isa *isa, const weir_loop *loop, weir_stores stores) {
  if (goes_by_rows(loop, stores))
    copy_rows(isa, loop, stores);
  else
    copy_boxes(isa, loop, stores);
}
