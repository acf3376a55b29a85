/* Stream handles. A destroyed stream's handle goes to the next new stream, as it may in CUDA. */
#include "state.h"

enum { MAX_STREAMS = 4096, LEGACY_HANDLE = 1, PER_THREAD_HANDLE = 2 };

static sim_stream *slots[MAX_STREAMS];

static sim_stream *find(int device, void *handle) {
  uintptr_t value = (uintptr_t)handle;
  if (value <= PER_THREAD_HANDLE) {
    sim_device *state = &sim.devices[device];
    sim_stream **builtin = value <= LEGACY_HANDLE ? &state->legacy : &state->per_thread;
    if (!*builtin) *builtin = sim_stream_new(device);
    return *builtin;
  }
  return value - (uintptr_t)slots < sizeof slots ? *(sim_stream **)handle : NULL;
}

sim_stream *sim_stream_of(int device, void *handle) {
  sim_stream *stream = find(device, handle);
  SIM_REQUIRE(stream, "stream %p was destroyed or never made", handle);
  SIM_REQUIRE(stream->device == device, "a stream of device %d was used on device %d",
              stream->device, device);
  return stream;
}

weir_status sim_stream_create(int device, weir_priority priority, void **handle) {
  SIM_CALL(SIM_STREAM_CREATE, device);
  SIM_REQUIRE((unsigned)priority <= WEIR_PRIORITY_HIGH, "unknown priority %d", (int)priority);
  int slot = 0;
  while (slot < MAX_STREAMS && slots[slot]) slot++;
  SIM_REQUIRE(slot < MAX_STREAMS, "more than %d streams are alive", MAX_STREAMS);
  slots[slot] = sim_stream_new(device);
  sim.counters.streams++;
  *handle = &slots[slot];
  return WEIR_OK;
}

void sim_stream_destroy(int device, void *handle) {
  SIM_LOCK;
  sim_tally(SIM_STREAM_DESTROY);
  SIM_REQUIRE((uintptr_t)handle > PER_THREAD_HANDLE, "a default stream was destroyed");
  sim_stream *stream = sim_stream_of(device, handle);
  sim_capture_drop(stream);
  stream->alive = false;
  *(sim_stream **)handle = NULL;
  sim.counters.streams--;
  /* Nothing may ever wait for an abandoned stream, so keep their number small. */
  int abandoned = 0;
  for (sim_stream *other = sim.streams; other; other = other->next)
    if (!other->alive && other->queue.head && ++abandoned > 32) sim_advance(sim_stream_end(other));
}

weir_status sim_stream_check(int device, void *handle) {
  SIM_CALL(SIM_STREAM_CHECK, device);
  const sim_stream *stream = find(device, handle);
  SIM_REQUIRE(stream, "stream %p was destroyed or never made", handle);
  WEIR_REQUIRE(stream->device == device, "the stream belongs to cuda:%d, not cuda:%d",
               stream->device, device);
  return WEIR_OK;
}

weir_status sim_stream_query(int device, void *handle, bool *done) {
  SIM_CALL(SIM_STREAM_QUERY, device);
  sim_stream *stream = sim_stream_of(device, handle);
  WEIR_TRY(sim_forbid_capture(stream, "a stream query"));
  *done = sim_poll(sim_stream_end(stream), &stream->patience);
  return WEIR_OK;
}

weir_status sim_stream_synchronize(int device, void *handle) {
  SIM_CALL(SIM_STREAM_SYNCHRONIZE, device);
  sim_stream *stream = sim_stream_of(device, handle);
  WEIR_TRY(sim_forbid_capture(stream, "a stream synchronize"));
  sim_wait(sim_stream_end(stream));
  return sim_device_status(device);
}

weir_status sim_synchronize(int device) {
  SIM_CALL(SIM_SYNCHRONIZE, device);
  WEIR_TRY(sim_forbid_device_capture(device, "a device synchronize"));
  sim_wait(sim_device_end(device));
  return sim_device_status(device);
}

weir_status sim_drain_device(int device) {
  SIM_CALL(SIM_DRAIN, device);
  sim_wait(sim_device_end(device));
  return sim_device_status(device);
}

weir_status sim_stream_identify(int device, void *handle, uint64_t *id) {
  SIM_CALL(SIM_STREAM_IDENTIFY, device);
  sim_stream *stream = sim_stream_of(device, handle);
  *id = stream->id;
  return sim_forbid_capture(stream, "asking for a stream's id");
}
