/* The ops that GPT-2 needs beyond weir's own. Each runs on the current context of its tensors'
 * place. The model makes all their tensors, so the ops trust the shapes that are given here.
 *
 * `tokens` is the whole sequence and `position` one index into it, both int32. The position is a
 * tensor so that one graph serves every step. All else is float32, float16 or bfloat16. */
#ifndef GPT2_OPS_H
#define GPT2_OPS_H

#include <weir/weir.h>

/* A weight and a bias, of a linear layer or of a normalization. */
typedef struct affine {
  weir_tensor *weight, *bias;
} affine;

/* out[width] = token_table[tokens[position]] + position_table[position] */
weir_status embed(weir_tensor *out, const weir_tensor *tokens, const weir_tensor *position,
                  const weir_tensor *token_table, const weir_tensor *position_table);

/* Brings `in` to mean 0 and variance 1, and then scales and shifts it. */
weir_status layer_norm(weir_tensor *out, const weir_tensor *in, affine norm, float epsilon);

/* This is the approximation that GPT-2 was trained with. */
#define GELU(x) (0.5F * (x) * (1 + tanhf(0.7978845608F * ((x) + 0.044715F * (x) * (x) * (x)))))

/* This is how add_bias writes its sum. Folding that step in saves a kernel. */
typedef enum ending { STORE, STORE_GELU, ACCUMULATE } ending;
weir_status add_bias(weir_tensor *out, const weir_tensor *in, const weir_tensor *bias, ending how);

/* `qkv` holds one position's query, key and value. This enters the last two in the cache, and
 * attends to all positions so far. The cache is [2, heads, head size, positions], keys first.
 * Positions come last so that neighbouring GPU threads read neighbouring elements. */
weir_status attend(weir_tensor *out, const weir_tensor *qkv, weir_tensor *cache,
                   const weir_tensor *position);

/* Moves on to the next position. If its token is UNKNOWN, it becomes the most likely one. */
enum { UNKNOWN = -1 };
weir_status advance(weir_tensor *tokens, weir_tensor *position, const weir_tensor *logits);

/* These launchers are in ops.cu. */
weir_status embed_cuda(const weir_op_call *call);
weir_status layer_norm_cuda(const weir_op_call *call);
weir_status add_bias_cuda(const weir_op_call *call);
weir_status attend_cuda(const weir_op_call *call);
weir_status advance_cuda(const weir_op_call *call);

#endif
