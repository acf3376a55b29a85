/* The operations that faults are injected into: between them, every public call that can fail. */
#include "base/base.h"
#include "cuda/driver.h"
#include "gpu.h"
#include "tensor/dlpack_abi.h"
#include "trial.h"

static weir_status deliver(const weir_tensor *from) {
  return weir_tensor_copy_from(stage.dst, from, stage.to, stage.ctx);
}

/* Delivers `from` and releases it. `status` is that of the call that wrote it. */
static weir_status pass_on(weir_tensor *from, weir_status status) {
  failed(status, "the first step");
  weir_status last = weir_tensor_has_storage(from) ? deliver(from) : status;
  weir_tensor_release(from);
  return last;
}

static weir_tensor *rows_of(const weir_tensor *tensor, int64_t start, int64_t stop) {
  weir_tensor *view;
  INSIST(weir_tensor_slice(tensor, 0, start, stop, 1, &view));
  return view;
}

static weir_tensor *constant(float value, int64_t rows, weir_place place) {
  weir_tensor *tensor;
  float read = 0;
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 2, (int64_t[]){rows, COLUMNS}, place, &tensor));
  INSIST(weir_fill(tensor, &value, WEIR_FLOAT32, NULL));
  weir_tensor *first;
  INSIST(weir_tensor_as_strided(tensor, 0, NULL, NULL, 0, &first));
  INSIST(weir_tensor_item(first, &read, WEIR_FLOAT32, NULL));
  REQUIRE(read == value, "a fill of %g gave %g", value, read);
  weir_tensor_release(first);
  return tensor;
}

static weir_status copy(void) { return deliver(stage.src); }

static weir_status convert_into_new_storage(void) {
  weir_tensor *wide;
  weir_copy_explanation why = {.size = sizeof why};
  INSIST(weir_tensor_create(WEIR_FLOAT64, &wide));
  INSIST(weir_tensor_copy_explain(wide, stage.src, stage.to, stage.ctx, &why));
  return pass_on(wide, weir_tensor_copy_from(wide, stage.src, stage.to, stage.ctx));
}

static weir_tensor *duplicate(void) {
  weir_tensor *twin;
  INSIST(weir_tensor_create(WEIR_DTYPE_NONE, &twin));
  INSIST(weir_tensor_copy_from(twin, stage.src, stage.from, NULL));
  return twin;
}

static weir_status move(void) {
  weir_tensor *twin = duplicate();
  return pass_on(twin, weir_tensor_copy_from(twin, twin, stage.to, stage.ctx));
}

/* Two flips in place, of which the second undoes the first. */
static weir_status overlap(void) {
  weir_tensor *twin = duplicate(), *flipped;
  INSIST(weir_tensor_flip(twin, 0, &flipped));
  weir_copy_pair pairs[] = {{twin, flipped, stage.from}, {flipped, twin, stage.from}};
  weir_status status = weir_tensor_copy_many(pairs, 2, stage.ctx);
  weir_tensor_release(flipped);
  return pass_on(twin, status);
}

static weir_status views(void) {
  weir_tensor *steps[5];
  INSIST(weir_tensor_permute(stage.src, 2, (int[]){1, 0}, &steps[0]));
  INSIST(weir_tensor_permute(steps[0], 2, (int[]){1, 0}, &steps[1]));
  INSIST(weir_tensor_bitcast(steps[1], WEIR_FLOAT32, &steps[2]));
  INSIST(weir_tensor_reshape(steps[2], 2, (int64_t[]){-1, COLUMNS}, &steps[3]));
  INSIST(weir_tensor_expand(steps[3], 2, stage.shape, &steps[4]));
  weir_status status = deliver(steps[4]);
  for (int i = 0; i < LENGTH(steps); i++) weir_tensor_release(steps[i]);
  return status;
}

/* A tensor of a high rank allocates room for its axes, when it is made and when it is replaced. */
static weir_status many_axes(void) {
  weir_tensor *split, *twin, *joined;
  INSIST(weir_tensor_reshape(stage.src, 5, (int64_t[]){2, -1, 2, 2, 2}, &split));
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 4, (int64_t[]){1, 2, 3, 4}, stage.to, &twin));
  weir_copy_explanation how = {.size = sizeof how};
  INSIST(weir_tensor_copy_explain(twin, split, stage.to, stage.ctx, &how));
  INSIST(weir_tensor_copy_from(twin, split, stage.to, stage.ctx));
  INSIST(weir_tensor_reshape(twin, 2, stage.shape, &joined));
  weir_tensor_release(split);
  weir_tensor_release(twin);
  return pass_on(joined, WEIR_OK);
}

