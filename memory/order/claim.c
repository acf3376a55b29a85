/* The steps of a piece of work that read and write the buffers' books. */
#include <stdlib.h>
#include <string.h>

#include "work.h"

static int sleepers;

static bool conflicts(const weir_access *access, weir_range range, bool writes) {
  return (access->writes || writes) && weir_ranges_meet(access->range, range);
}

static weir_status find_rival(const weir_work *work, bool *found) {
  *found = false;
  for (const weir_access *access = work->accesses; access < work->accesses + work->count;
       access++) {
    const weir_buffer *buffer = access->buffer;
    if (buffer->place.kind != WEIR_PLACE_CPU && !weir_driver_usable())
      return weir_place_check(buffer->place);
    if (!LIST_EMPTY(&buffer->claims) && buffer->claim_generation != weir_generation)
      return WEIR_FAIL(WEIR_ERROR_STATE, "another thread was using this tensor at the fork");
    const weir_access *claim;
    LIST_FOREACH (claim, &buffer->claims, link)
      *found |= conflicts(access, claim->range, claim->writes);
  }
  return WEIR_OK;
}

/* Claims are taken all at once or not at all, so calls can't deadlock over them. */
static weir_status await_turn(const weir_work *work) {
  for (bool found;;) {
    WEIR_TRY(find_rival(work, &found));
    if (!found) return WEIR_OK;
    if (work->kind == WEIR_WORK_ORDER) return WEIR_FAIL(WEIR_ERROR_STATE, "the tensor is in use");
    WEIR_TRY(weir_may_wait_for("a call that is using the same tensor"));
    sleepers++;
    weir_sleep();
    sleepers--;
  }
}

static weir_status add_wait(weir_waits *waits, weir_mark mark, bool feeds) {
  for (struct weir_wait *wait = waits->items; wait < waits->items + waits->count; wait++)
    if (wait->mark.timeline == mark.timeline && wait->feeds == feeds) {
      if (mark.step > wait->mark.step) wait->mark = mark;
      return WEIR_OK;
    }
  if (waits->count == waits->capacity) {
    struct weir_wait *items = malloc(2 * (size_t)waits->capacity * sizeof *items);
    if (!items) return WEIR_OUT_OF_MEMORY("a list of waits");
    memcpy(items, waits->items, (size_t)waits->count * sizeof *items);
    if (waits->items != waits->first_items) free(waits->items);
    waits->items = items;
    waits->capacity *= 2;
  }
  waits->items[waits->count++] = (struct weir_wait){mark, feeds};
  return WEIR_OK;
}

static weir_status gather_waits(const weir_work *work, const weir_access *access) {
  const weir_pending_list *record = &access->buffer->pending;
  bool replaces = access->writes && access->gaps == 0 && work->kind != WEIR_WORK_OBSERVE;
  for (const weir_pending_entry *old = record->entries; old < record->entries + record->count;
       old++)
    if (conflicts(access, old->range, old->writes) && weir_mark_progress(old->mark) != WEIR_DONE)
      WEIR_TRY(add_wait(work->waits, old->mark, old->writes && !replaces));
  return WEIR_OK;
}

bool weir_access_is_exposed(const weir_access *access) {
  const weir_buffer *buffer = access->buffer;
  if (weir_is_gpu(buffer->place)) return false;
  const weir_mapping *mapping;
  LIST_FOREACH (mapping, &buffer->mappings, link)
    if (weir_ranges_meet(mapping->range, access->range)) return true;
  return buffer->fenced_shares > 0;
}

static weir_stream *outside_of(const weir_buffer *buffer) {
  if (!weir_is_gpu(buffer->place)) return NULL;
  return buffer->fenced_shares > 0 ? weir_device_get(buffer->place.device)->whole : buffer->home;
}

/* No GPU touches pageable memory: the host does, and is done with it when the body returns. */
static bool is_host_part(const weir_work *work, const weir_access *access) {
  return work->stream && !work->stream->queue && access->buffer->place.kind == WEIR_PLACE_CPU;
}

/* Once the body has run, entering the work must not fail. */
static weir_status reserve(weir_access *access, int entries) {
  weir_buffer *buffer = access->buffer;
  int reserved = buffer->reserved - access->entries + entries;
  WEIR_TRY(weir_pending_reserve(&buffer->pending, reserved));
  buffer->reserved = reserved;
  access->entries = entries;
  return WEIR_OK;
}

/* A GPU goes on when another that it waited for is lost, so the outputs keep that one's marks. */
static bool is_inherited(const weir_work *work, const struct weir_wait *wait) {
  return wait->feeds && work->stream && !work->stream->queue &&
         wait->mark.timeline->device != WEIR_HOST &&
         wait->mark.timeline->device != work->stream->place.device;
}

