/* Keeps pending lists short without forgetting any work. */
#include "pending.h"

#include <string.h>

/* A list stays exact while at most EXACT entries are unfinished. A longer one has entries of one
 * stream merged, which may cost extra waits. Entries of different streams are never merged. */
enum { EXACT = 16, LONG = 24, TOO_LONG = 48 };

/* Tells whether whoever would wait for `old` can wait for `entry` instead. One GPU can't stand in
 * for another, since either may stop while the other runs on. */
static bool supersedes(const weir_pending_entry *entry, const weir_pending_entry *old) {
  const weir_timeline *timeline = entry->mark.timeline;
  if (!weir_range_covers(entry->range, old->range) || (old->writes && !entry->writes)) return false;
  if (old->mark.timeline == timeline) return old->mark.step <= entry->mark.step;
  return entry->overwrites && weir_ranges_meet(entry->range, old->range) &&
         (!timeline || timeline->device == WEIR_HOST ||
          timeline->device == old->mark.timeline->device);
}

/* Merges the two oldest entries of a stream that has more than `least`. */
static bool merge_oldest(weir_pending_list *list, int least) {
  weir_pending_entry *end = list->items + weir_min(list->count, 2 * TOO_LONG);
  for (weir_pending_entry *old = list->items; old + least < end; old++) {
    weir_pending_entry *next = NULL;
    int later = 0;
    for (weir_pending_entry *other = old + 1; other < end; other++)
      if (other->mark.timeline == old->mark.timeline && later++ == 0) next = other;
    if (!next || later < least) continue;
    next->range = weir_range_join(next->range, old->range);
    next->writes |= old->writes;
    if (old->mark.step > next->mark.step) next->mark = old->mark;
    memmove(old, old + 1, (size_t)(list->items + --list->count - old) * sizeof *old);
    return true;
  }
  return false;
}

bool weir_pending_add(weir_pending_list *list, weir_pending_entry entry) {
  int kept = 0;
  WEIR_EACH (old, list)
    if (weir_mark_progress(old->mark) != WEIR_DONE && !supersedes(&entry, old))
      list->items[kept++] = *old;
  list->count = kept;
  if (weir_mark_progress(entry.mark) == WEIR_DONE) return false;
  /* If an entry that is merged here is unfinished, so are EXACT later ones of its stream. */
  bool is_long = list->count >= LONG && !merge_oldest(list, EXACT);
  if (list->count >= TOO_LONG) merge_oldest(list, 1);
  list->items[list->count++] = entry;
  return is_long;
}

void weir_pending_poll(const weir_pending_list *list) {
  weir_mark marks[LONG];
  weir_lock();
  int count = (int)weir_min(list->count, LONG);
  for (int i = 0; i < count; i++) marks[i] = list->items[i].mark;
  weir_unlock();
  for (int i = 0; i < count; i++)
    if (weir_mark_poll(marks[i]) == WEIR_PENDING)
      for (int later = i + 1; later < count; later++)
        if (marks[later].timeline == marks[i].timeline) marks[later] = (weir_mark){0};
}

weir_mark weir_pending_prune(weir_pending_list *list) {
  int kept = 0;
  WEIR_EACH (entry, list)
    if (weir_mark_progress(entry->mark) == WEIR_PENDING) list->items[kept++] = *entry;
  list->count = kept;
  return kept > 0 ? list->items[kept - 1].mark : (weir_mark){0};
}

weir_mark weir_pending_on_cpu(const weir_pending_list *list) {
  WEIR_EACH (entry, list)
    if (entry->mark.timeline->device == WEIR_HOST &&
        weir_mark_progress(entry->mark) == WEIR_PENDING)
      return entry->mark;
  return (weir_mark){0};
}

weir_status weir_marks_add(weir_marks *marks, weir_mark mark) {
  if (weir_mark_progress(mark) == WEIR_DONE) return WEIR_OK;
  WEIR_EACH (known, marks)
    if (known->timeline == mark.timeline) {
      if (mark.step > known->step) *known = mark;
      return WEIR_OK;
    }
  WEIR_TRY(WEIR_ARRAY_RESERVE(marks, 1));
  marks->items[marks->count++] = mark;
  return WEIR_OK;
}
