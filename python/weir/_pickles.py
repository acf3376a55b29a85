"""A Tensor's pickle. Stored pickles name `restore`, so it must keep its name and its module."""

from __future__ import annotations

from . import _core

VERSION = 1


def over(data: bytes | bytearray, dtype: str, shape: tuple[int, ...]) -> _core.Tensor:
    if not data and 0 in shape:
        return _core.empty(shape, dtype)
    return _core.from_dlpack(data).bitcast(dtype).reshape(shape)


def reduce(tensor: _core.Tensor) -> tuple[object, tuple[object, ...]]:
    data = bytearray(tensor.nbytes)
    if tensor.dtype and data:
        over(data, tensor.dtype, tensor.shape).copy_from(tensor)
    return restore, (VERSION, tensor.dtype, tensor.shape, tensor.place, data)


def restore(version: int, *fields: object) -> _core.Tensor:
    if version != VERSION:
        from pickle import UnpicklingError

        raise UnpicklingError(
            f"the tensor's pickle has format {version!r}, but weir {_core.__version__} reads "
            f"format {VERSION}: it may need a newer weir"
        )
    return restore_first(*fields)  # type: ignore[arg-type]


def restore_first(
    dtype: str | None, shape: tuple[int, ...], place: str | None, data: bytearray
) -> _core.Tensor:
    tensor = _core.Tensor(dtype)
    return tensor.copy_from(over(data, dtype, shape), place) if dtype and place else tensor
