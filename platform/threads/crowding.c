/* Judges how crowded the machine is by the time that workers spend waiting for a core. */
#include "crowding.h"

#include <stdatomic.h>
#include <time.h>

#include "base/base.h"

/* A worker has lost its core if it has waited this long for it, beyond an eighth of the time that
 * it ran. Interrupts and the system's own threads take less. */
#define LOST_NS 1000000

/* The machine counts as crowded for a spell. One loss may be chance, so the first spell is short.
 * Each try after a spell can cost a time slice, so the spells grow while the tries fail. */
#define FIRST_SPELL_NS 5000000
#define LONGEST_SPELL_NS 500000000
#define TRY_NS 20000000

static _Atomic int64_t crowded_until, spell;

static void note_loss(int64_t now) {
  int64_t until = crowded_until;
  if (now < until) return;
  int64_t next = now - until < TRY_NS ? weir_min(5 * spell, LONGEST_SPELL_NS) : 0;
  next = weir_max(next, FIRST_SPELL_NS);
  if (atomic_compare_exchange_strong(&crowded_until, &until, now + next)) spell = next;
}

void weir_crowding_check(weir_core_watch *watch) {
  struct timespec time;
  if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return;
  int64_t now = weir_now(), used = time.tv_sec * 1000000000 + time.tv_nsec,
          ran = used - watch->used;
  int64_t lost = weir_max(watch->lost + (now - watch->since - ran) - ran / 8, 0);
  if (lost > LOST_NS) note_loss(now);
  *watch = (weir_core_watch){now, used, lost > LOST_NS ? 0 : lost};
}

bool weir_is_crowded(int64_t now) { return now < crowded_until; }
