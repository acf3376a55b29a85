public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
framework_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: [memory_dep, kernels_dep],
)

core_libs += static_library('weir-framework',
  'copy/arrays.c',
  'copy/chunks.c',
  'copy/copy.c',
  'copy/explain.c',
  'copy/move.c',
  'copy/plan.c',
  'copy/rounds.c',
  'copy/runs.c',
  'copy/staged/pipeline.c',
  'copy/staged/relay.c',
  'copy/staged/small.c',
  'copy/validate.c',
  'graph.c',
  'ops/elementwise.c',
  'ops/matmul.c',
  'ops/op.c',
  'ops/operands.c',
  'ops/sum.c',
  'tensor/dlpack.c',
  'tensor/tensor.c',
  'tensor/views.c',
  dependencies: framework_dep,
  kwargs: layer,
)
