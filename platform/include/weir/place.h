/* Places, where memory lives, and the devices behind them. All calls are thread-safe. */
#ifndef WEIR_PLACE_H
#define WEIR_PLACE_H

#include <weir/status.h>

/* weir uses the first this many visible GPUs. */
#define WEIR_MAX_DEVICES 64

typedef enum weir_place_kind {
  WEIR_PLACE_CPU,    /* pageable host memory */
  WEIR_PLACE_PINNED, /* page-locked host memory, which every GPU can reach */
  WEIR_PLACE_CUDA,   /* one GPU's memory */
} weir_place_kind;

typedef struct weir_place {
  weir_place_kind kind;
  int device; /* the GPU's index; 0 for host places */
} weir_place;

static inline weir_place weir_cpu(void) {
  weir_place place = {WEIR_PLACE_CPU, 0};
  return place;
}

static inline weir_place weir_pinned(void) {
  weir_place place = {WEIR_PLACE_PINNED, 0};
  return place;
}

static inline weir_place weir_cuda(int device) {
  weir_place place = {WEIR_PLACE_CUDA, device};
  return place;
}

static inline bool weir_place_equal(weir_place a, weir_place b) {
  return a.kind == b.kind && a.device == b.device;
}

/* Reads "cpu", "pinned", "cuda" (GPU 0) or "cuda:N", in any case, with "gpu" as another word for
 * "cuda" and spaces around it ignored. Doesn't check that the GPU exists. */
WEIR_API WEIR_MUST_CHECK weir_status weir_place_parse(const char *text, weir_place *out);

typedef struct weir_place_text {
  char text[24];
} weir_place_text;

/* The name that weir_place_parse reads: printf("%s", weir_place_name(place).text). */
WEIR_API weir_place_text weir_place_name(weir_place place);

/* Succeeds if memory can be had at `place`. Otherwise the message says why not. */
WEIR_API WEIR_MUST_CHECK weir_status weir_place_check(weir_place place);

/* Finds where a range of memory lives. It is at the CPU place unless all of it is pinned, or all of
 * it is on one GPU. Starts CUDA if there is a GPU. Fails for memory of a CUDA context that is
 * neither primary nor green. */
WEIR_API WEIR_MUST_CHECK weir_status weir_place_of(const void *data, size_t bytes, weir_place *out);

/* The number of GPUs, less any at the end that this build or driver can't use. If it is 0,
 * weir_place_check(weir_cuda(0)) gives the reason. */
WEIR_API int weir_device_count(void);

/* Waits for everything queued on a GPU, other libraries' work too, or for every CPU stream if
 * `place` is a host place. Reports failed writes as weir_stream_synchronize does. */
WEIR_API WEIR_MUST_CHECK weir_status weir_device_synchronize(weir_place place);

#endif
