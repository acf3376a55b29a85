/* The module weir._core. Loading it calls nothing of weir's that touches CUDA. */
#include "import.h"
#include "reservation.h"
#include "run.h"

PyTypeObject *tensor_type, *stream_type, *event_type, *context_type, *graph_type, *view_type;

void *object_new(PyTypeObject *type) { return PyType_GenericAlloc(type, 0); }

void object_free(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(type);
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **type) {
  *type = (PyTypeObject *)PyType_FromSpec(spec);
  return *type && PyModule_AddType(module, *type) == 0;
}

static bool fill_module(PyObject *module) {
  return reservations_prepare() && capsules_prepare() && torch_prepare() && errors_add(module) &&
         add_type(module, &tensor_spec, &tensor_type) &&
         add_type(module, &stream_spec, &stream_type) &&
         add_type(module, &event_spec, &event_type) &&
         add_type(module, &context_spec, &context_type) &&
         add_type(module, &graph_spec, &graph_type) && add_type(module, &view_spec, &view_type) &&
         run_add(module) && PyModule_AddFunctions(module, current_functions) == 0 &&
         PyModule_AddFunctions(module, copy_functions) == 0 &&
         PyModule_AddFunctions(module, import_functions) == 0 &&
         PyModule_AddFunctions(module, op_functions) == 0 &&
         PyModule_AddFunctions(module, setting_functions) == 0 &&
         PyModule_AddStringConstant(module, "__version__", weir_version()) == 0;
}

PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "weir._core", .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  if (module && !fill_module(module)) Py_CLEAR(module);
  return module;
}
