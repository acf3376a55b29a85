public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
kernels_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)

# The same folders, for nvcc.
kernels_nvcc_includes = []
foreach folder : ['platform', 'platform/include', 'kernels', 'kernels/include']
  kernels_nvcc_includes += '-I' + meson.project_source_root() / folder
endforeach

core_libs += static_library('weir-kernels',
  'layout/box.c',
  'layout/dtype.c',
  'layout/loop.c',
  'layout/overlap.c',
  'layout/view.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

subdir('copy/cpu')
subdir('copy/cuda')
subdir('ops')
