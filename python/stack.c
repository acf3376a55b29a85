/* weir.stack, which copies a list of arrays to the positions of a tensor's first axis. */
#include "operands.h"

#include <string.h>

static bool check_out(weir_tensor *out, Py_ssize_t count) {
  if (weir_tensor_rank(out) == 0)
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "`out` must have storage, and an axis"));
  if (weir_tensor_is_indexed(out))
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "`out` can't be an indexed view: stack into a "
                                                   "plain tensor, and copy it to the view"));
  if (weir_tensor_shape(out)[0] != count)
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "there are %zd arrays, but `out` takes %lld",
                               count, (long long)weir_tensor_shape(out)[0]));
  /* The batch checks each position alone, and so wouldn't notice that two of them overlap. */
  weir_copy_explanation how = {.size = sizeof how};
  return succeeded(
      WITHOUT_GIL(weir_tensor_copy_explain(out, out, weir_tensor_place(out), NULL, &how)));
}

static bool check_shape(const weir_tensor *out, const weir_tensor *array) {
  int rank = weir_tensor_rank(out) - 1;
  const int64_t *shape = weir_tensor_shape(out) + 1;
  if (rank == weir_tensor_rank(array) &&
      memcmp(shape, weir_tensor_shape(array), (size_t)rank * sizeof *shape) == 0)
    return true;
  PyObject *has = axes_to_tuple(weir_tensor_rank(array), weir_tensor_shape(array));
  PyObject *wanted = has ? axes_to_tuple(rank, shape) : NULL;
  PyObject *text =
      wanted ? PyUnicode_FromFormat("its shape is %R, but `out` takes %R", has, wanted) : NULL;
  const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
  if (message) succeeded(weir_fail(WEIR_ERROR_INVALID, "%s", message));
  Py_XDECREF(text);
  Py_XDECREF(wanted);
  Py_XDECREF(has);
  return false;
}

static bool make_pair(const weir_tensor *out, Py_ssize_t index, const weir_tensor *array,
                      weir_copy_pair *pair) {
  const int64_t *strides = weir_tensor_strides(out);
  int64_t offset = weir_tensor_numel(out) > 0 ? index * strides[0] : 0;
  *pair = (weir_copy_pair){NULL, array, weir_tensor_place(out)};
  return (check_shape(out, array) && succeeded(weir_tensor_as_strided(
                                         out, weir_tensor_rank(out) - 1, weir_tensor_shape(out) + 1,
                                         strides + 1, offset, &pair->dst))) ||
         blame_pair(index);
}

/* The first operand is `out`, and the rest are the arrays. */
static bool copy_all(const operands *set) {
  weir_tensor *out = set->items[0].handle;
  Py_ssize_t count = set->count - 1, made = 0;
  if (!check_out(out, count)) return false;
  weir_copy_pair *pairs = PyMem_New(weir_copy_pair, (size_t)count);
  if (!pairs) return PyErr_NoMemory() != NULL;
  while (made < count && make_pair(out, made, set->items[made + 1].handle, &pairs[made])) made++;
  bool ok = made == count &&
            succeeded(WITHOUT_GIL(weir_tensor_copy_many(pairs, (size_t)count, set->ctx)));
  while (made > 0) weir_tensor_release(pairs[--made].dst);
  PyMem_Free(pairs);
  return ok;
}

static bool stack_arrays(PyObject *out, PyObject *arrays, weir_context *ctx) {
  operands set;
  Py_ssize_t count = PyTuple_Size(arrays);
  bool ok = operands_start(&set, count + 1, ctx) && operands_add(&set, out, OPERAND_WRITTEN);
  for (Py_ssize_t i = 0; ok && i < count; i++)
    ok = operands_add(&set, PyTuple_GetItem(arrays, i), OPERAND_READ) || blame_pair(i);
  ok = ok && reservation_await(&set.use) && operands_take(&set) && copy_all(&set);
  if (!ok) rename_pair("arrays");
  return operands_finish(&set, ok);
}

PyObject *stack(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                PyObject *keywords) {
  static const signature form = {"stack", 2, 3, {"out", "arrays", "ctx"}};
  PyObject *given[MAX_PARAMETERS];
  weir_context *ctx = NULL;
  if (!match_arguments(&form, args, count, keywords, given) ||
      (given[2] && !read_context(given[2], &ctx)))
    return NULL;
  PyObject *arrays = as_batch(given[1]);
  bool ok = arrays && stack_arrays(given[0], arrays, ctx);
  Py_XDECREF(arrays);
  return ok ? Py_NewRef(given[0]) : NULL;
}
