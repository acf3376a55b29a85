/* What the rest of the framework needs of the captures that weir_graph_begin opens. */
#ifndef WEIR_CAPTURE_H
#define WEIR_CAPTURE_H

#include "order/work.h"

/* Adds work to the graph that its stream is capturing. */
weir_outcome weir_capture_add(weir_work *work);

/* Fails if this thread has a capture open, since `what` would act before the captured work. */
weir_status weir_capture_refuse(const char *what);

#endif
