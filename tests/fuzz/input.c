#include "input.h"

int take(input *in, int count) { return in->next < in->end ? *in->next++ % count : 0; }

int64_t take_number(input *in, int low, int high) {
  int byte = take(in, 256);
  if (byte < 248) return low + byte % (high - low + 1);
  uint64_t power = (uint64_t)1 << take(in, 64);
  uint64_t near = power + (uint64_t)take(in, 3) - 1;
  return (int64_t)(byte % 2 ? near : -near);
}
