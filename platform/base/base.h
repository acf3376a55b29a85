/* What every file of the library uses: failure handling and small arithmetic. */
#ifndef WEIR_BASE_H
#define WEIR_BASE_H

#include <weir/status.h>

#define WEIR_KIB ((int64_t)1 << 10)
#define WEIR_MIB ((int64_t)1 << 20)
#define WEIR_MESSAGE_SIZE 512

#define WEIR_TRY(call)                                                                             \
  do {                                                                                             \
    weir_status tried_ = (call);                                                                   \
    if (tried_ != WEIR_OK) return tried_;                                                          \
  } while (0)

/* This is weir_fail in a form whose result the compiler and the analyzer can see. */
#define WEIR_FAIL(status, ...) (weir_ignore(weir_fail(status, __VA_ARGS__)), (status))

#define WEIR_REQUIRE(condition, ...)                                                               \
  do {                                                                                             \
    if (!(condition)) return WEIR_FAIL(WEIR_ERROR_INVALID, __VA_ARGS__);                           \
  } while (0)

#define WEIR_NOT_NULL(pointer) WEIR_REQUIRE((pointer) != NULL, "`%s` is NULL", #pointer)

#define WEIR_OUT_OF_MEMORY(what) WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "out of host memory for %s", what)

static inline void weir_ignore(weir_status status) { (void)status; }

/* Returns the first of two statuses that is a failure. */
static inline weir_status weir_first_error(weir_status a, weir_status b) { return a ? a : b; }

static inline int64_t weir_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t weir_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t weir_ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0); }
static inline int64_t weir_round_up(int64_t a, int64_t b) { return weir_ceil_div(a, b) * b; }

void weir_clear_error(void);

/* Runs a clean-up, which may make weir calls that fail, and keeps this thread's message. */
void weir_call_out(void (*function)(void *), void *argument);

/* A failure kept for later, or for another thread. */
typedef struct weir_failure {
  weir_status status;
  char message[WEIR_MESSAGE_SIZE];
} weir_failure;

/* Keeps `status` and this thread's message, unless `failure` already holds one. */
void weir_failure_keep(weir_failure *failure, weir_status status);

/* Makes the kept failure this thread's, and returns its status. */
weir_status weir_failure_raise(const weir_failure *failure);

/* The size of a struct when `field` was its last. A released size never changes. */
#define WEIR_SIZE_THROUGH(type, field)                                                             \
  ((offsetof(type, field) + sizeof(((type *)0)->field) + 7) / 8 * 8)

/* Copies a caller's struct, which starts with its size, to the `known_size` bytes at `out`. Fields
 * that the caller lacks become zero. Refuses a size below `first_size`, and unknown fields that are
 * set. */
weir_status weir_struct_read(const char *name, const void *given, size_t first_size,
                             size_t known_size, void *out);

/* Fills a caller's struct that starts with its size, as far as both sides know it. */
weir_status weir_struct_write(const char *name, const void *value, size_t first_size,
                              size_t known_size, void *out);

/* Copies the text in lower case, without the spaces around it. Returns false if it doesn't fit. */
bool weir_fold(const char *text, char *out, size_t size);

/* Reads an environment variable that turns something off or on. It is on unless it is set. */
weir_status weir_switch_read(const char *name, bool *is_on);

/* Nanoseconds on the monotonic clock. */
int64_t weir_now(void);

#endif
