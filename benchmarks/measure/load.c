/* Holds the program's one load, if it has any. */
#include "load.h"

#include <stdio.h>

static load_methods chosen;

weir_status load_create(load_kind kind) {
  if (kind == LOAD_NONE) return WEIR_OK;
  return kind == LOAD_CPU ? load_create_on_cpu(&chosen) : load_create_on_gpu(kind, &chosen);
}

const load_methods *load_in_use(void) { return chosen.resume ? &chosen : NULL; }

weir_status load_resume(void) { return chosen.resume ? chosen.resume() : WEIR_OK; }

double load_cpu_ms(void) { return chosen.cpu_ms ? chosen.cpu_ms() : 0; }

weir_status load_suspend(weir_status so_far) {
  if (!chosen.suspend) return so_far;
  if (so_far == WEIR_OK) return chosen.suspend();
  char cause[512];
  snprintf(cause, sizeof cause, "%s", weir_last_error());
  warn_unless_ok(chosen.suspend());
  return weir_fail(so_far, "%s", cause);
}
