/* The host runs out of memory during a copy whose data comes from another GPU, and that GPU is then
 * lost. The copy must be refused or complete, or its destination must refuse to be read. */
#include <sys/wait.h>

#include "inject.h"
#include "sim.h"

enum { BYTES = 256 /* a whole block, as in losses.c */, MOST_PENDING = 12, EXIT_UNSTRUCK = 3 };

static const char old[BYTES] = "what dst held", news[BYTES] = "what is lost";

static weir_tensor *holding(const char *text, weir_place place) {
  weir_tensor *tensor;
  MUST(weir_tensor_create(WEIR_DTYPE_NONE, &tensor));
  MUST(weir_tensor_from_array(tensor, text, WEIR_UINT8, 1, &(int64_t){BYTES}, place, NULL));
  return tensor;
}

/* A row of a matrix whose other rows have writes pending, which fill the buffer's pending list. */
static weir_tensor *crowded_row(int64_t pending) {
  weir_tensor *src = holding(old, weir_cuda(0)), *matrix, *rows[1 + MOST_PENDING];
  MUST(weir_tensor_empty(WEIR_UINT8, 1, &(int64_t){(1 + pending) * BYTES}, weir_cuda(0), &matrix));
  for (int64_t i = 0; i <= pending; i++) {
    MUST(weir_tensor_slice(matrix, 0, i * BYTES, (i + 1) * BYTES, 1, &rows[i]));
    MUST(weir_tensor_copy_from(rows[i], src, weir_cuda(0), NULL));
    if (i == 0) MUST(weir_tensor_to_array(rows[0], (char[BYTES]){0}, WEIR_UINT8, BYTES, NULL));
  }
  return rows[0];
}

static int trial(fault_kind kind, bool relays, int64_t pending, int64_t nth) {
  inject_start();
  sim_set_peer_access(!relays);
  weir_tensor *src = holding(old, weir_cuda(1)), *later = holding(news, weir_cuda(1));
  weir_tensor *dst = crowded_row(pending);
  MUST(weir_tensor_copy_from(src, later, weir_cuda(1), NULL));
  fault_arm(kind, nth);
  weir_status copied = weir_tensor_copy_from(dst, src, weir_cuda(0), NULL);
  fault_stop();
  sim_lose_device(1);
  char seen[BYTES];
  if (weir_tensor_to_array(dst, seen, WEIR_UINT8, BYTES, NULL) == WEIR_OK)
    REQUIRE(memcmp(seen, copied == WEIR_OK ? news : old, BYTES) == 0,
            "lost data read as a success");
  return fault_fired() ? EXIT_SUCCESS : EXIT_UNSTRUCK;
}

static bool strikes(fault_kind kind, bool relays, int pending, int nth) {
  pid_t pid = fork();
  REQUIRE(pid >= 0, "can't fork: %s", strerror(errno));
  if (pid == 0) _exit(trial(kind, relays, pending, nth));
  int status;
  waitpid(pid, &status, 0);
  REQUIRE(status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_UNSTRUCK),
          "FAILED: a %s copy, %d writes pending, %s %d", relays ? "relayed" : "peer", pending,
          kind == FAULT_ALLOCATION ? "allocation" : "allocations from", nth);
  return status == 0;
}

int main(void) {
  int faults = 0;
  for (fault_kind kind = FAULT_ALLOCATION; kind <= FAULT_EXHAUSTION; kind++)
    for (int relays = 0; relays < 2; relays++)
      for (int pending = 1; pending <= MOST_PENDING; pending++)
        for (int nth = 1; strikes(kind, relays, pending, nth); nth++) faults++;
  REQUIRE(faults > 0, "no fault struck, so the injection is broken");
  printf("%d faults\n", faults);
  return EXIT_SUCCESS;
}
