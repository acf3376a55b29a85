/* The race: the workloads that judge weir's speed, each with a target ratio to its floor. */
#include "commands.h"
#include "rows.h"
#include "trial.h"

#define ROUTE(source, target)                                                                      \
  .flow.from.kind = WEIR_PLACE_##source, .flow.to.kind = WEIR_PLACE_##target
#define UP ROUTE(CPU, CUDA)
#define DOWN ROUTE(CUDA, CPU)
#define DEVICE ROUTE(CUDA, CUDA)
#define HOST ROUTE(CPU, CPU)
#define MATRIX .shape = "8192x8192"
#define BIG_MATRIX .shape = "16384x16384"
#define TRANSPOSED .permute = "1,0"
#define MANY .shape = "1024", .flow.count = 1000, .batch = true, .floor = FLOOR_SAME_CALLS
#define SCALARS .shape = "1", .flow.count = 1000

static const struct {
  const char *name;
  double target;
  copy_spec copy;
} card[] = {
    {"pinned-up", 1.02, {ROUTE(PINNED, CUDA), MATRIX}},
    {"pinned-down", 1.02, {ROUTE(CUDA, PINNED), MATRIX}},
    {"pageable-up", 1.25, {UP, MATRIX, .time_runtime = true}},
    {"pageable-down", 1.3, {DOWN, MATRIX, .time_runtime = true}},
    {"pageable-down-fresh", 2.2, {DOWN, MATRIX, .flow.fresh = true, .time_runtime = true}},
    {"pageable-up-16MiB", 1.7, {UP, .shape = "2048x2048", .time_runtime = true}},
    {"narrow-up", 1.0, {UP, MATRIX, .to_dtype = WEIR_BFLOAT16}},
    {"widen-down", 1.4, {DOWN, MATRIX, .dtype = WEIR_BFLOAT16, .to_dtype = WEIR_FLOAT32}},
    {"transpose-up", 1.4, {UP, MATRIX, TRANSPOSED}},
    {"images-up",
     1.8,
     {UP, .shape = "256x224x224x3", .permute = "0,3,1,2", .dtype = WEIR_UINT8,
      .to_dtype = WEIR_FLOAT16}},
    {"slice-up", 1.1, {ROUTE(PINNED, CUDA), MATRIX, .slice = ":,:2048"}},
    {"slice-down", 1.15, {ROUTE(CUDA, PINNED), MATRIX, .slice = ":,:2048", .scatter = true}},
    {"mapped-file-up",
     2.0,
     {UP, .shape = "1024x2048", .flow.count = 256, .batch = true, .from_file = true}},
    {"many-up", 0.35, {UP, MANY}},
    {"many-down", 0.12, {DOWN, MANY}},
    {"scalar-up", 1.4, {UP, SCALARS, .floor = FLOOR_SAME_CALLS}},
    {"scalar-down", 1.15, {DOWN, SCALARS, .flow.await_each = true, .floor = FLOOR_PINNED_CALLS}},
    {"device-copy", 1.02, {DEVICE, BIG_MATRIX}},
    {"device-transpose-f32", 1.08, {DEVICE, BIG_MATRIX, TRANSPOSED}},
    {"device-transpose-f16", 1.15, {DEVICE, BIG_MATRIX, TRANSPOSED, .dtype = WEIR_FLOAT16}},
    {"device-transpose-u8", 1.4, {DEVICE, BIG_MATRIX, TRANSPOSED, .dtype = WEIR_UINT8}},
    {"device-nchw-nhwc",
     1.2,
     {DEVICE, .shape = "256x256x56x56", .permute = "0,2,3,1", .dtype = WEIR_FLOAT16}},
    {"device-cast", 1.03, {DEVICE, BIG_MATRIX, .to_dtype = WEIR_BFLOAT16}},
    {"host-copy", 1.1, {HOST, MATRIX}},
    {"host-cast", 1.0, {HOST, MATRIX, .to_dtype = WEIR_BFLOAT16}},
    {"host-transpose", 2.5, {HOST, MATRIX, TRANSPOSED}},
};

enum { ROWS = COUNT_OF(card) };

static void run_row(const options *given, int index, result *row) {
  row->target = card[index].target;
  trial_run(&card[index].copy, sampling_of(given, 9, 150), row);
}

weir_status run_race(const options *given) {
  const char *names[ROWS];
  for (int i = 0; i < ROWS; i++) names[i] = card[i].name;
  return run_rows(given, names, ROWS, run_row);
}
