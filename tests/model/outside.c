/* Outside code: it wraps, maps and imports memory, and then reads and writes it unseen by weir. On
 * a GPU it uses one raw stream for each buffer, and waits only before the host touches pinned
 * memory that it has queued work on. */
#include <inttypes.h>

#include "../../framework/tensor/dlpack_abi.h"
#include "gpu.h"
#include "world.h"

enum { ARENA_BYTES = 8 << 20, MAX_RUN = 64, RAW_STREAMS = 2 };

/* Outside memory, of which a program uses each byte for one purpose. */
typedef struct arena {
  char *start;
  size_t used;
} arena;

/* A read that is queued on a raw stream. */
typedef struct reading {
  const buffer *source;
  const void *data;
  int64_t count;
  cell expected[MAX_RUN];
} reading;

/* Raw copies go through the pinned mailbox, and those on pinned memory through GPU 0's depot too.
 */
static arena arenas[2 + MAX_GPUS], mailbox, depot;
static void *raw_streams[MAX_GPUS][RAW_STREAMS], *scribblers[MAX_GPUS], *capturers[MAX_GPUS];
static reading readings[MAX_STEPS];
static int reading_count;

void outside_start(void) {
  arenas[WEIR_PLACE_CPU].start = must_allocate(ARENA_BYTES);
  arenas[WEIR_PLACE_PINNED].start = gpu_malloc_pinned(ARENA_BYTES);
  mailbox.start = gpu_malloc_pinned(ARENA_BYTES);
  depot.start = gpu_malloc(0, ARENA_BYTES);
  for (int device = 0; device < world.gpus; device++) {
    capturers[device] = gpu_stream_create(device);
    arenas[WEIR_PLACE_CUDA + device].start = gpu_malloc(device, ARENA_BYTES);
    scribblers[device] = gpu_stream_create(device);
    for (int i = 0; i < RAW_STREAMS; i++) raw_streams[device][i] = gpu_stream_create(device);
  }
}

void *raw_stream(int device, int64_t index) { return raw_streams[device][index % RAW_STREAMS]; }

static void *stream_for(const buffer *b) { return raw_stream(b->place.device, b->id); }

/* There is one library for each raw stream, which it always has current. */
static weir_status current_stream(void *library, int device, void **stream) {
  *stream = raw_stream(device, (intptr_t)library);
  return WEIR_OK;
}

static void finish_gpu_use(buffer *b) {
  if (b->is_in_gpu_use) gpu_stream_synchronize(0, stream_for(b));
  b->is_in_gpu_use = false;
}

/* Decides whether outside code touches a buffer with a GPU or with the host. */
static bool uses_gpu(buffer *b, bool may_use_gpu) {
  if (b->place.kind != WEIR_PLACE_PINNED) return on_gpu(b->place);
  if (may_use_gpu && !world.is_beside_capture && chance(60)) return b->is_in_gpu_use = true;
  finish_gpu_use(b);
  return false;
}

static size_t bytes_of(const buffer *b, int64_t count) {
  return (size_t)count * weir_dtype_size(b->dtype);
}

static bool has_room(const arena *from, size_t bytes) { return from->used + bytes <= ARENA_BYTES; }

static char *take(arena *from, size_t bytes) {
  REQUIRE(has_room(from, bytes), "the test's arena is full");
  from->used += (bytes + 7) / 8 * 8;
  return from->start + from->used - (bytes + 7) / 8 * 8;
}

static void queue_raw_copy(const buffer *b, void *dst, const void *src, int64_t count) {
  if (chance(30)) gpu_delay(b->place.device, stream_for(b), 20 + (int)below(100));
  if (!on_gpu(b->place)) {
    void *stop = take(&depot, bytes_of(b, count));
    gpu_copy(0, stream_for(b), stop, src, bytes_of(b, count));
    src = stop;
  }
  gpu_copy(b->place.device, stream_for(b), dst, src, bytes_of(b, count));
}

