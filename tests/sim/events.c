/* Events, and the waits and whole-device fences made with them. */
#include <string.h>

#include "state.h"

/* Recycled and never freed, so that a use after destroy is reported. */
typedef struct sim_event {
  struct sim_event *next_free;
  struct sim_event *origin; /* itself, or the event that it was imported from */
  bool alive;
  int device;
  unsigned flags;
  sim_point point;
  sim_stream *captured_on; /* set if the last record went into a capture */
  uint64_t capture_id;
  int patience;
  uint64_t records;
  int64_t time;
} sim_event;

typedef struct stamp {
  sim_event *event;
  uint64_t record;
} stamp;

typedef struct exported_event {
  char tag[8];
  sim_event *event;
} exported_event;

static const char export_tag[8] = "simevent";
static sim_event *free_events;

static sim_event *event_of(void *handle) {
  sim_event *event = handle;
  SIM_REQUIRE(event && event->alive && event->origin->alive, "event %p was destroyed", handle);
  return event->origin;
}

static sim_event *event_new(int device, unsigned flags) {
  sim_event *event = free_events ? free_events : sim_zeroed(sizeof *event);
  free_events = event->next_free;
  *event = (sim_event){
      .origin = event, .alive = true, .device = device, .flags = flags, .records = event->records};
  sim.counters.events++;
  return event;
}

weir_status sim_event_create(int device, unsigned flags, void **handle) {
  SIM_CALL(SIM_EVENT_CREATE, device);
  SIM_REQUIRE(!(flags & WEIR_EVENT_TIMING) || !(flags & WEIR_EVENT_INTERPROCESS),
              "an interprocess event can't be timed");
  *handle = event_new(device, flags);
  return WEIR_OK;
}

void sim_event_destroy(int device, void *handle) {
  SIM_LOCK;
  sim_tally(SIM_EVENT_DESTROY);
  sim_event *event = handle;
  SIM_REQUIRE(event && event->alive && event->device == device,
              "event %p isn't a live event of device %d", handle, device);
  event->alive = false;
  event->next_free = free_events;
  free_events = event;
  sim.counters.events--;
}

static void stamp_time(const void *args) {
  const stamp *mark = args;
  if (mark->event->records == mark->record) mark->event->time = weir_now();
}

static weir_status fence_allowed(int device) {
  sim_tally(SIM_FENCE);
  return sim_forbid_device_capture(device, "a device-wide fence");
}

weir_status sim_event_record(int device, void *handle, void *stream) {
  SIM_CALL(SIM_EVENT_RECORD, device);
  sim_event *event = event_of(handle);
  SIM_REQUIRE(((sim_event *)handle)->device == device,
              "an event of device %d was recorded on device %d", event->device, device);
  if (stream == WEIR_WHOLE_DEVICE) WEIR_TRY(fence_allowed(device));
  sim_stream *on =
      stream == WEIR_WHOLE_DEVICE ? sim_device_end(device).stream : sim_stream_of(device, stream);
  if (on->capture == SIM_CAPTURE_INVALID) return sim_forbid_capture(on, "an event record");
  event->captured_on = on->capture ? on : NULL;
  event->capture_id = on->capture_id;
  if (on->capture) return WEIR_OK;
  stamp mark = {event, ++event->records};
  sim_kernel run = event->flags & WEIR_EVENT_TIMING ? stamp_time : NULL;
  event->point = sim_push(on, sim_work_new(run, &mark, sizeof mark, 0));
  event->patience = sim_patience();
  return WEIR_OK;
}

static weir_status forbid_captured(const sim_event *event, const char *what) {
  if (!event->captured_on) return WEIR_OK;
  if (event->captured_on->capture_id == event->capture_id)
    WEIR_TRY(sim_forbid_capture(event->captured_on, what));
  return WEIR_FAIL(WEIR_ERROR_CUDA, "%s isn't permitted: the event was recorded in a capture",
                   what);
}

