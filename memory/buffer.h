/* Buffers: reference-counted memory, weir's own or wrapped, with the books that order its work.
 * Pending work holds no reference. A released buffer keeps its record, and waits in its place's
 * cache, or for its deleter, until that work is done. */
#ifndef WEIR_BUFFER_H
#define WEIR_BUFFER_H

#include <weir/memory.h>

#include "failure/damage.h"
#include "order/pending.h"
#include "stream/stream.h"

/* A range that the host has mapped, `count` times. */
typedef struct weir_mapping {
  weir_range range;
  int count;
  LIST_ENTRY(weir_mapping) link;
} weir_mapping;

typedef struct weir_buffer {
  atomic_int references;
  weir_place place;
  char *data;
  size_t size;     /* what was asked for */
  size_t capacity; /* what was allocated; 0 for wrapped memory */

  /* Under the library's lock. */
  LIST_HEAD(, weir_access) claims; /* of the calls now in progress */
  int reserved;                    /* entries of the record, for those claims */
  unsigned claim_generation;
  LIST_HEAD(, weir_mapping) mappings;
  int fenced_shares, home_shares; /* who outside weir can touch the memory */
  weir_stream *home;
  weir_pending_list pending;
  weir_damage damage;
  TAILQ_ENTRY(weir_buffer) link, by_age; /* once released */
  int64_t released_at;

  struct weir_buffer *next_scratch;
  void (*deleter)(void *owner);
  void *owner;
} weir_buffer;

/* A buffer with one reference and no memory. NULL if the host is out of memory. */
weir_buffer *weir_buffer_new(weir_place place);
void weir_buffer_free(weir_buffer *buffer);

/* Gives memory from the place's cache, or new memory. The record may hold GPU work to wait for: the
 * allocation itself, or an earlier user's. Blocks busy on `first_user` alone, which may be NULL,
 * count as free. */
weir_status weir_buffer_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                 weir_buffer **out);

/* Gives a GPU's idle cached memory back to the driver, for another library that ran out. */
weir_status weir_device_cache_yield(int device);

/* Puts a released buffer of weir's own into its place's cache. */
void weir_buffer_recycle(weir_buffer *buffer);

static inline weir_buffer *weir_buffer_retain(weir_buffer *buffer) {
  buffer->references++;
  return buffer;
}

void weir_buffer_release(weir_buffer *buffer);

static inline weir_range weir_buffer_range(const weir_buffer *buffer) {
  return (weir_range){(uintptr_t)buffer->data, (uintptr_t)buffer->data + buffer->size};
}

/* Runs the deleters of released memory that has become idle, and ends postponed exports. Keeps the
 * thread's message. Does nothing inside a kernel. */
void weir_buffers_collect(void);

#endif
