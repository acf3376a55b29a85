/* Counts the load's live tensors apart from weir, and holds what the process has to the bound. */
#ifndef SOAK_LEDGER_H
#define SOAK_LEDGER_H

#include "soak.h"

enum { CPU, PINNED, DEVICE, PLACES };
enum { ROUNDS = 12, WARM_UP_ROUNDS = 4, MOST_SIZES = 32 };

static inline weir_place place_at(int index) {
  return index == CPU ? weir_cpu() : index == PINNED ? weir_pinned() : weir_cuda(0);
}

/* Starts a load with empty caches, and prints a table's head. */
void ledger_open(void);

/* Counts a tensor's bytes from before it is made (positive) until after its release (negative). */
void ledger_enter(int place, int64_t bytes);

/* Prints a row of the table, while the load rests. Fails if weir has ever held more than twice the
 * peak of live tensors plus 1 GiB, or if the driver or the system count more than that now. */
void ledger_sample(int round, int64_t seconds, int64_t trips, int64_t verified);

/* Fails if the memory that weir holds grew after the warm-up. It is for a load of constant need. */
void ledger_require_flat(void);

#endif
