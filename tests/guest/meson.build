# Plain programs, since each rule needs a process that Criterion's threads have not touched.
guest_sources = files('device.c', 'exit.c', 'fork.c', 'guest.c', 'main.c', 'resources.c')
guest_args = get_option('b_sanitize') == 'none' ? [] : ['-DSANITIZED']
test('guest-simulated', executable('guest-sim', guest_sources, c_args: guest_args,
  dependencies: sim_dep), suite: 'guest', timeout: 300)
test('guest-real', executable('guest', guest_sources, c_args: guest_args,
  dependencies: real_dep), suite: 'guest', timeout: 300)

if get_option('default_library') != 'static'
  subdir('tripwire')
  test('guest-loading', executable('guest-loading', 'loading.c',
    dependencies: [weir_dep.partial_dependency(includes: true), system_deps]),
    args: weir_lib, depends: tripwire, env: tripwire_env, suite: 'guest')
endif
