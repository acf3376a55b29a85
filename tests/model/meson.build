model_sources = files('actions.c', 'batch.c', 'graphs.c', 'main.c', 'model.c',
  'operands.c', 'outside.c', 'program.c', 'steps.c', 'threads.c')

test('model-simulated', executable('weir-model-sim', model_sources, dependencies: sim_dep),
  args: '4000', suite: ['model', 'threads'], timeout: 300)
test('model-real', executable('weir-model', model_sources, dependencies: real_dep),
  args: '2000', suite: 'model', timeout: 300)
