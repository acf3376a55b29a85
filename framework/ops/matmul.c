/* Multiplies matrices with BLAS. Views that BLAS can't take pass through scratch memory. */
#include "blas/blas.h"
#include "operands.h"

#include <limits.h>
#include <weir/builtins.h>

enum { C, A, B, OPERANDS };

/* A GPU copies about this many bytes in the time that one more call of cuBLAS costs. */
#define BYTES_PER_CALL (6 * WEIR_MIB)

/* No more scratch memory than this is spent on saving calls. */
#define MERGE_LIMIT (256 * WEIR_MIB)

static int64_t rows(const weir_view *view) { return view->shape[view->rank - 2]; }
static int64_t columns(const weir_view *view) { return view->shape[view->rank - 1]; }

static weir_view transpose(weir_view view) {
  weir_view turned = view;
  for (int i = 1; i <= 2; i++) {
    turned.shape[view.rank - i] = view.shape[view.rank - 3 + i];
    turned.strides[view.rank - i] = view.strides[view.rank - 3 + i];
  }
  return turned;
}

/* Returns the elements from one row to the next, or 0 if BLAS can't take the view by rows. */
static int row_pitch(weir_view view) {
  for (int i = 0; i < view.rank; i++)
    if (view.shape[i] > 1 && view.strides[i] < 0) return 0;
  if (columns(&view) > 1 && view.strides[view.rank - 1] != 1) return 0;
  int64_t pitch = rows(&view) > 1 ? view.strides[view.rank - 2] : columns(&view);
  return pitch >= columns(&view) && pitch <= INT_MAX ? (int)pitch : 0;
}

static weir_matrices matrices_of(weir_view view) {
  bool transposed = row_pitch(view) == 0;
  return (weir_matrices){view.data, transposed, row_pitch(transposed ? transpose(view) : view), 0};
}

static bool is_by_columns(weir_view view) {
  return row_pitch(view) == 0 && row_pitch(transpose(view)) != 0;
}

/* Gives the view dense scratch memory of `dtype` in place of its own. Matrices that are stored by
 * columns stay so, since that is the quicker copy. */
static weir_status move_to_scratch(const weir_op_call *call, weir_view *view, weir_dtype dtype) {
  bool by_columns = is_by_columns(*view);
  weir_view old = by_columns ? transpose(*view) : *view;
  WEIR_TRY(weir_view_init(view, dtype, old.rank, old.shape, NULL));
  if (by_columns) *view = transpose(*view);
  return weir_op_scratch(call, (size_t)(weir_view_numel(view) * weir_width(dtype)), &view->data);
}

/* Returns an input with the output's leading axes. */
static weir_view with_batch_of(weir_view view, weir_view out) {
  out.shape[out.rank - 2] = rows(&view);
  out.shape[out.rank - 1] = columns(&view);
  weir_view_broadcast(&view, &out);
  return view;
}

/* Tells whether one step leads from each of a view's matrices to the next, in row-major order. */
static bool has_one_step(const weir_view *view) {
  for (int i = view->rank - 3, inner = -1; i >= 0; i--) {
    if (view->shape[i] == 1) continue;
    if (inner >= 0 && view->strides[i] != view->strides[inner] * view->shape[inner]) return false;
    inner = i;
  }
  return true;
}

/* Makes an input one that BLAS can read while it writes the output. If the batch is `merged`, that
 * includes having one step. */
static weir_status prepare_input(const weir_op_call *call, weir_view *view, weir_dtype dtype,
                                 bool merged) {
  bool is_output = view->data == call->outputs[0].data, uneven = merged && !has_one_step(view);
  if (view->dtype == dtype && matrices_of(*view).pitch != 0 && !is_output && !uneven)
    return WEIR_OK;
  for (int i = 0; i < view->rank - 2 && !uneven; i++)
    if (view->strides[i] == 0) view->shape[i] = 1; /* A repeated matrix is packed only once. */
  weir_view source = *view;
  WEIR_TRY(move_to_scratch(call, view, dtype));
  return weir_call_copy(call, view, &source);
}

