"""Tensors, views, settings, and what bad arguments get."""

import ast
import inspect
import pathlib
import random

import numpy as np
import pytest
from arrays import DTYPES, assert_same_bits, numpy_dtype, random_bits, to_numpy

import weir


def test_properties_and_reprs():
    tensor = weir.Tensor("bf16")
    assert (tensor.dtype, tensor.place, tensor.has_storage) == ("bfloat16", None, False)
    assert repr(tensor) == "<weir.Tensor bfloat16 without storage>"
    assert tensor.copy_from(np.zeros((2, 3))) is tensor
    assert (tensor.shape, tensor.strides, tensor.ndim) == ((2, 3), (3, 1), 2)
    assert (tensor.size, tensor.nbytes, tensor.is_contiguous) == (6, 12, True)
    assert repr(tensor) == "<weir.Tensor bfloat16 (2, 3) at cpu>"
    assert repr(tensor.permute(1, 0)) == "<weir.Tensor bfloat16 (3, 2) at cpu, strides (1, 3)>"


def test_random_indices_equal_numpys():
    rng = random.Random(1)
    array = random_bits("int32")
    tensor = weir.from_dlpack(array)

    def item():
        ends = [rng.choice([None, rng.randint(-8, 8), 10**30]) for _ in range(2)]
        a_slice = slice(*ends, rng.choice([None, 2, -1, -3, 10**30]))
        return rng.choice([a_slice, a_slice, rng.randint(-6, 6), None, ...])

    for _ in range(3000):
        index = tuple(item() for _ in range(rng.randint(0, 4)))
        try:
            want = np.asarray(array[index])
        except IndexError:
            with pytest.raises(IndexError):
                tensor[index]
        else:
            assert_same_bits(np.from_dlpack(tensor[index]), want)


def test_views_equal_numpys(place):
    array = random_bits("int32")
    tensor = weir.Tensor().copy_from(array, place)
    for view, want in [
        (tensor[2:, ::-1], array[2:, ::-1]),
        (tensor.permute(2, 0, -2), array.transpose(2, 0, 1)),
        (tensor.permute([1, 0, 2]), array.transpose(1, 0, 2)),
        (tensor.reshape(-1), array.reshape(-1)),
        (tensor.reshape((2, 60)), array.reshape(2, 60)),
        (tensor[0, :, :1].expand(2, 5, 3), np.broadcast_to(array[0, :, :1], (2, 5, 3))),
        (tensor.flip(-1), array[..., ::-1]),
        (tensor.bitcast("uint16"), array.view("uint16")),
        (tensor.as_strided([3], [7], 1), array.reshape(-1)[1:22:7]),
    ]:
        assert_same_bits(to_numpy(view), want)


def test_assignment_copies_like_memmove(place):
    tensor = weir.Tensor().copy_from(np.arange(5), place)
    tensor[1:] = tensor[:-1]
    tensor[0] = np.array(9.5)
    assert to_numpy(tensor).tolist() == [9, 0, 1, 2, 3]


def test_item_gives_pythons_type(place):
    for dtype in DTYPES:
        array = np.array([0, -3]).astype(numpy_dtype(dtype))
        got, want = weir.Tensor().copy_from(array, place)[1].item(), array[1].item()
        assert (type(got), got) == (type(want), want)


def test_truth_is_that_of_the_one_element(place):
    tensor = weir.Tensor().copy_from(np.array([0, 0.5, np.nan]), place)
    assert [bool(tensor[0]), bool(tensor[1:2]), bool(tensor[2])] == [False, True, True]


def test_arrays_without_axes_are_numbers():
    assert weir.empty(np.array(3)).shape == (3,)
    assert weir.empty(np.array([2, 3])).reshape(np.array(6)).shape == (6,)
    for value in (1.5, 2**53 + 1):
        tensor = weir.empty(1, np.array(value).dtype.name)
        weir.fill(tensor, np.array(value))
        assert tensor.item() == value


