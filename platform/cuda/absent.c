/* The driver table of a build without the CUDA Toolkit. */
#include "base/base.h"
#include "driver.h"

static weir_status count(int *found) {
  *found = 0;
  return WEIR_FAIL(WEIR_ERROR_NO_DEVICE, "weir was built without CUDA, so it can use no GPU");
}

const weir_driver_table weir_driver = {.count = count};
