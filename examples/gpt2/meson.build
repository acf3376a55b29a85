# Only this example reads JSON, so without the library the build goes on without the example.
jansson_dep = dependency('jansson', required: false)
if not jansson_dep.found()
  subdir_done()
endif

gpt2_sources = files('checkpoint.c', 'main.c', 'model.c', 'ops.c')
if have_cuda
  gpt2_sources += custom_target('gpt2_ops.o',
    input: 'ops.cu',
    output: 'ops.cu.o',
    depfile: 'ops.cu.d',
    command: nvcc_command + public_nvcc_includes,
  )
endif
executable('gpt2', gpt2_sources,
  c_args: have_cuda ? '-DWITH_CUDA' : [],
  dependencies: [weir_dep, cuda_dep, jansson_dep, system_deps],
  link_language: 'c',
)
