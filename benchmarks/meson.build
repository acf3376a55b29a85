bench_sources = files(
  'baseline.c',
  'block.c',
  'copy.c',
  'layout.c',
  'layouts.c',
  'machine.c',
  'main.c',
  'measure.c',
  'mlp.c',
  'operand.c',
  'ops.c',
  'options.c',
  'race.c',
  'record.c',
  'report.c',
  'rows.c',
  'source_file.c',
  'support.c',
  'sweep.c',
  'team.c',
  'trial.c',
  'values.c',
)

if have_cuda
  bench_raw = [files('raw_cuda.c'), custom_target('weir-bench-empty',
    input: 'empty.cu', output: 'empty.o', depfile: 'empty.d', command: nvcc_command)]
else
  bench_raw = files('raw_none.c')
endif

# A path relative to the program finds the library wherever the prefix is moved.
bench_to_lib = '$ORIGIN'
foreach folder : get_option('bindir').split('/')
  bench_to_lib = bench_to_lib / '..'
endforeach

weir_bench = executable('weir-bench',
  bench_sources,
  bench_raw,
  dependencies: [weir_dep, cuda_dep, system_deps],
  install: true,
  install_rpath: bench_to_lib / get_option('libdir'),
)
