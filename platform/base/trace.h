/* Named ranges for NVIDIA's profilers. They cost a branch when no profiler is attached. */
#ifndef WEIR_TRACE_H
#define WEIR_TRACE_H

void weir_trace_begin(const char *name);
void weir_trace_end(void);

#endif
