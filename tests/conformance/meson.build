suite_sources += files('batches.c', 'bound.c', 'choices.c', 'contexts.c', 'conversions.c', 'copies.c',
  'failures.c', 'indexed.c', 'layouts.c', 'memory.c', 'ordering.c', 'reference.c', 'sharing.c', 'staging.c',
  'scratch.c', 'streams.c', 'views.c')
sim_only_sources += files('bookkeeping.c', 'containers.c', 'driver_use.c', 'in_flight.c',
  'launches.c', 'losses.c', 'lost_sources.c', 'machines.c', 'pools.c', 'stalls.c', 'teams.c',
  'two_gpus.c')
real_only_sources += files('huge.c')
threads_source = files('threads.c')
races_source = files('races.c')
