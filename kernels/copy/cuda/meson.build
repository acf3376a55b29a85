# The tests also run these, with the kernels compiled for the CPU.
cuda_copy_planning = files('launch.c', 'tiling.c')

if have_cuda
  gpu_objects += custom_target('copy.cu.o',
    input: 'copy.cu',
    output: 'copy.cu.o',
    depfile: 'copy.cu.d',
    command: nvcc_command + kernels_nvcc_includes,
  )
endif

gpu_libs += static_library('weir-cuda-copy',
  have_cuda ? cuda_copy_planning : 'absent.c',
  dependencies: kernels_dep,
  kwargs: layer,
)
