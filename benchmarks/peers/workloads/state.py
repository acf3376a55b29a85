"""Jobs that move all the weights of a language model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from harness.threads import CORES, MIB
from harness.timing import Run, Way
from harness.torch_device import DEVICE, pinned
from harness.torch_staging import staged

import weir

from .job import Entrant, Job, link, random, ready, scaled, total_bytes, values
from .small import copy_each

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
