core_libs += static_library('weir-cpu', 'copy.c', dependencies: kernels_dep, kwargs: layer)
