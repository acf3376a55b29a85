/* Reads a checkpoint. A safetensors file holds its header's size in 8 bytes, that header in JSON,
 * and then the tensors' bytes. */
#include "checkpoint.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

checkpoint checkpoint_open(const char *folder) {
  checkpoint self;
  char path[PATH_MAX];
  json_error_t error;
  snprintf(path, sizeof path, "%s/config.json", folder);
  self.config = json_load_file(path, 0, &error);
  require(self.config, "can't read %s: %s", path, error.text);

  snprintf(path, sizeof path, "%s/model.safetensors", folder);
  struct stat status;
  int descriptor = open(path, O_RDONLY);
  require(descriptor >= 0 && fstat(descriptor, &status) == 0, "can't open %s: %s", path,
          strerror(errno));
  uint64_t header_size;
  self.file_size = (size_t)status.st_size;
  require(read(descriptor, &header_size, 8) == 8 && header_size <= self.file_size - 8,
          "%s is truncated, or is no safetensors file: it ends within its header", path);
  self.file = mmap(NULL, self.file_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  require(self.file != MAP_FAILED, "can't map %s: %s", path, strerror(errno));
  close(descriptor);
  self.data_start = 8 + header_size;
  self.header = json_loadb(self.file + 8, header_size, 0, &error);
  require(self.header, "the header of %s isn't JSON: %s", path, error.text);
  return self;
}

void checkpoint_close(checkpoint *self) {
  json_decref(self->config);
  json_decref(self->header);
  munmap(self->file, self->file_size);
}

int checkpoint_size(const checkpoint *self, const char *key) {
  json_int_t size = json_integer_value(json_object_get(self->config, key));
  require(size > 0 && size <= 1 << 24, "config.json needs \"%s\", an integer from 1 to 2^24", key);
  return (int)size;
}

void checkpoint_read(const checkpoint *self, const char *name, weir_tensor *dst) {
  char long_name[128]; /* Some checkpoints put a prefix on every name. */
  snprintf(long_name, sizeof long_name, "transformer.%s", name);
  json_t *entry = json_object_get(self->header, long_name), *sizes;
  if (!entry) entry = json_object_get(self->header, name);
  require(entry, "the checkpoint has no tensor %s", name);

  const char *dtype_name;
  json_int_t begin, end;
  json_error_t error;
  require(json_unpack_ex(entry, &error, 0, "{s:s, s:o, s:[II]}", "dtype", &dtype_name, "shape",
                         &sizes, "data_offsets", &begin, &end) == 0,
          "the entry of %s is malformed: %s", name, error.text);
  weir_dtype dtype;
  require(weir_dtype_parse(dtype_name, &dtype) == WEIR_OK && dtype >= WEIR_FLOAT16 &&
              dtype <= WEIR_FLOAT64,
          "%s has dtype %s, not F16, BF16, F32 or F64", name, dtype_name);

  int rank = weir_tensor_rank(dst);
  const int64_t *shape = weir_tensor_shape(dst);
  bool fits = json_array_size(sizes) == (size_t)rank;
  for (int i = 0; i < rank; i++) fits &= json_integer_value(json_array_get(sizes, i)) == shape[i];
  require(fits, "%s has shape %s, which doesn't agree with config.json", name,
          json_dumps(sizes, JSON_ENCODE_ANY));
  require(begin >= 0 && end >= begin &&
              end - begin == weir_tensor_numel(dst) * (int64_t)weir_dtype_size(dtype),
          "the offsets of %s don't agree with its shape and dtype", name);
  require((size_t)end <= self->file_size - self->data_start,
          "the checkpoint is truncated: it ends before %s does", name);

  /* The bytes are often unaligned. This one call aligns, converts and uploads them. */
  check(weir_tensor_from_array(dst, self->file + self->data_start + begin, dtype, rank, shape,
                               weir_tensor_place(dst), NULL));
}
