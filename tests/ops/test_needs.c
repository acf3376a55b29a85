/* Tests what an op can declare: its dtypes, and the layout that weir then supplies. */
#include "operand.h"

#include <math.h>
#include <weir/convert.h>

TestSuite(needs, .timeout = TIMEOUT);

#define HALVES (WEIR_DTYPE_BIT(WEIR_FLOAT16) | WEIR_DTYPE_BIT(WEIR_BFLOAT16))

static weir_status do_nothing(const weir_op_call *call) {
  return call ? WEIR_OK : WEIR_ERROR_KERNEL;
}

TEST_ON_BOTH(needs, dtypes_are_checked_and_named) {
  weir_tensor *ids = new_tensor(WEIR_INT32, place, SHAPE(2));
  weir_tensor *half = new_tensor(WEIR_FLOAT16, place, SHAPE(2));
  weir_tensor *brain = new_tensor(WEIR_BFLOAT16, place, SHAPE(2));
  weir_op op = {sizeof op,
                "pick",
                do_nothing,
                do_nothing,
                2,
                1,
                .dtypes = {WEIR_DTYPE_BIT(WEIR_INT32), HALVES}};
#define RUN(a, b, out) weir_op_run(ctx, &op, (const weir_tensor *[]){a, b}, &(out), NULL)
  OK(RUN(ids, half, half));
  OK(RUN(ids, brain, brain));
  FAILS(RUN(half, half, half), WEIR_ERROR_UNSUPPORTED, "pick", "input 0", "is float16", "int32");
  FAILS(RUN(ids, ids, half), WEIR_ERROR_UNSUPPORTED, "input 1", "float16 or bfloat16");
  FAILS(RUN(ids, half, brain), WEIR_ERROR_INVALID, "output 0", "is bfloat16", "input 1 is float16");
  op.dtypes[0] = 0;
  OK(RUN(brain, half, half));
  op.alignment = 24;
  FAILS(RUN(ids, half, half), WEIR_ERROR_INVALID, "alignment of 24");
  op.alignment = 512;
  FAILS(RUN(ids, half, half), WEIR_ERROR_INVALID, "alignment of 512");
  RELEASE(ids, half, brain);
}

enum { ALIGNMENT = 32 };

/* Copies the first input to the output as plain bytes, which is right only for contiguous views. */
static weir_status copy_bytes(const weir_op_call *call) {
  const weir_view *in = &call->inputs[0], *out = &call->outputs[0];
  CHECK(weir_view_is_contiguous(in) && weir_view_is_contiguous(out));
  CHECK(((uintptr_t)in->data | (uintptr_t)out->data) % ALIGNMENT == 0);
  CHECK(weir_tensor_stream(in) == weir_context_stream(call->context));
  size_t bytes = (size_t)weir_view_numel(out) * weir_dtype_size(out->dtype);
  weir_place place = weir_context_place(call->context);
  if (bytes == 0 || in->data == out->data) return WEIR_OK;
  if (place.kind == WEIR_PLACE_CUDA)
    gpu_copy(place.device, raw_stream(call->context), out->data, in->data, bytes);
  else
    memcpy(out->data, in->data, bytes);
  return WEIR_OK;
}

static weir_status plain_copy(weir_tensor *out, const weir_tensor *in, weir_context *ctx) {
  static const weir_op op = {
      sizeof op,          "plain_copy",          copy_bytes, copy_bytes, 1, 1,
      .contiguous = true, .alignment = ALIGNMENT};
  return weir_op_run(ctx, &op, &in, &out, NULL);
}

TEST_ON_BOTH(needs, any_layout_reaches_the_kernel_contiguous_and_aligned) {
  (void)place;
  rng random = {16};
  for (int i = 0; i < 120; i++) {
    describe_case("case %d", i);
    extents shape = {i % 4, {1 + i % 5, i % 7, 9}};
    weir_dtype dtype = op_dtypes[i % OP_DTYPES];
    operand in = new_operand(&random, dtype, shape, true, ctx);
    operand out = new_operand(&random, dtype, shape, false, ctx);
    OK(plain_copy(out.view, in.view, ctx));
    OK(plain_copy(out.view, out.view, ctx)); /* An update in place starts from the old values. */
    check_operand(&out, in.values, NULL, ctx);
    free_operand(&in);
    free_operand(&out);
  }
}

