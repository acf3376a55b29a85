/* Chooses how a copy runs on the CPU, and shares it among threads. */
#include "pass.h"

#include "threads/team.h"

/* A copy with at most this many runs, or single elements, doesn't pay for planning a tile. */
#define TILE_RUNS 32

/* Dense rows of this length gain nothing from tiles. */
#define LONG_ROW_BYTES (2 * WEIR_KIB)

/* Streaming stores need a fence at the end, which less output than this doesn't pay for. */
#define FENCE_BYTES (16 * WEIR_KIB)

/* Output of this size is streamed, since it would push itself and all else out of the cache. */
#define STREAMING_BYTES (8 * WEIR_MIB)

/* A share is the box that a thread takes at a time. Less than two large ones wake no thread. */
#define LARGE_SHARE_BYTES (512 * WEIR_KIB)
#define SMALL_SHARE_BYTES (128 * WEIR_KIB)

void weir_copy_run(const weir_isa *isa, const weir_loop *loop, char *dst, const char *src,
                   int64_t count, weir_stores stores) {
  weir_dtype to = loop->dtype[WEIR_DST], from = loop->dtype[WEIR_SRC];
  int64_t bytes = count * weir_width(to);
  if (to != from)
    isa->convert(dst, src, count, to, from, stores != WEIR_STORES_CACHED);
  else if (stores == WEIR_STORES_DEMOTED)
    isa->demote(dst, src, bytes);
  else if (stores == WEIR_STORES_DRAINED)
    isa->drain(dst, src, bytes);
  else if (stores == WEIR_STORES_STREAMED)
    isa->stream(dst, src, bytes);
  else
    memcpy(dst, src, bytes);
}

/* Copies `count` dense elements of the inner axis at a time. */
static void copy_runs(const weir_isa *isa, const weir_loop *loop, int64_t count,
                      weir_stores stores) {
  int64_t bytes = count * weir_element_size(loop, WEIR_SRC);
  weir_box box = weir_box_unit();
  box.extent[0] = count;
  weir_cursor next = {0};
  for (bool more = true; more;) {
    weir_cursor at = {.dst = next.dst, .src = next.src};
    more = weir_box_next(&box, loop, &next);
    if (more) weir_prefetch(loop->data[WEIR_SRC] + next.src, weir_min(bytes, WEIR_PREFETCH_BYTES));
    weir_copy_run(isa, loop, loop->data[WEIR_DST] + at.dst, loop->data[WEIR_SRC] + at.src, count,
                  stores);
  }
}

void weir_cpu_copy_with(const weir_isa *isa, const weir_loop *loop, weir_stores stores) {
  const weir_axis *inner = &loop->axis[0];
  int64_t size = weir_element_size(loop, WEIR_DST), count = weir_loop_numel(loop);
  bool dense = inner->stride[WEIR_DST] == size &&
               inner->stride[WEIR_SRC] == weir_element_size(loop, WEIR_SRC);
  int64_t run = dense ? inner->size : 1;
  if (!isa->stream || count * size < FENCE_BYTES) stores = WEIR_STORES_CACHED;
  bool streaming = stores != WEIR_STORES_CACHED;
  if (weir_loop_is_indexed(loop))
    weir_cpu_copy_indexed(isa, loop, stores);
  else if (run == count)
    weir_copy_run(isa, loop, loop->data[WEIR_DST], loop->data[WEIR_SRC], count, stores);
  else if (run * size >= LONG_ROW_BYTES || (count <= TILE_RUNS * run && !streaming))
    copy_runs(isa, loop, run, stores);
  else
    weir_copy_tiles(isa, loop, streaming);
  if (streaming) isa->fence();
}

void weir_cpu_copy(const weir_loop *loop, weir_stores stores) {
  weir_cpu_copy_with(weir_isa_chosen(), loop, stores);
}

typedef struct shared_copy {
  const weir_loop *loop;
  weir_box share;
  int64_t shares, threads;
  weir_stores stores;
} shared_copy;

/* Cuts the inner axis at the destination's cache lines, since a partial line can't be streamed. */
static void cut_shares(shared_copy *copy, int64_t bytes) {
  const weir_loop *loop = copy->loop;
  copy->share = weir_box_fit(loop, bytes / weir_widest_size(loop));
  if (copy->share.extent[0] < loop->axis[0].size) {
    int64_t size = weir_element_size(loop, WEIR_DST);
    copy->share.extent[0] = weir_round_up(copy->share.extent[0], WEIR_CACHE_LINE / size);
    copy->share.skew = (int64_t)((uintptr_t)loop->data[WEIR_DST] % WEIR_CACHE_LINE) / size;
  }
  copy->shares = weir_box_count(&copy->share, loop);
}

/* Successive turns take shares that lie far apart, or threads would all fault on one huge page. */
static void take_turns(void *state, int64_t begin, int64_t end) {
  const shared_copy *copy = state;
  int64_t apart = weir_ceil_div(copy->shares, copy->threads);
  for (int64_t turn = begin; turn < end; turn++) {
    int64_t index = turn % copy->threads * apart + turn / copy->threads;
    if (index >= copy->shares) continue;
    weir_loop part;
    weir_box_select(&copy->share, copy->loop, index, &part);
    weir_loop_simplify(&part, WEIR_DST);
    weir_cpu_copy(&part, copy->stores);
  }
}

void weir_cpu_copy_parallel(const weir_loop *loop) {
  int64_t count = weir_loop_numel(loop), bytes = count * weir_widest_size(loop);
  int64_t cost = bytes + weir_cpu_index_cost(loop);
  if (cost < 2 * LARGE_SHARE_BYTES) {
    weir_cpu_copy(loop, WEIR_STORES_CACHED);
    return;
  }
  weir_team team;
  shared_copy copy = {.loop = loop, .threads = weir_team_begin(&team, cost, WEIR_COPY_THREADS)};
  if (count * weir_element_size(loop, WEIR_DST) >= STREAMING_BYTES)
    copy.stores = WEIR_STORES_STREAMED;
  bool has_plenty = cost >= 4 * copy.threads * LARGE_SHARE_BYTES;
  cut_shares(&copy, (has_plenty ? LARGE_SHARE_BYTES : SMALL_SHARE_BYTES) / (cost / bytes));
  copy.threads = weir_min(copy.threads, copy.shares);
  weir_team_share(&team, (int)copy.threads, weir_round_up(copy.shares, copy.threads), take_turns,
                  &copy);
}
