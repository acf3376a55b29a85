/* Readies a run with indexed views for the routes that every copy takes. */
#ifndef WEIR_FRAMEWORK_COPY_INDEXED_H
#define WEIR_FRAMEWORK_COPY_INDEXED_H

#include "order/work.h"
#include "plan.h"
#include "tensor/indices.h"

typedef WEIR_ARRAY(weir_plan, 2) weir_plan_list;

/* Lists the same copies, with those whose indices make few or long slices split into these. The
 * caller frees the list if this succeeds. */
weir_status weir_indexed_split(const weir_plan *plans, size_t count, weir_plan_list *out);

/* Does what weir_dispatch does for the work that moves a run. `indices` goes with its accesses, and
 * has NULL for each plain one. */
weir_outcome weir_indexed_dispatch(weir_work *work, const weir_indices *const *indices);

#endif
