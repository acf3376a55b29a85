/* The calls that allocate a Tensor or copy into one. */
#include "operands.h"

#include <string.h>

#include "producer.h"

/* What a copy is given beside its tensors. */
typedef struct copy_terms {
  optional_place place;
  weir_context *ctx;
  bool dsts_are_new; /* `place` then applies only to those without storage. */
} copy_terms;

static bool is_replaced(const operand *item) { return item->tensor && item->tensor->replacer; }

/* Tells where a tensor will be once the earlier pairs of the batch are done. */
static optional_place eventual_place(const operand *item) {
  if (is_replaced(item)) return (optional_place){true, item->tensor->new_place};
  return (optional_place){weir_tensor_has_storage(item->handle), weir_tensor_place(item->handle)};
}

static weir_copy_pair make_pair(const operand *dst, const operand *src, const copy_terms *terms) {
  optional_place to = eventual_place(dst);
  if (terms->place.given && !(terms->dsts_are_new && to.given)) to = terms->place;
  if (!to.given) to.place = terms->ctx ? weir_context_place(terms->ctx) : eventual_place(src).place;
  return (weir_copy_pair){dst->handle, src->handle, to.place};
}

static bool is_in_place(const weir_copy_pair *pair) {
  int rank = weir_tensor_rank(pair->dst);
  return weir_tensor_has_storage(pair->dst) &&
         weir_place_equal(weir_tensor_place(pair->dst), pair->place) &&
         rank == weir_tensor_rank(pair->src) &&
         memcmp(weir_tensor_shape(pair->dst), weir_tensor_shape(pair->src),
                (size_t)rank * sizeof(int64_t)) == 0;
}

/* Reserves operands that alternate between dst and src, and fills in their pairs. */
static bool begin_copies(operands *set, const copy_terms *terms, weir_copy_pair *pairs) {
  if (!reservation_await(&set->use)) return false;
  for (Py_ssize_t i = 0; i < set->count / 2; i++) {
    const operand *dst = &set->items[2 * i], *src = dst + 1;
    pairs[i] = make_pair(dst, src, terms);
    if (dst->tensor && (is_replaced(dst) || is_replaced(src) || !is_in_place(&pairs[i])))
      reservation_replace(&set->use, dst->tensor, pairs[i].place);
  }
  return operands_take(set);
}

static bool copy_one(PyObject *dst, PyObject *src, const copy_terms *terms) {
  operands set;
  weir_copy_pair pair = {.dst = NULL};
  return operands_finish(
      &set, operands_start(&set, 2, terms->ctx) && operands_add(&set, dst, OPERAND_WRITTEN) &&
                operands_add(&set, src, OPERAND_READ) && begin_copies(&set, terms, &pair) &&
                succeeded(WITHOUT_GIL(
                    weir_tensor_copy_from(pair.dst, pair.src, pair.place, terms->ctx))));
}

static bool read_terms(PyObject *place, PyObject *ctx, copy_terms *terms) {
  *terms = (copy_terms){.ctx = NULL};
  return (!place || read_optional_place(place, &terms->place)) &&
         (!ctx || read_context(ctx, &terms->ctx));
}

PyObject *tensor_copy_from(PyObject *self, PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
  static const signature form = {"copy_from", 1, 3, {"src", "place", "ctx"}};
  PyObject *given[MAX_PARAMETERS];
  copy_terms terms;
  bool ok = match_arguments(&form, args, count, keywords, given) &&
            read_terms(given[1], given[2], &terms) && copy_one(self, given[0], &terms);
  return ok ? Py_NewRef(self) : NULL;
}

int tensor_assign(PyObject *self, PyObject *key, PyObject *value) {
  if (!value) {
    PyErr_SetString(PyExc_TypeError, "a tensor's elements can't be deleted");
    return -1;
  }
  PyObject *view = tensor_subscript(self, key);
  bool ok = view && copy_one(view, value, &(copy_terms){.ctx = NULL});
  Py_XDECREF(view);
  return ok ? 0 : -1;
}

static PyObject *explain(const weir_copy_pair *pair, weir_context *ctx) {
  weir_copy_explanation how = {.size = sizeof how};
  if (!succeeded(
          WITHOUT_GIL(weir_tensor_copy_explain(pair->dst, pair->src, pair->place, ctx, &how))))
    return NULL;
  return Py_BuildValue("{sssssLsLsOsO}", "route", how.route, "engine", how.engine, "link_bytes",
                       (long long)how.link_bytes, "temporary_bytes", (long long)how.temporary_bytes,
                       "allocates", how.allocates ? Py_True : Py_False, "blocks",
                       how.blocks ? Py_True : Py_False);
}

PyObject *tensor_explain_copy(PyObject *self, PyObject *const *args, Py_ssize_t count,
                              PyObject *keywords) {
  static const signature form = {"explain_copy", 1, 3, {"src", "place", "ctx"}};
  PyObject *given[MAX_PARAMETERS], *result = NULL;
  copy_terms terms;
  if (!match_arguments(&form, args, count, keywords, given) ||
      !read_terms(given[1], given[2], &terms))
    return NULL;
  operands set;
  if (operands_start(&set, 2, terms.ctx) && operands_add(&set, self, OPERAND_READ) &&
      (!torch_tensor_of(self) || torch_check_write(torch_tensor_of(self))) &&
      operands_add(&set, given[0], OPERAND_READ) && reservation_await(&set.use)) {
    weir_copy_pair pair = make_pair(&set.items[0], &set.items[1], &terms);
    if (operands_take(&set)) result = explain(&pair, terms.ctx);
  }
  operands_finish(&set, result != NULL);
  return result;
}

