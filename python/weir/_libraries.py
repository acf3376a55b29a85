"""How weir.to makes its results in each array library. It uses only libraries that are loaded."""

from __future__ import annotations

import sys

from . import _core

TYPE_CHECKING = False  # Importing typing would take longer than importing weir.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class Library:
    """Makes weir Tensors, as for the arrays of a library that can't hold the result."""

    # Makes the library's array from a filled Tensor, where its arrays can't be written.
    adopt: Callable[[Any], Any] | None = None

    def __init__(self, module: Any, place: str, dtype: str | None, converts_all: bool) -> None:
        self.module, self.place, self.dtype, self.converts_all = module, place, dtype, converts_all

    def address(self, array: Any) -> int:
        """Where the first element is, or 0 if only the object tells which array this is."""
        return 0

    def layout(self, array: Any) -> Any:
        """All else that must be equal for two arrays at one address to be one."""
        return type(self), array.shape, array.strides, str(array.dtype)

    def new_dtype(self, old: str | None) -> str | None:
        """The dtype to convert to, or None to keep the old one."""
        return self.dtype if self.converts_all or "float" in (old or "") else None

    def allocate(self, array: Any) -> Any:
        if self.dtype is None or self.converts_all:
            return _core.Tensor(self.dtype)
        tensor = array if isinstance(array, _core.Tensor) else _core.from_dlpack(array)
        return _core.Tensor(self.new_dtype(tensor.dtype))


class Torch(Library):
    """Results come from PyTorch's own allocators, so they can be resized and recorded."""

    def __init__(self, module: Any, place: str, dtype: str | None, converts_all: bool) -> None:
        super().__init__(module, place, dtype, converts_all)
        self.holds_place = place == "cpu" or module.cuda.is_available()
        self.device = module.device("cpu" if place == "pinned" else place)
        self.address = module.Tensor.data_ptr  # type: ignore[method-assign]
        self.plain_types = module.Tensor, module.nn.Parameter
        self.options: dict[Any, dict[str, Any]] = {}  # of a result, by its source's dtype

    def layout(self, array: Any) -> Any:
        return array.shape, array.stride(), array.dtype, array.is_neg(), array.is_conj()

    def allocate(self, array: Any) -> Any:
        if not self.holds_place:
            return super().allocate(array)
        options = self.options.get(array.dtype) or self.learn_options(array.dtype)
        if type(array) in self.plain_types:  # This is the quicker call, but keeps a subclass.
            return self.module.empty_like(array, **options)
        return self.module.empty(array.shape, **{"dtype": array.dtype, **options})

    def learn_options(self, old: Any) -> dict[str, Any]:
        options = {"device": self.device, "memory_format": self.module.contiguous_format}
        if name := self.new_dtype(str(old)):
            options["dtype"] = getattr(self.module, name)
        if self.place == "pinned":
            options["pin_memory"] = True
        return self.options.setdefault(old, options)


class NumPy(Library):
    def address(self, array: Any) -> int:
        return int(array.__array_interface__["data"][0]) if array.ndim else 0

    def their_dtype(self, array: Any) -> Any:
        """NumPy knows bfloat16 and float8 only once ml_dtypes is loaded, and else this is None."""
        name = self.dtype and self.new_dtype(array.dtype.name)
        try:
            return self.module.dtype(name or array.dtype)
        except TypeError:
            return None

    def allocate(self, array: Any) -> Any:
        dtype = self.their_dtype(array)
        if self.place != "cpu" or dtype is None:
            return super().allocate(array)
        return self.module.empty(array.shape, dtype)


class CuPy(NumPy):
    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def allocate(self, array: Any) -> Any:
        dtype = self.their_dtype(array)
        kind, _, index = self.place.partition(":")
        if kind != "cuda" or dtype is None or dtype.isbuiltin != 1:
            return Library.allocate(self, array)
        with self.module.cuda.Device(int(index)):
            return self.module.empty(array.shape, dtype)


class Jax(Library):
    def __init__(self, module: Any, place: str, dtype: str | None, converts_all: bool) -> None:
        super().__init__(module, place, dtype, converts_all)
        if place == "cpu" or (place != "pinned" and module.default_backend() == "gpu"):
            self.adopt = self.from_tensor

    def from_tensor(self, tensor: _core.Tensor) -> Any:
        """Unless its 64-bit mode is on, JAX would narrow a 64-bit dtype."""
        holds = self.module.dtypes.canonicalize_dtype(tensor.dtype).name == tensor.dtype
        return self.module.numpy.from_dlpack(tensor) if holds else tensor


LIBRARIES = [
    ("torch", "Tensor", Torch),
    ("numpy", "ndarray", NumPy),
    ("cupy", "ndarray", CuPy),
    ("jax", "Array", Jax),
]


def has_buffer(leaf: Any) -> bool:
    try:
        memoryview(leaf).release()
    except TypeError:
        return False
    except (ValueError, BufferError):
        pass  # It has the protocol, and the copy will say what is wrong with it.
    return True


def library_of(leaf: Any, place: str, dtype: str | None, is_lone: bool) -> Library | None:
    """What makes the results for leaves of this type, or None if they are no arrays."""
    for name, array_class, library in LIBRARIES:
        module = sys.modules.get(name)
        if isinstance(leaf, getattr(module, array_class, ())):
            return library(module, place, dtype, is_lone)
    # In a nest, scalars and strings of bytes are settings and labels rather than data.
    numpy = sys.modules.get("numpy")
    if isinstance(leaf, getattr(numpy, "generic", ())):
        return NumPy(numpy, place, dtype, True) if is_lone else None
    if isinstance(leaf, bytes) and not is_lone:
        return None
    is_array = hasattr(type(leaf), "__dlpack__") or has_buffer(leaf)
    return Library(None, place, dtype, is_lone) if is_array else None
