public_includes += include_directories('include')
memory_dep = declare_dependency(
  include_directories: include_directories('.', 'include'),
  dependencies: platform_dep,
)

core_libs += static_library('weir-memory',
  'blocks.c',
  'buffer.c',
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
