/* A streaming MLP: batches are uploaded, computed and downloaded on three contexts, with no event
 * or wait written here. If the stages overlap, the whole takes as long as the slowest alone. */
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "measure/team.h"
#include "op_trial.h"

enum { BATCHES = 64, SLOTS = 3, CHECKED_COLUMNS = 64 };
enum { UPLOAD, COMPUTE, DOWNLOAD, STAGES };
enum { BOTH_COPIES = STAGES, EVERYTHING, PASSES };
#define EVERY_STAGE ((1U << STAGES) - 1)

/* output = relu(input * first) * second, in bfloat16. */
typedef struct mlp {
  op_trial *run;
  int64_t rows, width, hidden_width, out_width;
  operand *inputs[BATCHES], *outputs[BATCHES]; /* pinned */
  operand *arrived[SLOTS], *leaving[SLOTS];
  operand *first, *second, *hidden;
  void *results[BATCHES]; /* the bytes of `outputs`, during the check */
  atomic_bool wrong;
} mlp;

typedef struct pass {
  const mlp *model;
  unsigned stages; /* a bit for each that runs */
} pass;

static weir_status run_stage(const mlp *model, int stage, int batch) {
  weir_context *ctx = model->run->contexts[stage];
  weir_tensor *arrived = model->arrived[batch % SLOTS]->view;
  weir_tensor *leaving = model->leaving[batch % SLOTS]->view, *hidden = model->hidden->view;
  if (stage == UPLOAD)
    return weir_tensor_copy_from(arrived, model->inputs[batch]->view, weir_cuda(0), ctx);
  if (stage == DOWNLOAD)
    return weir_tensor_copy_from(model->outputs[batch]->view, leaving, weir_pinned(), ctx);
  TRY(weir_matmul(hidden, arrived, model->first->view, 0, ctx));
  TRY(weir_relu(hidden, hidden, ctx));
  return weir_matmul(leaving, hidden, model->second->view, 0, ctx);
}

static weir_status issue(void *state) {
  const pass *chosen = state;
  for (int batch = 0; batch < BATCHES; batch++)
    for (int stage = 0; stage < STAGES; stage++)
      if (chosen->stages >> stage & 1) TRY(run_stage(chosen->model, stage, batch));
  return WEIR_OK;
}

static weir_status finish(void *state) { return op_trial_finish(((pass *)state)->model->run); }

/* Times each stage alone, both copies at once, and then everything. */
static weir_status time_stages(const mlp *model, sampling how, timing *out) {
  static const unsigned stages[PASSES] = {1U << UPLOAD, 1U << COMPUTE, 1U << DOWNLOAD,
                                          1U << UPLOAD | 1U << DOWNLOAD, EVERY_STAGE};
  pass passes[PASSES];
  contender contenders[PASSES];
  for (int i = 0; i < PASSES; i++) {
    passes[i] = (pass){model, stages[i]};
    contenders[i] = (contender){NULL, issue, finish, &passes[i]};
  }
  return measure(contenders, PASSES, how, out);
}

static weir_status add_batch(mlp *model, weir_place place, int64_t width, bool random,
                             operand **out) {
  return op_trial_add(model->run, place, WEIR_BFLOAT16, model->rows, width, random, out);
}

static weir_status add_layers(mlp *model, int64_t hidden_width) {
  const weir_place gpu = weir_cuda(0);
  op_trial *run = model->run;
  model->hidden_width = hidden_width;
  TRY(op_trial_add(run, gpu, WEIR_BFLOAT16, model->width, hidden_width, true, &model->first));
  TRY(op_trial_add(run, gpu, WEIR_BFLOAT16, hidden_width, model->out_width, true, &model->second));
  return op_trial_add(run, gpu, WEIR_BFLOAT16, model->rows, hidden_width, false, &model->hidden);
}

/* Sizes the hidden layer so that, on this GPU, computing takes about as long as copying. */
static weir_status balance(mlp *model) {
  const int64_t unit = larger(model->width / 8, 1);
  timing times[PASSES];
  TRY(add_layers(model, 2 * model->width));
  TRY(time_stages(model, (sampling){.at_least = 3}, times));
  double scale = fmin(fmax(times[UPLOAD].ms, times[DOWNLOAD].ms) / times[COMPUTE].ms, 16);
  int64_t units = llround((double)model->hidden_width * scale / (double)unit);
  return add_layers(model, larger(units, 1) * unit);
}

