/* Declares each op to weir, beside its CPU kernel. The kernels compute in float32. */
#include "ops.h"

#include <math.h>
#include <weir/convert.h>

#ifdef WITH_CUDA
#define KERNELS(op) .name = #op, .cpu = op##_cpu, .cuda = op##_cuda
#else
#define KERNELS(op) .name = #op, .cpu = op##_cpu
#endif

/* weir checks the dtypes and hands over contiguous views, so no kernel has to. */
#define OP(op, ...)                                                                                \
  &(const weir_op) { sizeof(weir_op), KERNELS(op), .contiguous = true, __VA_ARGS__ }
#define INT32 WEIR_DTYPE_BIT(WEIR_INT32)
#define FLOATS                                                                                     \
  (WEIR_DTYPE_BIT(WEIR_FLOAT32) | WEIR_DTYPE_BIT(WEIR_FLOAT16) | WEIR_DTYPE_BIT(WEIR_BFLOAT16))

static float get(const weir_view *view, int64_t index) {
  return weir_load_float(view->data, view->dtype, index);
}

static void set(const weir_view *view, int64_t index, float value) {
  weir_store_float(view->data, view->dtype, index, value);
}

static weir_status embed_cpu(const weir_op_call *call) {
  const weir_view *in = call->inputs, *out = call->outputs;
  int64_t width = weir_view_numel(out), position = *(const int32_t *)in[1].data;
  int64_t token = ((const int32_t *)in[0].data)[position];
  for (int64_t i = 0; i < width; i++)
    set(out, i, get(&in[2], token * width + i) + get(&in[3], position * width + i));
  return WEIR_OK;
}

weir_status embed(weir_tensor *out, const weir_tensor *tokens, const weir_tensor *position,
                  const weir_tensor *token_table, const weir_tensor *position_table) {
  const weir_op *op =
      OP(embed, .input_count = 4, .output_count = 1, .dtypes = {INT32, INT32, FLOATS});
  const weir_tensor *inputs[] = {tokens, position, token_table, position_table};
  return weir_op_run(NULL, op, inputs, &out, NULL);
}

static weir_status layer_norm_cpu(const weir_op_call *call) {
  const weir_view *in = &call->inputs[0], *weight = &call->inputs[1], *bias = &call->inputs[2];
  int64_t width = weir_view_numel(in);
  float mean = 0, variance = 0;
  for (int64_t i = 0; i < width; i++) mean += get(in, i) / (float)width;
  for (int64_t i = 0; i < width; i++) variance += powf(get(in, i) - mean, 2) / (float)width;
  float scale = 1 / sqrtf(variance + *(const float *)call->args);
  for (int64_t i = 0; i < width; i++)
    set(call->outputs, i, (get(in, i) - mean) * scale * get(weight, i) + get(bias, i));
  return WEIR_OK;
}

weir_status layer_norm(weir_tensor *out, const weir_tensor *in, affine norm, float epsilon) {
  const weir_op *op = OP(layer_norm, .input_count = 3, .output_count = 1,
                         .args_size = sizeof epsilon, .dtypes = {FLOATS});
  const weir_tensor *inputs[] = {in, norm.weight, norm.bias};
  return weir_op_run(NULL, op, inputs, &out, &epsilon);
}

static weir_status add_bias_cpu(const weir_op_call *call) {
  const weir_view *in = &call->inputs[0], *bias = &call->inputs[1], *out = call->outputs;
  ending how = *(const ending *)call->args;
  for (int64_t i = 0, count = weir_view_numel(out); i < count; i++) {
    float x = get(in, i) + get(bias, i);
    set(out, i, how == STORE_GELU ? GELU(x) : how == ACCUMULATE ? get(out, i) + x : x);
  }
  return WEIR_OK;
}

weir_status add_bias(weir_tensor *out, const weir_tensor *in, const weir_tensor *bias, ending how) {
  const weir_op *op = OP(add_bias, .input_count = 3, .output_count = 1, .args_size = sizeof how,
                         .dtypes = {FLOATS});
  const weir_tensor *inputs[] = {in, bias, out}; /* What an op updates is an input too. */
  return weir_op_run(NULL, op, inputs, &out, &how);
}

static weir_status attend_cpu(const weir_op_call *call) {
  const weir_view *qkv = &call->inputs[1], *out = &call->outputs[0], *cache = &call->outputs[1];
  int64_t now = *(const int32_t *)call->inputs[0].data, width = weir_view_numel(out);
  int64_t size = cache->shape[2], positions = cache->shape[3];
  float *scores;
  weir_status status = weir_op_scratch(call, (size_t)positions * sizeof *scores, (void **)&scores);
  if (status != WEIR_OK) return status;

  for (int64_t i = 0; i < 2 * width; i++) set(cache, i * positions + now, get(qkv, width + i));
  for (int64_t first = 0; first < width; first += size) { /* Each turn is one head. */
    float highest = -INFINITY, total = 0;
    for (int64_t t = 0; t <= now; t++) {
      float dot = 0;
      for (int64_t i = first; i < first + size; i++)
        dot += get(qkv, i) * get(cache, i * positions + t);
      scores[t] = dot / sqrtf((float)size);
      highest = fmaxf(highest, scores[t]);
    }
    for (int64_t t = 0; t <= now; t++) total += scores[t] = expf(scores[t] - highest);
    for (int64_t i = first; i < first + size; i++) {
      float sum = 0;
      for (int64_t t = 0; t <= now; t++) sum += scores[t] * get(cache, (width + i) * positions + t);
      set(out, i, sum / total);
    }
  }
  return WEIR_OK;
}

weir_status attend(weir_tensor *out, const weir_tensor *qkv, weir_tensor *cache,
                   const weir_tensor *position) {
  const weir_op *op = OP(attend, .input_count = 3, .output_count = 2, .dtypes = {INT32, FLOATS});
  const weir_tensor *inputs[] = {position, qkv, cache};
  return weir_op_run(NULL, op, inputs, (weir_tensor *[]){out, cache}, NULL);
}

static weir_status advance_cpu(const weir_op_call *call) {
  const weir_view *logits = &call->inputs[0];
  int32_t *tokens = call->outputs[0].data, *position = call->outputs[1].data, best = 0;
  for (int64_t i = 1, count = weir_view_numel(logits); i < count; i++)
    if (get(logits, i) > get(logits, best)) best = (int32_t)i;
  if (tokens[++*position] == UNKNOWN) tokens[*position] = best;
  return WEIR_OK;
}

weir_status advance(weir_tensor *tokens, weir_tensor *position, const weir_tensor *logits) {
  const weir_op *op = OP(advance, .input_count = 3, .output_count = 2, .dtypes = {FLOATS, INT32});
  const weir_tensor *inputs[] = {logits, tokens, position};
  return weir_op_run(NULL, op, inputs, (weir_tensor *[]){tokens, position}, NULL);
}
