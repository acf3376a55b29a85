"""Hand-tuned PyTorch transfers: chunks go through pinned slots while the link carries others."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch

from .threads import CORES, MIB
from .torch_device import DEVICE, pinned, runtime

Chunk = tuple[Any, Any, Any, Any]  # destination, source, slot, and the slot's event
Move = Callable[[], None]


@cache
def slots(workers: int, size: int) -> list[tuple[Any, Any]]:
    memory = pinned((2 * workers, size), torch.uint8)
    return [(slot, runtime.Event()) for slot in memory]


@cache
def worker_threads() -> ThreadPoolExecutor:
    """Threads whose copies are serial, rather than each starting an OpenMP team."""
    usual, everyone = torch.get_num_threads(), threading.Barrier(CORES)

    def go_serial(_: int) -> None:
        torch.get_num_threads()  # a thread's first call would overwrite the setting
        torch.set_num_threads(1)
        everyone.wait()

    threads = ThreadPoolExecutor(CORES)
    list(threads.map(go_serial, range(CORES)))
    torch.set_num_threads(usual)
    return threads


def upload(chunks: Sequence[Chunk], stream: Any) -> None:
    for dst, src, slot, event in chunks:
        event.synchronize()
        slot.copy_(src)
        dst.copy_(slot, non_blocking=True)
        event.record(stream)


def download(chunks: Sequence[Chunk], stream: Any) -> None:
    def request(index: int) -> None:
        if index < len(chunks):
            _, src, slot, event = chunks[index]
            slot.copy_(src, non_blocking=True)
            event.record(stream)

    request(0)
    for index, (dst, _, slot, event) in enumerate(chunks):
        request(index + 1)
        event.synchronize()
        dst.copy_(slot)


def staged(dsts: Sequence[Any], srcs: Sequence[Any], workers: int, largest: int) -> Move:
    """Each worker takes turns with two slots. A lone worker copies with PyTorch's own threads.

    The slots have the GPU side's dtype, so the host converts as it copies.
    """
    uploads = dsts[0].is_cuda
    on_gpu = dsts[0] if uploads else srcs[0]
    size = min(largest, max(MIB, on_gpu.nbytes * len(dsts) // max(4, 2 * workers)))
    lines = max(1, size // on_gpu[0].nbytes)
    pairs = [pair for d, s in zip(dsts, srcs) for pair in zip(d.split(lines), s.split(lines))]
    ring = slots(workers, largest)
    chunks = []
    for index, (dst, src) in enumerate(pairs):
        memory, event = ring[index % len(ring)]
        slot = memory.view(on_gpu.dtype)[: dst.numel()].view(dst.shape)
        chunks.append((dst, src, slot, event))

    work, stream = upload if uploads else download, runtime.current_stream()
    if workers == 1:
        return lambda: work(chunks, stream)
    threads, shares = worker_threads(), [chunks[worker::workers] for worker in range(workers)]

    def move() -> None:
        for worker in [threads.submit(work, share, stream) for share in shares if share]:
            worker.result()

    return move


def packed(dsts: Sequence[Any], srcs: Sequence[Any]) -> Move:
    """Small vectors of one size, gathered into one transfer."""
    shape, dtype = (len(srcs) * len(srcs[0]),), srcs[0].dtype
    on_host = pinned(shape, dtype)
    on_gpu = torch.empty(shape, dtype=dtype, device=DEVICE)
    uploads = dsts[0].is_cuda
    near, far = (on_host, on_gpu) if uploads else (on_gpu, on_host)
    sizes = [len(dst) for dst in dsts]
    parts = far.split(sizes)

    def move() -> None:
        torch.cat(srcs, out=near)
        far.copy_(near, non_blocking=uploads)
        if uploads:
            torch._foreach_copy_(dsts, parts)
        else:
            torch.split_with_sizes_copy(far, sizes, out=dsts)

    return move
