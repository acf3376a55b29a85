wrapped = []
foreach name : ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'free', 'mmap64', 'munmap',
    'pthread_create', 'sim_zeroed', 'sim_admit']
  wrapped += '-Wl,--wrap=' + name
endforeach

test('faults', executable('weir-faults', 'inject.c', 'main.c', 'scenarios.c', 'trial.c',
  dependencies: sim_dep, link_args: wrapped), suite: 'faults', timeout: 900)
test('two-faults', executable('weir-two-faults', 'inject.c', 'two_faults.c',
  dependencies: sim_dep, link_args: wrapped), suite: 'faults', timeout: 300)
test('sticky-simulated', executable('weir-sticky-sim', 'sticky.c', dependencies: sim_dep),
  suite: ['faults', 'threads'], timeout: 300)

if have_cuda
  trap = custom_target('trap', input: 'trap.cu', output: 'trap.o', depfile: 'trap.d',
    command: nvcc_command)
  test('sticky-real', executable('weir-sticky', 'sticky.c', trap, dependencies: real_dep),
    suite: 'faults', timeout: 300, is_parallel: false)
endif
