/* Copies independent runs of bytes, a piece of one per block. Shared memory shifts the source's
 * aligned vectors into the destination's. */
#pragma once

#include "access.cuh"

/* Returns the last segment that starts at or before a block. */
DEVICE int segment_of(const weir_segment_args &args, unsigned block) {
  int low = 0, high = args.count;
  while (high - low > 1) {
    int middle = (low + high) / 2;
    (args.first_block[middle] <= block ? low : high) = middle;
  }
  return low;
}

DEVICE vector shared_vector_at(int offset) {
  const uint32_t *words = (const uint32_t *)shared_memory() + offset / 4;
  vector result;
#pragma unroll
  for (int i = 0; i < 4; i++) result.word[i] = funnel_right(words[i], words[i + 1], offset % 4 * 8);
  return result;
}

KERNEL(weir_copy_segments, weir_segment_args) {
  constexpr int stride = WEIR_CUDA_THREADS * (int)sizeof(vector);
  int segment = segment_of(args, block_index());
  int start = (int)(block_index() - args.first_block[segment]) * WEIR_SEGMENT_PIECE;
  int left = (int)args.bytes[segment] - start;
  int run = left < WEIR_SEGMENT_PIECE ? left : (int)WEIR_SEGMENT_PIECE;
  const char *src = args.src[segment] + start;
  char *dst = args.dst[segment] + start;
  int lead = misalignment(src);

  each_thread([&](int thread) {
    for (int offset = thread * WEIR_CUDA_VECTOR - lead; offset < run; offset += stride)
      fetch_within(shared_memory() + (lead + offset), src + offset,
                   {src - start, src + left, true});
  });
  barrier();
  each_thread([&](int thread) {
    for (int offset = thread * WEIR_CUDA_VECTOR - misalignment(dst); offset < run; offset += stride)
      if (holds_vector(run, offset)) store(dst + offset, shared_vector_at(lead + offset));
    int edge = edge_offset(thread, run);
    if (edge < run && !holds_vector(run, edge - misalignment(dst + edge)))
      dst[edge] = shared_memory()[lead + edge];
  });
}
