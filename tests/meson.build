criterion_dep = dependency('criterion', required: get_option('tests'))
if not criterion_dep.found()
  subdir_done()
endif

# One suite is built into two programs: weir-tests on the real library, and weir-tests-sim on the
# simulated GPU. Each folder adds to these.
suite_sources = []     # Criterion tests for both programs
sim_only_sources = []  # those that need two GPUs or the simulator's controls
real_only_sources = [] # those that need real hardware, and nvcc's objects
sim_sources = []       # the simulated GPU, with stand-ins for all that is in `gpu_libs`

subdir('sim')
subdir('support')
subdir('conformance')
subdir('kernels')
subdir('emulated')
subdir('ops')
subdir('embedding')
sim_only_sources += files('bench/test_advice.c', '../benchmarks/measure/advice.c')

# A test program takes one of these two, with or without Criterion.
sim_includes = include_directories('sim', 'support')
sim_dep = declare_dependency(
  link_whole: [core_libs, static_library('weir-sim', sim_sources, support_sources,
    include_directories: sim_includes, dependencies: framework_dep)],
  include_directories: sim_includes,
  compile_args: '-DWEIR_SIMULATED',
  dependencies: framework_dep,
)
real_dep = declare_dependency(
  link_with: static_library('weir-test-support', real_gpu_sources, support_sources,
    dependencies: [weir_dep.partial_dependency(includes: true), cuda_dep]),
  include_directories: include_directories('support'),
  dependencies: [weir_dep, cuda_dep, system_deps],
)

test('simulated', executable('weir-tests-sim', suite_sources, sim_only_sources,
  dependencies: [sim_dep, criterion_dep]), suite: 'conformance', timeout: 900)
# Processes take turns on a GPU, so more of them only starve the tests that hold a stream.
test('real', executable('weir-tests', suite_sources, real_only_sources,
  dependencies: [real_dep, criterion_dep]), suite: 'conformance', timeout: 900,
  args: have_cuda ? ['--jobs=3'] : [], is_parallel: false)
test('threads', executable('threads-sim', threads_source, dependencies: sim_dep),
  suite: 'threads', timeout: 900)
test('races', executable('races-sim', races_source, dependencies: sim_dep),
  suite: 'threads', timeout: 900)

subdir('guest')
subdir('fuzz')
subdir('model')
subdir('faults')
subdir('soak')
