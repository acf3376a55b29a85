"""weir.to."""

import array
import collections
import gc
import os
import sys
import typing
import weakref

import ml_dtypes
import numpy as np
import pytest
from arrays import DTYPES, LAYOUTS, assert_same_bits, numpy_dtype, random_bits, to_numpy

import weir


class Point(typing.NamedTuple):
    x: object
    y: object


def values_of(result):
    return to_numpy(weir.from_dlpack(result)) if not isinstance(result, np.ndarray) else result


def test_every_dtype_and_layout(place):
    nest = {dtype: [layout(random_bits(dtype)) for layout in LAYOUTS.values()] for dtype in DTYPES}
    moved = weir.to(nest, place)
    assert list(moved) == list(nest)
    for dtype, sources in nest.items():
        for got, want in zip(moved[dtype], sources, strict=True):
            if place == "cpu":
                assert got.flags.c_contiguous and got.flags.owndata and got.flags.writeable
            else:
                assert (type(got), got.place, got.is_contiguous) == (weir.Tensor, place, True)
            assert_same_bits(values_of(got), want)


def test_containers_keep_their_types_and_other_leaves_pass():
    state = collections.OrderedDict(w=np.ones(2))
    state._metadata = {"version": 1}
    others = [None, 3, 2.5, "text", b"bytes", np.float64(0.1), np.str_("a"), {1, 2}, len]
    nest = {
        "state": state,
        "default": collections.defaultdict(list, a=[np.ones(1)]),
        "user": collections.UserDict(a=np.ones(1)),
        7: (Point(np.ones(3), "y"), [], {}, ()),
        "others": others,
    }
    moved = weir.to(nest, "cpu", "float16")
    assert [type(node) for node in moved.values()] == [type(node) for node in nest.values()]
    assert moved["state"]._metadata == {"version": 1} and moved["default"].default_factory is list
    assert type(moved[7][0]) is Point and moved[7][1:] == ([], {}, ())
    assert all(got is want for got, want in zip(moved["others"], others, strict=True))
    for tree, dtype in (moved, "float16"), (nest, "float64"):
        leaves = tree["state"]["w"], tree["default"]["a"][0], tree["user"]["a"], tree[7][0].x
        assert {leaf.dtype.name for leaf in leaves} == {dtype}
    assert weir.to(None, "cpu") is None and weir.to([], "cpu") == []


