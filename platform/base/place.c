/* Reads, names and checks places. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cuda/device.h"

weir_status weir_place_parse(const char *text, weir_place *out) {
  WEIR_NOT_NULL(text);
  WEIR_NOT_NULL(out);
  char word[16];
  if (!weir_fold(text, word, sizeof word)) word[0] = '\0';
  char *colon = strchr(word, ':');
  const char *digits = colon ? colon + 1 : "0";
  if (colon) *colon = '\0';
  size_t length = strlen(digits);
  bool numbered = length >= 1 && length <= 9 && strspn(digits, "0123456789") == length;
  int device = numbered ? (int)strtol(digits, NULL, 10) : -1;

  if (device == 0 && strcmp(word, "cpu") == 0)
    *out = weir_cpu();
  else if (device == 0 && strcmp(word, "pinned") == 0)
    *out = weir_pinned();
  else if (device >= 0 && (strcmp(word, "cuda") == 0 || strcmp(word, "gpu") == 0))
    *out = weir_cuda(device);
  else
    return WEIR_FAIL(WEIR_ERROR_INVALID, "unknown place \"%.64s\": use cpu, pinned or cuda:N",
                     text);
  return WEIR_OK;
}

weir_place_text weir_place_name(weir_place place) {
  weir_place_text name = {"unknown"};
  if (place.kind == WEIR_PLACE_CPU) return (weir_place_text){"cpu"};
  if (place.kind == WEIR_PLACE_PINNED) return (weir_place_text){"pinned"};
  if (place.kind == WEIR_PLACE_CUDA)
    (void)snprintf(name.text, sizeof name.text, "cuda:%d", place.device);
  return name;
}

weir_status weir_place_check(weir_place place) {
  WEIR_REQUIRE((unsigned)place.kind <= WEIR_PLACE_CUDA, "%d is no kind of place", (int)place.kind);
  WEIR_REQUIRE(weir_is_gpu(place) || place.device == 0, "the %s place takes device 0, not %d",
               weir_place_name(place).text, place.device);
  if (place.kind == WEIR_PLACE_CPU) return WEIR_OK;
  /* Any GPU serves to pin memory, and the last that is counted is usable. */
  int device = weir_is_gpu(place) ? place.device : (int)weir_max(weir_device_count() - 1, 0);
  weir_status status = weir_device_check(device);
  if (status == WEIR_OK) return WEIR_OK;
  return WEIR_FAIL(status, "%s is unavailable: %s", weir_place_name(place).text, weir_last_error());
}