/* Both take neighbouring elements, of which the first is at `data` and in `cells`. */
static void write_run(const buffer *b, cell *cells, char *data, int64_t count, bool by_gpu) {
  char *host = by_gpu ? take(&mailbox, bytes_of(b, count)) : data;
  for (int64_t i = 0; i < count; i++) {
    cells[i] = (cell){.value = wrapped((int64_t)rng_next(&world.random), b->dtype)};
    store(host, b->dtype, i, cells[i].value);
  }
  if (by_gpu) queue_raw_copy(b, data, host, count);
}

static void check_run(const buffer *b, const cell *cells, const void *data, int64_t count) {
  for (int64_t i = 0; i < count; i++) check_cell(&cells[i], load(data, b->dtype, i), i);
}

static void read_run_on_gpu(const buffer *b, const cell *cells, const char *data, int64_t count) {
  char *host = take(&mailbox, bytes_of(b, count));
  reading *queued = &readings[reading_count++];
  queued->source = b;
  queued->data = host;
  queued->count = count;
  memcpy(queued->expected, cells, (size_t)count * sizeof *cells);
  queue_raw_copy(b, host, data, count);
}

static void touch(const window *open) {
  const tensor *view = &open->view;
  buffer *b = view->buffer;
  bool writes = open->writable && chance(50);
  if (!writes && b->suspect) return; /* nothing tells a raw pointer that a write failed */
  int64_t first = below(numel(view)), count = view->shape[1] - first % view->shape[1];
  count = view->strides[1] != 1 ? 1 : count < MAX_RUN ? count : MAX_RUN;
  char *data = open->data + distance(view, first) * (int64_t)bytes_of(b, 1);
  bool by_gpu = uses_gpu(b, !open->mapped);
  NOTE("outside code %s %s on the %s", writes ? "writes" : "reads", name(view).text,
       by_gpu ? "GPU" : "host");
  if (writes)
    write_run(b, cell_at(view, first), data, count, by_gpu);
  else if (by_gpu)
    read_run_on_gpu(b, cell_at(view, first), data, count);
  else
    for (int64_t i = 0; i < numel(view); i++)
      check_cell(cell_at(view, i), load(open->data, b->dtype, distance(view, i)), i);
}

static window *any_window(bool open) {
  int64_t index = below(WINDOWS);
  for (int i = 0; i < WINDOWS && (world.windows[index].data != NULL) != open; i++)
    index = (index + 1) % WINDOWS;
  return &world.windows[index];
}

void step_touch(void) {
  const window *open = any_window(true);
  if (open->data) touch(open);
}

void window_close(window *open) {
  if (!open->data) return;
  NOTE("%s %s", open->mapped ? "unmap" : "outside code is done with", name(&open->view).text);
  weir_dl_versioned *exported = (weir_dl_versioned *)open->exported;
  if (open->mapped) MUST(weir_tensor_unmap(open->view.handle));
  drop(&open->view);
  if (exported) exported->deleter(exported);
  *open = (window){0};
}

void step_close(void) {
  window *open = any_window(true);
  tensor imported = open->view;
  if (open->exported && chance(30)) {
    NOTE("import %s", name(&imported).text);
    MUST(weir_tensor_from_dlpack(open->exported, NULL, &imported.handle));
    open->exported = NULL;
    imported.read_only = !open->writable;
    imported.buffer->references++;
    put_in_slot(imported);
  }
  window_close(open);
}

static void open_window(window fresh) {
  window *place = any_window(false);
  window_close(place);
  *place = fresh;
  if (chance(70)) touch(place);
}

/* Checks that weir has finished with the memory, and scribbles on it to expose any later read. */
static void on_deletion(void *owner) {
  buffer *b = owner;
  REQUIRE(is_program_thread(), "the deleter of b%d ran on a thread of weir's", b->id);
  REQUIRE(b->deletions++ == 0 && b->references == 0, "the deleter of b%d ran early or twice",
          b->id);
  int device = b->place.device;
  if (!on_gpu(b->place)) {
    finish_gpu_use(b);
    if (!b->suspect) check_run(b, b->cells, b->outside, b->count);
    memset(b->outside, 0xEE, bytes_of(b, b->count));
  } else if (b->sharing == WEIR_SHARE_EXCLUSIVE) {
    gpu_copy(device, scribblers[device], b->outside, mailbox.start, bytes_of(b, b->count));
  }
}

