/* Runs a list of independent copies in one kernel. Each block finds its item, and takes a share of
 * that item's walk or of its run of bytes. */
#pragma once

#include "direct.cuh"

DEVICE vector shared_vector_at(int offset) {
  const uint32_t *words = (const uint32_t *)shared_memory() + offset / 4;
  vector result;
#pragma unroll
  for (int i = 0; i < 4; i++) result.word[i] = funnel_right(words[i], words[i + 1], offset % 4 * 8);
  return result;
}

/* Shared memory shifts the source's aligned vectors into the destination's. */
DEVICE void shift_block(addresses whole, uint32_t bytes, uint32_t block) {
  constexpr int stride = WEIR_CUDA_THREADS * (int)sizeof(vector);
  int start = (int)block * WEIR_BLOCK_BYTES, left = (int)bytes - start;
  int run = left < WEIR_BLOCK_BYTES ? left : (int)WEIR_BLOCK_BYTES;
  const char *src = whole.src + start;
  char *dst = whole.dst + start;
  int lead = misalignment(src);

  each_thread([&](int thread) {
    for (int offset = thread * WEIR_CUDA_VECTOR - lead; offset < run; offset += stride)
      fetch_within(shared_memory() + (lead + offset), src + offset, {whole.src, src + left, true});
  });
  barrier();
  each_thread([&](int thread) {
    for (int offset = thread * WEIR_CUDA_VECTOR - misalignment(dst); offset < run; offset += stride)
      if (holds_vector(run, offset)) store(dst + offset, shared_vector_at(lead + offset));
    int edge = edge_offset(thread, run);
    if (edge < run && !holds_vector(run, edge - misalignment(dst + edge)))
      dst[edge] = shared_memory()[lead + edge];
  });
  barrier(); /* The block may go on to another item. */
}

/* Returns the last item that starts at or before a block. */
template <class List> DEVICE int item_of(const List &list, uint32_t block) {
  int low = 0, high = list.count;
  while (high - low > 1) {
    int middle = (low + high) / 2;
    (list.items[middle].first_block <= block ? low : high) = middle;
  }
  return low;
}

template <bool is_indexed, class List>
DEVICE auto lookups_of(const List &list, const weir_item &item) {
  if constexpr (is_indexed)
    return item.lookups < 0 ? nullptr : (const weir_lookup *)&list.items[list.count + item.lookups];
  else
    return plain();
}

template <bool is_indexed, class List> DEVICE void run_list(const List &list) {
#pragma unroll 1
  for (uint32_t block = block_index(); block < list.blocks; block += list.launched) {
    const weir_item &item = list.items[item_of(list, block)];
    addresses start = {item.data[WEIR_DST], item.data[WEIR_SRC]};
    if (item.walk < 0)
      shift_block(start, item.count, block - item.first_block);
    else
      walk_block(*(const weir_walk *)&list.items[list.count + item.walk],
                 lookups_of<is_indexed>(list, item), start, item.count, block - item.first_block);
  }
}

#ifdef __CUDA_ARCH_LIST__
constexpr int architectures[] = {__CUDA_ARCH_LIST__}; /* They are in rising order. */
constexpr int longest_list = architectures[0] >= 700 ? WEIR_LONG_LIST : WEIR_SHORT_LIST;
#else
constexpr int longest_list = WEIR_LONG_LIST;
#endif

typedef WEIR_LIST_ARGS(WEIR_SHORT_LIST) short_list;
typedef WEIR_LIST_ARGS(longest_list) long_list;

KERNEL(weir_copy_short_list, short_list) { run_list<false>(args); }
KERNEL(weir_copy_long_list, long_list) { run_list<false>(args); }
WIDE_KERNEL(weir_copy_indexed_list, short_list) { run_list<true>(args); }
