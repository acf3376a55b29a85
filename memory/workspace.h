/* A workspace is memory that a piece of work takes for its own use, and that lasts as long as the
 * work does. Those of one piece of work form a list, through `next_workspace`. */
#ifndef WEIR_WORKSPACE_H
#define WEIR_WORKSPACE_H

#include "order/work.h"

/* Adds a workspace to the work's list, for use on `stream` and at its place. */
weir_status weir_workspace_take(weir_work *work, weir_stream *stream, size_t bytes, void **out);

/* Releases every workspace of a list, and empties it. */
void weir_workspaces_release(weir_buffer **list);

/* Keeps the work's list for as long as the graph that outside code is capturing on its stream. */
weir_status weir_workspaces_attach(weir_work *work);

/* Releases the lists whose graphs have since been destroyed. */
void weir_workspaces_collect(void);

#endif
