# Builds weir-bench.
bench_sources = files(
  'cli/fields.c',
  'cli/main.c',
  'cli/options.c',
  'cli/report.c',
  'commands/copy.c',
  'commands/layouts.c',
  'commands/mlp.c',
  'commands/ops.c',
  'commands/race.c',
  'commands/rows.c',
  'commands/sweep.c',
  'measure/advice.c',
  'measure/baseline.c',
  'measure/block.c',
  'measure/cold.c',
  'measure/layout.c',
  'measure/load.c',
  'measure/load_cpu.c',
  'measure/load_gpu.c',
  'measure/machine.c',
  'measure/operand.c',
  'measure/processes.c',
  'measure/source_file.c',
  'measure/streaming.c',
  'measure/support.c',
  'measure/team.c',
  'measure/timing.c',
  'measure/trial.c',
  'measure/values.c',
)

if have_cuda
  bench_raw = [files('measure/raw_cuda.c'), custom_target('weir-bench-empty',
    input: 'measure/empty.cu', output: 'empty.o', depfile: 'empty.d', command: nvcc_command)]
else
  bench_raw = files('measure/raw_none.c')
endif

# A path relative to the program finds the library wherever the prefix is moved.
bench_to_lib = '$ORIGIN'
foreach folder : get_option('bindir').split('/')
  bench_to_lib = bench_to_lib / '..'
endforeach

weir_bench = executable('weir-bench',
  bench_sources,
  bench_raw,
  c_args: cuda_facts,
  dependencies: [weir_dep, cuda_dep, system_deps],
  install: true,
  install_rpath: bench_to_lib / get_option('libdir'),
)
