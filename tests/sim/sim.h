/* The simulated GPU, which fills `weir_driver` in test programs, and its controls.
 *
 * Work runs only when the host waits for it, and only what that wait depends on. Before a piece of
 * work runs, any later work on another stream that conflicts with it, and isn't ordered after it,
 * runs first. So a missing wait gives wrong data every time. Host code that touches device memory
 * faults. A use that CUDA forbids or leaves undefined is a violation: it prints its cause and
 * aborts. All calls are thread-safe. */
#ifndef SIM_H
#define SIM_H

#include "cuda/driver.h"
#include "layout/loop.h"

#define SIM_DEVICES 2
#define SIM_MAX_DEVICE_BYTES ((size_t)2 << 30)
#define SIM_FRESH_BYTE 0xA5 /* what new device memory holds */
#define SIM_FREED_BYTE 0xDD

/* The machine; set it before weir first uses a GPU. By default it has two devices of the largest
 * size, with peer access. A count of 0 is a machine without a driver. */
void sim_set_device_count(int count);
void sim_set_peer_access(bool possible);
/* Makes a device one that this build has no kernels for. */
void sim_set_unusable(int device);
/* Makes peer access lose what one GPU writes to the other, or what it reads, as an IOMMU can. */
void sim_break_peer_access(bool writes, bool reads);
/* Some virtual GPUs have no pools, and under WSL2 pinned pages have another address on the GPU. */
void sim_set_memory_support(bool has_pools, bool reaches_pinned_pages);
/* May be changed later too, as when another process takes memory. */
void sim_set_device_bytes(size_t bytes);

/* Restarts the choices that the simulator makes, such as how often a query answers "not yet". */
void sim_seed(uint64_t seed);
/* Runs this share of the work as soon as it is queued, which exposes a device that gets ahead of
 * the host. The default is 0. */
void sim_set_eager_percent(int percent);
/* Runs all work that isn't held. */
void sim_drain(void);

/* The entries of the driver table. Kernels count as SIM_LAUNCH, and work on WEIR_WHOLE_DEVICE
 * counts as SIM_FENCE too. */
typedef enum sim_entry {
  SIM_ANY,
  SIM_COUNT,
  SIM_START,
  SIM_ENTER,
  SIM_LEAVE,
  SIM_SYNCHRONIZE,
  SIM_DRAIN,
  SIM_START_PINNED,
  SIM_STREAM_IDENTIFY,
  SIM_CAPTURE_ATTACH,
  SIM_CAN_REACH,
  SIM_CONNECT,
  SIM_LOCATE,
  SIM_STREAM_CREATE,
  SIM_STREAM_DESTROY,
  SIM_STREAM_CHECK,
  SIM_STREAM_CAPTURING,
  SIM_STREAM_QUERY,
  SIM_STREAM_SYNCHRONIZE,
  SIM_STREAM_WAIT,
  SIM_EVENT_CREATE,
  SIM_EVENT_DESTROY,
  SIM_EVENT_RECORD,
  SIM_EVENT_QUERY,
  SIM_EVENT_SYNCHRONIZE,
  SIM_EVENT_ELAPSED,
  SIM_EVENT_EXPORT,
  SIM_EVENT_IMPORT,
  SIM_ALLOCATE,
  SIM_FREE,
  SIM_TRIM,
  SIM_PIN,
  SIM_UNPIN,
  SIM_COPY,
  SIM_LOAD,
  SIM_LAUNCH,
  SIM_CAPTURE_BEGIN,
  SIM_CAPTURE_END,
  SIM_GRAPH_LAUNCH,
  SIM_GRAPH_DESTROY,
  SIM_FENCE,
  SIM_ENTRIES
} sim_entry;

typedef struct sim_counters {
  int64_t calls[SIM_ENTRIES];
  int64_t stalls;                     /* calls that made the host wait for unfinished work */
  int64_t growths;                    /* allocations that a pool couldn't serve from what it held */
  int64_t streams, events, graphs;    /* alive now */
  int64_t device_bytes, pinned_bytes; /* allocated, or held by a pool */
} sim_counters;

sim_counters sim_count(void);

/* Makes the nth call of `entry` from now fail, once, counting from 1 and only calls that return a
 * status. 0 cancels. `allocate` and `pin` run out of memory; the rest give WEIR_ERROR_CUDA. */
void sim_fail_call(sim_entry entry, int64_t nth);
/* Tells whether that failure is still to come. */
bool sim_failure_pending(void);
/* Runs `action` once, on the thread that next calls `entry` and before that call takes effect. It
 * may call weir, as another thread could at that moment. */
void sim_before_next(sim_entry entry, void (*action)(void));
/* A sticky error: the device's queued work never runs, and every later call on it fails. */
void sim_lose_device(int device);

/* Memory that a kernel touches. */
typedef struct sim_range {
  const void *start;
  size_t bytes;
  bool written;
} sim_range;

sim_range sim_view_range(const weir_view *view, bool written);
/* Operand WEIR_DST is the one written. */
sim_range sim_loop_range(const weir_loop *loop, int operand);

/* Queues `kernel` on a copy of `args`. It may touch `ranges` only, through sim_backing, and must
 * not call weir or the simulator otherwise. */
typedef void (*sim_kernel)(const void *args);
weir_status sim_launch(int device, void *stream, sim_kernel kernel, const void *args,
                       size_t args_size, const sim_range *ranges, int range_count);

/* Where a kernel finds the bytes of a device or pinned address. */
void *sim_backing(const void *address);

/* What support/gpu.h is built on. */

/* A place in a stream's work. The zero point is always reached. */
typedef struct sim_point {
  struct sim_stream *stream;
  uint64_t index;
} sim_point;

/* Stops a stream for `nanoseconds` at most. One that `yields` ends when the host waits for it. */
sim_point sim_hold(int device, void *stream, int64_t nanoseconds, bool yields);
bool sim_is_held(sim_point hold);
void sim_release(sim_point hold);

/* While set, this thread's calls are the application's: neither counted nor made to fail. */
void sim_act_as_application(bool acting);
/* Memory outside weir's pool, as from cudaMalloc. Freeing it waits for the device. */
void *sim_malloc(int device, size_t bytes);
void *sim_try_malloc(int device, size_t bytes);
void sim_free(int device, void *data);
size_t sim_free_bytes(int device);
int sim_current_device(void);
void sim_set_current_device(int device);

#endif
