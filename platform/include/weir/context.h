/* Contexts: one device's stream and the resources that go with it. All calls are thread-safe.
 * Where a copy or an op takes a context, NULL stands for the thread's current one on the device
 * that the work needs. */
#ifndef WEIR_CONTEXT_H
#define WEIR_CONTEXT_H

#include <weir/stream.h>

typedef struct weir_context weir_context;

/* Makes a context with a new stream of normal priority. Both host places give a CPU context. The
 * caller owns one reference. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_create(weir_place place, weir_context **out);

/* Makes a context on a stream that you created or borrowed, and retains that stream. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_create_on(weir_stream *stream,
                                                            weir_context **out);

/* Adds a reference and returns `context`. */
WEIR_API weir_context *weir_context_retain(weir_context *context);

/* Drops a reference without waiting; queued work still runs. NULL is ignored. */
WEIR_API void weir_context_release(weir_context *context);

/* Lends the device's default context, which lives as long as the process. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_default(weir_place place, weir_context **out);

/* Lends this thread's current context on the device: the default one, unless another was set. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_current(weir_place place, weir_context **out);

/* Makes `context`, which must be of `place`, current on this thread, and retains it until it is
 * replaced or the thread ends. NULL goes back to the default context. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_set_current(weir_place place,
                                                              weir_context *context);

/* The CPU place or a CUDA place. */
WEIR_API weir_place weir_context_place(const weir_context *context);

/* Lends the context's stream. */
WEIR_API weir_stream *weir_context_stream(const weir_context *context);

/* weir_stream_synchronize on the context's stream. NULL is refused, since it names no device. */
WEIR_API WEIR_MUST_CHECK weir_status weir_context_synchronize(weir_context *context);

#endif
