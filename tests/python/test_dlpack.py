"""The DLPack protocol itself, in both directions."""

import ctypes
import sys

import numpy as np
import pytest
from arrays import filled, to_numpy

import weir

DEVICES = {"cpu": (1, 0), "cuda:0": (2, 0), "pinned": (3, 0)}
V1 = {"max_version": (1, 0)}
READ_ONLY, IS_COPIED = 1, 2


class Head(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
    )


def head(capsule):
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))
    result = Head.from_address(get_pointer(capsule, b"dltensor_versioned"))
    result.capsule = capsule
    return result


class OldProducer:
    """One from before DLPack 1.0, which notes the streams that it is given."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_legacy_capsules_go_both_ways():
    array = np.arange(4)
    tensor = weir.from_dlpack(OldProducer(array))
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor"' in repr(tensor.__dlpack__(max_version=(0, 8)))
    assert np.shares_memory(np.from_dlpack(OldProducer(tensor)), array)


@pytest.mark.parametrize("keywords", [{}, V1])
def test_a_capsule_is_used_once(keywords):
    capsule = np.arange(3).__dlpack__(**keywords)
    assert to_numpy(weir.from_dlpack(capsule)).tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="unused"):
        weir.from_dlpack(capsule)


@pytest.mark.parametrize("keywords", [{}, V1])
def test_an_unused_capsule_ends_its_export(keywords):
    tensor = weir.empty(3)
    capsule = tensor.__dlpack__(**keywords)
    with pytest.raises(weir.Error, match="export"):
        tensor.copy_from(np.zeros(4))
    del capsule
    assert tensor.copy_from(np.zeros(4)).shape == (4,)


@pytest.mark.parametrize(("field", "value"), [("major", 2), ("device_type", 13)])
def test_a_refused_import_is_deleted_once(field, value):
    array = np.zeros(3)
    references = sys.getrefcount(array)
    capsule = array.__dlpack__(**V1)
    setattr(head(capsule), field, value)
    with pytest.raises(weir.Error, match=f" {value} "):
        weir.from_dlpack(capsule)
    assert sys.getrefcount(array) == references
    del capsule
    assert sys.getrefcount(array) == references


def test_read_only_is_kept():
    tensor = weir.from_dlpack(np.zeros(3), read_only=True)
    assert head(tensor.__dlpack__(**V1)).flags == READ_ONLY
    assert head(tensor.__dlpack__(**V1, copy=True)).flags == IS_COPIED
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__()
    with pytest.raises(weir.Error, match="read-only"):
        weir.fill(tensor, 1)


def test_importing_a_tensor_gives_a_view(place):
    tensor = filled(1, place, 4)
    view = weir.from_dlpack(tensor[1:])
    weir.fill(view, 2)
    assert (view.place, to_numpy(tensor).tolist()) == (place, [1, 2, 2, 2])


def test_dl_device_and_copy(place):
    tensor = filled(7, place, 4)
    assert tensor.__dlpack_device__() == DEVICES[place]
    own = head(tensor.__dlpack__(**V1, dl_device=DEVICES[place], copy=False))
    assert (own.flags, own.device_type) == (0, DEVICES[place][0])
    copied = head(tensor.__dlpack__(**V1, copy=True))
    assert copied.flags == IS_COPIED and copied.data != own.data
    on_host = np.from_dlpack(tensor, device="cpu")
    assert on_host.tolist() == [7] * 4
    assert (on_host.ctypes.data == own.data) == (place != "cuda:0")
    with pytest.raises(BufferError, match="copy=False"):
        tensor.__dlpack__(dl_device=(2, 1), copy=False)
    with pytest.raises(BufferError, match="device type 10"):
        tensor.__dlpack__(dl_device=(10, 0))


def test_streams_are_validated(place):
    tensor = weir.empty(4, "int8", place)
    for stream in [None, -1] + ([1, 2] if place != "cpu" else []):
        assert weir.from_dlpack(tensor.__dlpack__(stream=stream)).shape == (4,)
    for stream in [0, -2] + ([1] if place == "cpu" else []):
        with pytest.raises(BufferError, match="stream"):
            tensor.__dlpack__(stream=stream)
    with pytest.raises(TypeError, match="stream"):
        tensor.__dlpack__(stream="1")


def test_pageable_memory_takes_no_home_stream():
    array = np.zeros(3)
    references = sys.getrefcount(array)
    with pytest.raises(weir.Error, match="not cpu memory"):
        weir.from_dlpack(array, stream=weir.Stream("cpu"))
    assert sys.getrefcount(array) == references


def test_weirs_own_export_becomes_a_view_despite_a_stream(gpu):
    tensor, home = weir.Tensor().copy_from(np.arange(4), gpu), weir.Stream(gpu)
    references = sys.getrefcount(home)
    for source in (tensor.__dlpack__(), tensor.__dlpack__(**V1), OldProducer(tensor)):
        view = weir.from_dlpack(source, stream=home)
        assert sys.getrefcount(home) == references  # a buffer of its own would hold `home`
        weir.add(view, view, tensor)
    assert to_numpy(tensor).tolist() == [0, 8, 16, 24]


def test_an_exclusive_import_is_kept_until_its_work_is_done():
    ctx, array = weir.Context("cpu"), np.ones(1 << 23, "float32")
    references = sys.getrefcount(array)
    tensor = weir.Tensor().copy_from(weir.from_dlpack(array, exclusive=True), ctx=ctx)
    ctx.synchronize()
    assert sys.getrefcount(array) == references
    assert tensor[-1].item() == 1


def test_producers_are_handed_a_stream(gpu):
    producer, home = OldProducer(weir.empty(4, "int8", gpu)), weir.Stream(gpu)
    weir.from_dlpack(producer)
    weir.from_dlpack(producer, stream=home)
    weir.from_dlpack(producer, stream=0)
    weir.from_dlpack(producer, exclusive=True)
    assert producer.streams[:3] == [1, home.cuda_stream, 1]
    assert producer.streams[3] not in (None, 1, weir.current_stream().cuda_stream)


class Table(ctypes.Structure):
    """A DLPackExchangeAPI."""

    Export = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.POINTER(ctypes.c_void_p))
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("older", ctypes.c_void_p),
        ("allocate", ctypes.c_void_p),
        ("export_array", Export),
        ("import_array", ctypes.c_void_p),
        ("describe_array", ctypes.c_void_p),
        ("current_stream", ctypes.c_void_p),
    )


def python_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


@Table.Export
def export_array(producer, out):
    capsule = producer.array.__dlpack__(**V1)
    out[0] = ctypes.addressof(head(capsule))
    return python_api("PyCapsule_SetDestructor", ctypes.c_int, ctypes.py_object, ctypes.c_void_p)(
        capsule, None
    )


TABLE_NAME = b"dlpack_exchange_api"
KNOWN_TABLE = Table(1, 3, export_array=export_array)
TABLES = {
    "known": KNOWN_TABLE,
    "newer, with a known one behind it": Table(2, 0, ctypes.addressof(KNOWN_TABLE)),
    "newer": Table(2, 0),
}


@pytest.mark.parametrize("version", TABLES)
def test_a_table_is_used_if_weir_knows_its_version(version):
    new_capsule = python_api("PyCapsule_New", ctypes.py_object, *[ctypes.c_void_p] * 3)

    class Producer(OldProducer):
        __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(TABLES[version]), TABLE_NAME, None)

    array = np.zeros(3)
    producer = Producer(array)
    references = sys.getrefcount(array)
    weir.fill(producer, 2)
    assert sys.getrefcount(array) == references
    assert array.tolist() == [2, 2, 2]
    assert len(producer.streams) == (version == "newer")


def test_many_types_of_producer_take_turns():
    types = [type(f"Producer{i}", (OldProducer,), {}) for i in range(40)]
    for value, kind in enumerate(types * 2):
        assert weir.from_dlpack(kind(np.full(1, value))).item() == value
        assert weir.from_dlpack(np.full(1, value)).item() == value


@pytest.mark.parametrize("keywords", [{"exclusive": True}, {"stream": 1}])
def test_a_fence_excludes_the_other_sharings(keywords):
    with pytest.raises(weir.Error, match="fence=True"):
        weir.from_dlpack(np.zeros(3), fence=True, **keywords)


def test_a_view_by_import_may_be_read_only(place):
    tensor = filled(1, place, 4)
    view = weir.from_dlpack(tensor, read_only=True)
    weir.fill(tensor, 2)
    assert view.is_read_only and view[0].item() == 2