static bool add_pairs(operands *set, PyObject *dsts, PyObject *srcs, bool dsts_are_new) {
  Py_ssize_t count = PyTuple_Size(dsts);
  operand_role dst_role = dsts_are_new ? OPERAND_NEW : OPERAND_WRITTEN;
  operand_role src_role = OPERAND_READ;
  for (Py_ssize_t i = 0; i < count; i++) {
    if (!operands_add(set, PyTuple_GetItem(dsts, i), dst_role) ||
        !operands_add(set, PyTuple_GetItem(srcs, i), src_role))
      return blame_pair(i);
    /* Only a destination that has storage, and keeps it, can lie in a later source's memory. */
    const operand *dst = &set->items[2 * i];
    if (!dsts_are_new && !is_replaced(dst) && weir_tensor_has_storage(dst->handle))
      src_role = OPERAND_READ_LATER;
  }
  return true;
}

static bool copy_batch(PyObject *dsts, PyObject *srcs, const copy_terms *terms) {
  Py_ssize_t count = PyTuple_Size(dsts);
  if (count != PyTuple_Size(srcs))
    return succeeded(weir_fail(WEIR_ERROR_INVALID, "there are %zd destinations but %zd sources",
                               count, PyTuple_Size(srcs)));
  weir_copy_pair *pairs = PyMem_New(weir_copy_pair, (size_t)count);
  if (!pairs) return PyErr_NoMemory() != NULL;
  operands set;
  bool ok = operands_start(&set, 2 * count, terms->ctx) &&
            add_pairs(&set, dsts, srcs, terms->dsts_are_new) && begin_copies(&set, terms, pairs) &&
            succeeded(WITHOUT_GIL(weir_tensor_copy_many(pairs, (size_t)count, terms->ctx)));
  PyMem_Free(pairs);
  return operands_finish(&set, ok);
}

static PyObject *copy_lists(PyObject *const given[MAX_PARAMETERS], bool dsts_are_new) {
  copy_terms terms;
  if (!read_terms(given[3], given[2], &terms)) return NULL;
  terms.dsts_are_new = dsts_are_new;
  PyObject *dsts = as_batch(given[0]), *srcs = dsts ? as_batch(given[1]) : NULL;
  bool ok = srcs && copy_batch(dsts, srcs, &terms);
  Py_XDECREF(dsts);
  Py_XDECREF(srcs);
  return none_if(ok);
}

static PyObject *copy_many(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                           PyObject *keywords) {
  static const signature form = {"copy_many", 2, 3, {"dsts", "srcs", "ctx", "place"}};
  PyObject *given[MAX_PARAMETERS];
  return match_arguments(&form, args, count, keywords, given) ? copy_lists(given, false) : NULL;
}

static PyObject *copy_to_new(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                             PyObject *keywords) {
  static const signature form = {"_copy_to_new", 4, 4, {"dsts", "srcs", "ctx", "place"}};
  PyObject *given[MAX_PARAMETERS];
  return match_arguments(&form, args, count, keywords, given) ? copy_lists(given, true) : NULL;
}

static PyObject *empty(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count,
                       PyObject *keywords) {
  static const signature form = {"empty", 1, 3, {"shape", "dtype", "place"}};
  PyObject *given[MAX_PARAMETERS];
  int_list shape;
  weir_dtype dtype = WEIR_FLOAT32;
  weir_place place = weir_cpu();
  weir_tensor *handle;
  if (!match_arguments(&form, args, count, keywords, given) || !read_ints(given[0], &shape) ||
      (given[1] && !read_dtype(given[1], &dtype)) || (given[2] && !read_place(given[2], &place)) ||
      !succeeded(WITHOUT_GIL(weir_tensor_empty(dtype, shape.count, shape.values, place, &handle))))
    return NULL;
  return tensor_adopt(handle, NULL);
}

PyMethodDef copy_functions[] = {
    FAST_CALL("empty", empty,
              "empty(shape, dtype='float32', place='cpu')\n--\n\n"
              "Allocate a contiguous tensor with undefined contents."),
    FAST_CALL("copy_many", copy_many,
              "copy_many(dsts, srcs, ctx=None, *, place=None)\n--\n\n"
              "Give what dst.copy_from(src, place, ctx) on each pair in order would give, in\n"
              "few transfers. Both lists take Tensors and DLPack producers. One bad pair\n"
              "refuses the batch before anything is written."),
    FAST_CALL("_copy_to_new", copy_to_new,
              "_copy_to_new(dsts, srcs, ctx, place)\n--\n\n"
              "copy_many for destinations that have just been made, and that nobody else has."),
    FAST_CALL("stack", stack,
              "stack(out, arrays, ctx=None)\n--\n\n"
              "Copy each arrays[i] to out[i], converting it, in one batch. Returns `out`, which\n"
              "may be a view in any layout. One bad array refuses the batch before anything is\n"
              "written."),
    {0},
};