class Aliased(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Mirrored(dict):
    def __init__(self, **items):
        super().__init__(items)
        vars(self).update(items)


class Stored(collections.UserDict):
    def __init__(self, **items):
        self.data, self.store = {}, items

    def __getitem__(self, key):
        return self.store[key]

    def __setitem__(self, key, value):
        self.store[key] = value

    def __iter__(self):
        return iter(self.store)

    def __len__(self):
        return len(self.store)

    x = property(lambda self: self["x"])


class Adopting(Mirrored):
    def __setstate__(self, state):
        self.__dict__ = state

    def __getstate__(self):
        return self.__dict__


class Computed(dict):
    __dict__ = property(dict)
    x = property(lambda self: self["x"])


class Singly(tuple):
    def __new__(cls, *items, **named):
        return super().__new__(cls, (*items, *named.values()))

    def __init__(self, *items, **named):
        self.x = self[0]


class Frozen(list):
    def __setitem__(self, index, value):
        raise TypeError("it is frozen")


@pytest.mark.parametrize("kind", [Aliased, Mirrored, Stored, Adopting, Computed, Singly, Point])
def test_a_subclass_has_the_new_array_under_every_name(kind):
    old, key = np.arange(3.0), 0 if issubclass(kind, tuple) else "x"
    nest = kind(x=old, y=7)
    moved = weir.to(nest, "cpu", "float16")
    assert type(moved) is kind and len(moved) == 2 and moved.x is moved[key]
    assert moved.x.dtype == "float16" and moved.x.tolist() == [0, 1, 2]
    assert nest.x is old and nest[key] is old


def test_items_that_are_attributes_stay_so():
    moved = weir.to(Aliased(x=np.ones(1)), "cpu")
    moved.y = 7
    assert moved["y"] == 7


def test_other_attributes_are_shared():
    nest = Mirrored(x=np.ones(1))
    nest.vocabulary, nest.sizes = {"a": 1}, Frozen([1])
    moved = weir.to(nest, "cpu")
    assert moved.vocabulary is nest.vocabulary and moved.sizes is nest.sizes


def test_a_container_that_is_its_own_copy_is_left_alone():
    old = np.ones(1)
    nest = type("Single", (dict,), {"__copy__": lambda self: self})(x=old)
    with pytest.raises(TypeError, match="its copy is the same object"):
        weir.to(nest, "cpu")
    assert nest["x"] is old


def test_struct_sequences():
    times, version = weir.to(
        [os.times_result([np.ones(1), 1, 2, 3, 4]), sys.version_info], "cpu", "float16"
    )
    assert times.user.dtype == "float16" and times.elapsed == 4 and version is sys.version_info


def test_a_container_that_cannot_change_is_named_if_it_must():
    assert weir.to({"sizes": Frozen([1, 2])}, "cpu") == {"sizes": [1, 2]}
    with pytest.raises(TypeError, match=r"^value\['a'\]: can't make a new Frozen: it is frozen"):
        weir.to({"a": Frozen([np.ones(1)])}, "cpu")


def test_dtype_converts_a_lone_array_but_only_the_floats_of_a_nest(place):
    nest = {dtype: np.ones(3, numpy_dtype(dtype)) for dtype in DTYPES}
    for source in nest, {name: weir.from_dlpack(leaf) for name, leaf in nest.items()}:
        for name, got in weir.to(source, place, np.float16).items():
            assert_same_bits(values_of(got), np.ones(3, "float16" if "float" in name else name))
    assert_same_bits(values_of(weir.to(np.arange(3), place, "float32")), np.arange(3, dtype="f4"))


def test_a_narrow_type_is_moved_but_not_converted(place):
    scales = random_bits("uint8").view(ml_dtypes.float8_e8m0fnu)
    (moved,) = weir.to([scales], place)
    assert weir.from_dlpack(moved).dtype == "float8_e8m0fnu"
    assert_same_bits(to_numpy(weir.from_dlpack(moved).bitcast("uint8")), scales.view("uint8"))
    with pytest.raises(weir.Error, match=r"^value\[0\]: .*not converted"):
        weir.to([scales], place, "bfloat16")


def test_scalars_and_buffers(place):
    assert_same_bits(values_of(weir.to(np.int16(7), place)), np.array(7, "int16"))
    assert_same_bits(values_of(weir.to(b"\1\2", place)), np.array([1, 2], "uint8"))
    (got,) = weir.to([array.array("d", [1.5])], place, "float32")
    assert_same_bits(to_numpy(got), np.array([1.5], "float32"))


def test_arrays_that_were_one_stay_one_and_no_others(place):
    base, tensor = np.arange(16.0).reshape(4, 4), weir.from_dlpack(np.ones(2))
    shared = [base]
    same = [base, base[...], base[:2], base.T, base.view("int64"), base[:2], tensor, tensor]
    *got, first, second = weir.to([*same, shared, shared], place)
    assert got[0] is got[1] is first[0] and got[2] is got[5] and got[6] is got[7]
    assert first is second and len(set(map(id, got))) == 5
    for result, source in zip(got, same):
        assert_same_bits(values_of(result), values_of(source))


def test_a_nest_that_contains_itself():
    nest = {"a": [np.ones(1)]}
    nest["a"].append((nest,))
    with pytest.raises(ValueError, match=r"^value\['a'\]\[1\]\[0\]: the nest contains itself"):
        weir.to(nest, "cpu")


@pytest.mark.parametrize(
    ("leaf", "error", "cause"),
    [
        (np.ma.ones(2), TypeError, "mask"),
        (np.array(["text"]), BufferError, "DLPack"),
        (weir.Tensor(), weir.Error, "no storage"),
        (weir.Tensor("float32"), weir.Error, "no storage"),
    ],
)
def test_a_bad_leaf_is_named_and_leaves_nothing_behind(place, leaf, error, cause):
    good = weir.from_dlpack(np.ones(1 << 16))
    gc.collect()
    before = weir.memory_stats(place)["in_use"]
    with pytest.raises(error, match=rf"^value\['layers'\]\[1\]: .*{cause}"):
        weir.to({"first": good, "again": good, "layers": [None, leaf]}, place, "float16")
    assert weir.memory_stats(place)["in_use"] == before


def test_bad_arguments_are_refused_even_without_arrays():
    for arguments, error in [
        (("tpu",), weir.Error),
        (("cuda:63",), weir.Error),
        (("cpu", "float7"), weir.Error),
        (("cpu", None, "ctx"), TypeError),
    ]:
        with pytest.raises(error):
            weir.to({}, *arguments)
    with pytest.raises(weir.Error, match=r"^value: .*complex"):
        weir.to(np.ones(2, "complex64"), "cpu", "float32")


def test_it_keeps_neither_sources_nor_results():
    source = np.ones(3)
    references = weakref.ref(source), weakref.ref(weir.to([source], "cpu")[0])
    del source
    assert [reference() for reference in references] == [None, None]


def test_it_loads_no_library(run_python):
    run_python("""
        import sys, weir
        assert weir.to([bytearray(2)], "cpu")[0].shape == (2,)
        assert not {"numpy", "torch"} & set(sys.modules)
        import numpy as np
        assert type(weir.to(np.ones(2), "cpu", "bfloat16")) is weir.Tensor
    """)


def test_pytorch_results_are_its_own_ordinary_tensors(torch, device, place):
    weight = torch.nn.Parameter(torch.randn(5, 3, device=device))
    z = torch.randn(4, dtype=torch.complex64, device=device)
    nest = [weight, weight.T, z, z.conj(), z.imag, z.conj().imag, z[:0], torch.arange(3)]
    moved = weir.to(nest, place, torch.bfloat16)
    for got, source in zip(moved, nest, strict=True):
        want = source.detach().cpu().to(torch.bfloat16 if source.is_floating_point() else None)
        assert type(got) is torch.Tensor and got.is_contiguous() and not got.requires_grad
        assert got.dtype == want.dtype and torch.equal(got.cpu(), want)
        assert str(got.device) == place.replace("pinned", "cpu")
        assert got.untyped_storage().nbytes() == got.nbytes and got.untyped_storage().resizable()
    assert place != "pinned" or moved[0].is_pinned()


def test_tied_weights_of_a_state_dict(torch, place):
    model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 9))
    model[1].weight = model[0].weight
    with torch.inference_mode():
        state = weir.to(model.state_dict(), place)
    assert state["0.weight"] is state["1.weight"]
    assert state._metadata == model.state_dict()._metadata
    assert torch.equal(state["1.weight"].cpu(), model[0].weight)


