/* Ops beside their floors: direct cuBLAS, a device copy of as many bytes, and the raw launch. */
#include <math.h>
#include <stdatomic.h>

#include "commands.h"
#include "measure/machine.h"
#include "measure/raw.h"
#include "measure/team.h"
#include "op_trial.h"
#include "rows.h"

enum { LAUNCHES = 1000, CHECK_GRAIN = 1 << 17 };

weir_status op_trial_add(op_trial *run, weir_place place, weir_dtype dtype, int64_t rows,
                         int64_t columns, bool random, operand **out) {
  operand *tensor = *out = &run->tensors[run->tensor_count++];
  *tensor = (operand){
      .place = place, .dtype = dtype, .layout = layout_dense(2, (int64_t[]){rows, columns}, 0)};
  TRY(operand_allocate(tensor));
  return random ? operand_fill(tensor, op_trial_values(run, tensor)) : operand_poison(tensor);
}

weir_status op_trial_finish(const op_trial *run) {
  for (int i = 0; i < MAX_OP_CONTEXTS; i++) TRY(weir_context_synchronize(run->contexts[i]));
  return WEIR_OK;
}

/* One op from `a`, and perhaps `b`, to `out`. */
typedef struct op_case {
  op_trial *run;
  operand *a, *b, *out;
  const void *bytes; /* of `out`, during the check */
  atomic_bool wrong;
  int64_t launched;
} op_case;

static weir_context *context_of(const op_case *op) { return op->run->contexts[0]; }
static weir_status finish(void *op) { return weir_context_synchronize(context_of(op)); }
static weir_status finish_raw(void *op) { return raw_synchronize(((op_case *)op)->run->stream); }

static double input_at(const op_case *op, const operand *input, int64_t index) {
  return values_at(op_trial_values(op->run, input), index);
}

static void expect(op_case *op, int64_t index, double expected, double tolerance) {
  if (!(fabs(values_read(op->bytes, op->out->dtype, index) - expected) <= tolerance))
    atomic_store(&op->wrong, true);
}

static weir_status time_beside(op_case *op, step_fn issue, contender floor) {
  const contender both[2] = {{NULL, issue, finish, op}, floor};
  timing times[2];
  TRY(measure(both, 2, op->run->how, times));
  op->run->row->weir = times[0];
  op->run->row->floor = times[1];
  return WEIR_OK;
}

/* `out` was poison before the op first ran. */
static weir_status verify(op_case *op, int64_t count, int64_t grain, weir_range_fn check) {
  void *bytes;
  TRY(operand_open(op->out, true, &bytes));
  op->bytes = bytes;
  team_for(count, grain, check, op);
  op->run->row->verified = !atomic_load(&op->wrong);
  return operand_close(op->out, false);
}

static weir_status issue_matmul(void *state) {
  const op_case *op = state;
  return weir_matmul(op->out->view, op->a->view, op->b->view, 0, context_of(op));
}

static weir_status issue_cublas(void *state) {
  const op_case *op = state;
  const block *raw = op->run->raw;
  const int side = (int)op->a->layout.shape[0];
  return raw_matmul(raw[2].data, raw[0].data, raw[1].data, op->a->dtype, side, side,
                    op->run->stream);
}

/* One element of each row and of each column, since the side is a power of two. */
static void check_matmul(void *state, int64_t begin, int64_t end) {
  op_case *op = state;
  const int64_t side = op->a->layout.shape[0];
  const bool half = op->a->dtype == WEIR_BFLOAT16;
  for (int64_t row = begin; row < end; row++) {
    int64_t column = (row * 2897 + 11) % side;
    double sum = 0, magnitude = 0;
    for (int64_t k = 0; k < side; k++) {
      double term = input_at(op, op->a, row * side + k) * input_at(op, op->b, k * side + column);
      sum += term;
      magnitude += fabs(term);
    }
    /* The output's rounding and the sum's. For float32 that is too little for TF32 to pass. */
    double tolerance = half ? 0x1p-8 * fabs(sum) + 0x1p-15 * magnitude : 0x1p-18 * magnitude;
    expect(op, row * side + column, sum, tolerance);
  }
}

