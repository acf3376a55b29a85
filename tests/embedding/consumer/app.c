/* An embedder's program, in C that is also C++. It uses the GPU too if there is one. */
#include <stdio.h>
#include <weir/weir.h>

static bool doubles_at(weir_place place) {
  const float values[] = {1, 2, 3};
  const int64_t count = 3;
  double doubled[] = {0, 0, 0};
  weir_tensor *tensor = NULL;
  weir_status status = weir_tensor_create(WEIR_BFLOAT16, &tensor);
  if (!status)
    status = weir_tensor_from_array(tensor, values, WEIR_FLOAT32, 1, &count, place, NULL);
  if (!status) status = weir_add(tensor, tensor, tensor, NULL);
  if (!status) status = weir_tensor_to_array(tensor, doubled, WEIR_FLOAT64, count, NULL);
  printf("weir %s at %s: %s\n", weir_version(), weir_place_name(place).text,
         status ? weir_last_error() : "ran");
  weir_tensor_release(tensor);
  return doubled[0] == 2 && doubled[1] == 4 && doubled[2] == 6;
}

int main(void) {
  return doubles_at(weir_cpu()) && (weir_device_count() == 0 || doubles_at(weir_cuda(0))) ? 0 : 1;
}
