/* What a copy must give, one element at a time. It shares no code with the library. */
#ifndef CONFORMANCE_REFERENCE_H
#define CONFORMANCE_REFERENCE_H

#include <weir/view.h>

void reference_convert(void *dst, weir_dtype to, const void *src, weir_dtype from);

/* The views are in host memory, have one shape, and don't overlap. */
void reference_copy(const weir_view *dst, const weir_view *src);

#endif
