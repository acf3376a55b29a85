"""CuPy's ways: its array methods, and the CUDA copies that it exposes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import cupy
import cupyx
from harness.timing import Run, Way

from .card import Place, Row, Shape
from .case import Case

VERSION = cupy.__version__

Call = Callable[[], Any]
Copier = Callable[[Any, Any], Call]  # prepares to copy one source, second, into its destination


def has_gpu() -> bool:
    return bool(cupy.is_available())


def empty(shape: Shape, dtype: str, place: Place) -> Any:
    return cupy.empty(shape, dtype) if place == "cuda" else cupyx.empty_pinned(shape, dtype)


def address(array: Any) -> Any:
    return array.data.ptr if isinstance(array, cupy.ndarray) else array.ctypes.data


def memcpy(dst: Any, src: Any) -> Call:
    runtime = cupy.cuda.runtime
    ends = address(dst), address(src)
    return partial(runtime.memcpyAsync, *ends, src.nbytes, runtime.memcpyDefault, 0)


def memcpy_2d(dst: Any, src: Any) -> Call:
    runtime = cupy.cuda.runtime
    ends = address(dst), dst.strides[0], address(src), src.strides[0]
    return partial(runtime.memcpy2DAsync, *ends, src[0].nbytes, len(src), runtime.memcpyDefault, 0)


def on_device(dst: Any, src: Any) -> Call:
    return partial(cupy.copyto, dst, src, "unsafe")


def upload_raw(row: Row, dst: Any, src: Any) -> Call:
    raw = cupy.empty(row.shape, row.dtype)
    runtime, finish = cupy.cuda.runtime, on_device(dst, row.source_view(raw))

    def call() -> None:
        runtime.memcpyAsync(address(raw), address(src), raw.nbytes, runtime.memcpyDefault, 0)
        finish()

    return call


def copiers(row: Row) -> Iterator[tuple[str, Copier]]:
    if row.source == row.target:
        yield "copyto", on_device
    elif row.columns:
        yield "memcpy2DAsync", memcpy_2d
    elif not row.transforms:
        # Into pageable memory this call returns when the data is there, so each read is awaited.
        yield "memcpyAsync", memcpy
    elif row.uploads:
        yield "upload, copyto on GPU", partial(upload_raw, row)
    else:
        yield "astype, get", lambda dst, src: lambda: src.astype(dst.dtype, "C").get(out=dst)


def ways(case: Case) -> Iterator[Way]:
    row = case.row
    if not row.on_gpu:
        return
    wait = cupy.cuda.Stream.null.synchronize
    if row.source != "cpu":
        own = [empty(row.source_shape, row.dtype, row.source) for _ in range(row.count)]
        case.load(own)
    if row.fresh:
        yield Way("get", lambda: lambda: [src.get() for src in own])
        return
    outputs = case.targets or [
        empty(row.target_shape, row.to_dtype, row.target) for _ in range(row.count)
    ]

    def run(calls: Sequence[Call], _sources: Sequence[Any]) -> None:
        """Holds the sources, since the calls may know only their addresses."""
        for call in calls:
            call()
        wait()

    def prepare(copier: Copier) -> Run:
        srcs = case.sources() if row.source == "cpu" else own
        calls = [copier(row.target_view(d), row.source_view(s)) for d, s in zip(outputs, srcs)]
        return partial(run, calls, srcs)

    for name, copier in copiers(row):
        yield Way(name, partial(prepare, copier), outputs)
