/* Finds out whether views share bytes. That asks whether multiples of the strides can add up to a
 * given distance. With the longest stride first, ordinary layouts leave few choices to search. */
#include "view.h"

enum { SEARCH_STEPS = 20000 };

typedef struct equation {
  int count;
  struct term {
    int64_t stride, most; /* The term is `stride` times a number from 0 to `most`. */
  } terms[2 * WEIR_MAX_RANK];
  int steps;
} equation;

static void add_term(equation *sum, int64_t stride, int64_t most) {
  if (stride == 0 || most == 0) return;
  int at = 0;
  while (at < sum->count && sum->terms[at].stride > stride) at++;
  if (at < sum->count && sum->terms[at].stride == stride) {
    sum->terms[at].most += most;
    return;
  }
  for (int i = sum->count++; i > at; i--) sum->terms[i] = sum->terms[i - 1];
  sum->terms[at] = (struct term){stride, most};
}

static int64_t common_divisor(int64_t a, int64_t b) {
  for (int64_t rest; b != 0; a = b, b = rest) rest = a % b;
  return a;
}

/* Tells whether the terms from `first` on can add up to something from `low` to `high`. */
static bool reaches(equation *sum, int first, int64_t low, int64_t high) {
  if (high < 0) return false;
  if (first == sum->count) return low <= 0;
  struct term term = sum->terms[first];
  int64_t rest = 0, divisor = term.stride;
  for (int i = first + 1; i < sum->count; i++) {
    rest += sum->terms[i].stride * sum->terms[i].most;
    divisor = common_divisor(divisor, sum->terms[i].stride);
  }
  if (high / divisor * divisor < low) return false;
  int64_t last = weir_min(term.most, high / term.stride);
  for (int64_t n = weir_ceil_div(weir_max(low - rest, 0), term.stride); n <= last; n++)
    if (++sum->steps > SEARCH_STEPS ||
        reaches(sum, first + 1, low - n * term.stride, high - n * term.stride))
      return true;
  return false;
}

bool weir_view_overlaps_itself(const weir_view *view) {
  if (weir_view_is_contiguous(view)) return false;
  weir_loop loop;
  weir_loop_init(&loop, &view, 1);
  /* Two elements meet if steps forward on some axis are undone by steps, either way, on those
   * inside it. Counting the inner steps from their far negative end makes all terms positive. */
  equation inner = {.count = 0};
  int64_t reach = 0;
  for (const weir_axis *axis = loop.axis; axis < loop.axis + loop.rank; axis++) {
    int64_t stride = axis->stride[WEIR_DST], steps = axis->size - 1;
    if (stride == 0) return true;
    equation sum = inner;
    add_term(&sum, stride, steps - 1);
    if (reaches(&sum, 0, reach - stride, reach - stride)) return true;
    add_term(&inner, stride, 2 * steps);
    reach += stride * steps;
  }
  return false;
}

static void add_view(equation *sum, const weir_view *view) {
  int64_t size = weir_width(view->dtype);
  for (int i = 0; i < view->rank; i++)
    add_term(sum, weir_max(view->strides[i], -view->strides[i]) * size, view->shape[i] - 1);
}

bool weir_views_overlap(const weir_view *a, const weir_view *b) {
  int64_t a_begin, a_end, b_begin, b_end;
  weir_view_span(a, &a_begin, &a_end);
  weir_view_span(b, &b_begin, &b_end);
  if (a_begin == a_end || b_begin == b_end) return false;
  /* Count up from a's first byte and down from b's last: a common byte splits that distance. */
  uintptr_t first = (uintptr_t)a->data + (uintptr_t)a_begin;
  uintptr_t last = (uintptr_t)b->data + (uintptr_t)b_end - 1;
  if (last < first || last - first >= (uintptr_t)(a_end - a_begin + b_end - b_begin)) return false;
  int64_t distance = (int64_t)(last - first);
  int64_t within = (int64_t)(weir_dtype_size(a->dtype) + weir_dtype_size(b->dtype)) - 2;
  equation sum = {.count = 0};
  add_view(&sum, a);
  add_view(&sum, b);
  return reaches(&sum, 0, distance - within, distance);
}
