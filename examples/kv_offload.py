#!/usr/bin/env python3
"""Evicts blocks of a paged KV cache to a pool on the host, and later brings them back elsewhere.

Needs PyTorch. Without a GPU, the cache is on the CPU.
"""

import sys

import torch

import weir

LAYERS, BLOCK = 4, (16, 8, 128)  # A block holds 16 tokens of 8 heads.


def main() -> None:
    device, host = ("cuda", "pinned") if torch.cuda.is_available() else ("cpu", "cpu")
    cache = [torch.randn(2, 64, *BLOCK, dtype=torch.bfloat16, device=device) for _ in range(LAYERS)]
    evicted, free, restored = [41, 3, 17, 18], [7, 0, 30, 12], [5, 60, 9, 33]
    right = [layer[:, evicted] for layer in cache]

    # The pool is weir's own, so no call waits for the link.
    pool = [weir.empty((2, 32, *BLOCK), torch.bfloat16, host) for _ in range(LAYERS)]
    for layer, spare in zip(cache, pool, strict=True):
        spare[:, free] = weir.from_dlpack(layer)[:, evicted]

    for layer in cache:
        layer[:, evicted] = 0  # PyTorch may reuse the blocks at once.

    # The same can be said as one batch, which is quicker when the layers are small.
    weir.copy_many(
        [weir.from_dlpack(layer)[:, restored] for layer in cache],
        [spare[:, free] for spare in pool],
    )

    for layer, blocks in zip(cache, right, strict=True):
        if not torch.equal(layer[:, restored], blocks):
            sys.exit("the blocks came back changed")
    print(f"{len(evicted)} blocks of {LAYERS} layers went from {device} to {host} and back intact")


if __name__ == "__main__":
    main()