static weir_status time_matmul(op_trial *run, weir_dtype dtype) {
  int64_t side = 1; /* 8192 beside operands of 1 GiB */
  while (64 * side * side <= run->bytes) side *= 2;
  op_case op = {.run = run};
  TRY(op_trial_add(run, weir_cuda(0), dtype, side, side, true, &op.a));
  TRY(op_trial_add(run, weir_cuda(0), dtype, side, side, true, &op.b));
  TRY(op_trial_add(run, weir_cuda(0), dtype, side, side, false, &op.out));
  for (int i = 0; i < 3; i++) TRY(block_take(weir_cuda(0), operand_bytes(op.a), &run->raw[i]));
  TRY(block_fill(&run->raw[0], op_trial_values(run, op.a), side * side));
  TRY(block_fill(&run->raw[1], op_trial_values(run, op.b), side * side));
  run->row->floor_name = label_of("cublasGemmEx(%lld^3)", (long long)side);
  TRY(time_beside(&op, issue_matmul, (contender){NULL, issue_cublas, finish_raw, &op}));
  return verify(&op, side, 16, check_matmul);
}

static weir_status time_matmul_bf16(op_trial *run) { return time_matmul(run, WEIR_BFLOAT16); }
static weir_status time_matmul_f32(op_trial *run) { return time_matmul(run, WEIR_FLOAT32); }

/* Times a float32 op beside a device copy that reads and writes as many bytes in all. */
static weir_status time_streaming(op_case *op, int inputs, bool reduces, step_fn issue) {
  op_trial *run = op->run;
  const int64_t count = larger(run->bytes / 4, 1);
  TRY(op_trial_add(run, weir_cuda(0), WEIR_FLOAT32, 1, count, true, &op->a));
  if (inputs == 2) TRY(op_trial_add(run, weir_cuda(0), WEIR_FLOAT32, 1, count, true, &op->b));
  TRY(op_trial_add(run, weir_cuda(0), WEIR_FLOAT32, 1, reduces ? 1 : count, false, &op->out));
  run->row->bytes = 4 * count;
  run->row->read_write = 4 * count * (inputs + !reduces);
  run->row->in_cache = run->row->read_write <= this_machine()->gpu.cache_bytes;
  run->copy =
      (baseline){.flow = {.from = weir_cuda(0), .to = weir_cuda(0), .count = 1, .channels = 1},
                 .bytes = run->row->read_write / 2};
  run->row->floor_name = baseline_name(&run->copy);
  contender floor;
  TRY(baseline_start(&run->copy, &floor));
  return time_beside(op, issue, floor);
}

static weir_status issue_add(void *state) {
  const op_case *op = state;
  return weir_add(op->out->view, op->a->view, op->b->view, context_of(op));
}

static void check_add(void *state, int64_t begin, int64_t end) {
  op_case *op = state;
  for (int64_t i = begin; i < end; i++)
    expect(op, i, (float)(input_at(op, op->a, i) + input_at(op, op->b, i)), 0);
}

static weir_status time_add(op_trial *run) {
  op_case op = {.run = run};
  TRY(time_streaming(&op, 2, false, issue_add));
  return verify(&op, op.a->layout.extent, CHECK_GRAIN, check_add);
}

static weir_status issue_relu(void *state) {
  const op_case *op = state;
  return weir_relu(op->out->view, op->a->view, context_of(op));
}

static void check_relu(void *state, int64_t begin, int64_t end) {
  op_case *op = state;
  for (int64_t i = begin; i < end; i++) expect(op, i, fmax(input_at(op, op->a, i), 0), 0);
}

static weir_status time_relu(op_trial *run) {
  op_case op = {.run = run};
  TRY(time_streaming(&op, 1, false, issue_relu));
  return verify(&op, op.a->layout.extent, CHECK_GRAIN, check_relu);
}

static weir_status issue_sum(void *state) {
  const op_case *op = state;
  return weir_sum(op->out->view, op->a->view, 2, (int[]){0, 1}, context_of(op));
}

static void check_sum(void *state, int64_t begin, int64_t end) {
  op_case *op = state;
  double sum = 0, magnitude = 0;
  for (int64_t i = begin; i < end; i++) {
    double term = input_at(op, op->a, i);
    sum += term;
    magnitude += fabs(term);
  }
  expect(op, 0, sum, 0x1p-23 * fabs(sum) + 0x1p-30 * magnitude);
}

