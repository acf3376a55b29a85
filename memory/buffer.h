/* A buffer is reference-counted memory, with the state that orders the work on it. Pending work
 * holds no reference. A released buffer keeps its pending list, and waits in its place's cache, or
 * for its deleter, until that work is done. */
#ifndef WEIR_BUFFER_H
#define WEIR_BUFFER_H

#include <weir/memory.h>

#include "failure/damage.h"
#include "order/pending.h"
#include "stream/parked.h"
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
  weir_buffer_kind kind : 8;
  /* It is wrapped pageable memory that its owner may touch, and needs no share. */
  bool is_host_shared;
  weir_place place;
  char *data;
  size_t size, capacity; /* What was asked for, and what was allocated. */
  /* If this is set, it is wrapped device memory of that library. */
  const struct weir_library *library;

  /* The library's lock guards these. */
  LIST_HEAD(, weir_access) claims; /* These are the accesses of the calls now in progress. */
  int claim_count;
  unsigned claim_generation;
  LIST_HEAD(, weir_mapping) mappings;
  /* These are the ways in which outside code has the memory. */
  LIST_HEAD(weir_share_list, weir_share) shares;
  uint64_t export_ended; /* The latest export of it was this one in weir_exports_ended. */
  weir_pending_list pending;
  _Atomic(weir_pending_list *) far_sources; /* See failure/losses.h. */
  weir_damage damage;

  /* These belong to alloc/. */
  bool is_cached, is_counted;
  unsigned trims;
  size_t live_bytes; /* It adds this to the live memory, which sets the bound. */
  weir_parked parked;
  TAILQ_ENTRY(weir_buffer) link;
  union {
    LIST_ENTRY(weir_buffer) cache_link; /* A released block of weir's own has this. */
    struct weir_buffer *next_workspace; /* A workspace has this. */
    struct {                            /* Wrapped memory has these. */
      void (*deleter)(void *owner);
      void *owner;
    };
  };
} weir_buffer;

/* Makes a buffer with one reference and no memory, or returns NULL if the host is out of memory. */
weir_buffer *weir_buffer_new(weir_buffer_kind kind, weir_place place);
void weir_buffer_free(weir_buffer *buffer);

/* Clears all traces of failed writes, which mean nothing to the memory's next user. */
void weir_buffer_forget_failures(weir_buffer *buffer);

/* Enters a write of all the memory, for which the pending list has room. */
void weir_buffer_occupy(weir_buffer *buffer, weir_mark until);

/* Makes a stream wait for the work that is pending on a buffer that no other thread has, and makes
 * room in its pending list for weir_buffer_occupy. */
weir_status weir_buffer_await(weir_buffer *buffer, weir_stream *stream);

/* Enters outside work that may write any of the buffer until `end`. Needs the library's lock. */
weir_status weir_buffer_enter_outside_work(weir_buffer *buffer, weir_mark end);

/* Gives cached or new memory, and waits for released memory at the place's bound or limit. The
 * memory may still be busy on `first_user`, which may be NULL, and its pending list then says so.
 */
weir_status weir_buffer_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                 weir_buffer **out);

/* Does the same for memory that weir can do without. It fails instead of waiting, runs no deleter,
 * and doesn't raise the bound. */
weir_status weir_buffer_try_allocate(weir_place place, size_t size, const weir_stream *first_user,
                                     weir_buffer **out);

/* Counts wrapped memory whose deleter may have to wait for work, unless it is counted already, and
 * waits at the place's bound. */
void weir_buffer_count_import(weir_buffer *buffer);

/* Gives a GPU's idle memory back to the driver, for a library that has run out. */
void weir_device_free_spare_memory(int device);

/* Calls a driver entry that waits for a whole GPU, and so ends the quarantine of exported memory.
 */
weir_status weir_device_drain(int device, weir_status (*wait)(int device));

static inline weir_buffer *weir_buffer_retain(weir_buffer *buffer) {
  buffer->references++;
  return buffer;
}

void weir_buffer_release(weir_buffer *buffer);

static inline weir_range weir_buffer_range(const weir_buffer *buffer) {
  return (weir_range){(uintptr_t)buffer->data, (uintptr_t)buffer->data + buffer->size};
}

/* Runs the deleters of released memory that has become idle, and keeps the thread's message. Does
 * nothing inside a kernel. The second is for the end of a wait for one timeline, or for all if
 * NULL. */
void weir_buffers_collect(void);
void weir_buffers_collect_after(weir_timeline *timeline);

#endif
