custom_op_source = files('custom_op.c')
if have_cuda
  public_nvcc_includes = []
  foreach folder : ['platform', 'memory', 'kernels', 'framework']
    public_nvcc_includes += '-I' + meson.project_source_root() / folder / 'include'
  endforeach
  custom_op_source = custom_target('custom_op.o',
    input: custom_op_source,
    output: 'custom_op.o',
    depfile: 'custom_op.d',
    command: nvcc_command + ['-x', 'cu'] + public_nvcc_includes,
  )
endif

examples = {
  'custom_op': executable('custom_op', custom_op_source,
    dependencies: [weir_dep, cuda_dep], link_language: 'c', build_by_default: false),
  'streaming_mlp': executable('streaming_mlp', 'streaming_mlp.c',
    dependencies: weir_dep, build_by_default: false),
}
foreach name, example : examples
  foreach place : ['cpu', 'cuda']
    test(name + '-' + place, example, args: place, suite: 'examples', timeout: 120)
  endforeach
endforeach

if have_cuda
  nccl = cc.find_library('nccl', dirs: cuda_lib_dir, required: false)
  if nccl.found() and cc.has_header('nccl.h', dependencies: cuda_headers_dep)
    test('all_reduce', executable('all_reduce', 'all_reduce.c',
      dependencies: [weir_dep, nccl, cuda_headers_dep, system_deps], build_by_default: false),
      suite: 'examples', timeout: 120)
  endif
endif

subdir('gpt2')
