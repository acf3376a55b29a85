# The CUDA copy kernels, run on the CPU. They are C++, and use nothing of its runtime.
if not add_languages('cpp', required: false, native: false)
  subdir_done()
endif

emulated_includes = include_directories('../../kernels/copy/cuda')

# A GPU faults on a misaligned access, so this traps.
emulated_gpu = static_library('weir-emulated-gpu', 'gpu.cpp',
  include_directories: emulated_includes,
  dependencies: kernels_dep,
  cpp_args: ['-std=c++17', '-O1', '-fno-exceptions', '-fno-strict-aliasing', '-Wno-unknown-pragmas',
    '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error'],
  build_by_default: false,
)

test('emulated', executable('weir-tests-emulated', 'copy_kernels.c', cuda_copy_planning,
  '../support/random.c',
  include_directories: emulated_includes,
  link_with: [emulated_gpu, core_libs],
  link_language: 'c',
  dependencies: [kernels_dep, criterion_dep],
  build_by_default: false,
), timeout: 600)
