/* `weir-bench layouts`: looks for slow cases among seeded random layouts, on every route. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/report.h"
#include "commands.h"
#include "measure/trial.h"

enum { MAX_AXES = 5, WORST_SHOWN = 5 };

/* Permutations are dense and keep their dtype. Conversions are dense, and half are permuted. */
typedef enum family { PERMUTATION, SLICE, CONVERSION, FAMILIES } family;
static const char *const family_names[FAMILIES] = {"permutation", "slice", "conversion"};

enum { DEVICE, UPLOAD, DOWNLOAD, HOST, ROUTES };
static const char *const route_names[ROUTES] = {"device", "upload", "download", "host"};

typedef struct text {
  char text[160];
} text;

typedef struct random_case {
  uint64_t drawn;
  copy_spec spec;
  text shape, slice, permute;
} random_case;

static int below(random_case *out, int limit) {
  return (int)(random_at(random_at(out->drawn++)) % (uint64_t)limit);
}

__attribute__((format(printf, 3, 4))) static void append(text *list, const char *separator,
                                                         const char *format, ...) {
  size_t used = strlen(list->text);
  if (used) list->text[used++] = *separator;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(list->text + used, sizeof list->text - used, format, arguments);
  va_end(arguments);
}

static void draw_dtypes(random_case *out, family kind) {
  static const weir_dtype plain[] = {WEIR_UINT8, WEIR_FLOAT16, WEIR_FLOAT32, WEIR_FLOAT32,
                                     WEIR_FLOAT64};
  static const weir_dtype pairs[][2] = {
      {WEIR_FLOAT32, WEIR_FLOAT16},  {WEIR_FLOAT32, WEIR_BFLOAT16}, {WEIR_FLOAT16, WEIR_FLOAT32},
      {WEIR_BFLOAT16, WEIR_FLOAT32}, {WEIR_FLOAT64, WEIR_FLOAT32},  {WEIR_FLOAT32, WEIR_FLOAT64},
      {WEIR_UINT8, WEIR_FLOAT16},    {WEIR_UINT8, WEIR_FLOAT32},    {WEIR_INT64, WEIR_INT32},
      {WEIR_INT32, WEIR_INT64},      {WEIR_INT16, WEIR_FLOAT32},    {WEIR_FLOAT16, WEIR_BFLOAT16}};
  if (kind == CONVERSION) {
    const weir_dtype *pair = pairs[below(out, COUNT_OF(pairs))];
    out->spec.dtype = pair[0];
    out->spec.to_dtype = pair[1];
  } else {
    out->spec.dtype = out->spec.to_dtype = plain[below(out, COUNT_OF(plain))];
  }
}

static void shuffle(random_case *out, int *order, int count) {
  for (int i = 0; i < count; i++) {
    int other = below(out, i + 1);
    order[i] = i;
    order[i] = order[other];
    order[other] = i;
  }
}

/* Odd sizes, from thin to long, whose product is near `elements`. */
static void draw_sizes(random_case *out, int rank, double elements, int64_t *sizes) {
  int order[MAX_AXES];
  shuffle(out, order, rank);
  for (int i = 0; i < rank; i++) {
    double share = i == rank - 1 ? 1 : (0.15 + below(out, 100) / 80.0) / (rank - i);
    sizes[order[i]] = larger(3, (int64_t)pow(elements, share) | 1);
    elements /= (double)sizes[order[i]];
  }
}

/* Grows one axis, and gives the slice that cuts it back to its size. */
static label draw_cut(random_case *out, int64_t *size) {
  long long kept = *size, start = 1 + below(out, (int)smaller(kept / 2, 7));
  switch (below(out, 4)) {
  case 0: *size += start + 1; return label_of("%lld:-1", start);
  case 1: *size = 2 * kept + 1; return label_of("%lld:%lld", start, start + kept);
  case 2: *size = 2 * kept + 1; return label_of("1::2");
  default: return label_of("::-1");
  }
}

static void draw_slice(random_case *out, int rank, int64_t *sizes) {
  int first = below(out, rank), second = below(out, rank);
  for (int axis = 0; axis < rank; axis++)
    append(&out->slice, ",", "%s",
           axis == first || axis == second ? draw_cut(out, &sizes[axis]).text : ":");
  out->spec.slice = out->slice.text;
}

static void draw_permutation(random_case *out, int rank) {
  int order[MAX_AXES];
  for (bool moved = false; !moved;) {
    shuffle(out, order, rank);
    for (int axis = 0; axis < rank; axis++) moved |= order[axis] != axis;
  }
  for (int axis = 0; axis < rank; axis++) append(&out->permute, ",", "%d", order[axis]);
  out->spec.permute = out->permute.text;
}

