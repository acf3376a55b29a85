# Every build compiles the target. .ci/steps/*-fuzz links it, with clang, and runs it.
fuzz_lib = static_library('weir-fuzz', 'input.c', 'model.c', 'tensors.c',
  include_directories: sim_includes, dependencies: framework_dep)
if cc.get_id() == 'clang'
  executable('fuzz-tensors', link_whole: fuzz_lib, dependencies: sim_dep,
    link_args: '-fsanitize=fuzzer', build_by_default: false)
endif
