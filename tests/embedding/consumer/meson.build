project('consumer', 'c', 'cpp')

weir_dep = dependency('weir', fallback: 'weir')
executable('c-app', 'app.c', dependencies: weir_dep)
executable('cpp-app', configure_file(input: 'app.c', output: 'app.cpp', copy: true),
  dependencies: weir_dep)
