/* Built-in ops, for strided tensors of float16, bfloat16, float32, float64, int32 and int64. Each
 * is a weir_op_run, and waits and fails as that does. All tensors of a call share one dtype and
 * have storage. `out` may be an input of an elementwise op. Integers wrap. */
#ifndef WEIR_BUILTINS_H
#define WEIR_BUILTINS_H

#include <weir/op.h>

/* Sets every element to the one at `value`, converted from `dtype` by CopyFrom's rules. `out`
 * may have any dtype that converts, such as bool or uint8. */
WEIR_API WEIR_MUST_CHECK weir_status weir_fill(weir_tensor *out, const void *value,
                                               weir_dtype dtype, weir_context *ctx);

/* `a` and `b` broadcast to `out`'s shape by NumPy's rules. */
WEIR_API WEIR_MUST_CHECK weir_status weir_add(weir_tensor *out, const weir_tensor *a,
                                              const weir_tensor *b, weir_context *ctx);
WEIR_API WEIR_MUST_CHECK weir_status weir_mul(weir_tensor *out, const weir_tensor *a,
                                              const weir_tensor *b, weir_context *ctx);

/* max(a, 0), with NaN kept. `a` broadcasts to `out`'s shape. */
WEIR_API WEIR_MUST_CHECK weir_status weir_relu(weir_tensor *out, const weir_tensor *a,
                                               weir_context *ctx);

/* Sums over `count` distinct axes, or over all of them if `axes` is NULL. `out` has `a`'s shape
 * with those axes dropped, or kept with size 1. Accumulates in float64 or int64, in an order that
 * is the same on every run. */
WEIR_API WEIR_MUST_CHECK weir_status weir_sum(weir_tensor *out, const weir_tensor *a, int count,
                                              const int *axes, weir_context *ctx);

enum { WEIR_MATMUL_TF32 = 1 /* lets a GPU round float32 inputs to TF32 */ };

/* out[..., m, n] = a[..., m, k] times b[..., k, n], for the float types; leading axes broadcast.
 * Half types accumulate in float32. Loads cuBLAS or OpenBLAS on first use, and fails with
 * WEIR_ERROR_UNSUPPORTED if it is absent. m, n, k and the number of matrices must each be below
 * 2^31. If `out` is an input too, that input is copied first. */
WEIR_API WEIR_MUST_CHECK weir_status weir_matmul(weir_tensor *out, const weir_tensor *a,
                                                 const weir_tensor *b, unsigned flags,
                                                 weir_context *ctx);

#endif
