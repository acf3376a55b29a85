/* The functions that run the built-in ops. */
#include "operands.h"

enum { MAX_TENSORS = 3 };

typedef struct number {
  weir_dtype dtype; /* This is WEIR_DTYPE_NONE where there is no number. */
  union {
    int64_t integer;
    uint64_t natural;
    double real;
  } value;
} number;

static bool read_unsigned(PyObject *given, number *out) {
  PyObject *index = PyNumber_Index(given);
  out->dtype = WEIR_UINT64;
  out->value.natural = index ? PyLong_AsUnsignedLongLong(index) : 0;
  Py_XDECREF(index);
  bool fits = !PyErr_Occurred();
  PyErr_Clear();
  return fits;
}

/* An integer stays one, since a double can't hold every int64. */
static bool read_number(PyObject *given, number *out) {
  int overflow = !PyIndex_Check(given);
  out->value.integer = overflow ? 0 : PyLong_AsLongLongAndOverflow(given, &overflow);
  if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear(); /* An array has __index__ whatever its dtype. */
    overflow = true;
  }
  if (overflow > 0 && PyIndex_Check(given) && read_unsigned(given, out)) return true;
  if (overflow) out->value.real = PyFloat_AsDouble(given);
  out->dtype = overflow ? WEIR_FLOAT64 : WEIR_INT64;
  return !PyErr_Occurred();
}

/* One call's arguments. The output comes first among its tensors. */
typedef struct op_call {
  PyObject *given[MAX_TENSORS];
  weir_tensor *tensors[MAX_TENSORS];
  weir_context *ctx;
  int tf32;
  int axis_count;
  const int *axes;
  number numbers[MAX_TENSORS]; /* Each stands for the operand of its index, which isn't given. */
} op_call;

static PyObject *run(op_call *call, weir_status (*op)(const op_call *)) {
  operands set;
  bool ok = operands_start(&set, MAX_TENSORS, call->ctx);
  for (int i = 0; ok && i < MAX_TENSORS; i++) {
    if (!call->given[i]) continue;
    ok = operands_add(&set, call->given[i], i == 0 ? OPERAND_WRITTEN : OPERAND_READ);
    if (ok) call->tensors[i] = set.items[set.count - 1].handle;
  }
  ok = ok && reservation_await(&set.use) && operands_take(&set) && succeeded(WITHOUT_GIL(op(call)));
  return none_if(operands_finish(&set, ok));
}

static weir_status call_fill(const op_call *call) {
  const number *value = &call->numbers[1];
  return weir_fill(call->tensors[0], &value->value, value->dtype, call->ctx);
}

/* Makes a tensor of one element, in the output's dtype and at its place. */
static weir_status number_to_tensor(const op_call *call, const number *given, weir_tensor **out) {
  weir_dtype dtype = weir_tensor_dtype(call->tensors[0]);
  weir_place place = weir_tensor_place(call->tensors[0]);
  if (!weir_tensor_has_storage(call->tensors[0]))
    return weir_fail(WEIR_ERROR_INVALID, "`out` has no storage yet");
  int64_t limit = dtype == WEIR_INT32 ? INT32_MAX : INT64_MAX;
  if ((dtype == WEIR_INT32 || dtype == WEIR_INT64) &&
      (given->dtype != WEIR_INT64 || given->value.integer > limit ||
       given->value.integer < -limit - 1))
    return weir_fail(WEIR_ERROR_INVALID, "the number is not an integer that %s can hold",
                     weir_dtype_name(dtype));
  weir_status status =
      weir_tensor_empty(dtype, 0, NULL, place.kind == WEIR_PLACE_CUDA ? place : weir_cpu(), out);
  return status == WEIR_OK ? weir_fill(*out, &given->value, given->dtype, call->ctx) : status;
}

typedef weir_status (*binary_op)(weir_tensor *, const weir_tensor *, const weir_tensor *,
                                 weir_context *);

static weir_status call_binary(const op_call *call, binary_op op) {
  weir_tensor *made[MAX_TENSORS] = {NULL};
  weir_status status = WEIR_OK;
  for (int i = 1; i < MAX_TENSORS && status == WEIR_OK; i++)
    if (!call->given[i]) status = number_to_tensor(call, &call->numbers[i], &made[i]);
  if (status == WEIR_OK)
    status = op(call->tensors[0], made[1] ? made[1] : call->tensors[1],
                made[2] ? made[2] : call->tensors[2], call->ctx);
  for (int i = 1; i < MAX_TENSORS; i++) weir_tensor_release(made[i]);
  return status;
}

