subdir('cuda')

public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
platform_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: system_deps,
)

core_libs += static_library('weir-platform',
  'base.c',
  'context.c',
  'cores.c',
  'device.c',
  'event.c',
  'mark.c',
  'place.c',
  'process.c',
  'queue.c',
  'stream.c',
  'timeline.c',
  'trace.c',
  'workers.c',
  c_args: [
    '-DWEIR_VERSION="@0@"'.format(meson.project_version()),
    '-DWEIR_HAVE_CUDA=@0@'.format(have_cuda.to_int()),
  ],
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)
gpu_libs += static_library('weir-driver',
  have_cuda ? 'cuda/runtime.c' : 'cuda/absent.c',
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)

core_libs += static_library('weir-blas',
  'blas.c',
  'blas_cpu.c',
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
