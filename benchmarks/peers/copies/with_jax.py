"""JAX's ways. Its arrays are immutable, so results are new arrays, or reuse a donated one."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness.timing import Run, Way

from .card import Place, Row
from .case import Case

VERSION = jax.__version__


def has_gpu() -> bool:
    return bool(jax.default_backend() == "gpu")


def sharding(place: Place) -> Any:
    device = jax.devices("cpu" if place == "cpu" else "gpu")[0]
    kind = "pinned_host" if place == "pinned" else None
    return jax.sharding.SingleDeviceSharding(device, memory_kind=kind)


def put(arrays: Any, place: Place) -> Any:
    return jax.block_until_ready(jax.device_put(arrays, sharding(place)))


def transform(row: Row, array: Any) -> Any:
    return jnp.copy(row.source_view(array).astype(row.to_dtype))


def within_place(case: Case) -> Run:
    row = case.row
    source = put(case.inputs[0], row.source)
    result = jnp.zeros(row.target_shape, row.to_dtype, device=sharding(row.target))
    step = jax.jit(lambda _, x: transform(row, x), donate_argnums=0, keep_unused=True)

    def run() -> list[Any]:
        nonlocal result
        result = step(result, source).block_until_ready()
        return [result]

    return run


def upload(case: Case) -> Run:
    row, gpu = case.row, sharding("cuda")
    srcs = put(case.inputs, "pinned") if row.source == "pinned" else case.sources()
    if row.transforms:
        finish = jax.jit(partial(transform, row))
        return lambda: [finish(jax.device_put(srcs[0], gpu)).block_until_ready()]
    if row.batch:
        return lambda: put(srcs, "cuda")
    return lambda: jax.block_until_ready([jax.device_put(src, gpu) for src in srcs])


def download(row: Row, own: list[Any], convert: Any) -> Run:
    if row.target == "pinned":
        return lambda: put([convert(src) for src in own] if row.transforms else own, "pinned")
    if row.convert:
        return lambda: [np.asarray(convert(src)) for src in own]
    # An array keeps its host copy, so each run needs arrays that have never been read.
    srcs = jax.block_until_ready(jax.device_put(own, may_alias=False))
    if row.batch:
        return lambda: jax.device_get(srcs)
    return lambda: [np.asarray(src) for src in srcs]


def ways(case: Case) -> Iterator[Way]:
    row = case.row
    if row.source == row.target:
        # An array that has been exported can't be donated.
        yield Way("jit, donated", partial(within_place, case), export=jnp.copy)
    elif row.uploads:
        yield Way("device_put, jit" if row.transforms else "device_put", partial(upload, case))
    elif not row.columns:  # it can't write into part of a host array
        own, convert = put(case.inputs, "cuda"), jax.jit(partial(transform, row))
        name = "device_put" if row.target == "pinned" else "device_get"
        yield Way(name, partial(download, row, own, convert), single_use=True, export=np.asarray)
