"""What all jobs have in common: how they are timed and checked, their data, and the link's floor.

The checks use PyTorch alone, so that they owe nothing to weir.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch
from harness.contest import FLOOR
from harness.threads import MIB
from harness.timing import Run, Way
from harness.torch_device import DEVICE, pinned, runtime

Entrant = tuple[str, Way]  # a library, and one of its ways


class Job:
    """A way need not wait for its work. Its results are its `outputs`, or else what it returns."""

    calls = 1  # how often a sample calls a way; times are for one call
    host_only = False  # the clock stops when the calls return, not when their work is done
    single_use = False

    def ways(self) -> Iterator[Entrant]:
        """The floors, weir, and then the peers, with the likely winners first."""
        raise NotImplementedError

    def expected(self) -> Iterable[Any]:
        """The right results, in order."""
        raise NotImplementedError

    def clock(self, run: Run) -> tuple[float, Any]:
        runtime.synchronize()
        start = time.perf_counter()
        for _ in range(self.calls):
            results = run()
        returned = time.perf_counter()
        runtime.synchronize()
        end = returned if self.host_only else time.perf_counter()
        return 1000 * (end - start) / self.calls, results

    def erase(self, outputs: Sequence[Any]) -> None:
        for tensor in outputs:
            tensor.zero_()

    def matches(self, results: Sequence[Any]) -> bool:
        right = iter(self.expected())
        return all(same(got, next(right, None)) for got in results) and next(right, None) is None


def same(got: Any, right: Any) -> bool:
    if right is None or (got.shape, got.dtype) != (right.shape, right.dtype):
        return False
    return bool(torch.equal(got.to(right.device), right))


def ready(library: str, name: str, run: Run, outputs: Sequence[Any] = ()) -> Entrant:
    """An entrant that needs no set-up."""
    return library, Way(name, lambda: run, outputs)


def floor(name: str, prepare: Callable[[], Run]) -> Entrant:
    return FLOOR, Way(name, prepare, checked=False)


def link(nbytes: int, uploads: bool) -> Entrant:
    """Plain transfers of pinned memory. Large ones reuse a block, since pinning is slow."""

    def prepare() -> Run:
        host = pinned([min(nbytes, 256 * MIB)], torch.uint8).fill_(0x5A)
        device = host.to(DEVICE, copy=True)
        dst, src = (device, host) if uploads else (host, device)
        sizes = [min(len(host), nbytes - at) for at in range(0, nbytes, len(host))]
        pairs = [(dst[:size], src[:size]) for size in sizes]
        return lambda: [to.copy_(source, non_blocking=True) for to, source in pairs]

    return floor("link", prepare)


def scaled(count: int, scale: float, unit: int = 1) -> int:
    return max(1, round(count * scale / unit)) * unit


def on_host(tensor: Any) -> Any:
    """Quicker than `cpu()`, since all of PyTorch's threads touch the new pages."""
    return torch.zeros_like(tensor, device="cpu").copy_(tensor)


def random(shape: Sequence[int], dtype: Any, device: str = DEVICE) -> Any:
    """Drawn on the GPU, which is much the quicker. Integers are never 0, as erased ones are."""
    drawn = torch.empty(shape, dtype=dtype, device=DEVICE)
    drawn = drawn.normal_() if dtype.is_floating_point else drawn.random_(1, 128)
    return drawn if device == DEVICE else on_host(drawn)


def total_bytes(tensors: Iterable[Any]) -> int:
    return sum(math.prod(tensor.shape) * tensor.itemsize for tensor in tensors)


def values(tensors: Mapping[str, Any]) -> list[Any]:
    return list(tensors.values())
