/* Streams batches through y = relu(x w1 + b1) w2. Usage: streaming_mlp [cuda:N | cpu]
 * Uploads, arithmetic and downloads each have a context, so the three overlap. There is no event
 * and no wait: weir orders each buffer's uses, and that alone makes the double buffering safe. */
#include "example.h"

enum { BATCHES = 8, ROWS = 256, INPUTS = 128, HIDDEN = 256, OUTPUTS = 32, SLOTS = 2 };
enum { UPLOAD, COMPUTE, DOWNLOAD, STAGES };

static float x[BATCHES * ROWS][INPUTS], w1[INPUTS][HIDDEN], b1[HIDDEN], w2[HIDDEN][OUTPUTS];

static weir_tensor *empty(int64_t rows, int64_t columns, weir_place place) {
  weir_tensor *tensor;
  check(weir_tensor_empty(WEIR_FLOAT32, 2, (int64_t[]){rows, columns}, place, &tensor));
  return tensor;
}

/* Fills `array` and a new tensor with small whole numbers, whose float32 sums are exact. */
static weir_tensor *random_matrix(void *array, int64_t rows, int64_t columns, weir_place place) {
  static uint32_t state = 1;
  for (int64_t i = 0; i < rows * columns; i++) {
    state = state * 1664525 + 1013904223;
    ((float *)array)[i] = (float)((state >> 16) % 7) - 3;
  }
  weir_tensor *tensor = empty(rows, columns, place);
  check(weir_tensor_from_array(tensor, array, WEIR_FLOAT32, 2, weir_tensor_shape(tensor), place,
                               NULL));
  return tensor;
}

static weir_tensor *batch_of(const weir_tensor *all, int64_t batch) {
  weir_tensor *view;
  check(weir_tensor_slice(all, 0, batch * ROWS, (batch + 1) * ROWS, 1, &view));
  return view;
}

static int count_wrong(const float *input, const float *output) {
  double expected[OUTPUTS] = {0};
  for (int h = 0; h < HIDDEN; h++) {
    double hidden = b1[h];
    for (int i = 0; i < INPUTS; i++) hidden += (double)input[i] * w1[i][h];
    for (int o = 0; hidden > 0 && o < OUTPUTS; o++) expected[o] += hidden * w2[h][o];
  }
  int wrong = 0;
  for (int o = 0; o < OUTPUTS; o++) wrong += output[o] != expected[o];
  return wrong;
}

int main(int argc, char **argv) {
  weir_place device = need_place(argc > 1 ? argv[1] : "cuda");
  weir_place host = device.kind == WEIR_PLACE_CUDA ? weir_pinned() : weir_cpu();
  weir_context *ctx[STAGES];
  for (int i = 0; i < STAGES; i++) check(weir_context_create(device, &ctx[i]));
  weir_tensor *inputs = random_matrix(x, BATCHES * ROWS, INPUTS, host);
  weir_tensor *outputs = empty(BATCHES * ROWS, OUTPUTS, host);
  weir_tensor *first = random_matrix(w1, INPUTS, HIDDEN, device);
  weir_tensor *bias = random_matrix(b1, 1, HIDDEN, device);
  weir_tensor *second = random_matrix(w2, HIDDEN, OUTPUTS, device);
  weir_tensor *hidden = empty(ROWS, HIDDEN, device);
  weir_tensor *in[SLOTS] = {empty(ROWS, INPUTS, device), empty(ROWS, INPUTS, device)};
  weir_tensor *out[SLOTS] = {empty(ROWS, OUTPUTS, device), empty(ROWS, OUTPUTS, device)};

  for (int batch = 0; batch < BATCHES; batch++) {
    int slot = batch % SLOTS;
    weir_tensor *source = batch_of(inputs, batch), *result = batch_of(outputs, batch);
    check(weir_tensor_copy_from(in[slot], source, device, ctx[UPLOAD]));
    check(weir_matmul(hidden, in[slot], first, 0, ctx[COMPUTE]));
    check(weir_add(hidden, hidden, bias, ctx[COMPUTE]));
    check(weir_relu(hidden, hidden, ctx[COMPUTE]));
    check(weir_matmul(out[slot], hidden, second, 0, ctx[COMPUTE]));
    check(weir_tensor_copy_from(result, out[slot], host, ctx[DOWNLOAD]));
    weir_tensor_release(source);
    weir_tensor_release(result);
  }

  void *y;
  check(weir_tensor_map(outputs, WEIR_MAP_READ, &y));
  int wrong = 0;
  for (int row = 0; row < BATCHES * ROWS; row++)
    wrong += count_wrong(x[row], (const float *)y + row * OUTPUTS);
  printf("%d batches on %s: %d values wrong\n", BATCHES, weir_place_name(device).text, wrong);

  weir_tensor *all[] = {inputs, outputs, first, bias, second, hidden, in[0], in[1], out[0], out[1]};
  for (size_t i = 0; i < sizeof all / sizeof all[0]; i++) weir_tensor_release(all[i]);
  for (int i = 0; i < STAGES; i++) weir_context_release(ctx[i]);
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