/* Both sides take all their rows in one scrambled order. */
static weir_status indexed(void) {
  int64_t rows = stage.shape[0];
  static int64_t order[HUGE_ROWS];
  for (int64_t i = 0; i < rows; i++) order[i] = i * 11 % rows;
  weir_tensor *indices, *dst, *src;
  INSIST(weir_tensor_wrap(order, WEIR_INT64, 1, &rows, NULL, weir_cpu(), NULL, &indices));
  INSIST(weir_tensor_take(stage.dst, 0, indices, &dst));
  INSIST(weir_tensor_take(stage.src, 0, indices, &src));
  weir_status status = weir_tensor_copy_from(dst, src, stage.to, stage.ctx);
  weir_tensor_release(indices);
  weir_tensor_release(dst);
  weir_tensor_release(src);
  return status;
}

/* The second half comes through a new tensor, so the batch takes several routes. */
static weir_status batch(void) {
  int64_t half = stage.shape[0] / 2;
  weir_tensor *parts[] = {rows_of(stage.dst, 0, half), rows_of(stage.src, 0, half),
                          rows_of(stage.dst, half, 2 * half), rows_of(stage.src, half, 2 * half)};
  weir_tensor *stop = constant(0, half, weir_cuda(0));
  weir_copy_pair pairs[] = {
      {parts[0], parts[1], stage.to}, {stop, parts[3], weir_cuda(0)}, {parts[2], stop, stage.to}};
  weir_status status = weir_tensor_copy_many(pairs, 3, NULL);
  for (int i = 0; i < LENGTH(parts); i++) weir_tensor_release(parts[i]);
  weir_tensor_release(stop);
  return status;
}

/* Enough streams and pending pieces on one buffer to outgrow every fixed-size list. */
static weir_status crowd(void) {
  enum { STREAMS = 10 };
  weir_tensor *twin;
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 2, stage.shape, stage.to, &twin));
  for (int i = 0; i < STREAMS; i++) {
    int64_t stop = i + 1 < STREAMS ? i + 1 : INT64_MAX;
    weir_tensor *dst = rows_of(twin, i, stop), *src = rows_of(stage.src, i, stop);
    weir_context *ctx;
    INSIST(weir_context_create(stage.to, &ctx));
    INSIST(weir_tensor_copy_from(dst, src, stage.to, ctx));
    weir_context_release(ctx);
    weir_tensor_release(dst);
    weir_tensor_release(src);
  }
  return pass_on(twin, WEIR_OK);
}

static weir_status relu(void) { return weir_relu(stage.dst, stage.src, stage.ctx); }

static weir_status add_and_multiply(void) {
  weir_tensor *zeros = constant(0, stage.shape[0], stage.to), *ones = constant(1, 1, stage.to);
  INSIST(weir_add(zeros, stage.src, zeros, stage.ctx));
  weir_status status = weir_mul(stage.dst, zeros, ones, stage.ctx);
  weir_tensor_release(zeros);
  weir_tensor_release(ones);
  return status;
}

static weir_status sum(void) {
  weir_tensor *deep;
  INSIST(weir_tensor_reshape(stage.src, 3, (int64_t[]){-1, COLUMNS, 1}, &deep));
  weir_status status = weir_sum(stage.dst, deep, 1, (int[]){2}, stage.ctx);
  weir_tensor_release(deep);
  return status;
}

/* The identity is flipped, so BLAS can't take it as it lies. */
static weir_status matmul(void) {
  float values[COLUMNS][COLUMNS] = {{0}};
  for (int i = 0; i < COLUMNS; i++) values[i][COLUMNS - 1 - i] = 1;
  weir_tensor *exchange, *identity;
  INSIST(weir_tensor_create(WEIR_DTYPE_NONE, &exchange));
  INSIST(weir_tensor_from_array(exchange, values, WEIR_FLOAT32, 2, (int64_t[]){COLUMNS, COLUMNS},
                                stage.to, NULL));
  INSIST(weir_tensor_flip(exchange, 1, &identity));
  weir_status status = weir_matmul(stage.dst, stage.src, identity, 0, stage.ctx);
  weir_tensor_release(exchange);
  weir_tensor_release(identity);
  return status;
}

