/* The first step of a copy: what becomes of `dst`, and which context and route the copy takes. */
#ifndef WEIR_VALIDATE_H
#define WEIR_VALIDATE_H

#include <weir/copy.h>

#include "plan.h"
#include "tensor/tensor.h"

typedef struct weir_decision {
  weir_context *context;
  weir_route route;
  int remote;       /* See weir_plan. */
  weir_dtype dtype; /* The destination will have this dtype. */
  bool allocates;   /* `dst` gets new storage. */
  bool overlaps;    /* The copy must go through a temporary. */
  bool is_void;     /* There are no elements, or `dst` is the very same ones. */
} weir_decision;

/* What the pairs of one call have in common. */
typedef struct weir_copy_call {
  weir_context *ctx;           /* This is the caller's argument. */
  const weir_context *checked; /* This context is known to be usable. */
  weir_owner owner;
} weir_copy_call;

/* Changes nothing but `call`. */
weir_status weir_copy_validate(const weir_copy_pair *pair, weir_copy_call *call,
                               weir_decision *out);

/* Grants the peer access that a valid pair's route needs, or else changes the route to the relay.
 */
weir_status weir_copy_connect(const weir_copy_pair *pair, weir_decision *decision);

#endif