static weir_stream *borrow_stream(const buffer *b) {
  weir_stream *stream;
  MUST(weir_stream_borrow(weir_cuda(b->place.device), stream_for(b), &stream));
  return stream;
}

static const char *const sharings[] = {"fenced", "with a home stream", "exclusive",
                                       "on the current stream"};

static weir_sharing draw_sharing(weir_place place, bool may_be_exclusive) {
  for (;;) {
    weir_sharing sharing = (weir_sharing)below(LENGTH(sharings));
    bool is_cpu = place.kind == WEIR_PLACE_CPU;
    bool is_ruled_out = sharing == WEIR_SHARE_FENCED ? world.never_fences && !is_cpu
                        : sharing == WEIR_SHARE_STREAM
                            ? is_cpu
                            : sharing == WEIR_SHARE_EXCLUSIVE && !may_be_exclusive;
    if (!is_ruled_out) return sharing;
  }
}

/* The caller releases the stream. */
static weir_share_options terms_for(const buffer *b, weir_sharing sharing, bool read_only) {
  weir_share_options options = {sizeof options, sharing, .read_only = read_only};
  if (sharing == WEIR_SHARE_STREAM || (sharing == WEIR_SHARE_EXCLUSIVE && on_gpu(b->place)))
    options.stream = borrow_stream(b);
  if (sharing != WEIR_SHARE_CURRENT_STREAM) return options;
  options.current_stream = current_stream;
  options.library = (void *)(intptr_t)(b->id % RAW_STREAMS);
  return options;
}

void step_wrap(void) {
  weir_place place = any_place();
  arena *from = &arenas[(int)place.kind + place.device];
  int64_t shape[] = {2 + below(2), world.scale / 3}, count = shape[0] * shape[1];
  size_t most = 2 * (size_t)count * sizeof(int64_t);
  if (!has_room(from, most) || !has_room(&mailbox, most)) return;
  buffer *b = model_allocate(place, world.dtypes[below(2)], count);
  b->outside = take(from, bytes_of(b, count));
  b->sharing = draw_sharing(place, true);
  tensor fresh = model_dense(b, shape[0], shape[1]);
  b->was_shared = b->sharing != WEIR_SHARE_EXCLUSIVE;
  fresh.read_only = chance(10);
  NOTE("wrap %s, %s", name(&fresh).text, sharings[b->sharing]);
  write_run(b, b->cells, b->outside, count, uses_gpu(b, b->was_shared && count <= MAX_RUN));

  weir_share_options options = terms_for(b, b->sharing, fresh.read_only);
  options.deleter = on_deletion;
  options.owner = b;
  MUST(weir_tensor_wrap(b->outside, b->dtype, 2, shape, NULL, place, &options, &fresh.handle));
  weir_stream_release(options.stream);
  if (b->sharing != WEIR_SHARE_EXCLUSIVE && chance(80))
    open_window((window){whole_of(&fresh), b->outside, .writable = true});
  put_in_slot(fresh);
}

static window draw_window(const tensor *base) {
  int64_t shape[2];
  draw_shape(base->buffer->count, shape);
  bool writable = !base->read_only && chance(60);
  return (window){view_of(base, shape, chance(50), false), .writable = writable};
}

static void open_if_granted(window fresh, weir_status status) {
  check_status(status, fresh.view.buffer->suspect);
  for (int64_t i = 0; i < numel(&fresh.view) && status == WEIR_OK; i++)
    REQUIRE(cell_at(&fresh.view, i)->state != FAILED, "a failed write was handed out");
  if (status == WEIR_OK)
    open_window(fresh);
  else
    drop(&fresh.view);
}

