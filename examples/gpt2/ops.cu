/* Holds the ops' CUDA kernels and their launchers. ops.c shows each computation more plainly. */
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <weir/weir.h>

extern "C" {
#include "ops.h"
}

/* A block has as many warps as a warp has threads, which `across_block` relies on. */
enum { WARP = 32, THREADS = WARP * WARP };

enum reduction { SUM, MAX };

static __device__ float across_warp(reduction how, float value) {
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    float other = __shfl_xor_sync(~0U, value, distance);
    value = how == SUM ? value + other : fmaxf(value, other);
  }
  return value;
}

/* Every thread of the block calls this, and gets the result. It is a barrier too. */
static __device__ float across_block(reduction how, float value) {
  __shared__ float of_warp[WARP];
  value = across_warp(how, value);
  __syncthreads(); /* All have read the last call's values. */
  if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
  __syncthreads();
  return across_warp(how, of_warp[threadIdx.x % WARP]);
}

/* Calls `launch` with a value of the view's element type, and with the op's stream. */
template <typename F> static weir_status launch_for(const weir_view &view, F launch) {
  cudaStream_t stream = (cudaStream_t)weir_stream_handle(weir_tensor_stream(&view));
  switch (view.dtype) {
  case WEIR_FLOAT16: launch(__half(), stream); break;
  case WEIR_BFLOAT16: launch(__nv_bfloat16(), stream); break;
  default: launch(float(), stream);
  }
  cudaError_t error = cudaGetLastError();
  return error ? weir_fail(WEIR_ERROR_KERNEL, "%s", cudaGetErrorString(error)) : WEIR_OK;
}

template <typename T>
static __global__ void embed_kernel(T *out, const int *tokens, const int *position,
                                    const T *token_table, const T *position_table, int64_t width) {
  const T *a = token_table + tokens[*position] * width, *b = position_table + *position * width;
  for (int i = threadIdx.x; i < width; i += THREADS) out[i] = (float)a[i] + (float)b[i];
}

weir_status embed_cuda(const weir_op_call *call) {
  const weir_view *in = call->inputs, *out = call->outputs;
  return launch_for(*out, [&](auto element, cudaStream_t stream) {
    using T = decltype(element);
    embed_kernel<<<1, THREADS, 0, stream>>>((T *)out->data, (int *)in[0].data, (int *)in[1].data,
                                            (T *)in[2].data, (T *)in[3].data, weir_view_numel(out));
  });
}

template <typename T>
static __global__ void __launch_bounds__(THREADS)
    layer_norm_kernel(T *out, const T *in, const T *weight, const T *bias, int width,
                      float epsilon) {
  float sum = 0, squares = 0;
  for (int i = threadIdx.x; i < width; i += THREADS) sum += (float)in[i];
  float mean = across_block(SUM, sum) / width;
  for (int i = threadIdx.x; i < width; i += THREADS)
    squares += ((float)in[i] - mean) * ((float)in[i] - mean);
  float scale = rsqrtf(across_block(SUM, squares) / width + epsilon);
  for (int i = threadIdx.x; i < width; i += THREADS)
    out[i] = ((float)in[i] - mean) * scale * (float)weight[i] + (float)bias[i];
}

weir_status layer_norm_cuda(const weir_op_call *call) {
  const weir_view *in = call->inputs, *out = call->outputs;
  return launch_for(*out, [&](auto element, cudaStream_t stream) {
    using T = decltype(element);
    layer_norm_kernel<<<1, THREADS, 0, stream>>>((T *)out->data, (T *)in[0].data, (T *)in[1].data,
                                                 (T *)in[2].data, weir_view_numel(out),
                                                 *(const float *)call->args);
  });
}

template <typename T>
static __global__ void add_bias_kernel(T *out, const T *in, const T *bias, int count, ending how) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  float x = (float)in[i] + (float)bias[i];
  out[i] = how == STORE_GELU ? GELU(x) : how == ACCUMULATE ? (float)out[i] + x : x;
}

