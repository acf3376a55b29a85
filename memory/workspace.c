/* Allocates and releases workspaces. */
#include "workspace.h"

weir_status weir_workspace_take(weir_work *work, weir_stream *stream, size_t bytes, void **out) {
  weir_buffer *buffer;
  /* No one waits for the memory of outside code's graph, so that must be idle. */
  bool is_foreign_capture = work->owner && work->owner->is_capturing;
  WEIR_TRY(weir_buffer_allocate(stream->place, bytes < 256 ? 256 : bytes,
                                is_foreign_capture ? NULL : stream, &buffer));
  /* In a capture the graph takes the buffer over, and each replay does the waiting. */
  weir_status status = stream->capturing ? WEIR_OK : weir_buffer_await(buffer, stream);
  if (status != WEIR_OK) {
    weir_buffer_release(buffer);
    return status;
  }
  buffer->next_workspace = work->workspace;
  work->workspace = buffer;
  *out = buffer->data;
  return WEIR_OK;
}

void weir_workspaces_release(weir_buffer **list) {
  for (weir_buffer *next; *list; *list = next) {
    next = (*list)->next_workspace;
    weir_buffer_release(*list);
  }
}

/* These workspaces have outlived their graphs. */
static _Atomic(weir_buffer *) orphans;

/* CUDA calls this on a thread of its own, where the buffers can't be released. */
static void leave_for_later(void *list) {
  weir_buffer *last = list;
  while (last->next_workspace) last = last->next_workspace;
  last->next_workspace = orphans;
  while (!atomic_compare_exchange_weak(&orphans, &last->next_workspace, list)) continue;
}

weir_status weir_workspaces_attach(weir_work *work) {
  if (!work->workspace) return WEIR_OK;
  return weir_driver.capture_attach(work->stream->place.device, work->stream->handle,
                                    leave_for_later, work->workspace);
}

void weir_workspaces_collect(void) {
  weir_buffer *list = orphans ? atomic_exchange(&orphans, NULL) : NULL;
  weir_workspaces_release(&list);
}
