#!/usr/bin/env python3
"""Races weir's built-in ops against PyTorch's, on awkward shapes and on seeded random layouts.

Needs weir and PyTorch. Both libraries write into the same output, and each result is checked
against one computed in float64. On a GPU a sample replays a graph of several calls, so it shows the
GPU's time and not Python's. Without a GPU only the CPU's rows run.
"""

from __future__ import annotations

import argparse
import random
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

try:
    import torch
    from harness import contest
    from harness.contest import Json
    from harness.timing import Run, Way
    from harness.torch_device import HAS_GPU

    import weir
except ModuleNotFoundError as missing:
    sys.exit(f"ops.py: {missing}; in the checkout, run: pip install . numpy torch")

# The elements of a large operand. On a GPU they are too many for its cache.
ELEMENTS = {"cpu": 1 << 24, "gpu": 1 << 26}
GRAPH_CALLS = 10
RANDOM_ROWS = 16
F32, BF16 = torch.float32, torch.bfloat16

New = Callable[..., Any]  # makes a tensor of the shape that it is given
Case = tuple[str, Sequence[Any], Any]  # the op, its inputs, and the axes if it is a sum

TORCH_OPS: dict[str, Callable[..., Any]] = {
    "add": torch.add,
    "mul": torch.mul,
    "relu": partial(torch.clamp_min, min=0),
    "sum": torch.sum,
    "matmul": torch.matmul,
}


def heads(new: New, batch: int, tokens: int) -> Case:
    """The scores of attention, from queries and keys that are stored as [batch, token, head]."""
    queries, keys = new(batch, tokens, 12, 64), new(batch, tokens, 12, 64)
    return "matmul", [queries.permute(0, 2, 1, 3), keys.permute(0, 2, 3, 1)], None


def random_layout(chance: random.Random, new: New, shape: Sequence[int]) -> Any:
    """A tensor that may be permuted, and whose rows may be padded, offset or stepped."""
    order = list(range(len(shape)))
    if chance.random() < 0.4:
        chance.shuffle(order)
    *outer, row = (shape[axis] for axis in order)
    start, step, padding = chance.choice(3 * [(0, 1, 0)] + [(0, 1, 8), (1, 1, 0), (0, 2, 0)])
    stored = new(*outer, start + row * step + padding)[..., start : start + row * step : step]
    return stored.permute([order.index(axis) for axis in range(len(shape))])


