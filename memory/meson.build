public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
memory_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)

core_libs += static_library('weir-memory',
  'blocks.c',
  'buffer.c',
  'cache.c',
  'claim.c',
  'damage.c',
  'heap.c',
  'record.c',
  'share.c',
  'staging.c',
  'work.c',
  dependencies: memory_dep,
  kwargs: layer,
)
