if get_option('python').disabled()
  subdir_done()
endif
python = import('python').find_installation('python3', pure: false, required: get_option('python'))
if not python.found()
  subdir_done()
endif
python_dep = python.dependency(version: '>=3.10', include_type: 'system',
  required: get_option('python'))
if not python_dep.found()
  subdir_done()
endif

python_sources = files(
  'arguments.c',
  'asarray.c',
  'buffer.c',
  'capsule.c',
  'context.c',
  'copy.c',
  'current.c',
  'errors.c',
  'event.c',
  'export.c',
  'graph.c',
  'import.c',
  'item.c',
  'lent_view.c',
  'module.c',
  'numpy.c',
  'operands.c',
  'ops.c',
  'producer.c',
  'reservation.c',
  'run.c',
  'settings.c',
  'stack.c',
  'stream.c',
  'subscript.c',
  'tensor.c',
  'torch.c',
  'views.c',
  'waits.c',
)
python_exports = meson.current_source_dir() / 'exports.map'
subdir('weir')
