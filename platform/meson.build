subdir('cuda')

public_includes += include_directories('include')
platform_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: system_deps,
)

core_libs += static_library('weir-platform',
  'base.c',
  c_args: '-DWEIR_VERSION="@0@"'.format(meson.project_version()),
  dependencies: platform_dep,
  kwargs: layer,
)

core_libs += static_library('weir-blas',
  'blas.c',
  'blas_open.c',
  dependencies: platform_dep,
  kwargs: layer,
)
gpu_libs += static_library('weir-cublas',
  have_cuda ? 'blas_cuda.c' : 'blas_absent.c',
  c_args: have_cuda ? '-DWEIR_TOOLKIT_LIBRARIES="@0@"'.format(cuda_lib_dirs[0]) : [],
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)
