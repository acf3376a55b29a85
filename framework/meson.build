public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
framework_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: [memory_dep, kernels_dep],
)

core_libs += static_library('weir-framework',
  'arrays.c',
  'chunks.c',
  'copy.c',
  'dlpack.c',
  'explain.c',
  'graph.c',
  'move.c',
  'op.c',
  'pipeline.c',
  'plan.c',
  'relay.c',
  'runs.c',
  'small.c',
  'tensor.c',
  'validate.c',
  'views.c',
  dependencies: framework_dep,
  kwargs: layer,
)

subdir('builtins')
