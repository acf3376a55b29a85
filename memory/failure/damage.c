#include "damage.h"

#include <stdio.h>
#include <string.h>

#include "buffer.h"

#define PREFIX "the data comes from a failed write: "

static bool any_damage(const weir_access *accesses, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (accesses[i].buffer->damage.count > 0) return true;
  return false;
}

static weir_status check_locked(const weir_access *accesses, size_t count, bool all) {
  for (const weir_access *access = accesses; access < accesses + count; access++) {
    const weir_damage *damage = &access->buffer->damage;
    for (int i = 0; i < damage->count && (all || !access->writes); i++)
      if (weir_ranges_meet(damage->spots[i].range, access->range))
        return WEIR_FAIL(damage->status, PREFIX "%s", damage->cause);
  }
  return WEIR_OK;
}

weir_status weir_damage_check(const weir_access *accesses, size_t count, bool all) {
  if (!any_damage(accesses, count)) return WEIR_OK;
  weir_lock();
  weir_status status = check_locked(accesses, count, all);
  weir_unlock();
  return status;
}

static void add_spot(weir_damage *damage, struct weir_spot spot) {
  if (spot.range.begin >= spot.range.end) return;
  if (damage->count == WEIR_DAMAGE_SPOTS)
    spot = (struct weir_spot){weir_range_join(spot.range, damage->spots[--damage->count].range), 0};
  damage->spots[damage->count] = spot;
  damage->count++;
}

/* A write with gaps heals only what the same layout damaged. */
static void heal(weir_damage *damage, const weir_access *write) {
  struct weir_spot spots[WEIR_DAMAGE_SPOTS];
  int count = damage->count;
  memcpy(spots, damage->spots, sizeof spots);
  weir_damage left = {.count = 0};
  for (int i = 0; i < count; i++) {
    weir_range range = spots[i].range;
    if (write->gaps == 0 && weir_ranges_meet(range, write->range)) {
      add_spot(&left, (struct weir_spot){{range.begin, write->range.begin}, 0});
      add_spot(&left, (struct weir_spot){{write->range.end, range.end}, 0});
    } else if (write->gaps == 0 || write->gaps != spots[i].gaps ||
               range.begin != write->range.begin) {
      add_spot(&left, spots[i]);
    }
  }
  /* The count changes once, so that a reader without the lock never sees 0 in passing. */
  memcpy(damage->spots, left.spots, sizeof spots);
  damage->count = left.count;
}

static void spoil(weir_damage *damage, const weir_access *write, weir_status status) {
  const char *cause = weir_last_error();
  if (strncmp(cause, PREFIX, strlen(PREFIX)) == 0) cause += strlen(PREFIX);
  (void)snprintf(damage->cause, sizeof damage->cause, "%.255s", cause);
  damage->status = status;
  for (int i = 0; i < damage->count; i++)
    if (damage->spots[i].gaps == write->gaps &&
        memcmp(&damage->spots[i].range, &write->range, sizeof(weir_range)) == 0)
      return;
  add_spot(damage, (struct weir_spot){write->range, write->gaps});
}

void weir_damage_from_losses(const weir_access *accesses, size_t count, weir_status status) {
  weir_lock();
  for (const weir_access *access = accesses; access < accesses + count; access++)
    for (weir_pending_entry lost; weir_pending_take_lost(&access->buffer->pending, &lost);)
      if (lost.writes) spoil(&access->buffer->damage, &(weir_access){.range = lost.range}, status);
  weir_unlock();
}

weir_status weir_damage_apply(const weir_access *accesses, size_t count, weir_status status) {
  if (status == WEIR_OK && !any_damage(accesses, count)) return WEIR_OK;
  weir_failure first = {WEIR_OK, ""};
  weir_failure_keep(&first, status);
  weir_lock();
  for (size_t begin = 0, end; begin < count; begin = end) {
    for (end = begin + 1; end < count && accesses[end].follows;) end++;
    weir_status result = status ? status : check_locked(accesses + begin, end - begin, false);
    weir_failure_keep(&first, result);
    for (const weir_access *access = accesses + begin; access < accesses + end; access++) {
      if (!access->writes) continue;
      if (result == WEIR_OK)
        heal(&access->buffer->damage, access);
      else
        spoil(&access->buffer->damage, access, result);
    }
  }
  weir_unlock();
  return weir_failure_raise(&first);
}
