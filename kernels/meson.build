public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
kernels_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)

# The same folders, for nvcc.
kernels_nvcc_includes = []
foreach folder : ['platform', 'platform/include', 'kernels', 'kernels/include']
  kernels_nvcc_includes += '-I' + meson.project_source_root() / folder
endforeach

core_libs += static_library('weir-kernels',
  'copy/cpu/copy.c',
  'copy/cpu/indexed.c',
  'copy/cpu/isa.c',
  'copy/cpu/pass.c',
  'copy/cpu/scalar.c',
  'copy/cpu/tile.c',
  'layout/box.c',
  'layout/dtype.c',
  'layout/loop.c',
  'layout/overlap.c',
  'layout/view.c',
  'ops/cpu/elementwise.c',
  'ops/cpu/matmul.c',
  'ops/cpu/sum.c',
  'ops/cpu/tile.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

cpu_variants = {}
if host_machine.cpu_family() == 'x86_64'
  cpu_variants = {
    'avx2': ['-mavx2', '-mf16c'],
    'avx512': ['-DWEIR_AVX512', '-mf16c', '-mavx512bw', '-mavx512dq', '-mavx512vl',
               '-mprefer-vector-width=512'],
  }
  # A loop with a choice in it vectorises only if its arithmetic is known not to trap.
  foreach name, flags : cpu_variants
    core_libs += static_library('weir-cpu-' + name,
      'copy/cpu/x86_convert.c',
      'copy/cpu/x86_move.c',
      c_args: [flags, '-fno-trapping-math'],
      dependencies: kernels_dep,
      kwargs: layer,
    )
  endforeach
endif

# The ops' innermost loops. Without fused multiplications, all variants give the same bits.
foreach name, flags : cpu_variants + {'scalar': []}
  core_libs += static_library('weir-planes-' + name,
    'ops/cpu/planes/elementwise.c',
    'ops/cpu/planes/matmul.c',
    'ops/cpu/planes/sum.c',
    c_args: [flags, '-DWEIR_ISA=' + name, '-fno-trapping-math', '-ffp-contract=off'],
    dependencies: kernels_dep,
    kwargs: layer,
  )
endforeach

# The tests also run these, with the kernels compiled for the CPU.
cuda_copy_planning = files('copy/cuda/launch.c', 'copy/cuda/list.c', 'copy/cuda/tiling.c')

gpu_libs += static_library('weir-cuda-kernels',
  have_cuda ? cuda_copy_planning : 'cuda_absent.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

if have_cuda
  foreach source : ['copy/cuda/copy.cu', 'ops/cuda/elementwise.cu', 'ops/cuda/sum.cu']
    gpu_objects += custom_target(source.underscorify(),
      input: source,
      output: '@PLAINNAME@.o',
      depfile: '@PLAINNAME@.d',
      command: nvcc_command + kernels_nvcc_includes,
    )
  endforeach
endif
