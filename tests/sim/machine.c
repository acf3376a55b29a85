/* The simulated machine: its settings, counters and injected failures, and the driver table. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "state.h"

struct sim_state sim = {.lock = PTHREAD_MUTEX_INITIALIZER,
                        .device_bytes = SIM_MAX_DEVICE_BYTES,
                        .has_pools = true,
                        .reaches_pinned_pages = true};

static int device_count = SIM_DEVICES;
static bool peer_access = true, unusable[SIM_DEVICES];
static sim_entry failing_entry;
static int64_t calls_to_failure;
static void (*actions[SIM_ENTRIES])(void);
static _Thread_local bool application;
static _Thread_local int current_device;

void sim_violation(const char *format, ...) {
  char text[WEIR_MESSAGE_SIZE];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  (void)fprintf(stderr, "simulated GPU, seed %" PRIu64 ": %s\n", sim.seed, text);
  abort();
}

void *sim_zeroed(size_t bytes) {
  void *data = calloc(1, bytes);
  SIM_REQUIRE(data, "the simulator is out of host memory");
  return data;
}

int sim_random(int below) {
  sim.random = sim.random * 6364136223846793005U + 1442695040888963407U;
  return (int)((sim.random >> 33) % (uint64_t)below);
}

void sim_set_device_count(int count) {
  SIM_LOCK;
  SIM_REQUIRE(count >= 0 && count <= SIM_DEVICES, "can't simulate %d devices", count);
  device_count = count;
}

void sim_set_peer_access(bool possible) {
  SIM_LOCK;
  peer_access = possible;
}

void sim_set_unusable(int device) {
  SIM_LOCK;
  unusable[device] = true;
}

void sim_break_peer_access(bool writes, bool reads) {
  SIM_LOCK;
  sim.loses_peer_writes = writes;
  sim.loses_peer_reads = reads;
}

void sim_set_device_bytes(size_t bytes) {
  SIM_LOCK;
  SIM_REQUIRE(bytes <= SIM_MAX_DEVICE_BYTES, "can't simulate a device of %zu bytes", bytes);
  sim.device_bytes = bytes;
}

void sim_set_memory_support(bool has_pools, bool reaches_pinned_pages) {
  SIM_LOCK;
  sim.has_pools = has_pools;
  sim.reaches_pinned_pages = reaches_pinned_pages;
}

void sim_seed(uint64_t seed) {
  SIM_LOCK;
  sim.seed = sim.random = seed;
}

void sim_set_eager_percent(int percent) {
  SIM_LOCK;
  sim.eager_percent = percent;
}

sim_counters sim_count(void) {
  SIM_LOCK;
  return sim.counters;
}

void sim_fail_call(sim_entry entry, int64_t nth) {
  SIM_LOCK;
  failing_entry = entry;
  calls_to_failure = nth;
}

bool sim_failure_pending(void) {
  SIM_LOCK;
  return calls_to_failure > 0;
}

void sim_before_next(sim_entry entry, void (*action)(void)) {
  SIM_LOCK;
  actions[entry] = action;
}

static void run_action(sim_entry entry) {
  void (*action)(void) = actions[entry];
  if (!action) return;
  actions[entry] = NULL;
  pthread_mutex_unlock(&sim.lock);
  action();
  pthread_mutex_lock(&sim.lock);
}

void sim_lose_device(int device) {
  SIM_LOCK;
  sim.devices[device].lost = true;
}

void sim_act_as_application(bool acting) { application = acting; }
bool sim_is_application(void) { return application; }
int sim_current_device(void) { return current_device; }
void sim_set_current_device(int device) { current_device = device; }

void sim_tally(sim_entry entry) {
  if (application) return;
  sim.counters.calls[entry]++;
  if (entry != SIM_FENCE) sim.counters.calls[SIM_ANY]++;
}

static weir_status inject_failure(sim_entry entry) {
  bool matches = !application && (failing_entry == SIM_ANY || failing_entry == entry);
  if (!matches || calls_to_failure <= 0 || --calls_to_failure > 0) return WEIR_OK;
  if (entry == SIM_ALLOCATE || entry == SIM_PIN)
    return WEIR_FAIL(WEIR_ERROR_NO_MEMORY, "injected failure: out of memory");
  return WEIR_FAIL(entry == SIM_COUNT ? WEIR_ERROR_NO_DEVICE : WEIR_ERROR_CUDA,
                   "injected failure in driver entry %d", (int)entry);
}

weir_status sim_device_status(int device) {
  if (!sim.devices[device].lost) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_DEVICE_LOST, "cuda:%d hit an injected sticky error", device);
}

weir_status sim_admit(sim_entry entry, int device) {
  SIM_REQUIRE(device >= 0 && device < device_count, "there is no device %d", device);
  SIM_REQUIRE(application || entry == SIM_START || sim.devices[device].started,
              "driver entry %d was called before device %d was started", (int)entry, device);
  if (entry != SIM_CAN_REACH) sim.devices[device].active = true;
  run_action(entry);
  sim_tally(entry);
  WEIR_TRY(sim_device_status(device));
  return inject_failure(entry);
}

static weir_status count_devices(int *count) {
  SIM_LOCK;
  sim_tally(SIM_COUNT);
  WEIR_TRY(inject_failure(SIM_COUNT));
  if (device_count == 0) return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "no CUDA driver is installed");
  *count = device_count;
  return WEIR_OK;
}

static weir_status check_device(int device) {
  SIM_LOCK;
  if (!unusable[device]) return WEIR_OK;
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "this build has no kernels for GPU %d", device);
}

static weir_status start(int device, weir_device_info *info) {
  SIM_CALL(SIM_START, device);
  SIM_REQUIRE(!unusable[device], "device %d can't run this build", device);
  sim.devices[device].started = true;
  *info = (weir_device_info){sim.device_bytes, 4, -1, sim.has_pools, sim.reaches_pinned_pages};
  return WEIR_OK;
}

static weir_status start_pinned(int device, bool *has_pool) {
  SIM_CALL(SIM_START_PINNED, device);
  *has_pool = sim.has_pools;
  return WEIR_OK;
}

static bool is_active(int device) {
  SIM_LOCK;
  return sim.devices[device].active;
}

/* A token for each device that may have been current. */
static char tokens[SIM_DEVICES];