/* Recomputes part of one row of a batch in float64. */
static bool batch_matches(const mlp *model, int64_t batch, double *hidden) {
  const values input = op_trial_values(model->run, model->inputs[batch]);
  const values first = op_trial_values(model->run, model->first);
  const values second = op_trial_values(model->run, model->second);
  const int64_t width = model->width, row = (model->rows - 1) * batch / (BATCHES - 1);
  for (int64_t k = 0; k < width; k++) {
    double x = values_at(input, row * width + k);
    for (int64_t j = 0; j < model->hidden_width; j++)
      hidden[j] += x * values_at(first, k * model->hidden_width + j);
  }
  for (int64_t column = 0; column < model->out_width;
       column += larger(model->out_width / CHECKED_COLUMNS, 1)) {
    double sum = 0, magnitude = 0;
    for (int64_t j = 0; j < model->hidden_width; j++) {
      double term = fmax(hidden[j], 0) * values_at(second, j * model->out_width + column);
      sum += term;
      magnitude += fabs(term);
    }
    double got = values_read(model->results[batch], WEIR_BFLOAT16, row * model->out_width + column);
    /* Both the hidden layer and the output are rounded to 8 bits. */
    if (!(fabs(got - sum) <= 0x1p-8 * (magnitude + fabs(sum)))) return false;
  }
  return true;
}

static void check_batches(void *state, int64_t begin, int64_t end) {
  mlp *model = state;
  for (int64_t batch = begin; batch < end; batch++) {
    double *hidden = allocate((size_t)model->hidden_width, sizeof *hidden);
    if (!batch_matches(model, batch, hidden)) atomic_store(&model->wrong, true);
    free(hidden);
  }
}

/* Nothing waits between the stream of batches and the maps that read its results. */
static weir_status verify(mlp *model) {
  for (int i = 0; i < BATCHES; i++) TRY(operand_poison(model->outputs[i]));
  TRY(issue(&(pass){model, EVERY_STAGE}));
  for (int i = 0; i < BATCHES; i++) TRY(operand_open(model->outputs[i], true, &model->results[i]));
  team_for(BATCHES, 1, check_batches, model);
  for (int i = 0; i < BATCHES; i++) TRY(operand_close(model->outputs[i], false));
  model->run->row->verified = !atomic_load(&model->wrong);
  return WEIR_OK;
}

static weir_status time_mlp(op_trial *run, int narrowing) {
  mlp model = {.run = run, .width = 8};
  while (16 * model.width * model.width * BATCHES <= run->bytes) model.width *= 2;
  model.rows = 2 * model.width; /* 4096 by 2048, when all batches make 1 GiB */
  model.out_width = model.width / narrowing;
  for (int i = 0; i < BATCHES; i++) {
    TRY(add_batch(&model, weir_pinned(), model.width, true, &model.inputs[i]));
    TRY(add_batch(&model, weir_pinned(), model.out_width, false, &model.outputs[i]));
  }
  for (int i = 0; i < SLOTS; i++) {
    TRY(add_batch(&model, weir_cuda(0), model.width, false, &model.arrived[i]));
    TRY(add_batch(&model, weir_cuda(0), model.out_width, false, &model.leaving[i]));
  }
  TRY(balance(&model));

  timing times[PASSES];
  TRY(time_stages(&model, run->how, times));
  result *row = run->row;
  row->weir = times[EVERYTHING];
  for (int stage = 0; stage < STAGES; stage++)
    if (times[stage].ms > row->floor.ms) row->floor = times[stage];
  row->floor_name = label_of("slowest stage alone, through weir");
  row->note =
      label_of("alone: up %.1f, compute %.1f, down %.1f; both copies %.1f ms", times[UPLOAD].ms,
               times[COMPUTE].ms, times[DOWNLOAD].ms, times[BOTH_COPIES].ms);
  row->bytes = BATCHES * operand_bytes(model.inputs[0]);
  return verify(&model);
}

/* As much comes back as goes up, so this also measures how well the link runs both ways at once. */
weir_status time_streaming_mlp(op_trial *run) { return time_mlp(run, 1); }

/* An eighth comes back, as from a classifier. */
weir_status time_streaming_classifier(op_trial *run) { return time_mlp(run, 8); }
