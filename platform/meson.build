subdir('cuda')

public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
platform_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: system_deps,
)

core_libs += static_library('weir-platform',
  'base/base.c',
  'base/cgroup.c',
  'base/pages.c',
  'base/place.c',
  'base/process.c',
  'base/trace.c',
  'base/trimming.c',
  'cuda/device.c',
  'stream/context.c',
  'stream/event.c',
  'stream/foreign.c',
  'stream/mark.c',
  'stream/parked.c',
  'stream/queue.c',
  'stream/stream.c',
  'stream/timeline.c',
  'threads/cores.c',
  'threads/crowding.c',
  'threads/ranges.c',
  'threads/workers.c',
  c_args: [
    '-DWEIR_VERSION="@0@"'.format(meson.project_version()),
    '-DWEIR_HAVE_CUDA=@0@'.format(have_cuda.to_int()),
  ],
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)
driver_sources = files(
  'cuda/contexts.c', 'cuda/discovery.c', 'cuda/pointers.c', 'cuda/pools.c', 'cuda/runtime.c')
gpu_libs += static_library('weir-driver',
  have_cuda ? driver_sources : 'cuda/absent.c',
  c_args: cuda_facts,
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)

core_libs += static_library('weir-blas',
  'blas/handles.c',
  'blas/load.c',
  'blas/openblas.c',
  dependencies: platform_dep,
  kwargs: layer,
)
gpu_libs += static_library('weir-cublas',
  have_cuda ? 'blas/cublas.c' : 'blas/cublas_absent.c',
  c_args: cuda_facts,
  dependencies: [platform_dep, cuda_headers_dep],
  kwargs: layer,
)
