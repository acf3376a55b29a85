/* Programs that were compiled against version 0.1 pass its struct sizes, which must keep working.
 */
#include <string.h>

#include "check.h"

TestSuite(released_sizes, .timeout = TIMEOUT);

enum { SHARE_OPTIONS = 40, OP = 48, MEMORY_STATS = 48, EXPLANATION = 48 };

/* Gives a struct that is zero up to its stated size, and holds garbage after that. */
static void *sized(size_t size) {
  static size_t words[64];
  memset(words, 0xff, sizeof words);
  memset(words, 0, size);
  words[0] = size;
  return words;
}

static weir_status do_nothing(const weir_op_call *call) {
  return call ? WEIR_OK : WEIR_ERROR_KERNEL;
}

Test(released_sizes, are_accepted) {
  char byte = 0;
  weir_tensor *tensor = NULL;
  OK(weir_tensor_wrap(&byte, WEIR_UINT8, SHAPE(1), NULL, weir_cpu(), sized(SHARE_OPTIONS),
                      &tensor));
  OK(weir_memory_get_stats(weir_cpu(), sized(MEMORY_STATS)));
  OK(weir_tensor_copy_explain(tensor, tensor, weir_cpu(), NULL, sized(EXPLANATION)));
  weir_op *op = sized(OP);
  op->name = "nothing";
  op->cpu = do_nothing;
  OK(weir_op_run(NULL, op, NULL, NULL, NULL));
  OK(weir_device_synchronize(weir_cpu()));
  FAILS(weir_memory_get_stats(weir_cpu(), sized(MEMORY_STATS - 8)), WEIR_ERROR_INVALID, "size");
  RELEASE(tensor);
}
