"""PyTorch's ways: plain, hand-tuned and compiled."""

from __future__ import annotations

import importlib.util
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.threads import CORES, MIB
from harness.timing import Run, Way
from harness.torch_staging import Move, packed, staged

from .card import Place, Row, Shape
from .case import Case

VERSION = torch.__version__
STRIP = 32  # columns: few enough that the source lines of a transpose stay in the cache

Tensors = Sequence[Any]
Mover = Callable[[Tensors, Tensors], Move]  # prepares to copy sources, second, into destinations

warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


def empty(shape: Shape, dtype: str, place: Place) -> Any:
    device, pin = "cuda" if place == "cuda" else "cpu", place == "pinned"
    return torch.empty(shape, dtype=getattr(torch, dtype), device=device, pin_memory=pin)


def wrap(array: Any) -> Any:
    return torch.from_numpy(array.view("uint8")).view(getattr(torch, array.dtype.name))


def plain(dsts: Tensors, srcs: Tensors, non_blocking: bool = False) -> Move:
    def move() -> None:
        for dst, src in zip(dsts, srcs):
            dst.copy_(src, non_blocking)

    return move


def foreach(dsts: Tensors, srcs: Tensors) -> Move:
    return partial(torch._foreach_copy_, dsts, srcs, non_blocking=True)


def fill(dsts: Tensors, srcs: Tensors) -> Move:
    def move() -> None:
        for dst, src in zip(dsts, srcs):
            dst.fill_(src.item())

    return move


def item(dsts: Tensors, srcs: Tensors) -> Move:
    arrays = [dst.numpy() for dst in dsts]

    def move() -> None:
        for array, src in zip(arrays, srcs):
            array[0] = src.item()

    return move


def strips(dsts: Tensors, srcs: Tensors) -> Move:
    return plain(dsts[0].split(STRIP, -1), srcs[0].split(STRIP, -1))


def compiled(dsts: Tensors, srcs: Tensors) -> Move:
    torch.compiler.reset()  # or each call would first try the guards of earlier rows

    def copy(dst: Any, src: Any) -> None:
        dst.copy_(src)

    return partial(torch.compile(copy, dynamic=False, fullgraph=True), dsts[0], srcs[0])


def graphed(dsts: Tensors, srcs: Tensors) -> Move:
    """The compiled kernel, without the cost of calling a compiled function."""
    move, graph = compiled(dsts, srcs), torch.cuda.CUDAGraph()
    move()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        move()
    return partial(graph.replay)


def in_turn(first: Move, second: Move) -> Move:
    def move() -> None:
        first()
        second()

    return move


def upload_raw(row: Row, send: Mover, finish: Mover, dsts: Tensors, srcs: Tensors) -> Move:
    """Uploads the source's storage as it lies, and leaves the rest to the GPU."""
    storage = srcs[0].as_strided((int(np.prod(row.shape)),), (1,))
    raw = empty(row.shape, row.dtype, "cuda")
    return in_turn(send([raw.view(-1)], [storage]), finish(dsts, [row.source_view(raw)]))


def convert_first(row: Row, dsts: Tensors, srcs: Tensors) -> Move:
    converted = [empty(row.copied_shape, row.to_dtype, "cuda")]
    return in_turn(plain(converted, srcs), plain(dsts, converted))


def link_movers(row: Row) -> Iterator[tuple[str, Mover]]:
    pipelines: dict[str, Mover] = {
        f"chunks up to {size} MiB": partial(staged, workers=1, largest=size * MIB)
        for size in (16, 8, 2)
    }
    pipelines["staging threads"] = partial(staged, workers=CORES, largest=4 * MIB)
    direct = partial(plain, non_blocking=True)
    if not row.permute and (row.transforms or "cpu" in (row.source, row.target)):
        yield from pipelines.items()
    if row.uploads and row.transforms:
        senders = {"upload": direct} if row.source == "pinned" else pipelines
        finish, how = (compiled, "compiled") if row.permute else (plain, "copy_")
        for name, send in senders.items():
            yield f"{name}, {how} on GPU", partial(upload_raw, row, send, finish)
    elif row.convert or row.permute:
        yield "arrange on GPU, download", partial(convert_first, row)
    if not row.transforms and "pinned" in (row.source, row.target):
        yield "non_blocking", direct


def movers(row: Row) -> Iterator[tuple[str, Mover]]:
    """The likely winners come first, so that the rest can be cut short."""
    if row.source == row.target:
        if row.transforms:
            yield "compiled", compiled
        if row.transforms and row.on_gpu:
            yield "compiled, CUDA graph", graphed
        if row.permute and row.target == "cpu":
            yield "strips", strips
    elif row.count == 1 or row.from_file:
        yield from link_movers(row)
    elif row.batch:
        yield "packed", packed
        yield "_foreach_copy_", foreach
    elif row.uploads:
        yield "non_blocking", partial(plain, non_blocking=True)
        yield "fill_", fill
    else:
        yield "item", item
    yield "plain", plain


def safetensors_ways(case: Case) -> Iterator[Way]:
    from safetensors.torch import load_file

    def run(**options: str) -> Tensors:
        tensors = load_file(case.file.name, device="cuda:0", **options)
        torch.cuda.synchronize()
        return [tensors[str(index)] for index in range(case.row.count)]

    yield Way("safetensors", lambda: run)
    if "backend" in inspect.signature(load_file).parameters:
        yield Way("safetensors, pread", lambda: partial(run, backend="pread"))


def ways(case: Case) -> Iterator[Way]:
    row = case.row
    wait = torch.cuda.current_stream().synchronize if row.on_gpu else lambda: None
    if row.source != "cpu":
        own = [empty(row.source_shape, row.dtype, row.source) for _ in range(row.count)]
        case.load(own)
    outputs = [wrap(array) for array in case.targets] or [
        empty(row.target_shape, row.to_dtype, row.target) for _ in range(row.count)
    ]

    def into_new(mover: Mover) -> Run:
        def run() -> Tensors:
            shape, dtype = row.target_shape, row.to_dtype
            # NumPy asks for huge pages, which are quicker to touch than PyTorch's.
            dsts = [empty(shape, dtype, "cpu") if mover is plain else wrap(np.empty(shape, dtype))]
            mover(dsts, own)()
            return dsts

        return run

    def in_place(mover: Mover) -> Run:
        arrays = map(wrap, case.sources()) if row.source == "cpu" else own
        move = mover([row.target_view(a) for a in outputs], [row.source_view(a) for a in arrays])
        return in_turn(move, wait)

    for name, mover in movers(row):
        if row.fresh:
            yield Way(name, partial(into_new, mover))
        else:
            yield Way(name, partial(in_place, mover), case.targets or outputs)
    if row.from_file and importlib.util.find_spec("safetensors"):
        yield from safetensors_ways(case)
