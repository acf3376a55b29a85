/* What the simulator's files share. One lock guards all of it, and work runs under that lock. */
#ifndef SIM_STATE_H
#define SIM_STATE_H

#include <pthread.h>

#include "base/base.h"
#include "sim.h"

/* A range, and the allocation that it lay in when the work was queued. */
typedef struct sim_access {
  sim_range range;
  uint64_t block;
} sim_access;

typedef struct sim_work {
  struct sim_work *next;
  size_t size;     /* of this struct with its accesses and arguments */
  uint64_t ticket; /* the order of queueing, over all streams */
  sim_point after;
  int64_t held_until;
  bool yields;
  sim_kernel run;
  void (*release)(void *argument); /* In a graph, this is called when the graph is gone. */
  void *argument;
  int access_count;
  sim_access accesses[]; /* the arguments follow */
} sim_work;

typedef struct sim_queue {
  sim_work *head, *tail;
} sim_queue;

/* Streams are recycled and never freed, and `done` only grows, so points never dangle. */
typedef struct sim_stream {
  struct sim_stream *next;
  int device;
  bool alive, running;
  sim_queue queue;
  uint64_t queued, done;
  uint64_t barrier_seen;
  int patience; /* queries still to answer "not yet" */
  enum { SIM_NOT_CAPTURING, SIM_CAPTURING, SIM_CAPTURE_INVALID } capture;
  uint64_t id, capture_id;
  sim_queue captured;
} sim_stream;

typedef struct sim_device {
  bool started, active, lost;
  bool reaches[SIM_DEVICES];
  sim_stream *legacy, *per_thread;
  sim_stream *everything; /* waits for all streams, for a record on the whole device */
  sim_stream *barrier;    /* all later work waits for it */
} sim_device;

extern struct sim_state {
  pthread_mutex_t lock;
  uint64_t seed, random;
  int eager_percent;
  size_t device_bytes;
  bool has_pools, reaches_pinned_pages, loses_peer_writes, loses_peer_reads;
  sim_counters counters;
  sim_device devices[SIM_DEVICES];
  sim_stream *streams;
} sim;

static inline void sim_unlock(const int *scope) {
  (void)scope;
  pthread_mutex_unlock(&sim.lock);
}

/* Holds the lock until the end of the block. */
#define SIM_LOCK                                                                                   \
  __attribute__((cleanup(sim_unlock), unused)) const int locked_ = pthread_mutex_lock(&sim.lock)

/* Starts an entry of the table that returns a status. */
#define SIM_CALL(entry, device)                                                                    \
  SIM_LOCK;                                                                                        \
  WEIR_TRY(sim_admit(entry, device))

#define SIM_REQUIRE(condition, ...) ((condition) ? (void)0 : sim_violation(__VA_ARGS__))

/* machine.c */
__attribute__((noreturn, format(printf, 1, 2))) void sim_violation(const char *format, ...);
void *sim_zeroed(size_t bytes);
int sim_random(int below);
bool sim_is_application(void);
void sim_tally(sim_entry entry);
weir_status sim_admit(sim_entry entry, int device);
weir_status sim_device_status(int device);

/* schedule.c */
sim_stream *sim_stream_new(int device);
sim_work *sim_work_new(sim_kernel run, const void *args, size_t args_size, int access_count);
void sim_queue_append(sim_queue *queue, sim_work *work);
sim_point sim_push(sim_stream *stream, sim_work *work);
void sim_push_wait(sim_stream *stream, sim_point point);
sim_point sim_stream_end(sim_stream *stream);
sim_point sim_device_end(int device);
bool sim_advance(sim_point point);
bool sim_poll(sim_point point, int *patience);
int sim_patience(void);
/* Drops the lock while the point is held. */
void sim_wait(sim_point point);

/* streams.c */
sim_stream *sim_stream_of(int device, void *handle);
weir_status sim_stream_create(int device, weir_priority priority, void **handle);
void sim_stream_destroy(int device, void *handle);
weir_status sim_stream_check(int device, void *handle);
weir_status sim_stream_query(int device, void *handle, bool *done);
weir_status sim_stream_synchronize(int device, void *handle);
weir_status sim_stream_identify(int device, void *handle, uint64_t *id);
weir_status sim_synchronize(int device);
weir_status sim_drain_device(int device);

/* events.c */
weir_status sim_event_create(int device, unsigned flags, void **handle);
void sim_event_destroy(int device, void *handle);
weir_status sim_event_record(int device, void *handle, void *stream);
weir_status sim_event_query(int device, void *handle, bool *done);
weir_status sim_event_synchronize(int device, void *handle);
weir_status sim_event_elapsed(int device, void *start, void *end, double *milliseconds);
weir_status sim_event_export(int device, void *handle, weir_event_handle *out);
weir_status sim_event_import(int device, const weir_event_handle *exported, void **handle);
weir_status sim_stream_wait(int device, void *stream, void *handle);

/* capture.c */
/* Queues `work`, or captures it. */
weir_status sim_submit(sim_stream *stream, sim_work *work);
/* Each fails, and invalidates the captures concerned, if there are any. */
weir_status sim_forbid_capture(sim_stream *stream, const char *what);
weir_status sim_forbid_device_capture(int device, const char *what);
void sim_capture_drop(sim_stream *stream);
weir_status sim_stream_capturing(int device, void *stream, bool *capturing);
weir_status sim_capture_begin(int device, void *stream);
weir_status sim_capture_end(int device, void *stream, void **graph);
weir_status sim_capture_attach(int device, void *stream, void (*release)(void *), void *argument);
weir_status sim_graph_launch(int device, void *stream, void *graph);
void sim_graph_destroy(int device, void *graph);

/* memory.c */
/* Tells whether the range is memory of another GPU. */
bool sim_is_on_peer(int device, sim_range range);
/* Checks that work on `device` may be queued on the range. */
sim_access sim_access_new(int device, sim_range range, bool by_dma);
/* Checks that the memory is still there when the work runs. */
void sim_access_check(const sim_access *access);
weir_status sim_locate(int device, const void *data, size_t bytes, weir_place *place);
weir_status sim_allocate(int device, weir_place_kind kind, size_t bytes, void **data);
weir_status sim_deallocate(int device, weir_place_kind kind, void *data);
size_t sim_pooled(int device, weir_place_kind kind);
weir_status sim_trim(int device, weir_place_kind kind, size_t keep);
weir_status sim_pin(int device, void *data, size_t bytes);
weir_status sim_unpin(int device, void *data);

/* kernels.c */
weir_status sim_put(int device, void *stream, void *dst, uint32_t value, size_t bytes);
weir_status sim_copy(int device, void *stream, const weir_dma *dma);

#endif
