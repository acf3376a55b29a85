/* The functions that inspect and limit places, their memory and the worker threads. */
#include "binding.h"

static PyObject *device_count(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  PyThreadState *thread = PyEval_SaveThread();
  int count = weir_device_count();
  PyEval_RestoreThread(thread);
  return PyLong_FromLong(count);
}

static bool read_lone_place(PyObject *args, PyObject *keywords, const char *format,
                            weir_place *place) {
  static char *names[] = {"place", NULL};
  return PyArg_ParseTupleAndKeywords(args, keywords, format, names, read_place, place);
}

static PyObject *check_place(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  weir_place place;
  return none_if(read_lone_place(args, keywords, "O&:check_place", &place) &&
                 succeeded(WITHOUT_GIL(weir_place_check(place))));
}

static PyObject *usable_place(PyObject *Py_UNUSED(module), PyObject *given) {
  weir_place place;
  bool ok = read_place(given, &place) && succeeded(WITHOUT_GIL(weir_place_check(place)));
  return ok ? place_to_string(place) : NULL;
}

static PyObject *memory_stats(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  weir_place place;
  weir_memory_stats stats = {.size = sizeof stats};
  if (!read_lone_place(args, keywords, "O&:memory_stats", &place) ||
      !succeeded(WITHOUT_GIL(weir_memory_get_stats(place, &stats))))
    return NULL;
  return Py_BuildValue("{sksksksksk}", "in_use", stats.in_use, "cached", stats.cached, "peak",
                       stats.peak, "limit", stats.limit, "staging", stats.staging);
}

static PyObject *set_limit(PyObject *args, PyObject *keywords, const char *format,
                           weir_status (*set)(weir_place, size_t)) {
  static char *names[] = {"place", "nbytes", NULL};
  weir_place place;
  Py_ssize_t bytes;
  if (!PyArg_ParseTupleAndKeywords(args, keywords, format, names, read_place, &place, &bytes))
    return NULL;
  return none_if(succeeded(bytes < 0
                               ? weir_fail(WEIR_ERROR_INVALID, "the limit %zd is negative", bytes)
                               : WITHOUT_GIL(set(place, (size_t)bytes))));
}

static PyObject *set_memory_limit(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  return set_limit(args, keywords, "O&n:set_memory_limit", weir_memory_set_limit);
}

static PyObject *set_scratch_limit(PyObject *Py_UNUSED(module), PyObject *args,
                                   PyObject *keywords) {
  return set_limit(args, keywords, "O&n:set_scratch_limit", weir_memory_set_scratch_limit);
}

static PyObject *trim_memory(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
  weir_place place;
  return none_if(read_lone_place(args, keywords, "O&:trim_memory", &place) &&
                 succeeded(WITHOUT_GIL(weir_memory_trim(place))));
}

static PyObject *num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused)) {
  return PyLong_FromLong(weir_num_threads());
}

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), PyObject *given) {
  int count;
  return none_if(PyArg_Parse(given, "i", &count) && succeeded(weir_set_num_threads(count)));
}

PyMethodDef setting_functions[] = {
    {"device_count", device_count, METH_NOARGS,
     "device_count()\n--\n\nThe number of usable GPUs. If it is 0, check_place('cuda') says why."},
    WITH_KEYWORDS("check_place", check_place,
                  "check_place(place)\n--\n\n"
                  "Raise Error, with the reason, unless memory can be had at `place`."),
    {"_usable_place", usable_place, METH_O,
     "_usable_place(place, /)\n--\n\nThe place's name, if check_place passes it."},
    WITH_KEYWORDS("memory_stats", memory_stats,
                  "memory_stats(place)\n--\n\n"
                  "The bytes that weir has allocated at `place`, as a dict: in_use, cached, peak,\n"
                  "limit and staging."),
    WITH_KEYWORDS("set_memory_limit", set_memory_limit,
                  "set_memory_limit(place, nbytes)\n--\n\n"
                  "Limit the memory in use and cached at `place`, for later allocations."),
    WITH_KEYWORDS("set_scratch_limit", set_scratch_limit,
                  "set_scratch_limit(place, nbytes)\n--\n\n"
                  "Limit the memory of a GPU that unfinished copies use as scratch. The default\n"
                  "is 256 MiB. With less, or 0, copies are slower beside other work on the GPU."),
    WITH_KEYWORDS("trim_memory", trim_memory,
                  "trim_memory(place)\n--\n\n"
                  "Give cached memory back to the system, after the work still pending on it."),
    {"num_threads", num_threads, METH_NOARGS,
     "num_threads()\n--\n\nThe most threads that one call uses, the caller included."},
    {"set_num_threads", set_num_threads, METH_O,
     "set_num_threads(count, /)\n--\n\nCap the threads of a call. 0 restores the default."},
    {0},
};
