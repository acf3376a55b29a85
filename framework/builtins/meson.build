core_libs += static_library('weir-builtins',
  'elementwise.c',
  'matmul.c',
  'operands.c',
  'sum.c',
  dependencies: framework_dep,
  kwargs: layer,
)