/* Returns the loop over the matrices. BLAS walks its first axis, so that is the longest. */
static weir_loop batch_loop(const weir_view views[OPERANDS]) {
  weir_view batches[OPERANDS];
  for (int k = 0; k < OPERANDS; k++) {
    batches[k] = views[k];
    batches[k].rank -= 2;
    weir_view_broadcast(&batches[k], &batches[C]);
  }
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){&batches[C], &batches[A], &batches[B]}, OPERANDS);
  for (int i = 1; i < loop.rank; i++) {
    weir_axis axis = loop.axis[i];
    if (axis.size <= loop.axis[0].size) continue;
    loop.axis[i] = loop.axis[0];
    loop.axis[0] = axis;
  }
  return loop;
}

/* A call of BLAS walks one axis of the batch. Tells whether a GPU is done sooner if the operands
 * whose axes don't merge into one pass through scratch memory, so that one call does it all. */
static bool merging_pays(const weir_view views[OPERANDS]) {
  weir_loop loop = batch_loop(views);
  int64_t saved_calls = weir_loop_numel(&loop) / loop.axis[0].size - 1;
  double bytes = 0; /* A broadcast input may have too many for an integer. */
  for (const weir_view *view = views; view < views + OPERANDS; view++)
    if (!has_one_step(view))
      bytes += (double)weir_loop_numel(&loop) * (double)(rows(view) * columns(view)) *
               (double)weir_width(view->dtype);
  return bytes < (double)saved_calls * BYTES_PER_CALL && bytes <= MERGE_LIMIT;
}

/* A batch whose rows follow on from each other, times one matrix, is one taller product. */
static void stack_rows(weir_gemm *gemm) {
  int64_t m = gemm->m;
  if (gemm->b.step != 0 || gemm->a.transposed || gemm->a.step != m * gemm->a.pitch ||
      gemm->c.step != m * gemm->c.pitch || m * gemm->batch > INT_MAX)
    return;
  gemm->m *= gemm->batch;
  gemm->batch = 1;
}

static weir_gemm_type gemm_type(weir_dtype dtype, unsigned flags) {
  switch (dtype) {
  case WEIR_FLOAT16: return WEIR_GEMM_FLOAT16;
  case WEIR_BFLOAT16: return WEIR_GEMM_BFLOAT16;
  case WEIR_FLOAT64: return WEIR_GEMM_FLOAT64;
  default: return flags & WEIR_MATMUL_TF32 ? WEIR_GEMM_TF32 : WEIR_GEMM_FLOAT32;
  }
}

/* `cublas` is NULL on the CPU. */
static weir_status multiply(const weir_view views[OPERANDS], unsigned flags, void *cublas) {
  weir_loop loop = batch_loop(views);
  weir_gemm gemm = {.type = gemm_type(views[C].dtype, flags),
                    .m = (int)rows(&views[C]),
                    .n = (int)columns(&views[C]),
                    .k = (int)columns(&views[A]),
                    .batch = (int)loop.axis[0].size};
  weir_matrices *matrices[OPERANDS] = {[C] = &gemm.c, [A] = &gemm.a, [B] = &gemm.b};
  for (int k = 0; k < OPERANDS; k++) {
    *matrices[k] = matrices_of(views[k]);
    matrices[k]->step = loop.axis[0].stride[k] / (int64_t)weir_dtype_size(views[k].dtype);
  }
  stack_rows(&gemm);
  loop.axis[0].size = 1;
  weir_batches batches = {gemm, loop};
  if (!cublas) return weir_cpu_matmul(&batches);
  for (int64_t nth = 0, calls = weir_loop_numel(&loop); nth < calls; nth++) {
    gemm = weir_nth_batch(&batches, nth);
    WEIR_TRY(weir_cublas_gemm(cublas, &gemm));
  }
  return WEIR_OK;
}