static weir_status enter(int device, void **previous) {
  SIM_CALL(SIM_ENTER, device);
  *previous = &tokens[current_device];
  current_device = device;
  return WEIR_OK;
}

static void leave(int device, void *previous) {
  (void)device;
  SIM_LOCK;
  sim_tally(SIM_LEAVE);
  current_device = (int)((char *)previous - tokens);
}

static weir_status can_reach(int device, int peer, bool *reachable) {
  SIM_CALL(SIM_CAN_REACH, device);
  *reachable = peer_access && sim.has_pools && peer != device;
  return WEIR_OK;
}

static weir_status connect_peer(int device, int peer) {
  SIM_CALL(SIM_CONNECT, device);
  SIM_REQUIRE(peer >= 0 && peer < device_count && peer != device && sim.devices[peer].started &&
                  peer_access,
              "device %d can't be connected to device %d", device, peer);
  sim.devices[device].reaches[peer] = true;
  return WEIR_OK;
}

static weir_status load(int device, const void *kernel) {
  SIM_CALL(SIM_LOAD, device);
  SIM_REQUIRE(kernel, "a NULL kernel was loaded");
  return WEIR_OK;
}

static weir_status launch(int device, void *stream, const weir_launch *what) {
  sim_violation("kernel %p on stream %p of device %d is device code: stand in for its launcher "
                "with sim_launch",
                what->kernel, stream, device);
}

const weir_driver_table weir_driver = {
    .count = count_devices,
    .check = check_device,
    .start = start,
    .enter = enter,
    .leave = leave,
    .synchronize = sim_synchronize,
    .can_reach = can_reach,
    .connect = connect_peer,
    .locate = sim_locate,
    .stream_create = sim_stream_create,
    .stream_destroy = sim_stream_destroy,
    .stream_check = sim_stream_check,
    .stream_capturing = sim_stream_capturing,
    .stream_query = sim_stream_query,
    .stream_synchronize = sim_stream_synchronize,
    .stream_wait = sim_stream_wait,
    .event_create = sim_event_create,
    .event_destroy = sim_event_destroy,
    .event_record = sim_event_record,
    .event_query = sim_event_query,
    .event_synchronize = sim_event_synchronize,
    .event_elapsed = sim_event_elapsed,
    .event_export = sim_event_export,
    .event_import = sim_event_import,
    .allocate = sim_allocate,
    .free = sim_deallocate,
    .pooled = sim_pooled,
    .trim = sim_trim,
    .start_pinned = start_pinned,
    .is_active = is_active,
    .drain = sim_drain_device,
    .stream_identify = sim_stream_identify,
    .capture_attach = sim_capture_attach,
    .pin = sim_pin,
    .unpin = sim_unpin,
    .current = sim_current_device,
    .copy = sim_copy,
    .put = sim_put,
    .load = load,
    .launch = launch,
    .capture_begin = sim_capture_begin,
    .capture_end = sim_capture_end,
    .graph_launch = sim_graph_launch,
    .graph_destroy = sim_graph_destroy,
};
