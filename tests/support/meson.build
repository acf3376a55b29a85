support_sources = files('hold.c', 'random.c')
suite_sources += files('check.c')
sim_sources += files('gpu_sim.c')

if have_cuda
  real_gpu_sources = [files('gpu_real.c'), custom_target('spin',
    input: 'spin.cu', output: 'spin.o', depfile: 'spin.d', command: nvcc_command)]
else
  real_gpu_sources = files('gpu_none.c')
endif
