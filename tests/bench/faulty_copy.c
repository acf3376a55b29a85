/* Preloaded into weir-bench in place of CopyFrom, to show that its verification notices. Host
 * destinations only. FAULT is "nothing" (no copy), "bit" (one wrong bit in the first element) or
 * "stray" (one in the byte before it). */
#include <stdlib.h>
#include <string.h>
#include <weir/weir.h>

weir_status weir_tensor_copy_from(weir_tensor *dst, const weir_tensor *src, weir_place place,
                                  weir_context *ctx) {
  const char *fault = getenv("FAULT");
  if (!fault || strcmp(fault, "nothing") == 0) return WEIR_OK;
  const weir_copy_pair pair = {dst, src, place};
  void *data = NULL;
  weir_status status = weir_tensor_copy_many(&pair, 1, ctx);
  if (status == WEIR_OK) status = weir_tensor_map(dst, WEIR_MAP_WRITE, &data);
  if (status != WEIR_OK) return status;
  ((unsigned char *)data)[strcmp(fault, "stray") == 0 ? -1 : 0] ^= 1;
  return weir_tensor_unmap(dst);
}
