#!/usr/bin/env python3
"""Times the host's part of a small Triton or CuPy launch, bare and through weir.run.

Needs a GPU, PyTorch, Triton and CuPy."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import torch
import triton
import triton.language as tl

import weir

CALLS, ROUNDS = 200, 15
TWICE = cupy.RawKernel(
    'extern "C" __global__ void twice(float *x, float *y) { y[threadIdx.x] = 2 * x[threadIdx.x]; }',
    "twice",
)


@triton.jit
def double(x, y):  # type: ignore[no-untyped-def]
    at = tl.arange(0, 256)
    tl.store(y + at, 2 * tl.load(x + at))


def microseconds(launch: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        launch()
    return 1e6 * (time.perf_counter() - start) / CALLS


def compare(name: str, launch: Callable[[Any, Any], object]) -> None:
    x, y = torch.ones(256, device="cuda"), torch.zeros(256, device="cuda")
    own_x, own_y = (weir.Tensor().copy_from(tensor, "cuda") for tensor in (x, y))

    def op(call: Any) -> None:
        launch(call.inputs[0], call.outputs[0])

    ways: dict[str, Callable[[], object]] = {
        "bare": lambda: launch(x, y),
        "on weir's tensors": lambda: weir.run(op, [own_x], [own_y]),
        "on PyTorch's": lambda: weir.run(op, [x], [y]),
    }
    rounds = [[microseconds(way) for way in ways.values()] for _ in range(ROUNDS)]
    if not (torch.from_dlpack(own_y) == 2).all():
        raise SystemExit(f"{name}: wrong result")
    medians = map(statistics.median, zip(*rounds))
    print(f"{name}:", ", ".join(f"{way} {us:.1f} µs" for way, us in zip(ways, medians)))


if __name__ == "__main__":
    compare("Triton", lambda x, y: double[(1,)](x, y))
    compare("CuPy", lambda x, y: TWICE((1,), (256,), (x.data_ptr(), y.data_ptr())))
