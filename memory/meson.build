public_includes += include_directories('include')
install_subdir('include/weir', install_dir: get_option('includedir'), install_tag: 'devel')
memory_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)

core_libs += static_library('weir-memory',
  'alloc/blocks.c',
  'alloc/cache.c',
  'alloc/heap.c',
  'alloc/janitor.c',
  'alloc/release.c',
  'alloc/settings.c',
  'buffer.c',
  'failure/damage.c',
  'failure/guard.c',
  'failure/losses.c',
  'order/claim.c',
  'order/outside.c',
  'order/pending.c',
  'order/synchronize.c',
  'order/work.c',
  'scratch.c',
  'share/export.c',
  'share/owner.c',
  'share/share.c',
  'staging.c',
  'workspace.c',
  dependencies: memory_dep,
  kwargs: layer,
)
