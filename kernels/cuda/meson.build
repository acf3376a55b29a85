if have_cuda
  gpu_objects += custom_target('copy.cu.o',
    input: 'copy.cu',
    output: 'copy.cu.o',
    depfile: 'copy.cu.d',
    command: nvcc_command + kernels_nvcc_includes,
  )
else
  gpu_libs += static_library('weir-copy-absent', 'absent.c', dependencies: kernels_dep, kwargs: layer)
endif
