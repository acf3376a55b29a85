soak_sources = files('ledger.c', 'limits.c', 'main.c', 'mix.c')

test('soak-simulated', executable('weir-soak-sim', soak_sources, dependencies: sim_dep),
  args: '2', suite: ['soak', 'threads'], timeout: 300)

# It fills the GPU and runs for minutes, so it is run by hand.
executable('weir-soak', soak_sources, dependencies: real_dep)