def test_asarray_shares_host_memory(place):
    tensor = weir.Tensor().copy_from(np.arange(6).reshape(2, 3), place).permute(1, 0)
    if place == "cuda:0":
        with pytest.raises(TypeError, match="cuda:0: download"):
            np.asarray(tensor)
        return
    shared = np.from_dlpack(tensor)
    for array, shares, dtype in [
        (np.asarray(tensor), True, "int64"),
        (np.asarray(tensor, "int64", copy=False), True, "int64"),
        (np.array(tensor), False, "int64"),
        (tensor.__array__("float32"), False, "float32"),
    ]:
        assert (np.shares_memory(array, shared), array.dtype) == (shares, dtype)
        assert array.tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(ValueError, match="copy"):
        np.asarray(tensor, "float32", copy=False)


def test_new_storage_is_refused_while_a_view_lives():
    tensor = weir.empty(4)
    view = tensor[1:]
    with pytest.raises(weir.Error, match="viewed") as caught:
        tensor.copy_from(np.zeros(5))
    assert caught.value.status == "invalid argument"
    del view
    assert tensor.copy_from(np.zeros(5)).shape == (5,)


def test_explain_changes_nothing(place):
    tensor = weir.Tensor("float16")
    plan = tensor.explain_copy(np.zeros(100, "float32"), place)
    want = ("staged upload", 200) if place == "cuda:0" else ("host", 0)
    assert (plan["route"], plan["link_bytes"], plan["allocates"]) == (*want, True)
    assert not tensor.has_storage


def test_memory_limit_and_trim(place):
    weir.trim_memory(place)
    before = weir.memory_stats(place)
    tensor = weir.empty(1 << 22, "uint8", place)
    assert weir.memory_stats(place)["in_use"] == before["in_use"] + tensor.nbytes
    weir.set_memory_limit(place, before["in_use"] + (5 << 20))
    try:
        with pytest.raises(weir.Error) as caught:
            weir.empty(1 << 22, "uint8", place)
        assert "memory" in caught.value.status
    finally:
        weir.set_memory_limit(place, before["limit"])
    del tensor
    weir.trim_memory(place)
    assert weir.memory_stats(place)["cached"] == 0