static weir_status through_scratch(const weir_op_call *call) {
  size_t bytes = (size_t)weir_view_numel(call->inputs) * sizeof(float);
  void *scratch, *stream = weir_stream_handle(weir_tensor_stream(call->inputs));
  WEIR_TRY(weir_op_scratch(call, bytes, &scratch));
  if (!stream) {
    memcpy(call->outputs->data, memcpy(scratch, call->inputs->data, bytes), bytes);
    return WEIR_OK;
  }
  WEIR_TRY(weir_driver.copy(0, stream, &(weir_dma){scratch, call->inputs->data, bytes, .rows = 1}));
  return weir_driver.copy(0, stream, &(weir_dma){call->outputs->data, scratch, bytes, .rows = 1});
}

static weir_status custom_op(void) {
  static const weir_op op = {sizeof op,       "scratch", through_scratch,
                             through_scratch, 1,         .output_count = 1};
  return weir_op_run(stage.ctx, &op, (const weir_tensor *[]){stage.src}, &stage.dst, NULL);
}

static weir_status capture_and_replay(weir_status (*operation)(void)) {
  weir_graph *graph;
  INSIST(weir_graph_begin(stage.ctx));
  bool complete = !failed(operation(), "a captured call");
  weir_status status = weir_graph_end(stage.ctx, &graph);
  if (status != WEIR_OK) return status;
  status = weir_graph_replay(graph);
  weir_graph_release(graph);
  return complete || status != WEIR_OK ? status : operation();
}

static weir_status graph_of_copy(void) { return capture_and_replay(copy); }
static weir_status graph_of_indexed(void) { return capture_and_replay(indexed); }
static weir_status graph_of_op(void) { return capture_and_replay(custom_op); }

static weir_status map(void) {
  weir_tensor *twin;
  void *from, *to;
  INSIST(weir_tensor_empty(WEIR_FLOAT32, 2, stage.shape, weir_pinned(), &twin));
  INSIST(weir_tensor_copy_from(twin, stage.src, weir_pinned(), stage.ctx));
  INSIST(weir_tensor_map(twin, WEIR_MAP_READ, &from));
  INSIST(weir_tensor_map(stage.dst, WEIR_MAP_WRITE, &to));
  memcpy(to, from, (size_t)weir_tensor_numel(twin) * sizeof(float));
  weir_tensor_release(twin);
  return weir_tensor_unmap(stage.dst);
}

static void delete_foreign(weir_dl_versioned *managed) {
  weir_dl_versioned *inner = managed->manager_ctx;
  REQUIRE(stage.owed_deletions-- > 0, "a deleter ran twice");
  inner->deleter(inner);
}

/* Dresses an export of a copy of `src` as another library's tensor, and imports that. */
static weir_status exchange(weir_sharing sharing) {
  static weir_dl_versioned foreigners[2];
  static int used;
  weir_dl_versioned *foreign = &foreigners[used++];
  weir_share_options options = {sizeof options, .sharing = sharing};
  if (sharing != WEIR_SHARE_FENCED)
    INSIST(weir_stream_create(stage.from, WEIR_PRIORITY_HIGH, &options.stream));
  weir_tensor *twin = duplicate(), *imported;
  struct DLManagedTensorVersioned *managed;
  INSIST(weir_tensor_to_dlpack(twin, &options, &managed));
  weir_tensor_release(twin);
  *foreign = *(weir_dl_versioned *)managed;
  foreign->manager_ctx = managed;
  foreign->deleter = delete_foreign;
  stage.owed_deletions++;
  weir_status status = weir_tensor_from_dlpack((void *)foreign, &options, &imported);
  weir_stream_release(options.stream);
  return status == WEIR_OK ? pass_on(imported, WEIR_OK) : status;
}

static weir_status exchange_fenced(void) { return exchange(WEIR_SHARE_FENCED); }
static weir_status exchange_at_home(void) { return exchange(WEIR_SHARE_STREAM); }

static weir_status reimport(void) {
  struct DLManagedTensor *managed;
  weir_tensor *imported;
  INSIST(weir_tensor_to_dlpack_legacy(stage.src, NULL, &managed));
  WEIR_TRY(weir_tensor_from_dlpack_legacy(managed, NULL, &imported));
  return pass_on(imported, WEIR_OK);
}

static void delete_device_memory(void *data) {
  REQUIRE(stage.owed_deletions-- > 0, "a deleter ran twice");
  gpu_free(0, data);
}