/* Returns a 2 x 2 float32 matrix at an odd address. */
static weir_tensor *new_unaligned(const float *values, weir_place place, weir_context *ctx) {
  weir_tensor *bytes = new_tensor(WEIR_UINT8, place, SHAPE(17)), *row = NULL, *matrix = NULL;
  weir_tensor *tail = new_slice(bytes, 0, 1, 17, 1);
  OK(weir_tensor_bitcast(tail, WEIR_FLOAT32, &row));
  OK(weir_tensor_reshape(row, SHAPE(2, 2), &matrix));
  OK(weir_tensor_from_array(matrix, values, WEIR_FLOAT32, SHAPE(2, 2), place, ctx));
  RELEASE(bytes, tail, row);
  return matrix;
}

static void check_matrix(const weir_tensor *matrix, const float *expected, weir_context *ctx) {
  float actual[4];
  OK(weir_tensor_to_array(matrix, actual, WEIR_FLOAT32, 4, ctx));
  for (int i = 0; i < 4; i++) CHECK(actual[i] == expected[i], "element %d is %g", i, actual[i]);
}

TEST_ON_BOTH(needs, the_built_ins_run_on_unaligned_tensors_of_any_strides) {
  weir_tensor *a = new_unaligned((float[]){1, 2, 3, 4}, place, ctx);
  weir_tensor *out = new_unaligned((float[]){0, 0, 0, 0}, place, ctx);
  weir_tensor *flipped = NULL, *window = NULL, *turned = new_transposed(out);
  OK(weir_tensor_flip(a, 0, &flipped));
  OK(weir_tensor_as_strided(a, SHAPE(2, 2), (int64_t[]){-1, 1}, 1, &window)); /* 2, 3, 1, 2 */
  OK(weir_add(turned, flipped, window, ctx));
  check_matrix(out, (float[]){5, 2, 7, 4}, ctx);
  OK(weir_matmul(a, a, a, 0, ctx));
  check_matrix(a, (float[]){7, 10, 15, 22}, ctx);
  RELEASE(a, out, flipped, window, turned);
}

TestOnGpu(needs, each_replay_of_a_graph_repacks_anew) {
  weir_place gpu = weir_cuda(0);
  weir_context *ctx = new_context(gpu);
  weir_tensor *in = new_unaligned((float[]){0, 0, 0, 0}, gpu, ctx);
  weir_tensor *out = new_tensor(WEIR_FLOAT32, gpu, SHAPE(2, 2)), *turned = new_transposed(out);
  weir_graph *graph = NULL;
  OK(weir_graph_begin(ctx));
  OK(plain_copy(turned, in, ctx));
  OK(weir_graph_end(ctx, &graph));
  for (int i = 5; i < 8; i++) {
    OK(weir_tensor_from_array(in, (float[]){1, (float)i, 3, 4}, WEIR_FLOAT32, SHAPE(2, 2), gpu,
                              ctx));
    OK(weir_graph_replay(graph));
    check_matrix(out, (float[]){1, 3, (float)i, 4}, ctx);
  }
  weir_graph_release(graph);
  RELEASE(in, out, turned);
  weir_context_release(ctx);
}

Test(needs, loads_and_stores_of_floats_convert_as_copies_do) {
  const float values[] = {0, -0.3F, 1.00390625F, 1e-7F, 447, 70000, -INFINITY, NAN};
  for (weir_dtype dtype = WEIR_BOOL; dtype <= WEIR_FLOAT8_E5M2; dtype++) {
    describe_case("%s", weir_dtype_name(dtype));
    uint64_t copied[COUNT(values)] = {0}, stored[COUNT(values)] = {0};
    float widened[COUNT(values)];
    weir_tensor *tensor = new_unallocated(dtype);
    OK(weir_tensor_from_array(tensor, values, WEIR_FLOAT32, SHAPE(COUNT(values)), weir_cpu(),
                              NULL));
    OK(weir_tensor_to_array(tensor, copied, dtype, COUNT(values), NULL));
    OK(weir_tensor_to_array(tensor, widened, WEIR_FLOAT32, COUNT(values), NULL));
    for (int i = COUNT(values) - 1; i >= 0; i--) {
      weir_store_float(stored, dtype, i, values[i]);
      float loaded = weir_load_float(copied, dtype, i);
      CHECK(loaded == widened[i] || (isnan(loaded) && isnan(widened[i])), "element %d", i);
    }
    CHECK(memcmp(stored, copied, sizeof stored) == 0);
    RELEASE(tensor);
  }
}
