/* What weir.run and the views that it lends share. */
#ifndef WEIR_PYTHON_RUN_H
#define WEIR_PYTHON_RUN_H

#include "binding.h"

typedef struct view_object {
  PyObject base;
  const weir_view *view; /* This is NULL once the function has returned. */
  bool is_writable;
  PyObject *operand; /* An array that NumPy made over the view keeps the memory alive by this. */
} view_object;

extern PyType_Spec view_spec;
extern PyTypeObject *view_type;

/* Adds `run` and its Call type to the module. */
bool run_add(PyObject *module);

#endif
