#include "pending.h"

#include <stdlib.h>
#include <string.h>

/* Past FULL entries, two of one stream are merged, which may cost extra waits. Entries of different
 * streams never are, so a record holds at most FULL entries, or one per stream. */
enum { EXACT = 16, FULL = 24 };

void weir_pending_init(weir_pending_list *record) {
  record->entries = record->first_entries;
  record->count = 0;
  record->capacity = sizeof record->first_entries / sizeof(weir_pending_entry);
}

void weir_pending_free(weir_pending_list *record) {
  if (record->entries != record->first_entries) free(record->entries);
}

weir_status weir_pending_reserve(weir_pending_list *record, int more) {
  if (record->count + more <= record->capacity) return WEIR_OK;
  int capacity = 2 * (record->count + more);
  weir_pending_entry *entries = malloc((size_t)capacity * sizeof *entries);
  if (!entries) return WEIR_OUT_OF_MEMORY("a buffer's record of pending work");
  memcpy(entries, record->entries, (size_t)record->count * sizeof *entries);
  weir_pending_free(record);
  record->entries = entries;
  record->capacity = capacity;
  return WEIR_OK;
}

/* Whoever would wait for `old` will wait for `entry`, which ends after it. Work on another stream
 * must also replace all that `old` wrote, and must not be lost while `old` runs on. */
static bool supersedes(const weir_pending_entry *entry, const weir_pending_entry *old) {
  const weir_timeline *timeline = entry->mark.timeline;
  if (!weir_range_covers(entry->range, old->range) || (old->writes && !entry->writes)) return false;
  if (entry->inherited && !old->inherited) return false;
  if (old->mark.timeline == timeline) return old->mark.step <= entry->mark.step;
  return entry->whole && weir_ranges_meet(entry->range, old->range) &&
         (old->inherited || !timeline || timeline->device == WEIR_HOST ||
          timeline->device == old->mark.timeline->device);
}

static void sweep(weir_pending_list *record, const weir_pending_entry *entry) {
  int kept = 0;
  for (int i = 0; i < record->count; i++) {
    const weir_pending_entry *old = &record->entries[i];
    if (weir_mark_progress(old->mark) != WEIR_DONE && !supersedes(entry, old))
      record->entries[kept++] = *old;
  }
  record->count = kept;
}

static void remove_entry(weir_pending_list *record, int index) {
  weir_pending_entry *entry = &record->entries[index];
  memmove(entry, entry + 1, (size_t)(--record->count - index) * sizeof *entry);
}

/* Merges the two oldest entries of a stream that has more than `least`. */
static bool merge_oldest(weir_pending_list *record, int least) {
  weir_pending_entry *entries = record->entries;
  for (int i = 0; i + least < record->count; i++) {
    int next = 0, later = 0;
    for (int j = record->count - 1; j > i; j--)
      if (entries[j].mark.timeline == entries[i].mark.timeline) {
        next = j;
        later++;
      }
    if (later < least) continue;
    entries[next].range = weir_range_join(entries[next].range, entries[i].range);
    entries[next].writes |= entries[i].writes;
    entries[next].inherited &= entries[i].inherited;
    if (entries[i].mark.step > entries[next].mark.step) entries[next].mark = entries[i].mark;
    remove_entry(record, i);
    return true;
  }
  return false;
}

static weir_progress poll_once(weir_stalls *stalls, weir_mark mark) {
  weir_progress progress = weir_mark_progress(mark);
  if (progress != WEIR_PENDING) return progress;
  for (int i = 0; i < stalls->count; i++)
    if (stalls->marks[i].timeline == mark.timeline && stalls->marks[i].step <= mark.step)
      return WEIR_PENDING;
  progress = weir_mark_poll(mark);
  if (progress == WEIR_PENDING && stalls->count < (int)(sizeof stalls->marks / sizeof mark))
    stalls->marks[stalls->count++] = mark;
  return progress;
}

static void shrink(weir_pending_list *record, const weir_pending_entry *entry) {
  /* If this merged entry is still pending, so are EXACT others, and no query need tell us. */
  if (merge_oldest(record, EXACT)) return;
  weir_stalls stalls = {.count = 0};
  for (int i = 0; i < record->count; i++) poll_once(&stalls, record->entries[i].mark);
  sweep(record, entry);
  if (record->count >= FULL) merge_oldest(record, 1);
}

void weir_pending_add(weir_pending_list *record, weir_pending_entry entry) {
  sweep(record, &entry);
  if (weir_mark_progress(entry.mark) == WEIR_DONE) return;
  if (record->count >= FULL) shrink(record, &entry);
  record->entries[record->count++] = entry;
}

bool weir_pending_is_idle(const weir_pending_list *record, const weir_timeline *except,
                          weir_stalls *stalls) {
  for (int i = record->count - 1; i >= 0; i--) {
    weir_mark mark = record->entries[i].mark;
    if (mark.timeline == except || record->entries[i].inherited) continue;
    if (poll_once(stalls, mark) == WEIR_PENDING) return false;
  }
  return true;
}

weir_mark weir_pending_cpu_work(const weir_pending_list *record) {
  for (int i = 0; i < record->count; i++) {
    weir_mark mark = record->entries[i].mark;
    if (mark.timeline->device == WEIR_HOST && weir_mark_progress(mark) == WEIR_PENDING) return mark;
  }
  return (weir_mark){0};
}

void weir_pending_forget_data(weir_pending_list *record) {
  for (int i = record->count - 1; i >= 0; i--)
    if (record->entries[i].inherited || weir_mark_progress(record->entries[i].mark) == WEIR_LOST)
      remove_entry(record, i);
}

bool weir_pending_take_lost(weir_pending_list *record, weir_pending_entry *out) {
  for (int i = 0; i < record->count; i++) {
    if (weir_mark_progress(record->entries[i].mark) != WEIR_LOST) continue;
    *out = record->entries[i];
    remove_entry(record, i);
    return true;
  }
  return false;
}
