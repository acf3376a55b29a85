/* The cache of cuBLAS handles, which are slow to make and stall the device when destroyed. */
#include "blas.h"

#include "base/base.h"
#include "cuda/driver.h"

#include <pthread.h>
#include <stdlib.h>

#define WORKSPACE_BYTES ((size_t)(32 * WEIR_MIB))

struct weir_blas {
  int device;
  void *handle;
  void *stream;
  void *workspace;
  void *allocator; /* the workspace's own stream: on a capturing one, the graph would own it */
  weir_blas *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static weir_blas *cached[WEIR_MAX_DEVICES];

static weir_blas *take_cached(int device) {
  pthread_mutex_lock(&lock);
  weir_blas *blas = cached[device];
  if (blas) cached[device] = blas->next;
  pthread_mutex_unlock(&lock);
  return blas;
}

static void destroy(weir_blas *blas) {
  if (blas->handle) weir_cublas_destroy(blas->handle);
  if (blas->workspace) {
    weir_ignore(weir_driver.free(blas->device, blas->allocator, blas->workspace));
    weir_ignore(weir_driver.stream_synchronize(blas->device, blas->allocator));
  }
  if (blas->allocator) weir_driver.stream_destroy(blas->device, blas->allocator);
  free(blas);
}

static weir_status equip(weir_blas *blas) {
  int device = blas->device;
  WEIR_TRY(weir_cublas_load());
  WEIR_TRY(weir_driver.stream_create(device, WEIR_PRIORITY_NORMAL, &blas->allocator));
  WEIR_TRY(weir_driver.allocate(device, blas->allocator, WORKSPACE_BYTES, &blas->workspace));
  WEIR_TRY(weir_driver.stream_synchronize(device, blas->allocator));
  return weir_cublas_create(device, &blas->handle);
}

static weir_status create(int device, weir_blas **out) {
  weir_blas *blas = calloc(1, sizeof *blas);
  if (!blas) return WEIR_OUT_OF_MEMORY("a cuBLAS handle");
  blas->device = device;
  weir_status status = equip(blas);
  if (status != WEIR_OK) {
    destroy(blas);
    return status;
  }
  *out = blas;
  return WEIR_OK;
}

weir_status weir_blas_acquire(int device, void *stream, weir_blas **out) {
  weir_blas *blas = take_cached(device);
  if (!blas) WEIR_TRY(create(device, &blas));
  blas->stream = stream;
  *out = blas;
  return WEIR_OK;
}

weir_status weir_blas_handle(weir_blas *blas, void **handle) {
  WEIR_TRY(weir_cublas_bind(blas->handle, blas->stream, blas->workspace, WORKSPACE_BYTES));
  *handle = blas->handle;
  return WEIR_OK;
}

void weir_blas_release(weir_blas *blas) {
  if (!blas) return;
  pthread_mutex_lock(&lock);
  blas->next = cached[blas->device];
  cached[blas->device] = blas;
  pthread_mutex_unlock(&lock);
}

void weir_blas_trim(int device) {
  void *previous;
  if (weir_driver.enter(device, &previous) != WEIR_OK) return;
  for (weir_blas *blas; (blas = take_cached(device)) != NULL;) destroy(blas);
  weir_driver.leave(device, previous);
}