weir_status add_bias_cuda(const weir_op_call *call) {
  const weir_view *in = call->inputs, *out = call->outputs;
  int count = weir_view_numel(out);
  return launch_for(*out, [&](auto element, cudaStream_t stream) {
    using T = decltype(element);
    add_bias_kernel<<<(count + 127) / 128, 128, 0, stream>>>(
        (T *)out->data, (T *)in[0].data, (T *)in[1].data, count, *(const ending *)call->args);
  });
}

/* Sums a[i] * b[i * stride] over every STEP-th i from `first`. The loads are made in batches, since
 * each takes far longer than the arithmetic. */
template <int STEP, int BATCH, typename T>
static __device__ float dot(const float *a, const T *b, int stride, int first, int end) {
  float sum = 0;
  for (int start = first; start < end; start += STEP * BATCH) {
    T loaded[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) loaded[k] = b[min(start + k * STEP, end - 1) * stride];
#pragma unroll
    for (int k = 0, i = start; k < BATCH; k++, i += STEP)
      sum += (i < end ? a[i] : 0) * (float)loaded[k];
  }
  return sum;
}

/* A block serves one head. A thread scores each position, and then a warp sums each output. */
template <typename T>
static __global__ void __launch_bounds__(THREADS, 1)
    attend_kernel(T *out, const T *qkv, T *cache, const int *position, int size, int positions) {
  extern __shared__ float scores[];
  float *query = scores + positions;
  int now = *position, width = gridDim.x * size, first = blockIdx.x * size;
  T *keys = cache + (int64_t)first * positions, *values = keys + (int64_t)width * positions;
  for (int i = threadIdx.x; i < size; i += THREADS) {
    query[i] = qkv[first + i];
    keys[i * positions + now] = qkv[width + first + i];
    values[i * positions + now] = qkv[2 * width + first + i];
  }
  __syncthreads();

  float highest = -INFINITY, total = 0;
  for (int t = threadIdx.x; t <= now; t += THREADS) {
    scores[t] = dot<1, 32>(query, keys + t, positions, 0, size) * rsqrtf(size);
    highest = fmaxf(highest, scores[t]);
  }
  highest = across_block(MAX, highest);
  for (int t = threadIdx.x; t <= now; t += THREADS) total += scores[t] = expf(scores[t] - highest);
  total = across_block(SUM, total);

  for (int i = threadIdx.x / WARP; i < size; i += WARP) {
    float sum = across_warp(
        SUM, dot<WARP, 16>(scores, values + i * positions, 1, threadIdx.x % WARP, now + 1));
    if (threadIdx.x % WARP == 0) out[first + i] = sum / total;
  }
}

weir_status attend_cuda(const weir_op_call *call) {
  const weir_view *in = call->inputs, *out = &call->outputs[0], *cache = &call->outputs[1];
  int heads = cache->shape[1], size = cache->shape[2], positions = cache->shape[3];
  return launch_for(*out, [&](auto element, cudaStream_t stream) {
    using T = decltype(element);
    attend_kernel<<<heads, THREADS, (positions + size) * sizeof(float), stream>>>(
        (T *)out->data, (T *)in[1].data, (T *)cache->data, (int *)in[0].data, size, positions);
  });
}

template <typename T>
static __global__ void __launch_bounds__(THREADS)
    advance_kernel(int *tokens, int *position, const T *logits, int count) {
  float highest = -INFINITY;
  int best = 0;
#pragma unroll 8
  for (int i = threadIdx.x; i < count; i += THREADS)
    if ((float)logits[i] > highest) highest = logits[best = i];
  /* The lowest id wins a tie. A float holds any id exactly, since there are at most 2^24. */
  bool is_highest = across_block(MAX, highest) == highest;
  best = -across_block(MAX, is_highest ? -(float)best : -INFINITY);
  if (threadIdx.x == 0 && tokens[++*position] == UNKNOWN) tokens[*position] = best;
}

weir_status advance_cuda(const weir_op_call *call) {
  const weir_view *logits = call->inputs, *out = call->outputs;
  return launch_for(*logits, [&](auto element, cudaStream_t stream) {
    advance_kernel<<<1, THREADS, 0, stream>>>((int *)out[0].data, (int *)out[1].data,
                                              (decltype(element) *)logits->data,
                                              weir_view_numel(logits));
  });
}
