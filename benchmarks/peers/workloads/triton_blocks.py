"""A Triton kernel that gathers and scatters KV blocks, straight across the link."""

from __future__ import annotations

from typing import Any

import torch
import triton
import triton.language as tl

MOST_WORDS = 2048  # that one program moves


@triton.jit  # type: ignore[misc]
def move_part(
    dst: tl.tensor,
    src: tl.tensor,
    dst_ids: tl.tensor,
    src_ids: tl.tensor,
    dst_blocks: tl.tensor,
    src_blocks: tl.tensor,
    words: tl.constexpr,
    part: tl.constexpr,
) -> None:
    """The grid's axes are the chosen blocks, keys or values, and the parts of a block."""
    chosen, half = tl.program_id(0), tl.program_id(1).to(tl.int64)
    at = tl.program_id(2) * part + tl.arange(0, part)
    source = src + (half * src_blocks + tl.load(src_ids + chosen)) * words
    target = dst + (half * dst_blocks + tl.load(dst_ids + chosen)) * words
    tl.store(target + at, tl.load(source + at))


def as_words(layer: Any) -> Any:
    return layer.flatten(2).view(torch.int32)


def move_blocks(dst: Any, dst_ids: Any, src: Any, src_ids: Any) -> None:
    """`dst[:, dst_ids] = src[:, src_ids]`, for layers `as_words`, with 2^n words a row."""
    words = src.shape[2]
    part = min(words, MOST_WORDS)
    grid = (len(src_ids), 2, words // part)
    move_part[grid](dst, src, dst_ids, src_ids, dst.shape[1], src.shape[1], words, part)
