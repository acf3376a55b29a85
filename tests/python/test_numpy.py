"""Copies from and to NumPy, at every place, against NumPy's own results."""

import weakref

import ml_dtypes
import numpy as np
import pytest
from arrays import (
    DTYPES,
    LAYOUTS,
    ML_DTYPES,
    NUMPY_DTYPES,
    assert_same_bits,
    numpy_dtype,
    random_bits,
    to_numpy,
)

import weir

REAL_DTYPES = [name for name in DTYPES if not name.startswith("complex")]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_round_trip_through_a_place(place, layout):
    for dtype in DTYPES:
        array = LAYOUTS[layout](random_bits(dtype))
        tensor = weir.Tensor().copy_from(array, place)
        assert (tensor.shape, tensor.dtype, tensor.place) == (array.shape, dtype, place)
        assert_same_bits(to_numpy(tensor), array)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_import_and_export_share_memory(layout):
    for dtype in DTYPES:
        array = LAYOUTS[layout](random_bits(dtype))
        tensor = weir.from_dlpack(array)
        assert (tensor.dtype, tensor.is_read_only) == (dtype, not array.flags.writeable)
        if dtype in ML_DTYPES:
            tensor = tensor.bitcast(f"uint{8 * array.itemsize}")
        back = np.from_dlpack(tensor).view(array.dtype)
        assert_same_bits(back, array)
        assert back.flags.writeable == array.flags.writeable
        assert array.size == 0 or back.ctypes.data == array.ctypes.data


@pytest.mark.parametrize("layout", ["transposed", "reversed", "sliced", "empty", "0-d"])
def test_copy_into_a_view_writes_nothing_else(place, layout):
    for dtype in DTYPES:
        got, want = random_bits(dtype), random_bits(dtype)
        values = random_bits(dtype, LAYOUTS[layout](got).shape)
        weir.from_dlpack(LAYOUTS[layout](got)).copy_from(weir.Tensor().copy_from(values, place))
        LAYOUTS[layout](want)[...] = values
        assert_same_bits(got, want)


def test_conversions_equal_numpys(place):
    # Within every dtype's range, where NumPy defines the result; with ties, and exact in float32.
    values = np.arange(0, 120, 1 / 8)
    for src in REAL_DTYPES:
        array = values.astype(numpy_dtype(src))
        for dst in REAL_DTYPES:
            want = array.astype("float64").astype(numpy_dtype(dst))
            assert_same_bits(to_numpy(weir.Tensor(dst).copy_from(array, place)), want)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e5m2", "float64"])
def test_any_float32_rounds_as_in_numpy(place, dtype):
    array = random_bits("float32", (100_000,))
    array = array[~np.isnan(array)]
    with np.errstate(over="ignore"):
        want = array.astype(numpy_dtype(dtype))
    assert_same_bits(to_numpy(weir.Tensor(dtype).copy_from(array, place)), want)


def test_an_array_is_free_when_the_call_returns(place, device):
    ctx = weir.Context(place if place.startswith("cuda") else device)
    array = np.full(1 << 23, 1, "float32")
    tensor = weir.Tensor().copy_from(array, place, ctx)
    array[::-1] = 2
    weir.from_dlpack(array).copy_from(tensor, ctx=ctx)
    assert array[-1] == 1 and (array == 1).all()


def test_an_export_waits_for_pending_work_and_stays_in_step():
    tensor = weir.empty(1 << 23)
    weir.fill(tensor, 1, weir.Context("cpu"))
    array = np.from_dlpack(tensor)
    assert array[-1] == 1
    weir.fill(tensor, 2, weir.Context("cpu"))
    assert array[-1] == 2


def test_a_batch_equals_its_copies_in_order(place):
    arrays = [layout(random_bits(dtype)) for dtype in DTYPES for layout in LAYOUTS.values()]
    tensors = [weir.Tensor() for _ in arrays]
    weir.copy_many(tensors, arrays, place=place)
    assert {tensor.place for tensor in tensors} == {place}
    outs = [np.empty(array.shape, array.dtype) for array in arrays]
    weir.copy_many(outs, tensors)
    for out, array in zip(outs, arrays, strict=True):
        assert_same_bits(out, array)


def test_a_batch_sees_storage_that_an_earlier_pair_gave():
    a, b = weir.empty(2), weir.empty(2)
    weir.copy_many([a, b], [np.arange(5.0), a])
    assert to_numpy(b).tolist() == [0, 1, 2, 3, 4]


