/* Traces data back to the work that supplied it, so that the loss of that work is noticed. */
#include "losses.h"

/* The latest source that a stream has had on one timeline of another GPU. */
typedef struct stream_source {
  weir_timeline *timeline;
  uint64_t stream_id;
  weir_mark mark;
} stream_source;

/* The library's lock guards this. */
static WEIR_ARRAY(stream_source, 4) stream_sources = {.items = stream_sources.first, .capacity = 4};

static weir_status add_writers(weir_work *work, const weir_pending_list *list, weir_range range) {
  WEIR_EACH (entry, list)
    if (entry->writes && weir_ranges_meet(entry->range, range))
      WEIR_TRY(weir_marks_add(&work->claim->sources, entry->mark));
  return WEIR_OK;
}

weir_status weir_losses_find_sources(weir_work *work, const weir_access *access) {
  if (weir_access_overwrites(access) && work->kind != WEIR_WORK_OBSERVE) return WEIR_OK;
  const weir_buffer *buffer = access->buffer;
  WEIR_TRY(add_writers(work, &buffer->pending, access->range));
  return buffer->far_sources ? add_writers(work, buffer->far_sources, access->range) : WEIR_OK;
}

static bool is_on_another_gpu(const weir_work *work, weir_mark mark) {
  return mark.timeline && weir_is_cuda_stream(work->stream) && mark.timeline->device != WEIR_HOST &&
         mark.timeline->device != work->stream->place.device;
}

weir_status weir_losses_add_source(weir_work *work, weir_mark mark) {
  if (!is_on_another_gpu(work, mark)) return WEIR_OK;
  return weir_marks_add(&work->claim->sources, mark) == WEIR_OK ? WEIR_OK : weir_mark_wait(mark);
}

/* Waiting for a lost mark returns at once, with the cause as this thread's message. */
static void damage_lost_writes(weir_buffer *buffer, weir_pending_list *list) {
  int kept = 0;
  WEIR_EACH (entry, list)
    if (weir_mark_progress(entry->mark) != WEIR_LOST)
      list->items[kept++] = *entry;
    else if (entry->writes)
      weir_damage_add(&(weir_access){.buffer = buffer, .range = entry->range},
                      weir_mark_wait(entry->mark));
  list->count = kept;
}

static weir_mark find_lost(const weir_marks *marks) {
  WEIR_EACH (mark, marks)
    if (weir_mark_progress(*mark) == WEIR_LOST) return *mark;
  return (weir_mark){0};
}

weir_status weir_losses_check(const weir_work *work) {
  /* The host is about to use the data, so it needs to know now. A GPU passes its sources on. */
  if (!weir_is_cuda_stream(work->stream)) weir_ignore(weir_losses_confirm(work));
  weir_mark lost = find_lost(&work->claim->sources);
  if (!lost.timeline && !find_lost(&work->claim->waits).timeline) return WEIR_OK;
  weir_lock();
  WEIR_EACH (access, &work->accesses) {
    damage_lost_writes(access->buffer, &access->buffer->pending);
    if (access->buffer->far_sources)
      damage_lost_writes(access->buffer, access->buffer->far_sources);
  }
  weir_unlock();
  return weir_mark_wait(lost);
}

static weir_status remember_in_stream(weir_timeline *timeline, weir_mark mark) {
  WEIR_EACH (known, &stream_sources) {
    bool is_same = known->stream_id == timeline->stream_id && known->mark.timeline == mark.timeline;
    if (is_same && known->mark.step >= mark.step) return WEIR_OK;
    if (!is_same && weir_mark_progress(known->mark) != WEIR_DONE) continue;
    *known = (stream_source){timeline, timeline->stream_id, mark};
    return WEIR_OK;
  }
  WEIR_TRY(WEIR_ARRAY_RESERVE(&stream_sources, 1));
  stream_sources.items[stream_sources.count++] =
      (stream_source){timeline, timeline->stream_id, mark};
  return WEIR_OK;
}

/* A source on the buffer's own GPU may be writing it, as the far half of a relay does, so later
 * work must wait for that one too. */
static weir_status remember_in_output(const weir_access *access, weir_mark mark) {
  weir_buffer *buffer = access->buffer;
  bool may_write = weir_place_equal(buffer->place, weir_cuda(mark.timeline->device));
  if (!may_write && !buffer->far_sources) {
    weir_pending_list *fresh = malloc(sizeof *fresh);
    if (!fresh) return WEIR_OUT_OF_MEMORY("a list");
    WEIR_ARRAY_INIT(fresh);
    buffer->far_sources = fresh;
  }
  weir_pending_list *list = may_write ? &buffer->pending : buffer->far_sources;
  WEIR_TRY(WEIR_ARRAY_RESERVE(list, buffer->claim_count + 1));
  weir_pending_add(list, (weir_pending_entry){access->range, mark, .writes = true});
  return WEIR_OK;
}

static weir_status remember(const weir_work *work, weir_mark mark) {
  weir_lock();
  weir_status status = remember_in_stream(work->stream->timeline, mark);
  WEIR_EACH (access, &work->accesses)
    if (status == WEIR_OK && access->writes && access->buffer->place.kind != WEIR_PLACE_CPU)
      status = remember_in_output(access, mark);
  weir_unlock();
  return status;
}

weir_status weir_losses_pass_on(const weir_work *work, weir_mark end) {
  WEIR_EACH (access, &work->accesses) {
    if (!access->buffer->far_sources || !weir_access_overwrites(access)) continue;
    weir_lock();
    weir_pending_add(access->buffer->far_sources,
                     (weir_pending_entry){access->range, {0}, true, true});
    weir_unlock();
  }
  /* A source is waited for instead if the work is over, or if there is no memory to remember it. */
  weir_status status = WEIR_OK;
  WEIR_EACH (source, &work->claim->sources)
    if (is_on_another_gpu(work, *source) &&
        (weir_mark_progress(end) == WEIR_DONE || remember(work, *source) != WEIR_OK))
      status = weir_first_error(status, weir_mark_wait(*source));
  return status;
}

weir_status weir_losses_confirm(const weir_work *work) {
  WEIR_EACH (source, &work->claim->sources) WEIR_TRY(weir_mark_wait(*source));
  return WEIR_OK;
}

void weir_losses_note(int device, const weir_timeline *timeline) {
  weir_lock();
  for (int i = 0; i < stream_sources.count; i++) {
    stream_source source = stream_sources.items[i];
    if (source.timeline->device != device || (timeline && source.stream_id != timeline->stream_id))
      continue;
    weir_unlock();
    bool is_lost = weir_mark_poll(source.mark) == WEIR_LOST;
    if (is_lost) weir_timeline_note(source.timeline, weir_mark_wait(source.mark));
    weir_lock();
    if (is_lost) stream_sources.items[i].mark = (weir_mark){0};
  }
  weir_unlock();
}

weir_mark weir_losses_busy_until(weir_mark mark) {
  if (weir_mark_progress(mark) != WEIR_LOST) return mark;
  WEIR_EACH (source, &stream_sources)
    if (source->timeline == mark.timeline && weir_mark_progress(source->mark) == WEIR_PENDING)
      return source->mark;
  return (weir_mark){0};
}
