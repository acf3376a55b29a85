/* The rules of a good guest. Each runs in a new process, which must exit with 0 and print nothing.
 */
#ifndef GUEST_GUEST_H
#define GUEST_GUEST_H

#include <weir/weir.h>

#include "expect.h"
#include "hold.h"

#define MIB ((int64_t)1 << 20)
#define LARGE (8 * MIB) /* takes a stream's worker and the pool */
#define SKIPPED 77
#define DEADLINE_S 60

#define OK(call) expect_status(__FILE__, __LINE__, #call, (call), WEIR_OK, "")
#define FAILS(call, status, text) expect_status(__FILE__, __LINE__, #call, (call), status, text)
void expect_status(const char *file, int line, const char *call, weir_status status,
                   weir_status expected, const char *text);

/* Each skips the rule if its need isn't met. */
void need_gpu(void);
void need_plain_allocator(void);

weir_context *new_context(weir_place place);
weir_tensor *new_pattern(weir_place place, int64_t bytes, uint64_t seed);
bool holds_pattern(const weir_tensor *tensor, uint64_t seed);
/* Sends LARGE bytes to `place` and back, widened on the way, and checks them. */
void round_trip(weir_place place, weir_context *ctx);

void fork_before_first_use(void);
void fork_after_cpu_use(void);
void fork_with_work_pending(void);
void fork_right_after_a_queued_copy(void);
void fork_while_threads_wait_for_a_tensor(void);
void fork_while_threads_are_busy(void);
void fork_after_cuda_started(void);
void exit_with_cpu_work_in_flight(void);
void exit_with_gpu_work_in_flight(void);
void exit_while_threads_are_busy(void);
void current_device_is_kept(void);
void cpu_work_leaves_cuda_and_signals_alone(void);
void one_core_starts_no_workers(void);
void thread_setting_caps_workers(void);
void settings_are_read_as_typed(void);
void idle_workers_sleep(void);
void capped_address_space_gives_errors(void);
void small_stack_is_enough(void);

#endif
