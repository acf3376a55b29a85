core_libs += static_library('weir-ops',
  'map.c',
  'sum.c',
  'tile.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

if have_cuda
  foreach source : ['map.cu', 'sum.cu']
    gpu_objects += custom_target(source + '.o',
      input: source,
      output: source + '.o',
      depfile: source + '.d',
      command: nvcc_command + kernels_nvcc_includes,
    )
  endforeach
else
  gpu_libs += static_library('weir-ops-absent', 'absent.c', dependencies: kernels_dep, kwargs: layer)
endif