static weir_status call_add(const op_call *call) { return call_binary(call, weir_add); }
static weir_status call_mul(const op_call *call) { return call_binary(call, weir_mul); }

static weir_status call_relu(const op_call *call) {
  return weir_relu(call->tensors[0], call->tensors[1], call->ctx);
}

static weir_status call_sum(const op_call *call) {
  return weir_sum(call->tensors[0], call->tensors[1], call->axis_count, call->axes, call->ctx);
}

static weir_status call_matmul(const op_call *call) {
  return weir_matmul(call->tensors[0], call->tensors[1], call->tensors[2],
                     call->tf32 ? WEIR_MATMUL_TF32 : 0, call->ctx);
}

static PyObject *op_fill(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"out", "value", "ctx", NULL};
  op_call call = {.ctx = NULL};
  PyObject *value;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|O&:fill", names, &call.given[0], &value,
                                   read_context, &call.ctx) ||
      !read_number(value, &call.numbers[1]))
    return NULL;
  return run(&call, call_fill);
}

static PyObject *run_binary(PyObject *args, PyObject *keywords, const char *format,
                            weir_status (*op)(const op_call *)) {
  static char *names[] = {"out", "a", "b", "ctx", NULL};
  op_call call = {.ctx = NULL};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, format, names, &call.given[0], &call.given[1],
                                   &call.given[2], read_context, &call.ctx))
    return NULL;
  for (int i = 1; i < MAX_TENSORS; i++) {
    PyObject *given = call.given[i];
    if (!PyNumber_Check(given) || PyObject_HasAttrString(given, "__dlpack__")) continue;
    if (!read_number(given, &call.numbers[i])) return NULL;
    call.given[i] = NULL;
  }
  return run(&call, op);
}

static PyObject *op_add(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  return run_binary(args, keywords, "OOO|O&:add", call_add);
}

static PyObject *op_mul(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  return run_binary(args, keywords, "OOO|O&:mul", call_mul);
}

static PyObject *op_relu(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"out", "a", "ctx", NULL};
  op_call call = {.ctx = NULL};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|O&:relu", names, &call.given[0],
                                   &call.given[1], read_context, &call.ctx))
    return NULL;
  return run(&call, call_relu);
}

static PyObject *op_sum(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"out", "a", "axes", "ctx", NULL};
  op_call call = {.ctx = NULL};
  PyObject *given = Py_None;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO|OO&:sum", names, &call.given[0],
                                   &call.given[1], &given, read_context, &call.ctx))
    return NULL;
  int_list list;
  int axes[WEIR_MAX_RANK];
  if (Py_IS_TYPE(given, context_type) && !call.ctx) { /* sum(out, a, ctx), like the other ops */
    call.ctx = ((context_object *)given)->handle;
  } else if (given != Py_None) {
    if (!read_ints(given, &list) || !read_axes(&list, axes)) return NULL;
    call.axis_count = list.count;
    call.axes = axes;
  }
  return run(&call, call_sum);
}

static PyObject *op_matmul(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  static char *names[] = {"out", "a", "b", "ctx", "tf32", NULL};
  op_call call = {.ctx = NULL};
  if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOO|O&$p:matmul", names, &call.given[0],
                                   &call.given[1], &call.given[2], read_context, &call.ctx,
                                   &call.tf32))
    return NULL;
  return run(&call, call_matmul);
}

PyMethodDef op_functions[] = {
    WITH_KEYWORDS("fill", op_fill,
                  "fill(out, value, ctx=None)\n--\n\n"
                  "Set every element to a number, converted as a copy would."),
    WITH_KEYWORDS("add", op_add,
                  "add(out, a, b, ctx=None)\n--\n\nout = a + b, with NumPy's broadcasting. Either "
                  "may be a number."),
    WITH_KEYWORDS("mul", op_mul,
                  "mul(out, a, b, ctx=None)\n--\n\nout = a * b, with NumPy's broadcasting. Either "
                  "may be a number."),
    WITH_KEYWORDS("relu", op_relu, "relu(out, a, ctx=None)\n--\n\nout = max(a, 0), with NaN kept."),
    WITH_KEYWORDS("sum", op_sum,
                  "sum(out, a, axes=None, ctx=None)\n--\n\n"
                  "Sum over `axes`, or over all. `out` drops those axes, or has them with size 1."),
    WITH_KEYWORDS("matmul", op_matmul,
                  "matmul(out, a, b, ctx=None, *, tf32=False)\n--\n\n"
                  "out = a @ b, by cuBLAS or OpenBLAS; leading axes broadcast. `tf32` lets a GPU\n"
                  "round float32 inputs to TF32."),
    {0},
};
