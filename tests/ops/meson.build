suite_sources += files(
  'operand.c',
  'test_elementwise.c',
  'test_interface.c',
  'test_matmul.c',
  'test_needs.c',
  'test_openblas.c',
  'test_sum.c',
)
sim_only_sources += files('test_steady.c')
real_only_sources += files('cublas_real.c')
sim_sources += files('sim_cublas.c', 'sim_kernels.c')

if add_languages('cpp', required: false, native: false)
  sim_only_sources += files('emulated.cpp')
endif
