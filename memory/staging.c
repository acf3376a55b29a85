/* Leases staging slots to streams, so that a stalled stream can't starve the others. */
#include "staging.h"

#include "alloc/blocks.h"
#include "failure/losses.h"

/* This many slots are kept for streams with no work left. Leases up to SMALL bytes share a slot. */
enum { RESERVED = 8, SMALL = 64 * 1024 };

/* The link runs at half speed into a slot that several cores still have in their own caches. This
 * many other slots push it out. */
enum { REST = 16 };

typedef struct weir_slot {
  char *data; /* This is NULL until the slot is first needed. */
  int64_t used;
  const weir_timeline *user;
  weir_mark mark; /* The first `used` bytes are busy until then. */
  uint64_t returned_at;
  bool leased;
} weir_slot;

static weir_slot slots[WEIR_SLOTS];
static weir_slot *latest = slots;
static uint64_t returns;
static atomic_int allocated;

/* What a stream asks for. */
typedef struct request {
  const weir_timeline *user;
  int64_t bytes;
  uint64_t rest; /* A slot should have lain idle while this many others were returned. */
} request;

/* The slots, as one stream sees them. */
typedef struct survey {
  int mine, left;
  weir_slot *rested, *unrested; /* These idle slots come nearest to the rest that was asked for. */
  weir_slot *absent;            /* This one has no memory yet. */
  weir_slot *roomy;             /* This one is busy with the stream's work, and has room left. */
  weir_mark oldest;             /* The first of the stream's own slots comes free at this mark. */
} survey;

static bool is_idle(const weir_slot *slot) {
  return !slot->leased && weir_mark_progress(weir_losses_busy_until(slot->mark)) == WEIR_DONE;
}

static bool has_room(const weir_slot *slot, const request *want) {
  return !slot->leased && slot->data && slot->user == want->user &&
         slot->used + want->bytes <= WEIR_SLOT_BYTES;
}

static void note_idle(survey *found, weir_slot *slot, uint64_t rest) {
  found->left++;
  if (!slot->data) {
    found->absent = slot;
  } else if (returns - slot->returned_at >= rest) {
    if (!found->rested || slot->returned_at > found->rested->returned_at) found->rested = slot;
  } else if (!found->unrested || slot->returned_at < found->unrested->returned_at) {
    found->unrested = slot;
  }
}

static survey look(const request *want) {
  survey found = {0};
  for (weir_slot *slot = slots; slot < slots + WEIR_SLOTS; slot++) {
    if (is_idle(slot)) {
      note_idle(&found, slot, want->rest);
    } else if (slot->user == want->user) {
      found.mine++;
      if (has_room(slot, want)) found.roomy = slot;
      if (!slot->leased && (!found.oldest.timeline || slot->mark.step < found.oldest.step))
        found.oldest = slot->mark;
    }
  }
  return found;
}

/* How far a search may go. Each level includes those before it. */
typedef enum reach { REUSE, GROW, RESERVE } reach;

static weir_slot *choose(const request *want, reach level, weir_mark *oldest) {
  /* Small copies share a slot, so that thousands can be pending. */
  if (want->bytes <= SMALL && has_room(latest, want)) return latest;
  survey found = look(want);
  *oldest = found.oldest;
  bool allowed = level == RESERVE || found.mine < found.left - RESERVED;
  if (allowed && found.rested) return found.rested;
  if (level == REUSE) return NULL;
  if (found.roomy || !allowed) return found.roomy;
  return found.absent ? found.absent : found.unrested;
}

/* Leaves `out->slot` NULL if there is none to be had. */
static weir_status lease(const request *want, reach level, weir_lease *out, weir_mark *oldest) {
  int64_t offset = 0;
  weir_lock();
  weir_slot *slot = choose(want, level, oldest);
  if (slot) {
    if (is_idle(slot))
      slot->mark = (weir_mark){0};
    else
      offset = slot->used;
    slot->used = offset + weir_round_up(want->bytes, 256);
    slot->user = want->user;
    slot->leased = true;
  }
  weir_unlock();
  *out = (weir_lease){slot, NULL};
  if (!slot) return WEIR_OK;
  if (!slot->data) {
    char *data;
    weir_status status = weir_block_pin(want->user->device, WEIR_SLOT_BYTES, &data);
    if (status != WEIR_OK) {
      weir_staging_return(*out, (weir_mark){0});
      out->slot = NULL;
      return WEIR_FAIL(status, "can't pin a staging slot: %s", weir_last_error());
    }
    slot->data = data;
    allocated++;
  }
  out->data = slot->data + offset;
  return WEIR_OK;
}

/* Asks about the next slot in turn that another stream holds. */
static void poll_another(const weir_timeline *user) {
  static int turn;
  weir_mark mark = {0};
  weir_lock();
  for (int i = 0; i < WEIR_SLOTS && !mark.timeline; i++) {
    const weir_slot *slot = &slots[turn = (turn + 1) % WEIR_SLOTS];
    if (!slot->leased && slot->user != user && !is_idle(slot))
      mark = weir_losses_busy_until(slot->mark);
  }
  weir_unlock();
  weir_mark_poll(mark);
}

static weir_status search(const request *want, reach level, weir_lease *out, weir_mark *oldest) {
  *oldest = (weir_mark){0};
  WEIR_TRY(lease(want, REUSE, out, oldest));
  if (out->slot) return WEIR_OK;
  if (!oldest->timeline || weir_mark_poll(*oldest) == WEIR_PENDING) poll_another(want->user);
  return lease(want, level, out, oldest);
}

bool weir_staging_try(weir_stream *stream, int64_t bytes, bool rested, weir_lease *out) {
  weir_mark oldest;
  return search(&(request){stream->timeline, bytes, rested ? REST : 0}, GROW, out, &oldest) ==
             WEIR_OK &&
         out->slot;
}

weir_status weir_staging_take(weir_stream *stream, int64_t bytes, weir_lease *out) {
  reach level = GROW;
  for (int64_t since = 0;;) {
    weir_mark oldest;
    weir_status status = search(&(request){stream->timeline, bytes, 0}, level, out, &oldest);
    if (status == WEIR_OK && out->slot) return WEIR_OK;
    if (oldest.timeline) {
      WEIR_TRY(weir_mark_wait(oldest));
    } else if (status != WEIR_OK) {
      return status;
    } else if (level == GROW) {
      WEIR_TRY(weir_stream_mark(stream, &oldest));
      WEIR_TRY(weir_mark_wait(oldest));
      level = RESERVE;
      since = weir_now();
    } else {
      weir_pause(since);
    }
  }
}

void weir_staging_return(weir_lease leased, weir_mark until) {
  weir_lock();
  if (until.timeline) leased.slot->mark = until;
  leased.slot->leased = false;
  leased.slot->returned_at = ++returns;
  latest = leased.slot;
  weir_unlock();
}

size_t weir_staging_bytes(void) { return (size_t)(allocated * WEIR_SLOT_BYTES); }

void weir_staging_trim(void) {
  for (weir_slot *slot = slots; slot < slots + WEIR_SLOTS; slot++) {
    weir_lock();
    weir_mark mark = slot->mark;
    weir_unlock();
    weir_mark_poll(mark);
    weir_lock();
    char *data = is_idle(slot) ? slot->data : NULL;
    if (data) {
      slot->data = NULL;
      allocated--;
    }
    weir_unlock();
    if (data) weir_block_unpin(data, WEIR_SLOT_BYTES);
  }
}
