/* Capturing and replaying. */
#include "world.h"

static void add_references(const action *call, int change) {
  buffer *buffers[] = {call->dst.buffer, call->src.buffer, call->other.buffer};
  for (int i = 0; i < LENGTH(buffers); i++)
    if (buffers[i]) buffers[i]->references += change;
}

void graph_forget(graph *recorded) {
  for (int i = 0; i < recorded->count; i++) add_references(&recorded->actions[i], -1);
  weir_graph_release(recorded->handle);
  recorded->handle = NULL;
  recorded->count = 0;
}

/* Leaves out calls that may have nothing to do, for which a graph needn't keep the buffers. */
static bool suits(const action *call, const weir_context *ctx) {
  const tensor *dst = &call->dst, *src = &call->src;
  if (numel(dst) == 0) return false;
  if (call->verb != COPY) return weir_place_equal(dst->buffer->place, weir_context_place(ctx));
  return context_suits(ctx, dst->buffer->place, src->buffer->place) &&
         cell_at(dst, 0) != cell_at(src, 0);
}

static void record(graph *recorded, const action *call) {
  weir_place to = call->dst.buffer->place, from = call->src.buffer ? call->src.buffer->place : to;
  bool needs_host =
      to.kind == WEIR_PLACE_CPU || from.kind == WEIR_PLACE_CPU || (!on_gpu(to) && !on_gpu(from));
  bool may_relay = on_gpu(to) && on_gpu(from) && to.device != from.device;
  action_note("  ", call);
  weir_status status = action_issue(call);
  if (status == WEIR_ERROR_STATE && (needs_host || may_relay)) return;
  check_status(status, false);
  REQUIRE(!needs_host, "a copy in which the host takes part was captured");
  recorded->actions[recorded->count++] = *call;
  add_references(call, 1);
}

static bool may_be_fenced(const tensor *t) {
  return t->buffer && t->buffer->was_shared && t->buffer->place.kind != WEIR_PLACE_CPU;
}

/* Other contexts run at once. Only the capturing stream and shared device memory may be refused. */
static void work_beside_capture(const weir_context *capturing) {
  action call;
  if (!action_draw(chance(70) ? COPY : PASS, &call)) return;
  void *stream = weir_stream_handle(weir_context_stream(call.ctx));
  /* Work on a library's memory would join the capture if that is on the library's stream. */
  void *captured = weir_stream_handle(weir_context_stream(capturing));
  const buffer *target = call.dst.buffer;
  bool joins = target && is_library_memory(target) &&
               captured == raw_stream(target->place.device, target->id);
  if (!joins && call.ctx && stream != captured) {
    action_note("  meanwhile, ", &call);
    weir_status status = action_issue(&call);
    bool is_shared = may_be_fenced(&call.dst) || may_be_fenced(&call.src);
    if (status != WEIR_ERROR_STATE || !is_shared) {
      model_apply(&call);
      check_status(status, call.may_fail);
    }
  }
  action_drop(&call);
}

void step_capture(void) {
  outside_finish_pinned_use();
  static const verb verbs[] = {COPY, COPY, COPY, FILL, ADD, PASS};
  weir_place place = any_place();
  if (!on_gpu(place)) return;
  weir_context *ctx = any_context(place, place, true);
  int index = (int)below(GRAPHS);
  graph *recorded = &world.graphs[index];
  NOTE("g%d = a capture on %s", index, context_name(ctx).text);
  if (!ctx) MUST(weir_context_default(place, &ctx));
  graph_forget(recorded);
  MUST(weir_graph_begin(ctx));
  action call;
  for (int tries = 0; tries < 6 && recorded->count < GRAPH_ACTIONS; tries++) {
    if (!action_draw(verbs[below(LENGTH(verbs))], &call)) break;
    call.ctx = ctx;
    if (suits(&call, ctx)) record(recorded, &call);
    action_drop(&call);
    if (chance(15)) work_beside_capture(ctx);
    if (chance(5)) step_close();
    if (chance(3)) step_release();
  }
  MUST(weir_graph_end(ctx, &recorded->handle));
}

void step_replay(void) {
  int index = (int)below(GRAPHS);
  if (!world.graphs[index].handle) index = (index + 1) % GRAPHS;
  graph *recorded = &world.graphs[index];
  if (!recorded->handle) return;
  NOTE("replay g%d", index);
  bool may_fail = false;
  for (int i = 0; i < recorded->count; i++) {
    model_apply(&recorded->actions[i]);
    may_fail |= recorded->actions[i].may_fail;
  }
  check_status(weir_graph_replay(recorded->handle), may_fail);
}

void step_forget(void) {
  int index = (int)below(GRAPHS);
  if (world.graphs[index].handle) NOTE("release g%d", index);
  graph_forget(&world.graphs[index]);
}