static weir_status prepare_to_inherit(const weir_work *work) {
  const weir_waits *waits = work->waits;
  int inherited = 0;
  for (const struct weir_wait *wait = waits->items; wait < waits->items + waits->count; wait++) {
    if (!is_inherited(work, wait)) continue;
    WEIR_TRY(weir_timeline_follow(work->stream->timeline, wait->mark));
    inherited++;
  }
  for (size_t i = 0; i < work->count && inherited > 0; i++)
    if (work->accesses[i].writes) WEIR_TRY(reserve(&work->accesses[i], 1 + inherited));
  return WEIR_OK;
}

static weir_status claim(weir_work *work, weir_access *access) {
  access->entries = 0;
  WEIR_TRY(gather_waits(work, access));
  WEIR_TRY(reserve(access, 1));
  LIST_INSERT_HEAD(&access->buffer->claims, access, link);
  access->buffer->claim_generation = weir_generation;
  if (!is_host_part(work, access)) work->blocks |= weir_access_is_exposed(access);
  return WEIR_OK;
}

static void unclaim(weir_access *access) {
  LIST_REMOVE(access, link);
  access->buffer->reserved -= access->entries;
}

static weir_status claim_all(weir_work *work) {
  weir_status status = WEIR_OK;
  size_t claimed = 0;
  while (claimed < work->count && (status = claim(work, &work->accesses[claimed])) == WEIR_OK)
    claimed++;
  if (status == WEIR_OK) status = prepare_to_inherit(work);
  if (status != WEIR_OK) {
    while (claimed > 0) unclaim(&work->accesses[--claimed]);
    return status;
  }
  const weir_stream *recent[2] = {NULL, NULL}; /* a batch needs each fence once */
  for (weir_access *access = work->accesses; access < work->accesses + work->count; access++) {
    weir_stream *outside = outside_of(access->buffer);
    work->reports |= outside && access->writes; /* outside code reads it without asking weir */
    if (outside == recent[0] || outside == recent[1] || outside == work->stream) outside = NULL;
    if (outside) recent[access->writes] = outside;
    access->outside = weir_stream_retain(outside);
  }
  return WEIR_OK;
}

weir_status weir_work_claim(weir_work *work) {
  weir_lock();
  weir_status status = await_turn(work);
  if (status == WEIR_OK) status = claim_all(work);
  weir_unlock();
  return status;
}

weir_status weir_work_depend(weir_work *work, weir_mark mark) {
  if (!mark.timeline || !is_inherited(work, &(struct weir_wait){mark, true})) return WEIR_OK;
  int count = work->waits->count;
  WEIR_TRY(add_wait(work->waits, mark, true));
  weir_lock();
  weir_status status = prepare_to_inherit(work);
  weir_unlock();
  if (status != WEIR_OK) work->waits->count = count;
  return status;
}

/* Work on the buffer's own GPU is entered as a write like any other: a relay's helper is one. */
static void inherit_marks(const weir_work *work, const weir_access *access) {
  weir_buffer *buffer = access->buffer;
  const weir_waits *waits = work->waits;
  for (const struct weir_wait *wait = waits->items; wait < waits->items + waits->count; wait++) {
    if (!is_inherited(work, wait)) continue;
    bool is_far = !weir_place_equal(buffer->place, weir_cuda(wait->mark.timeline->device));
    weir_pending_add(&buffer->pending, (weir_pending_entry){access->range, wait->mark,
                                                            .writes = true, .inherited = is_far});
  }
}

void weir_work_unclaim(weir_work *work, const weir_mark *mark) {
  weir_lock();
  for (weir_access *access = work->accesses; access < work->accesses + work->count; access++) {
    unclaim(access);
    if (!mark) continue;
    weir_mark until = is_host_part(work, access) ? (weir_mark){0} : *mark;
    bool whole = access->writes && access->gaps == 0 && weir_work_changes_data(work);
    weir_pending_add(&access->buffer->pending,
                     (weir_pending_entry){access->range, until, access->writes, .whole = whole});
    if (access->writes && until.timeline) inherit_marks(work, access);
  }
  for (weir_buffer *scratch = work->scratch; scratch && mark; scratch = scratch->next_scratch) {
    weir_range all = {(uintptr_t)scratch->data, (uintptr_t)scratch->data + scratch->capacity};
    weir_pending_add(&scratch->pending, (weir_pending_entry){all, *mark, true, .whole = true});
  }
  if (sleepers > 0) weir_wake_all();
  weir_unlock();
  for (size_t i = 0; i < work->count; i++)
    if (work->accesses[i].outside) weir_stream_release(work->accesses[i].outside);
}
