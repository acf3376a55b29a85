/* Error messages, and the few general helpers that base.h and array.h declare. */
#include "array.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Thread_local char message[WEIR_MESSAGE_SIZE];

const char *weir_last_error(void) { return message; }

const char *weir_version(void) { return WEIR_VERSION; }

const char *weir_status_name(weir_status status) {
  switch (status) {
  case WEIR_OK: return "ok";
  case WEIR_ERROR_INVALID: return "invalid argument";
  case WEIR_ERROR_UNSUPPORTED: return "unsupported";
  case WEIR_ERROR_NO_MEMORY: return "out of memory";
  case WEIR_ERROR_NO_DEVICE: return "no device";
  case WEIR_ERROR_STATE: return "wrong state";
  case WEIR_ERROR_CUDA: return "CUDA error";
  case WEIR_ERROR_DEVICE_LOST: return "device lost";
  case WEIR_ERROR_KERNEL: return "kernel failed";
  }
  return "unknown status";
}

weir_status weir_fail(weir_status status, const char *format, ...) {
  char text[WEIR_MESSAGE_SIZE] = ""; /* The arguments may point into `message`. */
  va_list arguments;
  va_start(arguments, format);
  if (format) (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(message, text, sizeof text);
  return status;
}

void weir_clear_error(void) { message[0] = '\0'; }

void weir_call_out(void (*function)(void *), void *argument) {
  char before[WEIR_MESSAGE_SIZE];
  memcpy(before, message, sizeof before);
  function(argument);
  memcpy(message, before, sizeof before);
}

void weir_failure_keep(weir_failure *failure, weir_status status) {
  if (status == WEIR_OK || failure->status != WEIR_OK) return;
  failure->status = status;
  memcpy(failure->message, message, sizeof message);
}

weir_status weir_failure_raise(const weir_failure *failure) {
  if (failure->status != WEIR_OK) memcpy(message, failure->message, sizeof message);
  return failure->status;
}

static weir_status stated_size(const char *name, const void *given, size_t first_size,
                               size_t *size) {
  memcpy(size, given, sizeof *size);
  WEIR_REQUIRE(*size >= first_size && *size <= 4096, "%s.size is %zu: set it to sizeof(%s)", name,
               *size, name);
  return WEIR_OK;
}

weir_status weir_struct_read(const char *name, const void *given, size_t first_size,
                             size_t known_size, void *out) {
  size_t size = 0;
  if (given) WEIR_TRY(stated_size(name, given, first_size, &size));
  if (size < known_size) memset(out, 0, known_size);
  for (size_t i = known_size; i < size; i++)
    if (((const char *)given)[i] != 0)
      return WEIR_FAIL(WEIR_ERROR_UNSUPPORTED, "%s sets a field that weir %s doesn't know", name,
                       WEIR_VERSION);
  if (given) memcpy(out, given, size < known_size ? size : known_size);
  return WEIR_OK;
}

weir_status weir_struct_write(const char *name, const void *value, size_t first_size,
                              size_t known_size, void *out) {
  size_t size;
  WEIR_TRY(stated_size(name, out, first_size, &size));
  memcpy(out, value, size < known_size ? size : known_size);
  memcpy(out, &size, sizeof size);
  return WEIR_OK;
}

weir_status weir_array_grow(void *items, int *capacity, const void *first, size_t item_size,
                            int64_t needed) {
  void **old = items,
       *grown = needed <= INT32_MAX / 2 ? malloc(2 * (size_t)needed * item_size) : NULL;
  if (!grown) return WEIR_OUT_OF_MEMORY("a list");
  memcpy(grown, *old, (size_t)*capacity * item_size);
  if (*old != first) free(*old);
  *old = grown;
  *capacity = 2 * (int)needed;
  return WEIR_OK;
}

bool weir_fold(const char *text, char *out, size_t size) {
  while (isspace((unsigned char)*text)) text++;
  size_t length = strlen(text);
  while (length > 0 && isspace((unsigned char)text[length - 1])) length--;
  if (length >= size) return false;
  /* tolower is avoided because it obeys the application's locale. */
  for (size_t i = 0; i < length; i++)
    out[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
  out[length] = '\0';
  return true;
}

weir_status weir_switch_read(const char *name, bool *is_on) {
  static const char *const words[] = {"0", "off", "no", "false", "1", "on", "yes", "true", ""};
  const char *set = getenv(name), *text = set ? set : "";
  char word[8];
  bool fits = weir_fold(text, word, sizeof word);
  for (size_t i = 0; fits && i < sizeof words / sizeof *words; i++) {
    if (strcmp(word, words[i]) != 0) continue;
    *is_on = i >= 4;
    return WEIR_OK;
  }
  return WEIR_FAIL(WEIR_ERROR_INVALID, "%s is \"%.32s\": use 1 or 0", name, text);
}

int64_t weir_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000 + time.tv_nsec;
}