def test_a_subclass_gives_a_plain_tensor(torch, place):
    class Tagged(torch.Tensor):
        pass

    got = weir.to(torch.arange(6).reshape(2, 3).T.as_subclass(Tagged), place)
    assert type(got) is torch.Tensor and got.is_contiguous()
    assert got.dtype == torch.int64 and got.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_pytorch_leaves_without_plain_memory_are_named(torch):
    for leaf in torch.ones(2).to_sparse(), torch.ones(2, device="meta"):
        with pytest.raises(Exception, match=r"^value\[1\]: "):
            weir.to([torch.ones(2), leaf], "cpu")


def test_record_stream_protects_a_result(gpu, torch, rehearse):
    side, source = torch.cuda.Stream(), torch.ones(1 << 20)

    def scenario(hold):
        result = weir.to(source, torch.device("cuda"))
        address = result.data_ptr()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            hold()
            total = result.sum()
        result.record_stream(side)
        del result
        later = [torch.zeros(1 << 20, device=gpu) for _ in range(3)]
        hold.assert_pending()
        assert hold.cycles == 0 or address not in [tensor.data_ptr() for tensor in later]
        side.synchronize()
        assert total.item() == 1 << 20

    rehearse(scenario)


def test_jax_results(jax, device):
    source = jax.numpy.arange(6, dtype="float32").reshape(2, 3)
    first, second = weir.to([source, source], device, jax.numpy.bfloat16)
    assert isinstance(first, jax.Array) and first is second
    assert first.devices() == {jax.devices(device.split(":")[0])[0]}
    assert first.dtype == "bfloat16" and first.tolist() == source.tolist()


def test_cupy_results(gpu, cupy):
    source = cupy.arange(6, dtype="float32").reshape(2, 3).T
    got = weir.to(source, gpu, "float16")
    assert type(got) is cupy.ndarray and got.flags.c_contiguous and got.dtype == "float16"
    assert got.tolist() == source.tolist()
    assert_same_bits(to_numpy(weir.to(source, "cpu")), source.get())
    assert type(weir.to(source, gpu, "bfloat16")) is weir.Tensor
