"""A row's inputs and right answers, which all contenders share.

NumPy computes the answers. weir's plain copies carry data to and from other libraries' arrays,
outside the timed region, since it reaches them all through DLPack.
"""

from __future__ import annotations

import json
import math
import mmap
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy its bfloat16)
import numpy as np
from harness.threads import MIB, in_parallel
from harness.timing import Run

import weir

from .card import Row, Shape

PAGE = mmap.PAGESIZE


def pieces(*arrays: Any) -> list[tuple[Any, ...]]:
    """Arrays of one shape, cut alike along the first axis into a few MiB each."""
    step = max(1, len(arrays[0]) * 4 * MIB // arrays[0].nbytes)
    return [tuple(a[at : at + step] for a in arrays) for at in range(0, len(arrays[0]), step)]


def bits(array: Any) -> Any:
    flat = array.reshape(-1)
    return flat.view("uint8" if flat.nbytes % 8 else "uint64")


def draw(words: Any, seed: int) -> None:
    # These exponent bits make a normal number in every float type, which all peers convert alike.
    words[:] = np.random.SFC64(seed).random_raw(len(words))
    words &= 0xBFFF_BFFF_BFFF_BFFF
    words |= 0x2000_2000_2000_2000


class Arena:
    """Host memory that rows use in turn, since new pages and random numbers are slow to get."""

    def __init__(self, random: bool = False) -> None:
        self.random = random
        self.memory: Any = np.empty(0, "uint8")

    def take(self, shape: Shape, dtype: str) -> Any:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > self.memory.nbytes:
            block = np.empty(size + 2 * PAGE, "uint8")
            self.memory = block[-block.ctypes.data % PAGE :][: -(-size // PAGE) * PAGE]
            if self.random:
                parts = pieces(bits(self.memory))
                in_parallel(draw, [(part, seed) for seed, (part,) in enumerate(parts)])
        return self.memory[:size].view(dtype).reshape(shape)


NOISE, ANSWERS, TARGETS, READBACK = Arena(random=True), Arena(), Arena(), Arena()


class Case:
    def __init__(self, row: Row) -> None:
        self.row = row
        self.single_use = row.from_file
        # Each input starts one line further into the noise, so that no two are equal.
        lines, *rest = row.source_shape
        noise = NOISE.take((lines + row.count - 1, *rest), row.dtype)
        self.inputs = [noise[i : i + lines] for i in range(row.count)]
        if row.count > 1 and not row.from_file:
            self.inputs = [array.copy() for array in self.inputs]
        self.answers = self._answers() if row.transforms else self.inputs
        self.targets = self._arrays(TARGETS) if row.target == "cpu" else []
        if row.from_file:
            self._write_file()

    def _arrays(self, arena: Arena) -> list[Any]:
        row = self.row
        if row.count == 1:
            return [arena.take(row.target_shape, row.to_dtype)]
        return [np.empty(row.target_shape, row.to_dtype) for _ in range(row.count)]

    def _answers(self) -> list[Any]:
        answers = self._arrays(ANSWERS)
        for answer, source in zip(answers, self.inputs):
            if self.row.target_shape != self.row.copied_shape:
                answer.fill(0)
            parts = pieces(self.row.target_view(answer), self.row.source_view(source))
            in_parallel(lambda dst, src: np.copyto(dst, src, "unsafe"), parts)
        return answers

    def _write_file(self) -> None:
        """Saves float32 inputs in the safetensors format, named by their indices."""
        size = self.inputs[0].nbytes
        entries = {
            i: {"dtype": "F32", "shape": self.row.shape, "data_offsets": [i * size, (i + 1) * size]}
            for i in range(self.row.count)
        }
        header = json.dumps(entries).encode()
        header += b" " * (-(8 + len(header)) % PAGE)
        self.file = tempfile.NamedTemporaryFile(suffix=".safetensors")  # noqa: SIM115 (ends with the case)
        self.file.writelines([len(header).to_bytes(8, "little"), header, *self.inputs])
        self.file.flush()
        self.data_offset = 8 + len(header)

    def sources(self) -> list[Any]:
        """The inputs in pageable memory. For a file, each call makes a new mmap."""
        if not self.row.from_file:
            return self.inputs
        pages = mmap.mmap(self.file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
        data = np.frombuffer(pages, self.row.dtype, offset=self.data_offset)
        return list(data.reshape(self.row.count, *self.row.shape))

    def load(self, arrays: Sequence[Any]) -> None:
        """Fills a library's own arrays with the inputs."""
        weir.copy_many(arrays, self.inputs)
        weir.synchronize()

    def matches(self, results: Sequence[Any]) -> bool:
        row = self.row
        found = [weir.from_dlpack(result) for result in results]
        if [(t.shape, t.dtype) for t in found] != [(row.target_shape, row.to_dtype)] * row.count:
            return False
        copies = READBACK.take((row.count, *row.target_shape), row.to_dtype)
        weir.copy_many(list(copies), found)
        pairs = zip(map(bits, copies), map(bits, self.answers))
        return all(in_parallel(np.array_equal, [part for pair in pairs for part in pieces(*pair)]))

    def erase(self, outputs: Sequence[Any]) -> None:
        tensors = [weir.from_dlpack(array) for array in outputs]
        zeros = [weir.from_dlpack(np.zeros(t.shape[-1], t.dtype)).expand(t.shape) for t in tensors]
        weir.copy_many(tensors, zeros)
        weir.synchronize()

    def clock(self, run: Run) -> tuple[float, Any]:
        """Each way waits for its own work."""
        start = time.perf_counter()
        results = run()
        return 1000 * (time.perf_counter() - start), results
