/* Contexts, each device's default one, and each thread's current ones. */
#include <stdlib.h>
#include <weir/context.h>

#include "stream.h"

/* One context per device: the CPU's first, then each GPU's. */
enum { DEVICES = 1 + WEIR_MAX_DEVICES };

static _Atomic(weir_context *) defaults[DEVICES];
static _Thread_local weir_context *currents[DEVICES];
static pthread_key_t thread_end;
static pthread_once_t thread_end_once = PTHREAD_ONCE_INIT;
static bool has_thread_end;

static int index_of(weir_place place) { return weir_is_gpu(place) ? 1 + place.device : 0; }

static bool is_alive(const weir_context *context) {
  return context && context->stream->timeline->generation == weir_generation;
}

weir_status weir_context_create_on(weir_stream *stream, weir_context **out) {
  WEIR_NOT_NULL(stream);
  WEIR_NOT_NULL(out);
  weir_context *context = malloc(sizeof *context);
  if (!context) return WEIR_OUT_OF_MEMORY("a context");
  atomic_init(&context->references, 1);
  context->stream = weir_stream_retain(stream);
  *out = context;
  return WEIR_OK;
}

weir_status weir_context_create(weir_place place, weir_context **out) {
  WEIR_NOT_NULL(out);
  weir_stream *stream;
  WEIR_TRY(weir_stream_create(place, WEIR_PRIORITY_NORMAL, &stream));
  weir_status status = weir_context_create_on(stream, out);
  weir_stream_release(stream);
  return status;
}

weir_context *weir_context_retain(weir_context *context) {
  if (context) context->references++;
  return context;
}

void weir_context_release(weir_context *context) {
  if (!context || --context->references > 0) return;
  weir_stream_release(context->stream);
  free(context);
}

weir_status weir_context_default(weir_place place, weir_context **out) {
  WEIR_NOT_NULL(out);
  WEIR_TRY(weir_place_check(place));
  weir_context *context = defaults[index_of(place)];
  if (!is_alive(context)) {
    /* After a fork the parent's default is left alone, since it was lent out for good. */
    weir_context *fresh;
    WEIR_TRY(weir_context_create(place, &fresh));
    if (atomic_compare_exchange_strong(&defaults[index_of(place)], &context, fresh))
      context = fresh;
    else
      weir_context_release(fresh);
  }
  *out = context;
  return WEIR_OK;
}

weir_status weir_context_current(weir_place place, weir_context **out) {
  WEIR_NOT_NULL(out);
  WEIR_TRY(weir_place_check(place));
  weir_context *context = currents[index_of(place)];
  if (!is_alive(context)) return weir_context_default(place, out);
  *out = context;
  return WEIR_OK;
}

bool weir_context_is_chosen(int device) { return currents[1 + device] != NULL; }

static void release_currents(void *unused) {
  (void)unused;
  for (int i = 0; i < DEVICES; i++) {
    weir_context_release(currents[i]);
    currents[i] = NULL;
  }
}

static void make_key(void) {
  has_thread_end = pthread_key_create(&thread_end, release_currents) == 0;
}

weir_status weir_context_set_current(weir_place place, weir_context *context) {
  WEIR_TRY(weir_place_check(place));
  int index = index_of(place);
  WEIR_REQUIRE(!context || index_of(context->stream->place) == index,
               "a context of %s can't be current on %s",
               weir_place_name(context->stream->place).text, weir_place_name(place).text);
  pthread_once(&thread_end_once, make_key);
  if (!has_thread_end || pthread_setspecific(thread_end, (const void *)currents) != 0)
    return WEIR_OUT_OF_MEMORY("the thread's current contexts");
  weir_context *previous = currents[index];
  currents[index] = weir_context_retain(context);
  weir_context_release(previous);
  return WEIR_OK;
}

weir_place weir_context_place(const weir_context *context) {
  return weir_stream_place(weir_context_stream(context));
}

weir_stream *weir_context_stream(const weir_context *context) {
  return context ? context->stream : NULL;
}