def test_a_bad_pair_refuses_the_batch():
    first, ones = np.zeros(3), np.ones(3)
    with pytest.raises(weir.Error, match=r"pair 1: .*read-only"):
        weir.copy_many([first, np.broadcast_to(ones, 3)], [ones, ones])
    with pytest.raises(TypeError, match=r"pair 1: .*list"):
        weir.copy_many([first, first], [ones, [1, 2, 3]])
    with pytest.raises(weir.Error, match="1 destinations but 2 sources"):
        weir.copy_many([first], [ones, ones])
    with pytest.raises(TypeError, match="a list of tensors"):
        weir.copy_many(first, ones)
    assert not first.any()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64"])
def test_ops_equal_numpys(device, dtype):
    a = (np.arange(12).reshape(3, 4) - 5).astype(numpy_dtype(dtype))
    ctx = weir.Context(device)
    x, out = weir.Tensor().copy_from(a, ctx=ctx), weir.empty((3, 4), dtype, device)

    def check(tensor, want):
        assert to_numpy(tensor).astype("float64").tolist() == want.tolist()

    a = a.astype("float64")
    weir.add(out, x, x[1], ctx)
    check(out, a + a[1])
    weir.mul(out, x, x[:, :1])
    check(out, a * a[:, :1])
    weir.relu(out, x, ctx=ctx)
    check(out, np.maximum(a, 0))
    weir.fill(out, -3.0, ctx)
    check(out, np.full((3, 4), -3))
    weir.sum(out[0], x, 0, ctx)
    check(out[0], a.sum(0))
    weir.sum(out[0, 0], x, ctx)
    assert out[0, 0].item() == a.sum()
    if "float" in dtype:
        weir.matmul(out[:, :3], x, x.permute(1, 0), ctx)
        check(out[:, :3], a @ a.T)


def test_ops_take_arrays():
    out = np.zeros(2, "int64")
    weir.fill(out, 2**62 + 1)
    weir.add(out, out, np.arange(2))
    assert out.tolist() == [2**62 + 1, 2**62 + 2]


def test_a_subclass_is_shared_unless_it_has_its_own_dlpack(tmp_path):
    class Guarded(np.ndarray):
        def __dlpack__(self, **keywords):
            raise BufferError("not this one")

    mapped = np.memmap(tmp_path / "file", "int32", "w+", shape=3)
    weir.fill(mapped, 4)
    assert mapped.tolist() == [4, 4, 4]
    with pytest.raises(BufferError, match="not this one"):
        weir.from_dlpack(np.zeros(3).view(Guarded))


@pytest.mark.parametrize(
    "array",
    [
        np.ones(3, np.dtype("float32").newbyteorder()),
        np.ones(3, "int32, int8")["f0"],
        np.ones(3, "int32, int32"),
        np.ones(3, "datetime64[s]"),
        np.ones(3, object),
        np.ones(3, ml_dtypes.int4),
        np.ones((1,) * 17),
    ],
    ids=["swapped", "odd strides", "structured", "dates", "objects", "int4", "rank 17"],
)
def test_an_array_that_weir_would_misread_is_refused(array):
    with pytest.raises((BufferError, weir.Error)):
        weir.Tensor().copy_from(array)


def test_an_import_keeps_its_array_alive_through_a_view():
    array = np.arange(4)
    alive, view = weakref.ref(array), weir.from_dlpack(array)[1:]
    del array
    assert alive() is not None and view[0].item() == 1
    del view
    assert alive() is None


@pytest.mark.parametrize("layout", LAYOUTS)
def test_asarray_keeps_the_layout_and_the_memory(layout):
    for dtype in NUMPY_DTYPES:
        array = LAYOUTS[layout](random_bits(dtype))
        back = np.asarray(weir.from_dlpack(array))
        assert_same_bits(back, array)
        assert back.flags.writeable == array.flags.writeable
        assert array.size == 0 or back.ctypes.data == array.ctypes.data


def test_asarray_stays_in_step_and_outlives_its_tensor():
    tensor = weir.empty(1 << 23)
    weir.fill(tensor, 1, weir.Context("cpu"))
    array = np.asarray(tensor)
    assert array[-1] == 1
    weir.fill(tensor, 2, weir.Context("cpu"))
    assert array[-1] == 2
    in_use = weir.memory_stats("cpu")["in_use"]
    del tensor
    assert weir.memory_stats("cpu")["in_use"] == in_use
    del array
    assert weir.memory_stats("cpu")["in_use"] < in_use
    with pytest.raises(weir.Error, match="no dtype bfloat16"):
        np.asarray(weir.empty(2, "bfloat16"))
