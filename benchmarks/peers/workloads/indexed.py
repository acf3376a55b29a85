"""Jobs that move scattered rows, of a paged KV cache or of an embedding table."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from harness.threads import MIB
from harness.timing import Run, Way
from harness.torch_device import DEVICE, HAS_GPU, pinned, runtime

import weir

from .job import Entrant, Job, link, random, ready, scaled
from .overlap import MODEL_MS, Model, Stall, as_torch, weir_pinned

LAYERS, HEADS, HEAD_WIDTH = 32, 8, 128
TRITON_RUNS = HAS_GPU or "TRITON_INTERPRET" in os.environ


def weir_each(dsts: Sequence[Any], dst_ids: Any, srcs: Sequence[Any], src_ids: Any) -> None:
    for dst, src in zip(dsts, srcs):
        dst[:, dst_ids] = weir.from_dlpack(src)[:, src_ids]


class KvBlocks(Job):
    """Random blocks of 32 layers, between a cache on the GPU and random blocks of a host pool.

    A layer is [2, blocks, tokens, 8, 128] bfloat16, so a block has two rows of 2 KiB a token.
    """

    def __init__(
        self, scale: float, out: bool, tokens: int = 16, pageable: bool = False, mib: int = 1024
    ) -> None:
        block = [tokens, HEADS, HEAD_WIDTH]
        block_bytes = LAYERS * 2 * tokens * HEADS * HEAD_WIDTH * torch.bfloat16.itemsize
        count = scaled(mib * MIB // block_bytes, scale)
        self.out, self.pageable, self.nbytes = out, pageable, count * block_bytes
        cache = [random([2, 4 * count, *block], torch.bfloat16) for _ in range(LAYERS)]
        allocate = torch.zeros if pageable else pinned
        pool = [allocate([2, 2 * count, *block], dtype=torch.bfloat16) for _ in range(LAYERS)]
        if not out:
            for layer in pool:
                layer.copy_(random(layer.shape, layer.dtype))
        self.srcs, self.dsts = (cache, pool) if out else (pool, cache)
        self.src_ids, self.dst_ids = (
            torch.randperm(layers[0].shape[1])[:count] for layers in (self.srcs, self.dsts)
        )

    def expected(self) -> Iterable[Any]:
        for dst, src in zip(self.dsts, self.srcs):
            right = torch.zeros_like(dst, device=DEVICE)
            right[:, self.dst_ids] = src.to(DEVICE)[:, self.src_ids]
            yield right

    def plain(self) -> None:
        for dst, src in zip(self.dsts, self.srcs):
            dst[:, self.dst_ids] = src[:, self.src_ids].to(dst.device)

    def with_weir(self) -> None:
        weir_each(
            [weir.from_dlpack(dst) for dst in self.dsts], self.dst_ids, self.srcs, self.src_ids
        )

    def with_weir_batch(self, dsts: Sequence[Any] = ()) -> None:
        weir.copy_many(
            [weir.from_dlpack(dst)[:, self.dst_ids] for dst in dsts or self.dsts],
            [weir.from_dlpack(src)[:, self.src_ids] for src in self.srcs],
        )

    def with_triton(self) -> Run:
        from .triton_blocks import as_words, move_blocks

        pairs = [(as_words(dst), as_words(src)) for dst, src in zip(self.dsts, self.srcs)]

        def run() -> None:
            dst_ids, src_ids = (
                ids.to(DEVICE, non_blocking=True) for ids in (self.dst_ids, self.src_ids)
            )
            for dst, src in pairs:
                move_blocks(dst, dst_ids, src, src_ids)

        return run

    def pipelined(self) -> Run:
        """The host gathers or scatters one layer's blocks while the link carries another's."""
        shape = [2, len(self.src_ids), *self.srcs[0].shape[2:]]
        # PyTorch indexes element by element, so the widest elements are the quickest.
        srcs, dsts = ([t.view(torch.complex128) for t in side] for side in (self.srcs, self.dsts))
        slots = [
            (pinned(shape, torch.bfloat16).view(torch.complex128), runtime.Event())
            for _ in range(2)
        ]

        def upload() -> None:
            dst_ids = self.dst_ids.to(DEVICE)
            for index, (dst, src) in enumerate(zip(dsts, srcs)):
                slot, sent = slots[index % 2]
                sent.synchronize()
                for half in range(2):
                    torch.index_select(src[half], 0, self.src_ids, out=slot[half])
                dst[:, dst_ids] = slot.to(DEVICE, non_blocking=True)
                sent.record()

        def download() -> None:
            src_ids = self.src_ids.to(DEVICE)
            for index in range(LAYERS + 1):
                if index < LAYERS:
                    slot, arrived = slots[index % 2]
                    slot.copy_(srcs[index][:, src_ids], non_blocking=True)
                    arrived.record()
                if index > 0:
                    slot, arrived = slots[(index - 1) % 2]
                    arrived.synchronize()
                    dsts[index - 1].index_copy_(1, self.dst_ids, slot)

        return download if self.out else upload

    def ways(self) -> Iterator[Entrant]:
        yield link(self.nbytes, uploads=not self.out)
        yield ready("weir", "a layer at a time", self.with_weir, self.dsts)
        yield ready("weir", "copy_many", self.with_weir_batch, self.dsts)
        if TRITON_RUNS and not self.pageable:
            yield "Triton", Way("gather kernel", self.with_triton, self.dsts)
        yield "PyTorch", Way("pipelined", self.pipelined, self.dsts)
        yield ready("PyTorch", "plain", self.plain, self.dsts)


class KvBeside(Stall, KvBlocks):
    """128 MiB of blocks out, from a stream that runs a model."""

    def __init__(self, scale: float) -> None:
        KvBlocks.__init__(self, scale, out=True, mib=128)
        self.model = Model(MODEL_MS)

    def into_own(self, in_one_call: bool = False) -> Run:
        pool = [weir_pinned(layer) for layer in self.dsts]

        def run() -> list[Any]:
            if in_one_call:
                self.with_weir_batch(pool)
            else:
                weir_each(pool, self.dst_ids, self.srcs, self.src_ids)
            return pool

        return run

    def side_stream(self) -> Run:
        """The stream need not wait at all, as long as it leaves those blocks alone meanwhile."""
        move, main, side = self.with_triton(), runtime.current_stream(), runtime.Stream()

        def run() -> None:
            side.wait_stream(main)
            with runtime.stream(side):
                move()

        return run

    def ways(self) -> Iterator[Entrant]:
        yield "weir", Way("into weir's pool", self.into_own, export=as_torch)
        yield "weir", Way("the same by copy_many", partial(self.into_own, True), export=as_torch)
        yield ready("weir", "into PyTorch's pool", self.with_weir, self.dsts)
        if TRITON_RUNS:
            yield "Triton", Way("side stream", self.side_stream, self.dsts)
        yield ready("PyTorch", "plain", self.plain, self.dsts)


class Embedding(Job):
    """2^18 random rows of 512 bytes from a pageable 4 GiB table, into a CUDA tensor."""

    def __init__(self, scale: float) -> None:
        self.table = random([scaled(1 << 23, scale), 128], torch.float32, "cpu")
        self.ids = torch.randint(len(self.table), [scaled(1 << 18, scale)])
        self.rows = self.table.new_empty([len(self.ids), 128], device=DEVICE)

    def expected(self) -> Iterable[Any]:
        return [self.table[self.ids]]

    def pipelined(self, chunks: int) -> Run:
        """The host gathers one chunk into pinned memory while the link carries the last."""
        host = pinned(self.rows.shape, self.rows.dtype)
        parts = list(zip(*(whole.chunk(chunks) for whole in (self.ids, host, self.rows))))

        def run() -> None:
            for ids, slot, dst in parts:
                dst.copy_(torch.index_select(self.table, 0, ids, out=slot), non_blocking=True)

        return run

    def ways(self) -> Iterator[Entrant]:
        table, ids, rows = self.table, self.ids, self.rows
        yield link(rows.nbytes, uploads=True)
        yield ready(
            "weir",
            "copy_from",
            lambda: weir.from_dlpack(rows).copy_from(weir.from_dlpack(table)[ids]),
            [rows],
        )
        for chunks in 8, 32:
            yield "PyTorch", Way(f"{chunks} chunks", partial(self.pipelined, chunks), [rows])
        yield ready("PyTorch", "plain", lambda: rows.copy_(table[ids]), [rows])