weir_status sim_event_query(int device, void *handle, bool *done) {
  SIM_CALL(SIM_EVENT_QUERY, device);
  sim_event *event = event_of(handle);
  WEIR_TRY(forbid_captured(event, "an event query"));
  *done = sim_poll(event->point, &event->patience);
  return WEIR_OK;
}

weir_status sim_event_synchronize(int device, void *handle) {
  SIM_CALL(SIM_EVENT_SYNCHRONIZE, device);
  const sim_event *event = event_of(handle);
  WEIR_TRY(forbid_captured(event, "an event synchronize"));
  sim_wait(event->point);
  return sim_device_status(device);
}

weir_status sim_event_elapsed(int device, void *start, void *end, double *milliseconds) {
  SIM_CALL(SIM_EVENT_ELAPSED, device);
  sim_event *events[] = {event_of(start), event_of(end)};
  for (int i = 0; i < 2; i++) {
    WEIR_TRY(forbid_captured(events[i], "timing"));
    if (!(events[i]->flags & WEIR_EVENT_TIMING) || !events[i]->point.stream)
      return WEIR_FAIL(WEIR_ERROR_CUDA, "the event isn't a recorded timing event");
    if (!sim_poll(events[i]->point, &events[i]->patience))
      return WEIR_FAIL(WEIR_ERROR_CUDA, "the event isn't done");
  }
  *milliseconds = (double)(events[1]->time - events[0]->time) / 1e6;
  return WEIR_OK;
}

weir_status sim_event_export(int device, void *handle, weir_event_handle *out) {
  SIM_CALL(SIM_EVENT_EXPORT, device);
  exported_event exported = {.event = event_of(handle)};
  if (!(exported.event->flags & WEIR_EVENT_INTERPROCESS))
    return WEIR_FAIL(WEIR_ERROR_CUDA, "the event isn't an interprocess event");
  memcpy(exported.tag, export_tag, sizeof export_tag);
  memset(out, 0, sizeof *out);
  memcpy(out, &exported, sizeof exported);
  return WEIR_OK;
}

/* Unlike CUDA, this opens the process's own events, since no other process shares the device. */
weir_status sim_event_import(int device, const weir_event_handle *exported, void **handle) {
  SIM_CALL(SIM_EVENT_IMPORT, device);
  exported_event given;
  memcpy(&given, exported, sizeof given);
  if (memcmp(given.tag, export_tag, sizeof export_tag) != 0)
    return WEIR_FAIL(WEIR_ERROR_CUDA, "the handle names no event");
  sim_event *origin = event_of(given.event);
  sim_event *event = event_new(device, origin->flags);
  event->origin = origin;
  *handle = event;
  return WEIR_OK;
}

static weir_status wait_in_capture(sim_stream *stream, const sim_event *event) {
  bool own = event->captured_on == stream && event->capture_id == stream->capture_id;
  bool never_recorded = !event->captured_on && !event->point.stream;
  return own || never_recorded ? WEIR_OK : sim_forbid_capture(stream, "a wait for outside work");
}

weir_status sim_stream_wait(int device, void *stream, void *handle) {
  SIM_CALL(SIM_STREAM_WAIT, device);
  const sim_event *event = event_of(handle);
  sim_device *state = &sim.devices[device];
  if (stream == WEIR_WHOLE_DEVICE) {
    WEIR_TRY(fence_allowed(device));
    if (!state->barrier) state->barrier = sim_stream_new(device);
  }
  sim_stream *waiter = stream == WEIR_WHOLE_DEVICE ? state->barrier : sim_stream_of(device, stream);
  if (waiter->capture) return wait_in_capture(waiter, event);
  SIM_REQUIRE(!event->captured_on, "a wait for a captured event drew a stream into the capture");
  sim_push_wait(waiter, event->point);
  return WEIR_OK;
}
