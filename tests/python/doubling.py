"""Triton reads a kernel's source from its module, which only tests on a GPU import."""

import triton
import triton.language as tl


@triton.jit
def double(x, y):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, 2 * tl.load(x + at))
