"""Jobs that move all the weights of a language model."""

from __future__ import annotations

import math
import mmap
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.threads import CORES, MIB, in_parallel
from harness.timing import Run, Way
from harness.torch_device import DEVICE, HAS_GPU, empty_caches, pinned
from harness.torch_staging import staged

import weir

from .job import Entrant, Job, floor, link, on_host, random, ready, scaled, total_bytes, values
from .small import copy_each, move_each, with_tensordict

TMPFS = "/dev/shm"

# How many threads copy between pageable memory and pinned slots, and the slots' size.
PIPELINES = {"staging threads": (CORES, 4 * MIB), "chunks of 16 MiB": (1, 16 * MIB)}


def model_state(layers: int, scale: float, device: str = DEVICE) -> dict[str, Any]:
    """A transformer's bfloat16 weights: 405 MB for each layer, and 638 MB more."""
    width, hidden, words = (scaled(size, math.sqrt(scale), 8) for size in (4096, 11008, 38912))
    layer = {name: [width, width] for name in ("query", "key", "value", "out")}
    layer |= {"gate": [hidden, width], "up": [hidden, width], "down": [width, hidden]}
    layer |= {"norm1": [width], "norm2": [width]}
    shapes = {"embedding": [words, width], "head": [words, width]}
    shapes |= {f"layers.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()}
    return {name: random(shape, torch.bfloat16, device) for name, shape in shapes.items()}


def pipelined(dsts: Sequence[Any], srcs: Sequence[Any], pipeline: str) -> Run:
    flat_dsts, flat_srcs = ([tensor.view(-1) for tensor in side] for side in (dsts, srcs))
    return staged(flat_dsts, flat_srcs, *PIPELINES[pipeline])


class SnapshotAgain(Job):
    """An 8.7 GB state dict into pageable tensors that have held it before."""

    def __init__(self, scale: float) -> None:
        self.state = model_state(20, scale)

    def expected(self) -> Iterable[Any]:
        return self.state.values()

    def into_pinned(self) -> Run:
        srcs = values(self.state)
        dsts = [pinned(src.shape, src.dtype) for src in srcs]
        return lambda: [dst.copy_(src, True) for dst, src in zip(dsts, srcs)]

    def ways(self) -> Iterator[Entrant]:
        srcs = values(self.state)
        dsts = [torch.empty_like(src, device="cpu") for src in srcs]
        yield link(total_bytes(srcs), uploads=False)
        yield ready("weir", "copy_many", lambda: weir.copy_many(dsts, srcs), dsts)
        yield "PyTorch", Way("into pinned tensors", self.into_pinned)
        for name in PIPELINES:
            yield "PyTorch", Way(name, partial(pipelined, dsts, srcs, name), dsts)
        yield ready("PyTorch", "plain", partial(copy_each, dsts, srcs), dsts)


class SnapshotFirst(SnapshotAgain):
    """The same state dict to new host memory, which no cache of an earlier run supplies."""

    single_use = True

    def afresh(self, run: Run) -> Run:
        empty_caches()
        weir.trim_memory("cpu")
        return run

    def new_pages(self) -> Any:
        """NumPy asks for huge pages, which are quicker to touch than PyTorch's."""
        return [np.empty(src.nbytes, "uint8") for src in self.state.values()]

    def touch_pages(self) -> Any:
        block = np.empty(total_bytes(self.state.values()), "uint8")
        in_parallel(
            np.ndarray.fill, [(part[:: mmap.PAGESIZE], 1) for part in np.array_split(block, CORES)]
        )
        return block

    def into_huge_pages(self) -> list[Any]:
        srcs = values(self.state)
        dsts = [
            torch.from_numpy(pages).view(src.dtype).view(src.shape)
            for pages, src in zip(self.new_pages(), srcs)
        ]
        pipelined(dsts, srcs, "staging threads")()
        return dsts

    def ways(self) -> Iterator[Entrant]:
        state = self.state
        yield link(total_bytes(state.values()), uploads=False)
        yield floor("touching new huge pages", lambda: self.touch_pages)
        yield "weir", Way("to", partial(self.afresh, lambda: weir.to(state, "cpu")))
        yield (
            "PyTorch",
            Way("huge pages, staging threads", partial(self.afresh, self.into_huge_pages)),
        )
        yield (
            "PyTorch",
            Way("pinning as it goes", partial(self.afresh, partial(move_each, state, "cpu", True))),
        )
        yield "tensordict", Way("to", lambda: self.afresh(with_tensordict(state, "cpu")))
        yield "PyTorch", Way("plain", partial(self.afresh, partial(move_each, state, "cpu")))


class Load(Job):
    """A 3.5 GB safetensors file to CUDA tensors. It lies in tmpfs, if that has room, since some
    loaders bypass the page cache and would otherwise time the disk."""

    def __init__(self, scale: float) -> None:
        from safetensors.torch import save_file

        self.state = dict(sorted(model_state(7, scale).items()))
        self.nbytes = total_bytes(self.state.values())
        in_memory = os.path.isdir(TMPFS) and shutil.disk_usage(TMPFS).free > 1.1 * self.nbytes
        self.folder = tempfile.TemporaryDirectory(dir=TMPFS if in_memory else None)
        self.path = os.path.join(self.folder.name, "model.safetensors")
        save_file({name: on_host(tensor) for name, tensor in self.state.items()}, self.path)

    def expected(self) -> Iterable[Any]:
        return self.state.values()

    def by_name(self, load: Callable[[], dict[str, Any]]) -> Run:
        """Loaders return the tensors in orders of their own."""
        return lambda: dict(sorted(load().items()))

    def by_hand(self, pipeline: str) -> dict[str, Any]:
        from safetensors.torch import load_file

        srcs = load_file(self.path)
        dsts = {name: torch.empty_like(src, device=DEVICE) for name, src in srcs.items()}
        pipelined(values(dsts), values(srcs), pipeline)()
        return dsts

    def with_instanttensor(self) -> dict[str, Any]:
        from instanttensor import safe_open

        with safe_open(self.path, framework="pt", device=0) as file:
            return dict(file.tensors())

    def with_fastsafetensors(self) -> dict[str, Any]:
        from fastsafetensors import fastsafe_open

        with fastsafe_open(self.path, device="cuda:0" if HAS_GPU else "cpu", nogds=True) as file:
            return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (no dict)

    def ways(self) -> Iterator[Entrant]:
        from safetensors.torch import load_file

        yield link(self.nbytes, uploads=True)
        yield ready("weir", "to", self.by_name(lambda: weir.to(load_file(self.path), DEVICE)))
        for name in PIPELINES:
            yield ready("PyTorch", name, self.by_name(partial(self.by_hand, name)))
        if HAS_GPU:
            yield ready("InstantTensor", "safe_open", self.by_name(self.with_instanttensor))
        yield ready("fastsafetensors", "fastsafe_open", self.by_name(self.with_fastsafetensors))
        yield ready("PyTorch", "plain", self.by_name(partial(load_file, self.path, DEVICE)))