void step_map(void) {
  const tensor *base = any_tensor(false);
  if (!base || on_gpu(base->buffer->place)) return;
  window fresh = draw_window(base);
  NOTE("map %s to %s", name(&fresh.view).text, fresh.writable ? "write" : "read");
  void *data = NULL;
  finish_gpu_use(base->buffer); /* A map involves the host alone. */
  weir_status status =
      weir_tensor_map(fresh.view.handle, fresh.writable ? WEIR_MAP_WRITE : WEIR_MAP_READ, &data);
  fresh.data = data;
  fresh.mapped = true;
  open_if_granted(fresh, status);
}

void step_export(void) {
  const tensor *base = any_tensor(false);
  if (!base) return;
  window fresh = draw_window(base);
  weir_sharing sharing = draw_sharing(base->buffer->place, false);
  weir_share_options options = terms_for(base->buffer, sharing, !fresh.writable);
  base->buffer->was_shared = true;
  NOTE("export %s%s, %s", name(&fresh.view).text, fresh.writable ? "" : ", read-only",
       sharings[sharing]);
  weir_status status = weir_tensor_to_dlpack(fresh.view.handle, &options, &fresh.exported);
  weir_stream_release(options.stream);
  if (status == WEIR_OK) fresh.data = ((weir_dl_versioned *)fresh.exported)->dl_tensor.data;
  open_if_granted(fresh, status);
}

bool is_library_memory(const buffer *b) {
  return b->outside && b->sharing == WEIR_SHARE_CURRENT_STREAM && on_gpu(b->place);
}

/* The graph is thrown away, so the model stays as it is. */
void step_owner_capture(void) {
  const tensor *base = any_tensor(false), *other = any_tensor(true);
  if (!base || !other || !is_library_memory(base->buffer) || base->buffer == other->buffer ||
      world.is_beside_capture)
    return;
  const buffer *from = base->buffer, *to = other->buffer;
  int64_t shape[2];
  draw_shape(from->count < to->count ? from->count : to->count, shape);
  tensor src = view_of(base, shape, false, false), dst = view_of(other, shape, false, false);
  NOTE("copy %s to %s in its owner's capture", name(&src).text, name(&dst).text);
  gpu_capture_begin(from->place.device, stream_for(from));
  weir_status status = weir_tensor_copy_from(dst.handle, src.handle, to->place, NULL);
  bool can_join = is_library_memory(to) && stream_for(to) == stream_for(from);
  REQUIRE(status == (can_join ? WEIR_OK : WEIR_ERROR_STATE), "%s: %s", weir_status_name(status),
          weir_last_error());
  REQUIRE(gpu_capture_end(from->place.device, stream_for(from)),
          "the owner's capture was invalidated");
  drop(&src);
  drop(&dst);
}

void outside_finish_pinned_use(void) {
  for (buffer *b = model_buffers(); b; b = b->next) finish_gpu_use(b);
}

void run_beside_capture(int thread, void (*step)(void)) {
  outside_finish_pinned_use();
  NOTE("beside an outside capture:");
  for (int device = 0; device < world.gpus; device++) gpu_capture_begin(device, capturers[device]);
  world.is_beside_capture = true;
  run_on_thread(thread, step);
  world.is_beside_capture = false;
  for (int device = 0; device < world.gpus; device++)
    REQUIRE(gpu_capture_end(device, capturers[device]), "an outside capture was invalidated");
}

void outside_finish(void) {
  for (const reading *done = readings; done < readings + reading_count; done++) {
    NOTE("check what outside code read from b%d", done->source->id);
    check_run(done->source, done->expected, done->data, done->count);
  }
  reading_count = 0;
  for (const buffer *b = model_buffers(); b; b = b->next) {
    REQUIRE(!b->outside || b->deletions == 1, "the deleter of b%d never ran", b->id);
    if (b->outside && on_gpu(b->place))
      gpu_stream_synchronize(b->place.device, scribblers[b->place.device]);
  }
  mailbox.used = depot.used = 0;
  for (int i = 0; i < LENGTH(arenas); i++) arenas[i].used = 0;
}