static weir_status run(const weir_op_call *call, void *cublas) {
  weir_view out = call->outputs[0], a = call->inputs[0], b = call->inputs[1];
  if (weir_view_numel(&out) == 0 || columns(&a) == 0)
    return weir_call_elementwise(call, (weir_elementwise){WEIR_FILL, 0}, 0);
  a = with_batch_of(a, out);
  b = with_batch_of(b, out);
  weir_view views[OPERANDS] = {[C] = out, [A] = a, [B] = b};
  if (is_by_columns(out)) { /* It computes out' = b' a'. */
    views[C] = out = transpose(out);
    views[A] = transpose(b);
    views[B] = transpose(a);
  }
  weir_dtype dtype = cublas ? out.dtype : weir_compute_dtype(out.dtype);
  bool merged = cublas && out.rank > 3 && merging_pays(views);
  bool direct = out.dtype == dtype && row_pitch(out) != 0 && (!merged || has_one_step(&out));
  if (!direct) WEIR_TRY(move_to_scratch(call, &views[C], dtype));
  WEIR_TRY(prepare_input(call, &views[A], dtype, merged));
  WEIR_TRY(prepare_input(call, &views[B], dtype, merged));
  WEIR_TRY(multiply(views, *(const unsigned *)call->args, cublas));
  return direct ? WEIR_OK : weir_call_copy(call, &out, &views[C]);
}

static weir_status cpu_kernel(const weir_op_call *call) { return run(call, NULL); }

static weir_status cuda_kernel(const weir_op_call *call) {
  void *cublas;
  WEIR_TRY(weir_op_cublas(call, &cublas));
  return run(call, cublas);
}

static weir_status check_shapes(const weir_view *out, const weir_view *a, const weir_view *b) {
  bool fits = out->rank >= 2 && a->rank >= 2 && b->rank >= 2 && columns(a) == rows(b) &&
              rows(out) == rows(a) && columns(out) == columns(b);
  WEIR_REQUIRE(fits, "matmul: out[..., m, n] = a[..., m, k] b[..., k, n] can't be %s = %s %s",
               weir_shape_name(out->rank, out->shape).text, weir_shape_name(a->rank, a->shape).text,
               weir_shape_name(b->rank, b->shape).text);
  int64_t m = rows(out), n = columns(out), k = columns(a);
  if (weir_view_numel(out) == 0 || k == 0) return WEIR_OK;
  if (weir_max(weir_max(m, n), weir_max(k, weir_view_numel(out) / (m * n))) <= INT_MAX)
    return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                   "matmul: m, n, k and the number of matrices must each be below 2^31, but `a` "
                   "has shape %s and `b` has %s",
                   weir_shape_name(a->rank, a->shape).text,
                   weir_shape_name(b->rank, b->shape).text);
}

weir_status weir_matmul(weir_tensor *out, const weir_tensor *a, const weir_tensor *b,
                        unsigned flags, weir_context *ctx) {
  static const weir_op op = {
      sizeof op, "matmul", cpu_kernel, cuda_kernel, 2, 1, .args_size = sizeof flags};
  const weir_tensor *inputs[] = {a, b};
  WEIR_TRY(weir_operands_check(&op, out, inputs));
  WEIR_REQUIRE(flags <= WEIR_MATMUL_TF32, "matmul: unknown flags 0x%x", flags);
  if (weir_total_dtype(weir_tensor_dtype(out)) != WEIR_FLOAT64)
    return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED,
                     "matmul: takes float16, bfloat16, float32 and float64, not %s",
                     weir_dtype_name(weir_tensor_dtype(out)));
  weir_view views[] = {weir_storage_view(&out->storage), weir_storage_view(&a->storage),
                       weir_storage_view(&b->storage)};
  WEIR_TRY(check_shapes(&views[0], &views[1], &views[2]));
  WEIR_TRY(weir_operands_check_broadcast(&op, out, inputs, 2));
  bool on_gpu = weir_tensor_place(out).kind == WEIR_PLACE_CUDA;
  WEIR_TRY(on_gpu ? weir_cublas_load() : weir_openblas_load());
  return weir_op_run(ctx, &op, inputs, &out, &flags);
}
