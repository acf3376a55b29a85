core_libs += static_library('weir-cpu',
  'copy.c',
  'isa.c',
  'pass.c',
  'scalar.c',
  'tile.c',
  dependencies: kernels_dep,
  kwargs: layer,
)

if host_machine.cpu_family() == 'x86_64'
  cpu_variants = {
    'avx2': ['-mavx2'],
    'avx512': ['-DWEIR_AVX512', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512'],
  }
  # A loop with a choice in it vectorises only if its arithmetic is known not to trap.
  foreach name, flags : cpu_variants
    core_libs += static_library('weir-cpu-' + name,
      'x86_convert.c',
      'x86_move.c',
      c_args: [flags, '-mf16c', '-mcldemote', '-fno-trapping-math'],
      dependencies: kernels_dep,
      kwargs: layer,
    )
  endforeach
endif
