/* What the load needs, counted apart from weir, and what the process holds beside that. */
#ifndef SOAK_LEDGER_H
#define SOAK_LEDGER_H

#include "soak.h"

enum { CPU, PINNED, DEVICE, PLACES };
enum { ROUNDS = 12, WARM_UP_ROUNDS = 4, MOST_SIZES = 32 };

static inline weir_place place_at(int index) {
  return index == CPU ? weir_cpu() : index == PINNED ? weir_pinned() : weir_cuda(0);
}

/* Starts a load of tensors of these byte counts, with empty caches, and prints a table's head. */
void ledger_open(const int64_t *sizes, int count);

/* Counts a tensor from before it is made (1) until it is released and its work has ended (-1). */
void ledger_enter(int place, int size, int change);

/* Prints a row of the table, while the load rests. Fails if weir has ever held more than the load
 * needed. */
void ledger_sample(int round, int64_t seconds, int64_t trips, int64_t verified);

/* Fails if memory outside weir's books grew after the warm-up, or, for a load whose need is
 * constant, if weir's own grew at all. */
void ledger_close(bool is_steady);

#endif