static weir_status time_sum(op_trial *run) {
  op_case op = {.run = run};
  TRY(time_streaming(&op, 1, true, issue_sum));
  return verify(&op, op.a->layout.extent, op.a->layout.extent, check_sum);
}

static weir_status launch_empty(const weir_op_call *call) {
  op_case *op = *(op_case *const *)call->args;
  op->launched++;
  return raw_launch_empty(weir_stream_handle(weir_context_stream(call->context)));
}

static weir_status issue_empty_ops(void *state) {
  op_case *op = state;
  const weir_op empty = {.size = sizeof empty,
                         .name = "empty",
                         .cuda = launch_empty,
                         .input_count = op->a != NULL,
                         .output_count = op->out != NULL,
                         .args_size = sizeof(op_case *)};
  const weir_tensor *input = op->a ? op->a->view : NULL;
  weir_tensor *output = op->out ? op->out->view : NULL;
  op->launched = 0;
  for (int i = 0; i < LAUNCHES; i++) TRY(weir_op_run(context_of(op), &empty, &input, &output, &op));
  return WEIR_OK;
}

static weir_status issue_launches(void *state) {
  const op_case *op = state;
  for (int i = 0; i < LAUNCHES; i++) TRY(raw_launch_empty(op->run->stream));
  return WEIR_OK;
}

static timing per_launch(timing all) {
  return (timing){.samples = all.samples,
                  .ms = all.ms / LAUNCHES,
                  .p10_ms = all.p10_ms / LAUNCHES,
                  .p90_ms = all.p90_ms / LAUNCHES,
                  .mean_ms = all.mean_ms / LAUNCHES,
                  .call_ms = all.call_ms / LAUNCHES,
                  .cpu_ms = all.cpu_ms / LAUNCHES};
}

static weir_status time_launches(op_case *op) {
  result *row = op->run->row;
  TRY(time_beside(op, issue_empty_ops, (contender){NULL, issue_launches, finish_raw, op}));
  row->weir = per_launch(row->weir);
  row->floor = per_launch(row->floor);
  row->floor_name = label_of("cudaLaunchKernel");
  row->verified = op->launched == LAUNCHES;
  return WEIR_OK;
}

static weir_status time_empty(op_trial *run) { return time_launches(&(op_case){.run = run}); }

static weir_status time_empty_with_tensors(op_trial *run) {
  op_case op = {.run = run};
  TRY(op_trial_add(run, weir_cuda(0), WEIR_FLOAT32, 1, 1, true, &op.a));
  TRY(op_trial_add(run, weir_cuda(0), WEIR_FLOAT32, 1, 1, false, &op.out));
  return time_launches(&op);
}

static const struct {
  const char *name;
  weir_status (*time)(op_trial *run);
} table[] = {
    {"matmul-bf16", time_matmul_bf16},
    {"matmul-f32", time_matmul_f32},
    {"add", time_add},
    {"relu", time_relu},
    {"sum", time_sum},
    {"empty-op", time_empty},
    {"empty-op-two-tensors", time_empty_with_tensors},
    {"streaming-mlp", time_streaming_mlp},
    {"streaming-classifier", time_streaming_classifier},
};

enum { ROWS = COUNT_OF(table) };

static weir_status conduct(op_trial *run, int index) {
  for (int i = 0; i < MAX_OP_CONTEXTS; i++)
    TRY(weir_context_create(weir_cuda(0), &run->contexts[i]));
  TRY(raw_stream_create(0, &run->stream));
  return table[index].time(run);
}

static void run_row(const options *given, int index, result *row) {
  op_trial run = {
      .bytes = or_default(given->size, GIB), .how = sampling_of(given, 9, 300), .row = row};
  result_conclude(row, conduct(&run, index));
  for (int i = 0; i < run.tensor_count; i++) operand_release(&run.tensors[i]);
  for (int i = 0; i < MAX_OP_CONTEXTS; i++) weir_context_release(run.contexts[i]);
  for (int i = 0; i < COUNT_OF(run.raw); i++) block_give(&run.raw[i]);
  baseline_release(&run.copy);
  if (run.stream) warn_unless_ok(raw_stream_destroy(run.stream));
}

weir_status run_ops(const options *given) {
  const char *names[ROWS];
  for (int i = 0; i < ROWS; i++) names[i] = table[i].name;
  return run_rows(given, names, ROWS, run_row);
}
