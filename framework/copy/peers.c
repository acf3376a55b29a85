/* Keeps what is known of each pair of GPUs. Some hosts with an IOMMU grant peer access and then
 * corrupt what passes, so a pair is tested before it is trusted. */
#include "peers.h"

#include "buffer.h"
#include "copy/copy_kernels.h"
#include "staging.h"

enum { UNKNOWN, APART, OFFERED, TRUSTED };

static atomic_char pairs[WEIR_MAX_DEVICES][WEIR_MAX_DEVICES];

weir_status weir_peer_is_reachable(int device, int peer, bool *reachable) {
  atomic_char *state = &pairs[device][peer];
  if (*state == UNKNOWN) {
    WEIR_TRY(weir_switch_read("WEIR_PEER_ACCESS", reachable));
    if (*reachable) WEIR_TRY(weir_driver.can_reach(device, peer, reachable));
    atomic_compare_exchange_strong(state, &(char){UNKNOWN}, *reachable ? OFFERED : APART);
  }
  *reachable = *state >= OFFERED;
  return WEIR_OK;
}

enum { NEAR, FAR, TEST_BYTES = 64 * 1024 };

/* The test has streams of its own, so that it waits for none of the program's work. */
typedef struct test {
  weir_stream *streams[2];
  weir_buffer *buffers[2];
  weir_lease host;
} test;

/* Copies on one of the GPUs, and waits. `remote` is the operand that is not on that GPU. */
static weir_status hop(weir_stream *stream, char *dst, char *src, int remote, bool by_kernel) {
  weir_launch_target target = weir_stream_target(stream);
  weir_view to = {dst, WEIR_UINT8, 1, {TEST_BYTES}, .strides = {1}}, from = to;
  from.data = src;
  weir_loop loop;
  weir_loop_init(&loop, (const weir_view *[]){&to, &from}, 2);
  weir_status status = by_kernel ? weir_cuda_copy(&target, &loop, remote)
                                 : weir_driver.copy(target.device, target.stream,
                                                    &(weir_dma){dst, src, TEST_BYTES, .rows = 1});
  weir_mark end;
  status = weir_stream_seal(stream, status, &end);
  return weir_first_error(status, weir_mark_wait(end));
}

static char pattern_at(int index, int seed) { return (char)(index % 251 + seed); }

/* Each GPU moves its own memory from or to the host, and the near one crosses between them. */
static weir_status send(const test *self, int from, bool by_kernel, bool *is_intact) {
  int to = NEAR + FAR - from, seed = 1 + 2 * from + by_kernel;
  char *host = self->host.data, *src = self->buffers[from]->data, *dst = self->buffers[to]->data;
  for (int i = 0; i < TEST_BYTES; i++) host[i] = pattern_at(i, seed);
  WEIR_TRY(hop(self->streams[from], src, host, WEIR_SRC, false));
  WEIR_TRY(hop(self->streams[NEAR], dst, src, from == FAR ? WEIR_SRC : WEIR_DST, by_kernel));
  WEIR_TRY(hop(self->streams[to], host, dst, WEIR_DST, false));
  for (int i = 0; i < TEST_BYTES; i++) *is_intact &= host[i] == pattern_at(i, seed);
  return WEIR_OK;
}

static weir_status run_test(test *self, const int devices[2], bool *is_intact) {
  for (int side = NEAR; side <= FAR; side++) {
    weir_place place = weir_cuda(devices[side]);
    WEIR_TRY(weir_stream_create(place, WEIR_PRIORITY_HIGH, &self->streams[side]));
    WEIR_TRY(weir_buffer_allocate(place, TEST_BYTES, NULL, &self->buffers[side]));
  }
  WEIR_TRY(weir_staging_take(self->streams[NEAR], TEST_BYTES, &self->host));
  for (int way = 0; way < 4 && *is_intact; way++) WEIR_TRY(send(self, way % 2, way / 2, is_intact));
  return WEIR_OK;
}

static weir_status grant_and_test(int device, int peer, bool *works) {
  WEIR_TRY(weir_place_start(weir_cuda(peer)));
  weir_status status = weir_driver.connect(device, peer);
  *works = status == WEIR_OK;
  if (!*works) return status == WEIR_ERROR_DEVICE_LOST ? status : WEIR_OK;
  test self = {0};
  status = run_test(&self, (int[]){device, peer}, works);
  if (self.host.slot) weir_staging_return(self.host, (weir_mark){0});
  for (int side = NEAR; side <= FAR; side++) {
    weir_buffer_release(self.buffers[side]);
    weir_stream_release(self.streams[side]);
  }
  return status;
}

weir_status weir_peer_connect(int device, int peer, bool *reachable) {
  atomic_char *state = &pairs[device][peer];
  if (*state == OFFERED) {
    /* Without memory for the test, the pair stays untested and the next copy tries again. */
    weir_status status = grant_and_test(device, peer, reachable);
    if (status == WEIR_OK)
      atomic_compare_exchange_strong(state, &(char){OFFERED}, *reachable ? TRUSTED : APART);
    else if (status != WEIR_ERROR_NO_MEMORY)
      return status;
  }
  *reachable = *state == TRUSTED;
  return WEIR_OK;
}
