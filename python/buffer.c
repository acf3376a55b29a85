/* Reads the layout of an object that has Python's buffer protocol. */
#include "producer.h"

#include <string.h>

/* Python 3.10 has this struct and these functions too, but its limited API doesn't declare them. */
typedef struct buffer_view {
  void *data;
  PyObject *owner;
  Py_ssize_t bytes, item_size;
  int read_only, rank;
  char *format;
  Py_ssize_t *shape, *byte_strides, *suboffsets;
  void *internal;
} buffer_view;

PyAPI_FUNC(int) PyObject_GetBuffer(PyObject *object, buffer_view *view, int flags);
PyAPI_FUNC(void) PyBuffer_Release(buffer_view *view);

enum { WITH_FORMAT_AND_STRIDES = 0x1c }; /* PyBUF_RECORDS_RO */
enum { GET_BUFFER_SLOT = 1 };            /* Py_bf_getbuffer */

bool buffer_recognize(PyTypeObject *type) { return PyType_GetSlot(type, GET_BUFFER_SLOT) != NULL; }

/* The format is in the notation of the struct module. */
static weir_dtype dtype_of(const buffer_view *view) {
  const char *format = view->format ? view->format : "B";
  if (*format && strchr(PY_LITTLE_ENDIAN ? "@=<" : "@=>!", *format)) format++;
  bool is_complex = *format == 'Z';
  char letter = format[is_complex];
  if (!letter || format[is_complex + 1]) return WEIR_DTYPE_NONE;
  int code = strchr("efd", letter)       ? (is_complex ? DL_COMPLEX : DL_FLOAT)
             : is_complex                ? -1
             : strchr("bhilqn", letter)  ? DL_INT
             : strchr("cBHILQN", letter) ? DL_UINT
             : letter == '?'             ? DL_BOOL
                                         : -1;
  return dtype_from_dlpack(code, 8 * (int)view->item_size);
}

static weir_status read_layout(const buffer_view *view, array_layout *out) {
  *out =
      (array_layout){view->data, dtype_of(view), weir_cpu(), view->read_only, .rank = view->rank};
  if (out->dtype == WEIR_DTYPE_NONE)
    return weir_fail(WEIR_ERROR_UNSUPPORTED, "weir has no dtype for a buffer of format '%s'",
                     view->format);
  if (view->rank > WEIR_MAX_RANK)
    return weir_fail(WEIR_ERROR_INVALID, "the buffer has %d axes, but the highest rank is %d",
                     view->rank, WEIR_MAX_RANK);
  return layout_set_axes(out, view->shape, view->byte_strides)
             ? WEIR_OK
             : weir_fail(WEIR_ERROR_UNSUPPORTED, "the buffer's strides aren't whole elements");
}

bool buffer_describe(PyObject *memoryview, array_layout *out) {
  buffer_view view;
  if (PyObject_GetBuffer(memoryview, &view, WITH_FORMAT_AND_STRIDES) < 0) return false;
  weir_status status = read_layout(&view, out);
  PyBuffer_Release(&view);
  return succeeded(status);
}
