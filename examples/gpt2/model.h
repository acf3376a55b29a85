/* GPT-2, as a greedy decoder that takes one position at a time. */
#ifndef GPT2_MODEL_H
#define GPT2_MODEL_H

#include "ops.h"

typedef struct layer {
  affine attention_norm, attention_in, attention_out, mlp_norm, mlp_in, mlp_out;
  weir_tensor *cache;
} layer;

typedef struct model {
  int vocabulary, positions, layer_count;
  float epsilon;
  weir_tensor *token_table, *position_table, *unembedding;
  layer *layers;
  affine final_norm;
  weir_tensor *residual, *hidden, *update, *qkv, *wide, *logits; /* Each of these is one row. */
} model;

/* Reads a model's folder, and converts its weights to `dtype` at `place`. */
model model_load(const char *folder, weir_place place, weir_dtype dtype);
void model_release(model *self);

/* Queues the work for the token at `position`, and advances. It allocates and waits for nothing. */
void model_step(const model *self, weir_tensor *tokens, weir_tensor *position);

#endif
