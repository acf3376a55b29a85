/* A running program: its tensors, contexts and graphs, each as weir and the model know it.
 *
 * A step draws its operands from whatever exists when it runs, and does nothing if none suit. So
 * any part of a program is a program too, which is what lets a failing one shrink. */
#ifndef MODEL_WORLD_H
#define MODEL_WORLD_H

#include "model.h"

enum { SLOTS = 6, CONTEXTS = 6, WINDOWS = 3, GRAPHS = 2, GRAPH_ACTIONS = 4 };
enum { MAX_GPUS = 2, THREADS = 3, MAX_STEPS = 64 };

typedef struct context {
  weir_context *handle;
  bool owes_report; /* an op failed since the last synchronize */
} context;

/* Elements that outside code may touch, through a map, a wrap or an export. */
typedef struct window {
  tensor view;
  char *data; /* NULL if the window is closed */
  bool writable, mapped;
  struct DLManagedTensorVersioned *exported;
} window;

typedef struct graph {
  weir_graph *handle;
  int count;
  action actions[GRAPH_ACTIONS]; /* their handles are released, and their buffers retained */
} graph;

extern struct world {
  int gpus;
  bool verbose;
  rng random; /* the current step's */
  int64_t scale;
  weir_dtype dtypes[2];
  weir_place places[4];
  bool never_fences; /* All sharing names a stream, so outside code can capture at any time. */
  bool is_beside_capture;
  bool is_at_limit; /* There is no room for the indices of a view. */
  bool may_fail_ops, has_failed, has_cpu_scratch;
  tensor slots[SLOTS];
  context contexts[CONTEXTS];
  window windows[WINDOWS];
  graph graphs[GRAPHS];
} world;

#define NOTE(...) (world.verbose ? (void)(printf("  " __VA_ARGS__), puts("")) : (void)0)

static inline int64_t below(int64_t limit) { return rng_between(&world.random, 0, limit - 1); }
static inline bool chance(int percent) { return rng_chance(&world.random, percent); }

/* operands.c */
typedef struct label {
  char text[160];
} label;
label name(const tensor *t);
label context_name(const weir_context *ctx);
weir_place any_place(void);
void draw_shape(int64_t most, int64_t shape[2]);
/* A slot with storage, or NULL. */
tensor *any_tensor(bool writable);
/* A view of `base`'s buffer in a random layout. Each view is dropped by its taker. */
tensor view_of(const tensor *base, const int64_t shape[2], bool dense, bool may_repeat);
/* The same, but now and then an indexed view, which only a copy takes. */
tensor copy_operand(const tensor *base, const int64_t shape[2], bool may_repeat);
tensor make_view(const tensor *base, tensor view);
tensor whole_of(const tensor *base);
tensor retained(const tensor *t);
void drop(tensor *t);
void put_in_slot(tensor t);
bool context_suits(const weir_context *ctx, weir_place dst, weir_place src);
/* One that may copy between the places, or run an op there. NULL stands for the default one. */
weir_context *any_context(weir_place dst, weir_place src, bool for_op);

/* actions.c */
bool action_draw(verb what, action *out);
void action_note(const char *prefix, const action *call);
/* Makes the call, and checks what a READ gives. Thread-safe. */
weir_status action_issue(const action *call);
void action_drop(action *call);
/* Note, apply, issue, check and drop. */
void action_run(action *call);
void check_status(weir_status status, bool may_fail);
void check_cell(const cell *expected, int64_t actual, int64_t index);

/* steps.c */
void step_allocate(void);
void step_view(void);
void step_release(void);
void step_action(void);
void step_read(void);
void step_burst(void);
void step_context(void);
void step_delay(void);
void step_synchronize(void);
void step_trim(void);
void step_limit(void);

/* batch.c */
void step_copy(void);
void step_batch(void);

/* graphs.c */
void step_capture(void);
void step_replay(void);
void step_forget(void);
void graph_forget(graph *recorded);

/* outside.c */
void outside_start(void);
void *raw_stream(int device, int64_t index);
void step_wrap(void);
void step_map(void);
void step_export(void);
void step_touch(void);
void step_close(void);
void step_owner_capture(void);
bool is_library_memory(const buffer *b);
/* Waits for the raw streams' work on pinned memory, which can't be done during a capture. */
void outside_finish_pinned_use(void);
/* Runs a step while outside code captures on streams of its own, which must stay valid. */
void run_beside_capture(int thread, void (*step)(void));
void window_close(window *open);
/* Checks what outside code read on its streams, and the deleters. All work has finished. */
void outside_finish(void);

/* threads.c */
void threads_start(void);
bool is_program_thread(void);
void run_on_thread(int thread, void (*step)(void));
void step_concurrent(void);
void step_contend(void);

/* program.c */
void programs_start(int64_t first_seed);
/* Runs the steps of a seed's program whose bits are set in `steps`. A mismatch ends the process. */
void program_run(int64_t seed, uint64_t steps);

/* The simulated GPUs gain or lose peer access at multiples of this seed, in a new process. */
enum { SEEDS_PER_MACHINE = 1000 };

#endif
