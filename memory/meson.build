public_includes += include_directories('include')
memory_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)
