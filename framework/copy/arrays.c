/* Copies from and to plain arrays: each wraps the array and calls CopyFrom. */
#include <inttypes.h>
#include <weir/copy.h>

#include "tensor/tensor.h"

weir_status weir_tensor_from_array(weir_tensor *dst, const void *array, weir_dtype dtype, int rank,
                                   const int64_t *shape, weir_place place, weir_context *ctx) {
  weir_tensor *src;
  WEIR_TRY(weir_tensor_wrap((void *)array, dtype, rank, shape, NULL, weir_cpu(), NULL, &src));
  weir_status status = weir_tensor_copy_from(dst, src, place, ctx);
  weir_tensor_release(src);
  return status;
}

weir_status weir_tensor_to_array(const weir_tensor *src, void *array, weir_dtype dtype,
                                 int64_t count, weir_context *ctx) {
  WEIR_TRY(weir_tensor_check_storage(src, "`src`"));
  WEIR_REQUIRE(count == weir_tensor_numel(src),
               "`src` has shape %s, with %" PRId64 " elements, but there is room for %" PRId64,
               weir_tensor_shape_name(src).text, weir_tensor_numel(src), count);
  weir_tensor *dst;
  WEIR_TRY(weir_tensor_wrap(array, dtype, weir_tensor_rank(src), weir_tensor_shape(src), NULL,
                            weir_cpu(), NULL, &dst));
  weir_status status = weir_tensor_copy_from(dst, src, weir_cpu(), ctx);
  weir_tensor_release(dst);
  return status;
}

weir_status weir_tensor_item(const weir_tensor *src, void *value, weir_dtype dtype,
                             weir_context *ctx) {
  WEIR_NOT_NULL(value);
  WEIR_REQUIRE(
      !weir_tensor_has_storage(src) || weir_tensor_numel(src) == 1,
      "an item needs a tensor of exactly one element, but `src` has %" PRId64 ", in shape %s",
      weir_tensor_numel(src), weir_shape_name(weir_tensor_rank(src), weir_tensor_shape(src)).text);
  return weir_tensor_to_array(src, value, dtype, 1, ctx);
}
