/* Load over time, and at the limits of memory. */
#include <inttypes.h>

#include "random.h"
#include "soak.h"

#define USAGE "[SECONDS [LARGEST_MIB]]"

weir_tensor *patterned(weir_place place, weir_dtype dtype, int64_t bytes, uint64_t seed) {
  weir_tensor *tensor;
  void *data;
  int64_t count = bytes / (int64_t)weir_dtype_size(dtype);
  MUST(weir_tensor_empty(dtype, 1, &count, place, &tensor));
  MUST(weir_tensor_map(tensor, WEIR_MAP_WRITE, &data));
  pattern_fill(data, (size_t)bytes, seed);
  MUST(weir_tensor_unmap(tensor));
  return tensor;
}

void verify(weir_tensor *tensor, int64_t bytes, uint64_t seed) {
  void *data;
  MUST(weir_tensor_map(tensor, WEIR_MAP_READ, &data));
  int64_t wrong = pattern_mismatch(data, (size_t)bytes, seed);
  REQUIRE(wrong < 0, "byte %" PRId64 " of %" PRId64 " is wrong", wrong, bytes);
  MUST(weir_tensor_unmap(tensor));
}

weir_tensor *moved(weir_tensor *tensor, weir_place place, weir_context *ctx) {
  weir_tensor *copy;
  MUST(weir_tensor_create(WEIR_DTYPE_NONE, &copy));
  MUST(weir_tensor_copy_from(copy, tensor, place, ctx));
  weir_tensor_release(tensor);
  return copy;
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  int64_t seconds = number_argument(argc, argv, 1, 120, 1, USAGE);
  int64_t largest = number_argument(argc, argv, 2, gpu_is_simulated() ? 1 : 256, 1, USAGE);
  REQUIRE(argc <= 3 && seconds <= INT32_MAX && largest <= INT32_MAX,
          "usage: %s " USAGE ", each below 2^31", argv[0]);
  exit_without_gpu();
  for (soak_load kind = STEADY; kind <= CONTINUOUS; kind++) soak_mix(seconds, largest * MIB, kind);
  soak_run_ahead();
  soak_fill_device();
  printf("passed on the %s GPU\n", gpu_is_simulated() ? "simulated" : "real");
  return EXIT_SUCCESS;
}
