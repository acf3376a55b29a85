/* The first and last step of a piece of work: claiming its accesses, and entering it as pending. */
#include "failure/losses.h"
#include "outside.h"

static int sleepers;

static weir_status find_rival(const weir_work *work, bool *found) {
  *found = false;
  WEIR_EACH (access, &work->accesses) {
    const weir_buffer *buffer = access->buffer;
    /* A forked child sees its parent's pinned memory, but a write would reach the parent too. */
    bool needs_cuda =
        weir_is_gpu(buffer->place) || (buffer->place.kind == WEIR_PLACE_PINNED && access->writes);
    if (needs_cuda && !weir_driver_usable()) return weir_place_check(buffer->place);
    if (!LIST_EMPTY(&buffer->claims) && buffer->claim_generation != weir_generation)
      return WEIR_FAIL(WEIR_ERROR_STATE, "another thread was using this tensor at the fork");
    const weir_access *claim;
    LIST_FOREACH (claim, &buffer->claims, link)
      *found |= weir_access_conflicts(access, claim->range, claim->writes);
  }
  return WEIR_OK;
}

/* Claims are taken all at once or not at all, so calls can't deadlock over them. */
static weir_status await_turn(const weir_work *work) {
  for (bool found;;) {
    WEIR_TRY(find_rival(work, &found));
    if (!found) return WEIR_OK;
    WEIR_TRY(weir_may_wait_for("a call that is using the same tensor"));
    sleepers++;
    weir_sleep();
    sleepers--;
  }
}

/* No GPU touches pageable memory. The host does, and is done with it when the body returns. */
static bool is_host_part(const weir_work *work, const weir_access *access) {
  return weir_is_cuda_stream(work->stream) && access->buffer->place.kind == WEIR_PLACE_CPU;
}

bool weir_work_blocks(const weir_work *work) {
  bool blocks = !work->stream;
  weir_lock();
  WEIR_EACH (access, &work->accesses)
    blocks |= is_host_part(work, access) || weir_outside_host_shares(access);
  weir_unlock();
  return blocks;
}

weir_status weir_access_find_conflicts(const weir_access *access, weir_marks *marks) {
  WEIR_EACH (old, &access->buffer->pending)
    if (weir_access_conflicts(access, old->range, old->writes))
      WEIR_TRY(weir_marks_add(marks, old->mark));
  return WEIR_OK;
}

static weir_status claim(weir_work *work, weir_access *access) {
  weir_buffer *buffer = access->buffer;
  WEIR_TRY(weir_access_find_conflicts(access, &work->claim->waits));
  WEIR_TRY(weir_losses_find_sources(work, access));
  WEIR_TRY(weir_outside_find(work, access));
  if (is_host_part(work, access))
    work->claim->returns_failure = true;
  else if (weir_outside_host_shares(access))
    work->claim->must_finish = work->claim->returns_failure = true;
  /* Entering the work must not fail once the body has run, so each claim has room for its entry. */
  WEIR_TRY(WEIR_ARRAY_RESERVE(&buffer->pending, buffer->claim_count + 1));
  LIST_INSERT_HEAD(&buffer->claims, access, link);
  buffer->claim_count++;
  buffer->claim_generation = weir_generation;
  return WEIR_OK;
}

static void unclaim(weir_access *access) {
  LIST_REMOVE(access, link);
  access->buffer->claim_count--;
}

weir_status weir_work_claim(weir_work *work) {
  weir_lock();
  weir_status status = await_turn(work);
  size_t claimed = 0;
  while (status == WEIR_OK && claimed < work->accesses.count)
    if ((status = claim(work, &work->accesses.items[claimed])) == WEIR_OK) claimed++;
  while (status != WEIR_OK && claimed > 0) unclaim(&work->accesses.items[--claimed]);
  weir_unlock();
  return status;
}

void weir_work_unclaim(weir_work *work, const weir_mark *end) {
  const weir_pending_list *long_list = NULL;
  struct weir_share_list ended = {NULL};
  weir_lock();
  WEIR_EACH (access, &work->accesses) {
    if (end && !LIST_EMPTY(&access->buffer->shares)) weir_outside_end(work, access->buffer, &ended);
    unclaim(access);
    if (!end) continue;
    weir_pending_entry entry = {access->range, is_host_part(work, access) ? (weir_mark){0} : *end,
                                access->writes,
                                weir_access_overwrites(access) && weir_work_changes_data(work)};
    if (weir_pending_add(&access->buffer->pending, entry)) long_list = &access->buffer->pending;
  }
  for (weir_buffer *buffer = work->workspace; buffer && end; buffer = buffer->next_workspace)
    weir_buffer_occupy(buffer, *end);
  if (sleepers > 0) weir_wake_all();
  weir_unlock();
  if (!LIST_EMPTY(&ended)) weir_shares_free(&ended);
  if (long_list) weir_pending_poll(long_list);
}