def test_thread_cap():
    default = weir.num_threads()
    weir.set_num_threads(1)
    assert weir.num_threads() == 1
    weir.set_num_threads(0)
    assert weir.num_threads() == default


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda t: weir.empty(2, "float"), weir.Error, "float"),
        (lambda t: weir.empty(2, float), TypeError, "a dtype's name"),
        (lambda t: weir.empty(2, "f32", "tpu"), weir.Error, "tpu"),
        (lambda t: weir.empty(2, "f32", "cpu\0x"), ValueError, "null"),
        (lambda t: weir.empty(2, "f32", "cuda:63"), weir.Error, "cuda"),
        (lambda t: weir.empty(2, "\N{EURO SIGN}" * 500), weir.Error, "\N{EURO SIGN}"),
        (lambda t: weir.empty(-2), weir.Error, "-2"),
        (lambda t: weir.empty(2.5), TypeError, "float"),
        (lambda t: weir.empty(2**70), OverflowError, "too"),
        (lambda t: weir.empty([1] * 17), weir.Error, "17 axes"),
        (lambda t: t.copy_from([1, 2]), TypeError, "__dlpack__"),
        (lambda t: t.copy_from(t, "cpu", "cpu"), TypeError, "weir.Context"),
        (lambda t: t.copy_from(weir.Tensor()), weir.Error, "no storage"),
        (lambda t: t.copy_from(np.zeros(2, ">f4")), BufferError, "byte order"),
        (lambda t: t.copy_from(np.zeros(2, "complex64")), weir.Error, "complex64"),
        (lambda t: t.permute(1, 0).reshape(6), weir.Error, "would need a copy"),
        (lambda t: t.permute(2**32, 1), weir.Error, "4294967296"),
        (lambda t: t.as_strided([2, 2], [1]), weir.Error, "2 axes"),
        (lambda t: t["0"], TypeError, "integers, slices"),
        (lambda t: t[True], TypeError, "bool"),
        (lambda t: t[::0], ValueError, "zero"),
        (lambda t: t[(None,) * 15], IndexError, "more than 16"),
        (lambda t: t.__delitem__(0), TypeError, "deleted"),
        (lambda t: t.item(), weir.Error, "exactly one element.* 6"),
        (lambda t: bool(t), weir.Error, "exactly one element, but the tensor has 6"),
        (lambda t: bool(t[:0]), weir.Error, "has 0"),
        (lambda t: bool(weir.Tensor()), weir.Error, "no storage"),
        (lambda t: np.asarray(weir.Tensor()), weir.Error, "no storage"),
        (lambda t: weir.empty(2, None), weir.Error, "a dtype is needed"),
        (lambda t: weir.Tensor()[...], weir.Error, "no storage"),
        (lambda t: t.copy_from(), TypeError, "missing required argument 1, src"),
        (lambda t: t.copy_from(t, src=t), TypeError, "multiple values for argument 'src'"),
        (lambda t: t.copy_from(t, device=0), TypeError, "unexpected keyword argument 'device'"),
        (lambda t: weir.from_dlpack(t, None), TypeError, "at most 1 positional"),
        (lambda t: weir.copy_many([], [], None, "cpu"), TypeError, "at most 3 positional"),
        (lambda t: weir.empty(1, "int8\0"), ValueError, "null character"),
        (lambda t: weir.fill(t, "1"), TypeError, "str"),
        (lambda t: weir.add(t, t, None), TypeError, "NoneType"),
        (lambda t: weir.add(t.bitcast("int32"), 1, 0.5), weir.Error, "not an integer"),
        (lambda t: weir.mul(t.bitcast("int32"), 1, 2**31), weir.Error, "int32 can hold"),
        (lambda t: weir.set_memory_limit("cpu", -1), weir.Error, "negative"),
        (lambda t: weir.set_num_threads(-1), weir.Error, "-1"),
    ],
)
def test_bad_arguments(call, error, text):
    tensor = weir.empty((2, 3))
    with pytest.raises(error, match=text):
        call(tensor)
    assert tensor.copy_from(np.zeros(4)).shape == (4,)


def test_stubs_and_docstrings_match_the_module():
    def compare(owner, nodes):
        stubs = {node.name: node for node in reversed(nodes) if hasattr(node, "name")}
        # The names that start with n_ are Python's own, in a named tuple.
        public = {name for name in vars(owner) if not name.startswith(("_", "n_"))}
        assert public == {name for name in stubs if not name.startswith("_")}
        for name in public:
            value, node = getattr(owner, name), stubs[name]
            assert value.__doc__, name
            if isinstance(node, ast.ClassDef):
                compare(value, node.body)
            elif callable(value):
                declared = [a.arg for a in ast.walk(node.args) if isinstance(a, ast.arg)]
                actual = list(inspect.signature(value).parameters)
                assert actual == [arg for arg in declared if arg != "cls"], name

    core = weir._core
    compare(core, ast.parse(pathlib.Path(weir.__file__).with_name("_core.pyi").read_text()).body)
    public = {name for name in vars(weir) if not name.startswith("_")}
    assert public == {name for name in vars(core) if not name.startswith("_")} | {"to"}
    assert set(weir.__all__) == public | {"__version__"}


@pytest.mark.parametrize("dtype", ["float16", "float64", "int64"])
def test_a_number_is_an_operand_of_add_and_mul(device, dtype):
    values = np.arange(6, dtype=dtype)
    tensor = weir.Tensor().copy_from(values, device)
    weir.mul(tensor, 3, tensor)
    weir.add(tensor, tensor, np.dtype(dtype).type(-2))
    assert (np.from_dlpack(tensor, device="cpu") == 3 * values - 2).all()


@pytest.mark.parametrize("value", [2**63, 0xDEADBEEFDEADBEEF, 2**64 - 1])
def test_fill_keeps_every_bit_of_a_uint64(value):
    tensor = weir.empty(1, "uint64")
    weir.fill(tensor, value)
    assert tensor.item() == value
