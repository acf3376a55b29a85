# consumer/ and dlpack_layout.h are for the CI steps, which build them as an embedder would.
suite_sources += files('current_stream.c', 'dlpack.c', 'graphs.c', 'hand_over.c', 'outside.c', 'other_captures.c',
  'released_sizes.c')
if have_cuda
  real_only_sources += files('cuda_contexts.c')
endif
