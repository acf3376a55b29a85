"""weir has one way: copy_from, or copy_many for a batch, with default settings."""

from __future__ import annotations

from collections.abc import Iterator

from harness.timing import Run, Way

import weir

from .case import Case

VERSION = weir.__version__


def has_gpu() -> bool:
    return weir.device_count() > 0


def ways(case: Case) -> Iterator[Way]:
    row = case.row
    ctx = weir.Context("cuda:0" if row.on_gpu else "cpu")
    if row.source != "cpu":
        own = [weir.empty(row.source_shape, row.dtype, row.source) for _ in range(row.count)]
        case.load(own)
    outputs = [weir.from_dlpack(array) for array in case.targets] or [
        weir.empty(row.target_shape, row.to_dtype, row.target) for _ in range(row.count)
    ]

    def into_new() -> Run:
        weir.trim_memory(row.target)
        return lambda: [weir.Tensor(row.to_dtype).copy_from(src, row.target, ctx) for src in own]

    def in_place() -> Run:
        arrays = map(weir.from_dlpack, case.sources()) if row.source == "cpu" else own
        srcs = [row.source_view(array) for array in arrays]
        dsts = [row.target_view(array) for array in outputs]

        def run() -> None:
            if row.batch:
                weir.copy_many(dsts, srcs, ctx)
            else:
                for dst, src in zip(dsts, srcs):
                    dst.copy_from(src, None, ctx)
            if row.target != "cpu":  # a copy into NumPy's memory is complete when it returns
                ctx.synchronize()

        return run

    if row.fresh:
        yield Way("copy_from", into_new, single_use=True)
    else:
        yield Way("copy_many" if row.batch else "copy_from", in_place, outputs)
