/* Decides whether a copy or an op runs now, or goes into a graph that is being captured. */
#ifndef WEIR_CAPTURE_H
#define WEIR_CAPTURE_H

#include "order/work.h"

/* Fails unless copies and ops can be dispatched on the context. */
weir_status weir_dispatch_check(const weir_context *context);

/* Looks for the owner of a call's memory, unless the call goes into a graph of weir's. */
weir_status weir_dispatch_owner(weir_owner *owner, const weir_context *context,
                                const weir_buffer *buffer);

/* Calls weir_work_run, or adds the work to the graph that its stream or its owner is capturing. */
weir_outcome weir_dispatch(weir_work *work);

/* Fails if this thread has a capture open, since `what` would act before the captured work. */
weir_status weir_capture_refuse(const char *what);

#endif