def random_case(seed: int, new: New, count: int) -> Case:
    chance = random.Random(seed)
    shape = chance.choices([2, 3, 4, 7, 16, 33, 64, 100], k=chance.randint(1, 3))
    shape.insert(chance.randint(0, len(shape)), max(count // 2 // torch.Size(shape).numel(), 2))
    a = random_layout(chance, new, shape)
    if seed % 4 < 2:
        return "sum", [a], chance.sample(range(len(shape)), chance.randint(1, len(shape) - 1))
    op = chance.choice(["add", "mul", "relu"])
    b = random_layout(chance, new, [chance.choice([1, size, size]) for size in shape])
    return op, [a] if op == "relu" else [a, b], None


# Each takes a maker of tensors and the elements of a large operand, and runs in both dtypes.
SHAPES: dict[str, Callable[[New, int], Case]] = {
    "add": lambda new, n: ("add", [new(n), new(n)], None),
    "add-Nx1": lambda new, n: ("add", [new(n // 1024, 1024), new(n // 1024, 1)], None),
    "add-Nx1-short": lambda new, n: ("add", [new(n // 16, 16), new(n // 16, 1)], None),
    "sum-all": lambda new, n: ("sum", [new(n)], [0]),
    "sum-4xM": lambda new, n: ("sum", [new(4, n // 4)], [0]),
    "sum-Mx4": lambda new, n: ("sum", [new(n // 4, 4)], [1]),
    "sum-rows": lambda new, n: ("sum", [new(n // 1001, 1001)], [1]),
    "sum-columns": lambda new, n: ("sum", [new(n // 4096, 4096)], [0]),
    "matmul-4x4": lambda new, n: ("matmul", [new(n // 256, 4, 4), new(n // 256, 4, 4)], None),
    "matmul-heads": lambda new, n: heads(new, max(n >> 21, 2), 128),
}
CASES = {
    f"{name}-{label}": (dtype, case)
    for name, case in SHAPES.items()
    for label, dtype in (("f32", F32), ("bf16", BF16))
} | {
    f"random-{seed}": ((F32, BF16)[seed % 2], partial(random_case, seed))
    for seed in range(RANDOM_ROWS)
}


class Row:
    """One op on one device, with the tensors that both libraries use."""

    single_use = False

    def __init__(self, name: str, scale: float) -> None:
        device, _, case = name.partition("/")
        self.on_gpu = device == "gpu"
        self.place = "cuda" if self.on_gpu else "cpu"
        dtype, make = CASES[case]
        torch.manual_seed(0)
        self.op, self.inputs, axes = make(
            partial(self.new, dtype), max(int(ELEMENTS[device] * scale), 1 << 12)
        )
        self.axes = [axes] if axes else []
        self.expected = TORCH_OPS[self.op](*(x.double() for x in self.inputs), *self.axes)
        self.out = torch.empty(self.expected.shape, dtype=dtype, device=self.place)

    def new(self, dtype: Any, *shape: int) -> Any:
        """Repeats a prime number of random values, which is much quicker than drawing them all."""
        values = torch.rand(100003, dtype=dtype, device=self.place) - 0.25
        count = torch.Size(shape).numel()
        return values.repeat(count // len(values) + 1)[:count].view(shape)

    def with_torch(self) -> Run:
        call: Run = partial(TORCH_OPS[self.op], *self.inputs, *self.axes, out=self.out)
        if not self.on_gpu:
            return call
        call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            for _ in range(GRAPH_CALLS):
                call()
            graph.capture_end()
        replay: Run = graph.replay
        return replay

    def with_weir(self) -> Run:
        tensors = [weir.from_dlpack(x) for x in (self.out, *self.inputs)]
        call: Run = partial(getattr(weir, self.op), *tensors, *self.axes)
        if not self.on_gpu:
            return call
        with weir.Context("cuda", stream=weir.Stream("cuda")) as context:
            call()
        with weir.Graph(context) as graph:
            for _ in range(GRAPH_CALLS):
                call()
        return graph.replay

    def clock(self, run: Run) -> tuple[float, Any]:
        wait = torch.cuda.synchronize if self.on_gpu else partial(weir.synchronize, "cpu")
        wait()
        start = time.perf_counter()
        run()
        wait()
        return 1000 * (time.perf_counter() - start) / (GRAPH_CALLS if self.on_gpu else 1), None

    def erase(self, outputs: Sequence[Any]) -> None:
        self.out.zero_()

    def matches(self, results: Sequence[Any]) -> bool:
        tolerance = 1e-4 if self.out.dtype == F32 else 2e-2
        error = self.out.double().sub_(self.expected).abs_().max()
        return bool(error <= tolerance * self.expected.max())


def run_row(options: argparse.Namespace, name: str) -> Json:
    if name.startswith("gpu") and not HAS_GPU:
        return {"name": name, "skipped": "no GPU"}
    row = Row(name, options.scale)
    ways: list[Json] = []
    for library, prepare in ("weir", row.with_weir), ("PyTorch", row.with_torch):
        ways.append(contest.attempt(row, library, Way("plain", prepare, [row.out]), ways, options))
    return contest.judge(name, ways)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=contest.positive, default=1.0, help="multiplies each row's elements"
    )
    names = [f"{device}/{case}" for device in ("gpu", "cpu") for case in CASES]
    options = contest.parse_options(parser, names, budget=0.05)
    versions = {"weir": weir.__version__, "PyTorch": torch.__version__}
    machine = {**contest.describe_machine(HAS_GPU, versions, {}), "scale": options.scale}
    return contest.run_rows(partial(run_row, options), machine, options)


if __name__ == "__main__":
    sys.exit(main())
