/* Reads a Hugging Face model folder: config.json and model.safetensors. Bad input ends the program
 * with a message. */
#ifndef GPT2_CHECKPOINT_H
#define GPT2_CHECKPOINT_H

#include <jansson.h>

#include "../example.h"

typedef struct checkpoint {
  json_t *config;
  json_t *header; /* This gives each tensor's dtype, shape and bytes, by name. */
  char *file;     /* This is the whole of model.safetensors, mapped. */
  size_t file_size, data_start;
} checkpoint;

checkpoint checkpoint_open(const char *folder);
void checkpoint_close(checkpoint *self);

/* Returns a positive integer from config.json. */
int checkpoint_size(const checkpoint *self, const char *key);

/* Overwrites `dst` with the tensor of this name, which must have its shape and any float dtype. */
void checkpoint_read(const checkpoint *self, const char *name, weir_tensor *dst);

#endif
