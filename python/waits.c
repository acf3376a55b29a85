/* Lets Ctrl-C end a long wait. The library's waits can't be interrupted, so these functions poll
 * until such a wait would be over at once. They ignore failures, which that wait then reports. */
#include "producer.h"

#include <time.h>

enum { MICROSECOND = 1000, MILLISECOND = 1000 * MICROSECOND };
enum { SIGNAL_PERIOD = 20 * MILLISECOND };

/* CUDA's own waits spin. A wait for the CPU must soon leave its core to the work. */
enum { LONG_SPIN = 1000 * MILLISECOND, SHORT_SPIN = 50 * MICROSECOND };

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (int64_t)time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

/* Polls for one period, without the GIL. Naps are a small share of the wait so far, so that they
 * add little to it. */
static bool ends_soon(weir_event *event, int64_t began, int64_t spin) {
  for (int64_t time = now(), end = time + SIGNAL_PERIOD; time < end; time = now()) {
    bool done;
    if (weir_event_query(event, &done) != WEIR_OK || done) return true;
    int64_t nap = (time - began) / 256;
    if (time - began > spin)
      nanosleep(&(struct timespec){.tv_nsec = nap < MILLISECOND ? nap : MILLISECOND}, NULL);
  }
  return false;
}

bool await_event(weir_event *event, bool spins) {
  for (int64_t began = now();;) {
    PyThreadState *thread = PyEval_SaveThread();
    bool done = ends_soon(event, began, spins ? LONG_SPIN : SHORT_SPIN);
    PyEval_RestoreThread(thread);
    if (done) return true;
    if (PyErr_CheckSignals() < 0) return false;
  }
}

/* Other threads may keep the stream busy for ever, so an event marks what there is to wait for. */
static weir_status mark_end(weir_stream *stream, weir_event **end) {
  bool done;
  weir_status status = weir_stream_query(stream, &done);
  if (status != WEIR_OK || done) return status;
  status = weir_event_create(weir_stream_place(stream), 0, end);
  return status == WEIR_OK ? weir_event_record(*end, stream) : status;
}

bool await_stream(weir_stream *stream) {
  weir_event *end = NULL;
  bool ok = WITHOUT_GIL(mark_end(stream, &end)) != WEIR_OK || !end ||
            await_event(end, weir_stream_place(stream).kind == WEIR_PLACE_CUDA);
  weir_event_release(end);
  return ok;
}

bool await_context(weir_context *ctx, weir_place place) {
  return (!ctx && WITHOUT_GIL(weir_context_current(place, &ctx)) != WEIR_OK) ||
         await_stream(weir_context_stream(ctx));
}

static bool await_library(weir_place gpu) {
  bool is_caller;
  dl_exchange *table = loaded_table(&is_caller);
  void *current;
  weir_stream *stream = NULL;
  /* Asking for a stream would start CUDA in a library that hasn't used it. */
  bool ok = !table || !torch_uses_cuda() ||
            table_current_stream(table, gpu.device, &current) != WEIR_OK ||
            WITHOUT_GIL(weir_stream_borrow(gpu, current, &stream)) != WEIR_OK ||
            await_stream(stream);
  weir_stream_release(stream);
  return ok;
}

bool await_device(weir_place place) {
  if (place.kind != WEIR_PLACE_CUDA) place = weir_cpu();
  PyObject *streams = streams_at(place);
  bool ok = streams && await_context(NULL, place);
  for (Py_ssize_t i = 0; ok && i < PyList_Size(streams); i++)
    ok = await_stream(((stream_object *)PyList_GetItem(streams, i))->handle);
  Py_XDECREF(streams);
  return ok && (place.kind != WEIR_PLACE_CUDA || await_library(place));
}
