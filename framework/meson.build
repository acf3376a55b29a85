public_includes += include_directories('include')
framework_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: [memory_dep, kernels_dep],
)

subdir('builtins')
