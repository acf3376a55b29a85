/* cuBLAS and OpenBLAS. Each is loaded on first use, and its absence is WEIR_ERROR_UNSUPPORTED. */
#ifndef WEIR_BLAS_H
#define WEIR_BLAS_H

#include <weir/stream.h>
#include <weir/threads.h>

/* Lends the stream's cublasHandle_t, with its stream, workspace and modes set anew, since an
 * earlier launcher may have changed them. The caller is launching on the stream, with its device
 * current. */
weir_status weir_blas_handle(const weir_stream *stream, void **handle);

/* Frees the workspaces of the handles that no stream uses any more. */
void weir_blas_trim(int device);

typedef enum weir_gemm_type {
  WEIR_GEMM_FLOAT16,
  WEIR_GEMM_BFLOAT16,
  WEIR_GEMM_FLOAT32,
  WEIR_GEMM_TF32, /* float32 that a GPU may round to TF32 */
  WEIR_GEMM_FLOAT64,
} weir_gemm_type;

/* A batch of matrices, each stored by rows or, if transposed, by columns. */
typedef struct weir_matrices {
  void *data;
  bool transposed;
  int pitch;    /* elements from one row (or column) to the next: at least its length */
  int64_t step; /* elements from one matrix to the next: not negative */
} weir_matrices;

/* c[m, n] = a[m, k] times b[k, n], `batch` times. No size is 0, and `c` is not transposed. */
typedef struct weir_gemm {
  weir_gemm_type type;
  int m, n, k, batch;
  weir_matrices a, b, c;
} weir_gemm;

/* The calls into cuBLAS itself. As with the driver table, the link picks what defines them. The
 * others need a load that succeeded, and the handle's device current. */
weir_status weir_cublas_load(void);
weir_status weir_cublas_create(int device, void **handle);
weir_status weir_cublas_bind(void *handle, void *stream, void *workspace, size_t bytes);
weir_status weir_cublas_gemm(void *handle, const weir_gemm *gemm);

/* Computes products `begin` to `end` of a batch, on the CPU. */
typedef void weir_products_fn(const weir_gemm *gemm, int64_t begin, int64_t end);

/* OpenBLAS has float32 and float64 only. */
weir_status weir_openblas_load(void);

/* Makes OpenBLAS ready for `count` products of the size of `gemm`'s, and runs `body` on ranges of
 * them, on the threads that suit that size. Only `body` may call weir_openblas_products. */
weir_status weir_openblas_run(const weir_gemm *gemm, int64_t count, weir_range_fn body,
                              void *state);
weir_products_fn weir_openblas_products;

/* A function to look up, and the address of the function pointer that receives it. */
typedef struct weir_symbol {
  const char *name;
  void *pointer;
} weir_symbol;

/* Loads `file` for good and looks up `symbols`, which end with a NULL name. The message of a
 * failure names the `library`, and the environment `variable` that chooses its file. */
weir_status weir_blas_open(const char *library, const char *variable, const char *file,
                           const weir_symbol *symbols);

#endif