/* Goes through memory whose home stream is busy, in several rounds of a small scratch. */
static weir_status past_busy_outside_code(void) {
  size_t bytes = (size_t)weir_tensor_numel(stage.src) * sizeof(float);
  weir_share_options options = {sizeof options, WEIR_SHARE_STREAM, .deleter = delete_device_memory,
                                .owner = gpu_malloc(0, bytes)};
  weir_tensor *wrapped;
  stage.owed_deletions++;
  INSIST(weir_memory_set_scratch_limit(weir_cuda(0), bytes * 4 / 5));
  INSIST(weir_stream_create(weir_cuda(0), WEIR_PRIORITY_NORMAL, &options.stream));
  INSIST(weir_tensor_wrap(options.owner, WEIR_FLOAT32, 2, stage.shape, NULL, weir_cuda(0), &options,
                          &wrapped));
  INSIST(weir_driver.put(0, weir_stream_handle(options.stream), options.owner, 0, 4));
  weir_stream_release(options.stream);
  INSIST(weir_tensor_copy_from(wrapped, stage.src, weir_cuda(0), NULL));
  return pass_on(wrapped, WEIR_OK);
}

static weir_status wrap_exclusive(void) {
  void *data = gpu_malloc(0, (size_t)weir_tensor_numel(stage.src) * sizeof(float));
  weir_share_options options = {sizeof options, WEIR_SHARE_EXCLUSIVE,
                                .stream = weir_context_stream(stage.ctx), delete_device_memory,
                                data};
  weir_tensor *wrapped;
  stage.owed_deletions++;
  INSIST(
      weir_tensor_wrap(data, WEIR_FLOAT32, 2, stage.shape, NULL, weir_cuda(0), &options, &wrapped));
  INSIST(weir_tensor_copy_from(wrapped, stage.src, weir_cuda(0), NULL));
  return pass_on(wrapped, WEIR_OK);
}

static weir_status events(void) {
  weir_stream *own = weir_context_stream(stage.ctx), *others[2];
  weir_event *marks[2];
  bool done;
  double milliseconds;
  INSIST(weir_stream_create(weir_cpu(), WEIR_PRIORITY_NORMAL, &others[0]));
  INSIST(weir_stream_borrow(weir_cuda(0), NULL, &others[1]));
  INSIST(copy());
  for (int i = 0; i < 2; i++) {
    INSIST(weir_event_create(weir_stream_place(own), WEIR_EVENT_TIMING, &marks[i]));
    INSIST(weir_event_record(marks[i], own));
    INSIST(weir_stream_wait_event(others[i], marks[i]));
    INSIST(weir_stream_wait_stream(others[i], own));
    INSIST(weir_event_query(marks[i], &done));
    INSIST(weir_stream_query(others[i], &done));
    INSIST(weir_event_synchronize(marks[i]));
    INSIST(weir_stream_synchronize(others[i]));
    weir_stream_release(others[i]);
  }
  INSIST(weir_event_elapsed(marks[0], marks[1], &milliseconds));
  for (int i = 0; i < 2; i++) weir_event_release(marks[i]);
  return WEIR_OK;
}

static weir_status interprocess_event(void) {
  weir_event *own, *opened;
  weir_event_handle handle;
  INSIST(weir_event_create(stage.to, WEIR_EVENT_INTERPROCESS, &own));
  INSIST(weir_event_record(own, weir_context_stream(stage.ctx)));
  INSIST(weir_event_export(own, &handle));
  INSIST(weir_event_import(stage.to, &handle, &opened));
  INSIST(weir_stream_wait_event(weir_context_stream(stage.ctx), opened));
  weir_event_release(opened);
  weir_event_release(own);
  return copy();
}

static weir_status housekeeping(void) {
  weir_context *ctx;
  weir_memory_stats stats = {.size = sizeof stats};
  INSIST(weir_context_create_on(weir_context_stream(stage.ctx), &ctx));
  INSIST(weir_context_set_current(weir_context_place(ctx), ctx));
  weir_context_release(ctx);
  INSIST(pass_on(duplicate(), WEIR_OK));
  INSIST(weir_context_set_current(weir_context_place(stage.ctx), NULL));
  INSIST(weir_memory_get_stats(stage.from, &stats));
  INSIST(weir_memory_set_limit(stage.from, stats.limit));
  INSIST(weir_memory_trim(stage.from));
  INSIST(weir_device_synchronize(stage.to));
  return WEIR_OK;
}

