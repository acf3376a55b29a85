"""Jobs with small tensors, in which the cost of each call and each tensor decides."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from harness.timing import Run, Way
from harness.torch_device import DEVICE, HAS_GPU, pinned, runtime
from harness.torch_staging import packed

import weir

from .job import Entrant, Job, link, random, ready, scaled, total_bytes, values


def copy_each(dsts: Sequence[Any], srcs: Sequence[Any], non_blocking: bool = False) -> None:
    for dst, src in zip(dsts, srcs):
        dst.copy_(src, non_blocking)


def move_each(tree: dict[str, Any], device: str, non_blocking: bool = False) -> dict[str, Any]:
    return {
        name: leaf.to(device, non_blocking=non_blocking, copy=True) for name, leaf in tree.items()
    }


def with_tensordict(tree: dict[str, Any], device: str, consolidate: bool = False) -> Run:
    """Its users keep their tensors in a TensorDict, so making that is not timed."""
    from tensordict import TensorDict

    held = TensorDict(tree)

    def run() -> list[Any]:
        moved = (held.consolidate(pin_memory=HAS_GPU) if consolidate else held).to(device)
        return [moved[name] for name in tree]

    return run


class OneSmall(Job):
    """1 KiB from a CPU tensor into a CUDA one; the host's time."""

    calls, host_only = 100, True

    def __init__(self, scale: float) -> None:
        self.src = random([scaled(256, scale)], torch.float32, "cpu")

    def expected(self) -> Iterable[Any]:
        return [self.src]

    def ways(self) -> Iterator[Entrant]:
        src, dst = self.src, torch.empty_like(self.src, device=DEVICE)
        yield ready("weir", "copy_from", lambda: weir.from_dlpack(dst).copy_from(src), [dst])
        yield ready("PyTorch", "non_blocking", lambda: dst.copy_(src, True), [dst])
        yield ready("PyTorch", "plain", lambda: dst.copy_(src), [dst])


class StepInputs(Job):
    """15 small NumPy arrays into existing tensors, as in a decoding step; the host's time."""

    calls, host_only = 50, True

    def __init__(self, scale: float) -> None:
        batch = scaled(64, scale)
        shapes = [(batch,), (batch + 1,), (batch,), (batch, 4), (batch, 16)]
        dtypes = [torch.int32, torch.int64, torch.float32]
        self.tensors = [random(shape, dtype, "cpu") for dtype in dtypes for shape in shapes]
        self.arrays = [tensor.numpy() for tensor in self.tensors]

    def expected(self) -> Iterable[Any]:
        return self.tensors

    def parts(self, block: Any) -> list[Any]:
        """Views of a block of bytes, one like each array."""
        sizes = [-(-array.nbytes // 16) * 16 for array in self.arrays]
        return [
            block[start : start + like.nbytes].view(like.dtype).view(like.shape)
            for start, like in zip(itertools.accumulate([0, *sizes]), self.tensors)
        ]

    def pack(self, dsts: Sequence[Any] | None) -> Run:
        """One transfer from pinned slots. Without `dsts`, the results are views of its target."""
        size = total_bytes(self.tensors) + 16 * len(self.arrays)
        block = torch.zeros(size, dtype=torch.uint8, device=DEVICE)
        views, stream = self.parts(block), runtime.current_stream()
        slots = itertools.cycle(
            [
                (host, [part.numpy() for part in self.parts(host)], runtime.Event())
                for host in pinned([4, -(-size // 16) * 16], torch.uint8)[:, :size]
            ]
        )
        # One kernel serves all tensors only if they have one dtype.
        into, out_of = (
            [t.view(-1).view(torch.uint8) for t in side] for side in (dsts or [], views)
        )

        def run() -> list[Any]:
            host, parts, sent = next(slots)
            sent.synchronize()
            for part, array in zip(parts, self.arrays):
                part[...] = array
            block.copy_(host, True)
            sent.record(stream)
            if into:
                torch._foreach_copy_(into, out_of)
            return views

        return run

    def ways(self) -> Iterator[Entrant]:
        arrays = self.arrays
        dsts = [torch.empty_like(tensor, device=DEVICE) for tensor in self.tensors]

        def plain(non_blocking: bool = False) -> None:
            for dst, array in zip(dsts, arrays):
                dst.copy_(torch.from_numpy(array), non_blocking)

        yield ready("weir", "copy_many", lambda: weir.copy_many(dsts, arrays), dsts)
        yield "PyTorch", Way("packed, views of one block", partial(self.pack, None))
        yield "PyTorch", Way("packed", partial(self.pack, dsts), dsts)
        yield ready("PyTorch", "non_blocking", partial(plain, True), dsts)
        yield ready("PyTorch", "plain", plain, dsts)


class TreeInto(Job):
    """A dict of 1000 CPU tensors of 16 KiB, into existing CUDA tensors."""

    def __init__(self, scale: float) -> None:
        rows = random([scaled(1000, scale), 4096], torch.float32, "cpu")
        self.tree = {f"leaf{index}": row.clone() for index, row in enumerate(rows)}

    def expected(self) -> Iterable[Any]:
        return self.tree.values()

    def ways(self) -> Iterator[Entrant]:
        srcs = values(self.tree)
        dsts = [torch.empty_like(src, device=DEVICE) for src in srcs]
        yield link(total_bytes(srcs), uploads=True)
        yield ready("weir", "copy_many", lambda: weir.copy_many(dsts, srcs), dsts)
        yield "PyTorch", Way("packed", partial(packed, dsts, srcs), dsts)
        yield ready(
            "PyTorch", "_foreach_copy_", partial(torch._foreach_copy_, dsts, srcs, True), dsts
        )
        yield ready("PyTorch", "plain", partial(copy_each, dsts, srcs), dsts)


class Tree(TreeInto):
    """The same dict to new CUDA tensors. A peer may return views of one block, and weir may not."""

    def one_block(self) -> Run:
        srcs = values(self.tree)
        host = pinned([len(srcs), *srcs[0].shape], srcs[0].dtype)

        def run() -> dict[str, Any]:
            block = torch.stack(srcs, out=host).to(DEVICE, non_blocking=True, copy=True)
            return dict(zip(self.tree, block.unbind()))

        return run

    def ways(self) -> Iterator[Entrant]:
        tree = self.tree
        yield link(total_bytes(tree.values()), uploads=True)
        yield ready("weir", "to", lambda: weir.to(tree, DEVICE))
        yield "PyTorch", Way("views of one block", self.one_block)
        yield "tensordict", Way("consolidate, to", partial(with_tensordict, tree, DEVICE, True))
        yield "tensordict", Way("to", partial(with_tensordict, tree, DEVICE))
        yield ready("PyTorch", "non_blocking", partial(move_each, tree, DEVICE, True))
        yield ready("PyTorch", "plain", partial(move_each, tree, DEVICE))
