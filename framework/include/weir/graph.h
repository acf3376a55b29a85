/* CUDA graphs: capture copies and ops once, and replay them with one launch. */
#ifndef WEIR_GRAPH_H
#define WEIR_GRAPH_H

#include <weir/context.h>

typedef struct weir_graph weir_graph;

/* Starts a capture on a CUDA context that no other thread is using. Until weir_graph_end, copies
 * and ops on it are recorded instead of run. What can't be recorded (a pageable or host copy, a
 * wait on the stream, a map or export on this thread) fails with WEIR_ERROR_STATE, and the capture
 * stays valid. */
WEIR_API WEIR_MUST_CHECK weir_status weir_graph_begin(weir_context *ctx);

/* Ends the capture, even when it fails. The caller owns the graph, which keeps the context and
 * every captured buffer alive. */
WEIR_API WEIR_MUST_CHECK weir_status weir_graph_end(weir_context *ctx, weir_graph **out);

/* Queues the captured work on the graph's context, ordered with every other call as if its copies
 * and ops were made now. Thread-safe. */
WEIR_API WEIR_MUST_CHECK weir_status weir_graph_replay(weir_graph *graph);

/* Frees the graph without waiting; queued replays still run. NULL is ignored. */
WEIR_API void weir_graph_release(weir_graph *graph);

#endif