#define CASE(operation, from, to, size, ...)                                                       \
  { #operation, operation, from, to, .rows = size##_ROWS, __VA_ARGS__ }

const scenario scenarios[] = {
    CASE(copy, "cpu", "cpu", MANY, .cold = true),
    CASE(copy, "pinned", "cuda:1", FEW, .cold = true),
    CASE(copy, "cuda:0", "cuda:1", FEW, .cold = true),
    CASE(copy, "cuda:0", "cuda:1", HUGE, .no_peers = true),
    CASE(copy, "cuda:0", "cuda:0", FEW, ),
    CASE(copy, "cuda:0", "pinned", FEW, ),
    CASE(copy, "cpu", "cuda:0", MANY, ),
    CASE(copy, "cuda:0", "cpu", MANY, ),
    CASE(convert_into_new_storage, "cpu", "cpu", HUGE, ),
    CASE(convert_into_new_storage, "cpu", "cuda:0", FEW, ),
    CASE(convert_into_new_storage, "cuda:0", "pinned", FEW, ),
    CASE(move, "cuda:0", "cpu", FEW, ),
    CASE(move, "pinned", "cuda:0", FEW, ),
    CASE(overlap, "cpu", "cpu", MANY, ),
    CASE(overlap, "cuda:0", "cuda:0", FEW, ),
    CASE(views, "cpu", "cpu", FEW, ),
    CASE(many_axes, "cpu", "cuda:0", FEW, ),
    CASE(indexed, "cpu", "cpu", MANY, ),
    CASE(indexed, "cpu", "cuda:0", MANY, ),
    CASE(indexed, "cuda:0", "cpu", FEW, ),
    CASE(indexed, "cuda:0", "pinned", MANY, ),
    CASE(indexed, "cuda:0", "cpu", MANY, ),
    CASE(indexed, "cuda:0", "cuda:1", FEW, .no_peers = true),
    CASE(indexed, "cuda:0", "cuda:1", MANY, .no_peers = true),
    CASE(batch, "cpu", "cuda:0", FEW, ),
    CASE(batch, "cuda:0", "pinned", FEW, ),
    CASE(crowd, "cuda:0", "cuda:0", FEW, ),
    CASE(relu, "cpu", "cpu", MANY, ),
    CASE(relu, "cuda:0", "cuda:0", FEW, ),
    CASE(add_and_multiply, "cuda:0", "cuda:0", FEW, ),
    CASE(sum, "cpu", "cpu", MANY, ),
    CASE(sum, "cuda:0", "cuda:0", FEW, ),
    CASE(matmul, "cpu", "cpu", FEW, ),
    CASE(matmul, "cuda:0", "cuda:0", FEW, ),
    CASE(custom_op, "cpu", "cpu", FEW, ),
    CASE(custom_op, "cuda:0", "cuda:0", FEW, ),
    CASE(graph_of_copy, "cuda:0", "pinned", FEW, ),
    CASE(graph_of_indexed, "pinned", "cuda:0", FEW, ),
    CASE(graph_of_indexed, "pinned", "cuda:0", MANY, ),
    CASE(graph_of_op, "cuda:0", "cuda:0", FEW, ),
    CASE(map, "cuda:0", "cpu", FEW, ),
    CASE(exchange_fenced, "pinned", "cuda:0", FEW, ),
    CASE(exchange_fenced, "cuda:0", "cuda:0", FEW, ),
    CASE(exchange_at_home, "cuda:0", "cuda:0", FEW, ),
    CASE(reimport, "cuda:0", "cuda:0", FEW, ),
    CASE(wrap_exclusive, "cuda:0", "cuda:0", FEW, ),
    CASE(past_busy_outside_code, "cpu", "cuda:0", MANY, ),
    CASE(past_busy_outside_code, "pinned", "cuda:0", MANY, ),
    CASE(past_busy_outside_code, "cuda:0", "cpu", MANY, ),
    CASE(past_busy_outside_code, "cuda:0", "pinned", MANY, ),
    CASE(events, "cpu", "cpu", MANY, ),
    CASE(events, "cuda:0", "cuda:0", FEW, ),
    CASE(interprocess_event, "cuda:0", "cuda:0", FEW, ),
    CASE(housekeeping, "pinned", "cuda:0", FEW, ),
    CASE(housekeeping, "cuda:0", "cuda:0", FEW, ),
};

const int scenario_count = LENGTH(scenarios);
