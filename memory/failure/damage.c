/* Adds, finds and heals the damaged spots of buffers. */
#include "damage.h"

#include <stdio.h>
#include <string.h>

#include "buffer.h"

#define PREFIX "the data comes from a failed write: "

enum { MAX_SPOTS = 8 };

typedef struct weir_damage_details {
  weir_spot more[MAX_SPOTS - 1];
  char cause[256];
} details;

static weir_spot *spot_at(weir_damage *damage, int index) {
  return index == 0 ? &damage->first : &damage->details->more[index - 1];
}

static bool any_damage(const weir_access *accesses, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (accesses[i].buffer->damage.count > 0) return true;
  return false;
}

static weir_status check_locked(const weir_access *accesses, size_t count, bool all) {
  for (const weir_access *access = accesses; access < accesses + count; access++) {
    weir_damage *damage = &access->buffer->damage;
    for (int i = 0; i < damage->count && (all || !access->writes); i++)
      if (weir_ranges_meet(spot_at(damage, i)->range, access->range))
        return WEIR_FAIL(damage->status, PREFIX "%s",
                         damage->details ? damage->details->cause
                                         : weir_status_name(damage->status));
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

static bool is_same_view(weir_spot a, weir_spot b) {
  return a.layout_hash != WEIR_DENSE && a.layout_hash == b.layout_hash && a.origin == b.origin;
}

/* Stores a spot after the first `count`, and returns the new count. The last spot takes in any that
 * there is no room for. */
static int add_spot(weir_damage *damage, int count, weir_spot spot) {
  if (spot.range.begin >= spot.range.end) return count;
  if (count == (damage->details ? MAX_SPOTS : 1)) {
    weir_spot last = *spot_at(damage, --count);
    if (!is_same_view(spot, last)) spot.layout_hash = WEIR_DENSE;
    spot.range = weir_range_join(spot.range, last.range);
  }
  *spot_at(damage, count) = spot;
  return count + 1;
}

static weir_spot spot_of(const weir_access *write) {
  return (weir_spot){write->range, write->layout_hash, write->range.begin};
}

/* A dense write heals its range. Any other heals only what the same view failed to write. */
static void heal(const weir_access *write) {
  weir_damage *damage = &write->buffer->damage;
  weir_spot old[MAX_SPOTS];
  int count = damage->count, left = 0;
  for (int i = 0; i < count; i++) old[i] = *spot_at(damage, i);
  for (int i = 0; i < count; i++) {
    weir_spot before = old[i], after = old[i];
    if (weir_access_overwrites(write) && weir_ranges_meet(old[i].range, write->range)) {
      before.range.end = write->range.begin;
      after.range.begin = write->range.end;
      left = add_spot(damage, add_spot(damage, left, before), after);
    } else if (!is_same_view(old[i], spot_of(write))) {
      left = add_spot(damage, left, old[i]);
    }
  }
  damage->count = left; /* It changes once, so a reader without the lock never sees 0 in passing. */
}

void weir_damage_add(const weir_access *write, weir_status status) {
  weir_damage *damage = &write->buffer->damage;
  const char *cause = weir_last_error();
  if (strncmp(cause, PREFIX, strlen(PREFIX)) == 0) cause += strlen(PREFIX);
  if (!damage->details) damage->details = malloc(sizeof(details));
  if (damage->details)
    (void)snprintf(damage->details->cause, sizeof damage->details->cause, "%.255s", cause);
  damage->status = status;
  weir_spot spot = spot_of(write);
  for (int i = 0; i < damage->count; i++)
    if (memcmp(spot_at(damage, i), &spot, sizeof spot) == 0) return;
  damage->count = add_spot(damage, damage->count, spot);
}

weir_status weir_damage_apply(const weir_access *accesses, size_t count, weir_status status) {
  if (status == WEIR_OK && !any_damage(accesses, count)) return WEIR_OK;
  weir_failure first = {WEIR_OK, ""};
  weir_failure_keep(&first, status);
  weir_lock();
  for (size_t begin = 0, end; begin < count; begin = end) {
    for (end = begin + 1; end < count && accesses[end].same_operation;) end++;
    weir_status result = status ? status : check_locked(accesses + begin, end - begin, false);
    weir_failure_keep(&first, result);
    for (const weir_access *access = accesses + begin; access < accesses + end; access++) {
      if (!access->writes) continue;
      if (result == WEIR_OK)
        heal(access);
      else
        weir_damage_add(access, result);
    }
  }
  weir_unlock();
  return weir_failure_raise(&first);
}
