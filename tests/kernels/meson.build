# The kernels are internal, and only the simulated program links the library's objects.
sim_only_sources += files('test_convert.c', 'test_cpu_copy.c', 'test_loop.c')
