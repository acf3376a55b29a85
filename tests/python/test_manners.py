"""What Python's users expect: other libraries' objects, buffers, pickles and Ctrl-C."""

import array
import copy
import ctypes
import mmap
import pathlib
import pickle
import signal
from contextlib import contextmanager

import ml_dtypes
import numpy as np
import pytest
from arrays import (
    DTYPES,
    LAYOUTS,
    NUMPY_DTYPES,
    assert_same_bits,
    filled,
    numpy_dtype,
    random_bits,
    to_numpy,
)

import weir


def test_numpys_dtypes():
    for name in DTYPES:
        dtype = numpy_dtype(name)
        assert weir.Tensor(dtype).dtype == weir.empty(1, dtype.type).dtype == name
    assert weir.empty(2).bitcast(np.uint8).shape == (8,)
    for bad in np.dtype(">f4"), np.dtype("U3"), np.object_, ml_dtypes.int4:
        with pytest.raises(weir.Error, match="dtype"):
            weir.Tensor(bad)
    for bad in float, np.ndarray, np.float32(1), np.ones(1):
        with pytest.raises(TypeError, match="dtype"):
            weir.Tensor(bad)


def test_pytorchs_dtypes_and_devices(torch, device):
    for name in DTYPES:
        tensor = weir.empty(1, getattr(torch, name), torch.device(device))
        assert (tensor.dtype, tensor.place) == (name, device)
    assert weir.Context(torch.device(device.split(":")[0])).place == device
    assert weir.empty(1, place=torch.device("cpu", 0)).place == "cpu"
    with pytest.raises(weir.Error, match="meta"):
        weir.empty(1, place=torch.device("meta"))
    with pytest.raises(weir.Error, match="qint8"):
        weir.Tensor(torch.qint8)


def test_numpys_scalars_are_read_only_arrays(place):
    for name in DTYPES:
        scalar = numpy_dtype(name).type(1)
        assert_same_bits(to_numpy(weir.Tensor().copy_from(scalar, place)), np.array(scalar))
    with pytest.raises(weir.Error, match="read-only"):
        weir.fill(np.float32(1), 2)
    with pytest.raises(BufferError):
        weir.from_dlpack(np.datetime64("2020"))


def test_buffers_of_every_format_and_layout():
    for name in NUMPY_DTYPES:
        for layout in LAYOUTS.values():
            source = layout(random_bits(name))
            tensor = weir.from_dlpack(memoryview(source))
            assert tensor.is_read_only != source.flags.writeable
            assert_same_bits(to_numpy(tensor), source)
    for buffer in b"\1\2", array.array("h", [1, 2]), (ctypes.c_double * 2)(1, 2):
        assert to_numpy(weir.Tensor().copy_from(buffer)).tolist() == [1, 2]
    for bad in np.ones(2, ">f4"), np.ones(2, "f4,f4"), np.ones(2, "f4,u1")["f0"], np.ones(1, "O"):
        with pytest.raises(weir.Error, match="buffer"):
            weir.from_dlpack(memoryview(bad))


def test_an_import_holds_its_buffer():
    memory = mmap.mmap(-1, 4)
    view = weir.from_dlpack(memory)[1:]
    view.copy_from(b"\7\7\7")
    assert memory[:] == b"\0\7\7\7"
    with pytest.raises(BufferError):
        memory.close()
    del view
    memory.close()


def test_masked_arrays_are_refused():
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    for call in weir.from_dlpack, weir.Tensor().copy_from, lambda out: weir.fill(out, 0):
        with pytest.raises(TypeError, match="mask"):
            call(masked)


def pickled(protocol):
    return lambda value: pickle.loads(pickle.dumps(value, protocol))


