sim_sources += files('capture.c', 'events.c', 'kernels.c', 'machine.c', 'memory.c', 'schedule.c',
  'streams.c')
sim_only_sources += files('self_test.c')
