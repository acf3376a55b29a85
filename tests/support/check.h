/* Assertions and shorthands for Criterion tests. A shorthand that fails, fails the test. */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <criterion/criterion.h>
#include <weir/weir.h>

#include "hold.h"
#include "random.h"

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define TIMEOUT 120 /* seconds, for every suite */

/* Expands to a rank and a shape: new_tensor(WEIR_FLOAT32, weir_cpu(), SHAPE(2, 3)). */
#define SHAPE(...) COUNT(((int64_t[]){__VA_ARGS__})), ((int64_t[]){__VA_ARGS__})

/* Like cr_assert, but free when it passes: Criterion sends a message for each of its own. */
#define CHECK(condition, ...)                                                                      \
  ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition, "" __VA_ARGS__))

#define OK(call) check_status(__FILE__, __LINE__, #call, (call), WEIR_OK, (const char *[]){NULL})

/* The call gives `status`, and its message holds each of the texts, in any case. */
#define FAILS(call, status, ...)                                                                   \
  check_status(__FILE__, __LINE__, #call, (call), status, (const char *[]){__VA_ARGS__, NULL})

/* The tensor's bytes, in row-major order, are the pattern of `seed`. */
#define CHECK_PATTERN(tensor, seed, ctx) check_pattern(__FILE__, __LINE__, tensor, seed, ctx)

/* Nothing has waited for the hold so far. */
#define CHECK_HELD(held) CHECK(!hold_expired(held), "a call waited for the held stream")

__attribute__((noreturn)) void check_failed(const char *file, int line, const char *condition,
                                            const char *format, ...);
void check_status(const char *file, int line, const char *call, weir_status status,
                  weir_status expected, const char *const *texts);
void check_pattern(const char *file, int line, const weir_tensor *tensor, uint64_t seed,
                   weir_context *ctx);

/* Names the case that a loop has reached, for the message of a failure. */
__attribute__((format(printf, 1, 2))) void describe_case(const char *format, ...);

/* Skips the test if there is no GPU, or fails it if WEIR_REQUIRE_GPU is 1. */
void need_gpu(void);

/* CPU, pinned and each GPU that tests use: one real, or both simulated. Calls need_gpu. */
#define MAX_PLACES 4
int all_places(weir_place places[MAX_PLACES]);

/* The CPU alone for the CPU place, and all_places for a GPU. */
int places_up_to(weir_place place, weir_place places[MAX_PLACES]);

/* A test that starts with need_gpu. As an .init, its failure would read as a crash. */
#define TestOnGpu(suite, name)                                                                     \
  static void suite##_##name##_body(void);                                                         \
  Test(suite, name) {                                                                              \
    need_gpu();                                                                                    \
    suite##_##name##_body();                                                                       \
  }                                                                                                \
  static void suite##_##name##_body(void)

/* Defines two tests with one body, in which `place` is the CPU or GPU 0. */
#define TestOnCpuAndGpu(suite, name)                                                               \
  static void suite##_##name##_at(weir_place place);                                               \
  Test(suite, name##_on_cpu) { suite##_##name##_at(weir_cpu()); }                                  \
  TestOnGpu(suite, name##_on_gpu) { suite##_##name##_at(weir_cuda(0)); }                           \
  static void suite##_##name##_at(weir_place place)

#define NAME(place) (weir_place_name(place).text)

/* The place of a context that may copy between the two. */
weir_place context_place_for(weir_place dst, weir_place src);

weir_context *new_context(weir_place place);
weir_tensor *new_tensor(weir_dtype dtype, weir_place place, int rank, const int64_t *shape);
weir_tensor *new_unallocated(weir_dtype dtype);
/* A uint8 vector that holds the pattern of `seed`, with no work pending. */
weir_tensor *new_pattern(weir_place place, int64_t bytes, uint64_t seed);
weir_tensor *new_slice(const weir_tensor *tensor, int axis, int64_t start, int64_t stop,
                       int64_t step);
/* Queues a write of the pattern of `seed`. */
void write_pattern(weir_tensor *tensor, uint64_t seed, weir_context *ctx);
/* CopyFrom at the place where `dst` is. */
weir_status copy_in_place(weir_tensor *dst, const weir_tensor *src, weir_context *ctx);
/* Maps a contiguous host tensor and compares it with the pattern of `seed`. */
bool maps_to_pattern(weir_tensor *tensor, uint64_t seed);
/* The context's cudaStream_t. */
void *raw_stream(const weir_context *ctx);
weir_memory_stats stats_of(weir_place place);
size_t held_bytes(weir_place place);
void *checked_malloc(size_t bytes);

#define RELEASE(...)                                                                               \
  release_tensors((weir_tensor *[]){__VA_ARGS__}, COUNT(((weir_tensor *[]){__VA_ARGS__})))
void release_tensors(weir_tensor *const *tensors, int count);

#endif