@pytest.mark.parametrize("duplicate", [pickled(2), pickled(5), copy.deepcopy, copy.copy])
def test_pickles_and_copies_go_by_value(place, duplicate):
    for name in DTYPES:
        for layout in LAYOUTS.values():
            want = layout(random_bits(name))
            tensor = weir.from_dlpack(want) if place == "cpu" else weir.to(want, place)
            twin = duplicate(tensor)
            assert (twin.place, twin.is_contiguous, twin.is_read_only) == (place, True, False)
            assert_same_bits(to_numpy(twin), want)
    tensor = filled(1, place, 100_000)
    weir.fill(duplicate(tensor), 2)
    assert tensor[0].item() == 1 and len(pickle.dumps(tensor[:2])) < 200
    for dtype in None, "int8":
        twin = duplicate(weir.Tensor(dtype))
        assert (twin.dtype, twin.has_storage) == (dtype, False)


def test_a_pickle_of_the_first_format_still_opens():
    stored = pickle.loads(pathlib.Path(__file__).with_name("format1.pickle").read_bytes())
    assert_same_bits(to_numpy(stored["matrix"]), np.array([[0, 3], [1, 4], [2, 5]], "int16"))
    assert (stored["scalar"].dtype, stored["scalar"].item()) == ("bfloat16", -1.5)
    assert stored["empty"].shape == (0, 2) and not stored["unset"].has_storage
    assert stored["tied"] is stored["matrix"]


def test_a_newer_or_damaged_pickle_is_refused():
    restore, (version, *fields, data) = filled(1, "cpu", 3).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        restore(version + 1, "other fields")
    for damaged in data[:-1], data[:-4], b"":
        with pytest.raises(weir.Error):
            restore(version, *fields, damaged)


@contextmanager
def ctrl_c_soon():
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)


WAITS = {
    "context": lambda ctx: ctx.synchronize(),
    "stream": lambda ctx: ctx.stream.synchronize(),
    "event": lambda ctx: ctx.stream.record_event().synchronize(),
    "device": lambda ctx: weir.synchronize(ctx.place),
    "all": lambda ctx: weir.synchronize(),
}


def test_ctrl_c_ends_a_wait_for_the_gpu(gpu, torch, rehearse):
    ctx, one = weir.Context(gpu), filled(1, gpu, 1)
    own = ctx.stream.cuda_stream
    cases = [(wait, own) for wait in [*WAITS.values(), one.item]] + [(WAITS["device"], None)]
    for wait, stream in cases:

        def scenario(hold, wait=wait, stream=stream):
            hold(stream)
            if hold.cycles:
                with ctrl_c_soon():
                    wait(ctx)
                hold.assert_pending()
            wait(ctx)
            assert hold.end.query()

        rehearse(scenario)


def test_ctrl_c_ends_a_wait_for_the_cpu():
    ctx, total = weir.Context("cpu"), weir.empty(())
    ones = filled(1, "cpu", 1 << 10).expand(1 << 22, 1 << 10)
    weir.set_num_threads(1)  # so that the sum outlasts the waits on any machine
    try:
        weir.sum(total, ones, ctx=ctx)
        for wait in WAITS.values():
            with ctrl_c_soon():
                wait(ctx)
        assert not ctx.stream.query()
        ctx.synchronize()
    finally:
        weir.set_num_threads(0)
    assert total.item() == 1 << 32


def test_the_scratch_limit_changes_no_result(gpu):
    images = random_bits("uint8", (16, 224, 224, 3)).transpose(0, 3, 1, 2)
    try:
        for limit in 0, 1 << 20:
            weir.set_scratch_limit(gpu, limit)
            assert_same_bits(to_numpy(weir.to(images, gpu, "float16")), images.astype("float16"))
    finally:
        weir.set_scratch_limit(gpu, nbytes=256 << 20)


def test_a_bad_scratch_limit():
    with pytest.raises(weir.Error, match="negative"):
        weir.set_scratch_limit("cuda:0", -1)
    with pytest.raises(weir.Error):
        weir.set_scratch_limit("cpu", 0)
