core_libs += static_library('weir-ops',
  'cpu/elementwise.c',
  'cpu/sum.c',
  'cpu/tile.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

if have_cuda
  foreach source : ['elementwise.cu', 'sum.cu']
    gpu_objects += custom_target(source + '.o',
      input: 'cuda' / source,
      output: source + '.o',
      depfile: source + '.d',
      command: nvcc_command + kernels_nvcc_includes,
    )
  endforeach
else
  gpu_libs += static_library('weir-ops-absent', 'cuda/absent.c', dependencies: kernels_dep, kwargs: layer)
endif
