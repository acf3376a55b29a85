/* Holds a context's stream, CPU or CUDA, so that the work queued behind the hold stays pending. */
#ifndef SUPPORT_HOLD_H
#define SUPPORT_HOLD_H

#include <weir/weir.h>

#include "gpu.h"

typedef struct hold hold;

/* `milliseconds` is HOLD_LONG_MS or HOLD_BRIEF_MS. */
hold *hold_context(weir_context *ctx, int milliseconds);

/* True if the hold ended without hold_release, which shows that something waited for it. Never true
 * on a GPU that can't be held. */
bool hold_expired(const hold *held);

/* Ends the hold without waiting, and frees it. */
void hold_release(hold *held);

void sleep_ms(int milliseconds);

#endif
