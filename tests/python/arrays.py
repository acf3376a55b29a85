"""Arrays to test with."""

import ml_dtypes
import numpy as np

import weir

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMPY_DTYPES = ["bool", *INTEGERS, "float16", "float32", "float64", "complex64", "complex128"]
ML_DTYPES = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
DTYPES = NUMPY_DTYPES + ML_DTYPES


def read_only(array):
    array.flags.writeable = False
    return array


# Each takes an array of shape (4, 5, 6).
LAYOUTS = {
    "contiguous": lambda a: a,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "reversed": lambda a: a[::-1, :, ::-1],
    "sliced": lambda a: a[1:, ::2, 1:5],
    "broadcast": lambda a: np.broadcast_to(a[0, :, :1], (3, 5, 7)),
    "read-only": read_only,
    "empty": lambda a: a[:, :0],
    "0-d": lambda a: a[1, 2, 3, ...],
}


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name) if name in ML_DTYPES else name)


def random_bits(dtype, shape=(4, 5, 6)):
    """Any bit pattern, NaNs included."""
    dtype = numpy_dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.random.default_rng(size).integers(
        2 if dtype.kind == "b" else 256, size=size, dtype="u1"
    )
    return raw.view(dtype).reshape(shape)


def to_numpy(tensor, ctx=None):
    out = np.empty(tensor.shape, numpy_dtype(tensor.dtype))
    weir.from_dlpack(out).copy_from(tensor, ctx=ctx)
    return out


def assert_same_bits(got, want):
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    assert got.tobytes() == want.tobytes()


def filled(value, place, size=1 << 20):
    tensor = weir.empty(size, "float32", place)
    weir.fill(tensor, value)
    return tensor
