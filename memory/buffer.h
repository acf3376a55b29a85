/* A buffer is reference-counted memory, with the state that orders the work on it. Pending work
 * holds no reference. A released buffer keeps its pending list, and waits in its place's cache, or
 * for its deleter, until that work is done. */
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

typedef enum weir_buffer_kind {
  WEIR_BUFFER_OWNED,   /* weir allocated the memory. */
  WEIR_BUFFER_WRAPPED, /* The memory belongs to outside code. */
} weir_buffer_kind;

typedef struct weir_buffer {
  atomic_int references;
  weir_buffer_kind kind;
  weir_place place;
  char *data;
  size_t size, capacity; /* What was asked for, and what was allocated. */

  /* The library's lock guards these. */
  LIST_HEAD(, weir_access) claims; /* These are the accesses of the calls now in progress. */
  int claim_count;
  unsigned claim_generation;
  LIST_HEAD(, weir_mapping) mappings;
  int fenced_shares, home_shares; /* These count the ways in which outside code has the memory. */
  weir_stream *home;
  weir_pending_list pending;
  _Atomic(weir_pending_list *) far_sources; /* See failure/losses.h. */
  weir_damage damage;
  TAILQ_ENTRY(weir_buffer) link, by_age;
  int64_t released_at;

  struct weir_buffer *next_scratch;
  void (*deleter)(void *owner);
  void *owner;
} weir_buffer;

/* Makes a buffer with one reference and no memory, or returns NULL if the host is out of memory. */
weir_buffer *weir_buffer_new(weir_buffer_kind kind, weir_place place);
void weir_buffer_free(weir_buffer *buffer);

/* Clears all traces of failed writes, which mean nothing to the memory's next user. */
void weir_buffer_forget_failures(weir_buffer *buffer);

/* Enters a write of all the memory, for which the pending list has room. */
void weir_buffer_occupy(weir_buffer *buffer, weir_mark until);

/* Tells whether no work is pending, other than on `except`. Needs the library's lock. */
bool weir_buffer_is_idle(const weir_buffer *buffer, const weir_timeline *except);

/* Gives memory from the place's cache, or new memory. The pending list may hold GPU work to wait
 * for: the allocation itself, or an earlier user's. Blocks busy on `first_user` alone, which may be
 * NULL, count as free. */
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