/* The wider side has about `bytes`. */
static void draw_case(int64_t seed, int index, int64_t bytes, random_case *out) {
  const family kind = (family)(index % FAMILIES);
  *out = (random_case){.drawn = ((uint64_t)seed << 32) + ((uint64_t)index << 12)};
  draw_dtypes(out, kind);
  int64_t sizes[MAX_AXES], width = larger(width_of(out->spec.dtype), width_of(out->spec.to_dtype));
  int rank = 2 + below(out, MAX_AXES - 1);
  draw_sizes(out, rank, (double)bytes / (double)width, sizes);
  if (kind == SLICE) draw_slice(out, rank, sizes);
  if (kind == PERMUTATION || below(out, 2)) draw_permutation(out, rank);
  for (int axis = 0; axis < rank; axis++) append(&out->shape, "x", "%lld", (long long)sizes[axis]);
  out->spec.shape = out->shape.text;
  out->spec.scatter = kind == SLICE && below(out, 3) == 0;
  out->spec.offset = below(out, 16);
  out->spec.to_offset = below(out, 16);
}

static void spell_arguments(const copy_spec *spec, result *row) {
  snprintf(row->arguments, sizeof row->arguments,
           "--from %s --to %s --shape %s%s%s%s%s%s --dtype %s --to-dtype %s --offset %d "
           "--to-offset %d",
           weir_place_name(spec->flow.from).text, weir_place_name(spec->flow.to).text, spec->shape,
           spec->slice ? " --slice " : "", spec->slice ? spec->slice : "",
           spec->permute ? " --permute " : "", spec->permute ? spec->permute : "",
           spec->scatter ? " --scatter" : "", weir_dtype_name(spec->dtype),
           weir_dtype_name(spec->to_dtype), (int)spec->offset, (int)spec->to_offset);
}

static void run_case(const options *given, int route, int index, result *row) {
  random_case drawn;
  draw_case(given->seed, index, or_default(given->size, 64 * MIB), &drawn);
  const weir_place host = given->pinned && route != HOST ? weir_pinned() : weir_cpu();
  drawn.spec.flow.from = route == DEVICE || route == DOWNLOAD ? weir_cuda(0) : host;
  drawn.spec.flow.to = route == DEVICE || route == UPLOAD ? weir_cuda(0) : host;
  spell_arguments(&drawn.spec, row);
  sampling how = sampling_of(given, 3, 2);
  trial_run(&drawn.spec, how, row);
}

static int worst_first(const void *a, const void *b) {
  double x = result_ratio(a), y = result_ratio(b);
  return (x < y) - (x > y);
}

typedef struct route_results {
  result *rows; /* those that ran, worst first */
  int count;
} route_results;

static void run_route(const options *given, int route, route_results *out) {
  const int count = (int)or_default(given->count, 200);
  result whole = {.name = label_of("%s", route_names[route])};
  result_conclude(&whole, weir_place_check(route == HOST ? weir_cpu() : weir_cuda(0)));
  if (whole.status != WEIR_OK) {
    report_row(&whole);
    return;
  }
  out->rows = allocate((size_t)count, sizeof *out->rows);
  for (int i = 0; i < count; i++) {
    result row = {.name = label_of("%s-%d", route_names[route], i),
                  .group = family_names[i % FAMILIES]};
    report_progress(i, count, route_names[route]);
    run_case(given, route, i, &row);
    (result_skipped(&row) ? report_row : report_quietly)(&row);
    if (row.status == WEIR_OK) out->rows[out->count++] = row;
  }
  qsort(out->rows, (size_t)out->count, sizeof *out->rows, worst_first);
  for (int i = 0; report_is_table() && i < smaller(out->count, WORST_SHOWN); i++)
    if (out->rows[i].verified) report_row(&out->rows[i]);
}

/* Over the rows of one family or, if `group` is NULL, all dense ones. */
static void summarize(int route, const route_results *ran, const char *group) {
  double *ratios = allocate((size_t)ran->count, sizeof *ratios);
  int count = 0;
  for (const result *row = ran->rows; row < ran->rows + ran->count; row++)
    if (group ? row->group == group : row->group != family_names[SLICE])
      ratios[count++] = result_ratio(row);
  if (count > 0) {
    const char *name = group ? group : "dense";
    double median = quantile(ratios, count, 0.5), worst = quantile(ratios, count, 1);
    report_text("%-9s %-12s %5d %7.2f %7.2f", route_names[route], name, count, median, worst);
    report_figure(label_of("%s_%s_median", route_names[route], name).text, median);
    report_figure(label_of("%s_%s_worst", route_names[route], name).text, worst);
  }
  free(ratios);
}

weir_status run_layouts(const options *given) {
  int only = -1;
  if (given->route) TRY(choose("route", given->route, route_names, ROUTES, &only));
  route_results ran[ROUTES] = {0};
  for (int route = 0; route < ROUTES; route++)
    if (only < 0 || route == only) run_route(given, route, &ran[route]);

  report_text("\n%-22s %5s %7s %7s", "Ratios to the floor", "cases", "median", "worst");
  for (int route = 0; route < ROUTES; route++) {
    if (!ran[route].rows) continue;
    for (int kind = 0; kind < FAMILIES; kind++) summarize(route, &ran[route], family_names[kind]);
    summarize(route, &ran[route], NULL);
    free(ran[route].rows);
  }
  return WEIR_OK;
}
