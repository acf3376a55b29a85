/* Computes one step of GPT-2, and loads the tensors that it needs. */
#include "model.h"

#include "checkpoint.h"

/* `product` is where the matrix product rests, and may be `out` unless that accumulates. */
static void linear(weir_tensor *out, weir_tensor *product, const weir_tensor *in, affine weights,
                   ending how) {
  check(weir_matmul(product, in, weights.weight, 0, NULL));
  check(add_bias(out, product, weights.bias, how));
}

void model_step(const model *self, weir_tensor *tokens, weir_tensor *position) {
  weir_tensor *residual = self->residual, *hidden = self->hidden;
  check(embed(residual, tokens, position, self->token_table, self->position_table));
  for (const layer *at = self->layers; at < self->layers + self->layer_count; at++) {
    check(layer_norm(hidden, residual, at->attention_norm, self->epsilon));
    linear(self->qkv, self->qkv, hidden, at->attention_in, STORE);
    check(attend(hidden, self->qkv, at->cache, position));
    linear(residual, self->update, hidden, at->attention_out, ACCUMULATE);

    check(layer_norm(hidden, residual, at->mlp_norm, self->epsilon));
    linear(self->wide, self->wide, hidden, at->mlp_in, STORE_GELU);
    linear(residual, self->update, self->wide, at->mlp_out, ACCUMULATE);
  }
  check(layer_norm(hidden, residual, self->final_norm, self->epsilon));
  check(weir_matmul(self->logits, hidden, self->unembedding, 0, NULL));
  check(advance(tokens, position, self->logits));
}

typedef struct loader {
  checkpoint file;
  weir_place place;
  weir_dtype dtype;
} loader;

#define SHAPE(...) sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), ((int64_t[]){__VA_ARGS__})

/* Without a name, the tensor is left undefined. */
static weir_tensor *make(const loader *from, const char *name, int rank, const int64_t *shape) {
  weir_tensor *tensor;
  check(weir_tensor_empty(from->dtype, rank, shape, from->place, &tensor));
  if (name) checkpoint_read(&from->file, name, tensor);
  return tensor;
}

/* `shape` is the weight's, whose last axis the bias has. Layer -1 stands for the model itself. */
static affine load_affine(const loader *from, int index, const char *part, int rank,
                          const int64_t *shape) {
  char prefix[16] = "", weight[64], bias[64];
  if (index >= 0) snprintf(prefix, sizeof prefix, "h.%d.", index);
  snprintf(weight, sizeof weight, "%s%s.weight", prefix, part);
  snprintf(bias, sizeof bias, "%s%s.bias", prefix, part);
  return (affine){make(from, weight, rank, shape), make(from, bias, 1, &shape[rank - 1])};
}

/* Refuses the variants of GPT-2 that would load, but give wrong tokens. */
static void require_plain_gpt2(const json_t *config) {
  json_t *plain =
      json_pack("{s:s, s:b, s:b, s:b}", "activation_function", "gelu_new", "tie_word_embeddings",
                true, "scale_attn_weights", true, "scale_attn_by_inverse_layer_idx", false);
  const char *key;
  json_t *value;
  json_object_foreach(plain, key, value) {
    const json_t *given = json_object_get(config, key);
    require(!given || json_equal(given, value), "config.json sets \"%s\" unlike GPT-2", key);
  }
  json_decref(plain);
}

model model_load(const char *folder, weir_place place, weir_dtype dtype) {
  loader from = {checkpoint_open(folder), place, dtype};
  require_plain_gpt2(from.file.config);
  const json_t *epsilon = json_object_get(from.file.config, "layer_norm_epsilon");
  model self = {.vocabulary = checkpoint_size(&from.file, "vocab_size"),
                .positions = checkpoint_size(&from.file, "n_positions"),
                .layer_count = checkpoint_size(&from.file, "n_layer"),
                .epsilon = json_is_number(epsilon) ? (float)json_number_value(epsilon) : 1e-5F};
  int64_t width = checkpoint_size(&from.file, "n_embd");
  int64_t heads = checkpoint_size(&from.file, "n_head");
  require(width % heads == 0, "in config.json, \"n_head\" doesn't divide \"n_embd\"");

  self.token_table = make(&from, "wte.weight", SHAPE(self.vocabulary, width));
  self.position_table = make(&from, "wpe.weight", SHAPE(self.positions, width));
  check(weir_tensor_transpose(self.token_table, 0, 1, &self.unembedding));
  self.layers = calloc((size_t)self.layer_count, sizeof(layer));
  require(self.layers, "there is no memory for %d layers", self.layer_count);
  for (int i = 0; i < self.layer_count; i++)
    self.layers[i] = (layer){
        .attention_norm = load_affine(&from, i, "ln_1", SHAPE(width)),
        .attention_in = load_affine(&from, i, "attn.c_attn", SHAPE(width, 3 * width)),
        .attention_out = load_affine(&from, i, "attn.c_proj", SHAPE(width, width)),
        .mlp_norm = load_affine(&from, i, "ln_2", SHAPE(width)),
        .mlp_in = load_affine(&from, i, "mlp.c_fc", SHAPE(width, 4 * width)),
        .mlp_out = load_affine(&from, i, "mlp.c_proj", SHAPE(4 * width, width)),
        .cache = make(&from, NULL, SHAPE(2, heads, width / heads, self.positions)),
    };
  self.final_norm = load_affine(&from, -1, "ln_f", SHAPE(width));

  self.residual = make(&from, NULL, SHAPE(1, width));
  self.hidden = make(&from, NULL, SHAPE(1, width));
  self.update = make(&from, NULL, SHAPE(1, width));
  self.qkv = make(&from, NULL, SHAPE(1, 3 * width));
  self.wide = make(&from, NULL, SHAPE(1, 4 * width));
  self.logits = make(&from, NULL, SHAPE(1, self.vocabulary));
  checkpoint_close(&from.file);
  return self;
}

static void release_affine(affine weights) {
  weir_tensor_release(weights.weight);
  weir_tensor_release(weights.bias);
}

void model_release(model *self) {
  for (const layer *at = self->layers; at < self->layers + self->layer_count; at++) {
    affine parts[] = {at->attention_norm, at->attention_in, at->attention_out,
                      at->mlp_norm,       at->mlp_in,       at->mlp_out};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) release_affine(parts[i]);
    weir_tensor_release(at->cache);
  }
  free(self->layers);
  release_affine(self->final_norm);
  weir_tensor *rest[] = {self->token_table, self->position_table,
                         self->unembedding, self->residual,
                         self->hidden,      self->update,
                         self->qkv,         self->wide,
                         self->logits,      NULL};
  for (weir_tensor **tensor = rest; *tensor; tensor++) weir_tensor_release(*tensor);
}
