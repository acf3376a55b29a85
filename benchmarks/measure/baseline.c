/* Runs the plain copies that serve as floors. */
#include "baseline.h"

#include <stdlib.h>
#include <string.h>

#include "raw.h"
#include "streaming.h"
#include "team.h"

label traffic_name(const traffic *flow) {
  return label_of("%s%s%s", weir_place_name(flow->from).text, flow->both_ways ? "<->" : "->",
                  weir_place_name(flow->to).text);
}

weir_place traffic_driver(const traffic *flow, int channel) {
  if (is_gpu(flow->from) && (!is_gpu(flow->to) || traffic_goes_back(flow, channel)))
    return flow->from;
  return is_gpu(flow->to) ? flow->to : weir_cpu();
}

static int64_t pitch(const baseline *base) { return round_up(base->bytes, 256); }
static int64_t span(const baseline *base) { return pitch(base) * base->flow.count; }

static void copy_share(void *state, int64_t begin, int64_t end) {
  const baseline *base = state;
  memcpy(base->dst.data + begin, base->source + begin, (size_t)(end - begin));
}

static weir_status issue_on_all_cores(void *state) {
  const baseline *base = state;
  int64_t share = round_up(base->bytes / team_size() + 1, 4 * KIB);
  team_for(base->bytes, larger(share, 256 * KIB), copy_share, state);
  return WEIR_OK;
}

static void stream_share(void *state, int64_t begin, int64_t end) {
  const baseline *base = state;
  streaming_copy(base->dst.data + begin, base->source + begin, end - begin);
}

/* Unlike memcpy, these stores gain nothing from long shares, and short ones balance better. */
static weir_status stream_on_all_cores(void *state) {
  const baseline *base = state;
  const int64_t share = round_up(base->bytes / team_size() / 8 + 1, 256 * KIB);
  team_for(base->bytes, share, stream_share, state);
  return WEIR_OK;
}

static weir_status issue_channel(void *state, int channel) {
  const baseline *base = state;
  const bool back = traffic_goes_back(&base->flow, channel);
  const block source = {.data = base->source, .place = base->flow.from};
  const block *src = back ? &base->dst : &source, *dst = back ? &source : &base->dst;
  void *stream = base->streams[channel];
  for (int i = channel; i < base->flow.count; i += base->flow.channels) {
    char *to = dst->data + i * pitch(base), *from = src->data + i * pitch(base);
    if (!stream) {
      memcpy(to, from, (size_t)base->bytes);
      continue;
    }
    TRY(raw_copy(to, dst->place, from, src->place, base->bytes, stream));
    if (base->flow.await_each) TRY(raw_synchronize(stream));
  }
  return WEIR_OK;
}

static weir_status issue(void *state) {
  const baseline *base = state;
  return team_channels(base->flow.channels, traffic_blocks(&base->flow), issue_channel, state);
}

static weir_status finish(void *state) {
  const baseline *base = state;
  for (int channel = 0; channel < base->flow.channels && base->streams[channel]; channel++)
    TRY(raw_synchronize(base->streams[channel]));
  return WEIR_OK;
}

static weir_status renew(void *state) {
  baseline *base = state;
  if (base->cold) base->source = cold_next(base->cold, span(base));
  if (!base->flow.fresh) return WEIR_OK;
  free(base->dst.data);
  base->dst.bytes = span(base);
  base->dst.data = malloc((size_t)base->dst.bytes);
  if (base->dst.data) return WEIR_OK;
  return weir_fail(WEIR_ERROR_NO_MEMORY, "can't malloc %s", size_label(span(base)).text);
}

/* Sources get random data, since zeros can move faster, and pages that were never written all
 * share one page of memory. */
static weir_status randomize(const baseline *base, const block *memory) {
  return block_fill(memory, (values){.dtype = WEIR_UINT64}, span(base) / 8);
}

weir_status baseline_start(baseline *base, contender *out) {
  const traffic *flow = &base->flow;
  if (is_gpu(flow->from) && is_gpu(flow->to) && flow->from.device != flow->to.device)
    TRY(raw_connect(flow->from.device, flow->to.device));
  if (!base->cold) TRY(block_take(flow->from, span(base), &base->src));
  base->source = base->src.data;
  for (int channel = 0; channel < flow->channels; channel++) {
    weir_place driver = traffic_driver(flow, channel);
    if (is_gpu(driver)) TRY(raw_stream_create(driver.device, &base->streams[channel]));
  }
  if (!base->cold) TRY(randomize(base, &base->src));
  TRY(block_take(flow->to, span(base), &base->dst));
  if (flow->both_ways) TRY(randomize(base, &base->dst));
  *out = (contender){flow->fresh || base->cold ? renew : NULL,
                     base->all_cores ? issue_on_all_cores : issue, finish, base};
  return WEIR_OK;
}

contender baseline_streaming(baseline *base) {
  return (contender){base->cold ? renew : NULL, stream_on_all_cores, finish, base};
}

void baseline_release(baseline *base) {
  for (int channel = 0; channel < MAX_CHANNELS && base->streams[channel]; channel++) {
    warn_unless_ok(raw_stream_destroy(base->streams[channel]));
    base->streams[channel] = NULL;
  }
  block_give(&base->src);
  block_give(&base->dst);
}

label baseline_name(const baseline *base) {
  const traffic *flow = &base->flow;
  int gpus = is_gpu(flow->from) + is_gpu(flow->to);
  const char *kind = gpus == 2              ? "device"
                     : gpus == 0            ? (base->all_cores ? "host" : "memcpy")
                     : traffic_blocks(flow) ? "cudaMemcpy"
                                            : "link";
  if (flow->count == 1) return label_of("%s(%s)", kind, size_label(base->bytes).text);
  return label_of("%d x %s(%s)", flow->count, kind, size_label(base->bytes).text);
}
