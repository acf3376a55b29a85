"""PyTorch's GPU. Without one the CPU stands in, so that the same code can be debugged anywhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

HAS_GPU = bool(torch.cuda.is_available())
DEVICE = "cuda" if HAS_GPU else "cpu"
PINNED = "pinned" if HAS_GPU else "cpu"

# torch.cpu has the streams and events of torch.cuda, as calls that do nothing.
runtime: Any = torch.cuda if HAS_GPU else torch.cpu


def pinned(shape: Sequence[int], dtype: Any) -> Any:
    """Zeroed pinned memory."""
    return torch.empty(shape, dtype=dtype, pin_memory=HAS_GPU).zero_()


def empty_caches() -> None:
    """Gives back the device and pinned memory that PyTorch holds for reuse."""
    if HAS_GPU:
        torch.cuda.empty_cache()
        torch._C._host_emptyCache()
