subdir('cuda')

public_includes += include_directories('include')
platform_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: system_deps,
)

core_libs += static_library('weir-platform',
  'base.c',
  c_args: '-DWEIR_VERSION="@0@"'.format(meson.project_version()),
  dependencies: platform_dep,
  kwargs: layer,
)
