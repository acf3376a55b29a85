/* The fork in the road for copies and ops: run now, or go into the graph being captured. */
#ifndef WEIR_CAPTURE_H
#define WEIR_CAPTURE_H

#include "order/work.h"

/* Fails unless copies and ops can be dispatched on the context. */
weir_status weir_dispatch_check(const weir_context *context);

/* weir_work_run, or its counterpart on a capturing stream. */
weir_status weir_dispatch(weir_work *work);

/* Fails if this thread has a capture open, since `what` would act before the captured work. */
weir_status weir_capture_refuse(const char *what);

#endif
