"""weir beside CuPy."""

import weakref

import numpy as np
import pytest
from arrays import LAYOUTS, NUMPY_DTYPES, assert_same_bits, filled, random_bits, to_numpy

import weir


def test_round_trips(gpu, cupy):
    for dtype in NUMPY_DTYPES:
        array = random_bits(dtype)
        theirs = cupy.asarray(array)
        pairs = [
            (LAYOUTS[name](theirs), LAYOUTS[name](array))
            for name in ("contiguous", "transposed", "reversed", "sliced", "empty", "0-d")
        ]
        pairs.append(
            (cupy.broadcast_to(theirs[:1], (3, 5, 6)), np.broadcast_to(array[:1], (3, 5, 6)))
        )
        for view, want in pairs:
            imported = weir.from_dlpack(view)
            assert_same_bits(to_numpy(imported), want)
            back = cupy.from_dlpack(imported)
            assert (back.dtype, back.shape) == (view.dtype, view.shape)
            assert want.size == 0 or (back.data.ptr, back.strides) == (view.data.ptr, view.strides)
        assert_same_bits(cupy.from_dlpack(weir.Tensor().copy_from(array, gpu)).get(), array)


def device_array(cupy, value):
    array = cupy.asarray(np.full(1 << 20, value, "float32"))
    cupy.cuda.runtime.deviceSynchronize()
    return array


def queue_copy(dst, src, stream):
    dst.data.copy_from_device_async(src.data, src.nbytes, stream)


@pytest.mark.parametrize("exclusive", [False, True])
def test_the_producers_stream_is_destroyed_after_the_import(gpu, cupy, rehearse, exclusive):
    def scenario(hold):
        ctx, copy = weir.Context(gpu), filled(0, gpu)
        theirs, twos = device_array(cupy, 1), device_array(cupy, 2)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            hold(stream.ptr)
            queue_copy(theirs, twos, stream)
            ours = weir.from_dlpack(theirs, exclusive=exclusive)
        alive = weakref.ref(stream)
        del stream
        assert alive() is None
        copy.copy_from(ours, ctx=ctx)
        hold.assert_pending()
        assert (to_numpy(copy) == 2).all()

    rehearse(scenario)


def test_the_consumers_stream_is_destroyed_after_the_export(gpu, cupy, rehearse):
    def scenario(hold):
        ctx, ours, seen = weir.Context(gpu), filled(1, gpu), device_array(cupy, 0)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            theirs = cupy.from_dlpack(ours)
            hold(stream.ptr)
            queue_copy(seen, theirs, stream)
        del stream, theirs
        weir.fill(ours, 2, ctx)
        hold.assert_pending()
        assert ours[0].item() == 2
        assert (seen.get() == 1).all()

    rehearse(scenario)


def test_cupy_runs_on_weirs_stream(gpu, cupy, rehearse):
    def scenario(hold):
        ctx, theirs, twos = weir.Context(gpu), device_array(cupy, 1), device_array(cupy, 2)
        ours = weir.from_dlpack(theirs, exclusive=True)  # so that only the stream orders it
        stream = cupy.cuda.Stream.from_external(ctx.stream)
        assert stream.ptr == ctx.stream.cuda_stream
        hold(stream.ptr)
        queue_copy(theirs, twos, stream)
        assert hold.cycles == 0 or not ctx.stream.query()
        assert (to_numpy(ours, ctx) == 2).all()

    rehearse(scenario)


def test_a_context_keeps_cupys_stream_alive(gpu, cupy):
    ctx = weir.Context(gpu, stream=cupy.cuda.Stream(non_blocking=True))
    assert to_numpy(weir.Tensor().copy_from(np.arange(3), ctx=ctx), ctx).tolist() == [0, 1, 2]


def test_an_import_leaves_cupys_capture_valid(gpu, cupy):
    theirs, twos = device_array(cupy, 1), device_array(cupy, 2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        queue_copy(theirs, twos, stream)
        with pytest.raises(weir.Error, match="capturing"):
            weir.from_dlpack(theirs)
        stream.end_capture().launch()
        assert (theirs.get() == 2).all()


def test_an_export_to_cupy_stays_fenced_beside_torch(gpu, cupy, torch, rehearse):
    def scenario(hold):
        ctx, ours, seen = weir.Context(gpu), filled(1, gpu), device_array(cupy, 0)
        theirs, side = cupy.from_dlpack(ours), cupy.cuda.Stream(non_blocking=True)
        hold(ctx.stream.cuda_stream)
        weir.fill(ours, 2, ctx)
        queue_copy(seen, theirs, side)
        hold.assert_pending()
        side.synchronize()
        assert (seen.get() == 2).all()

    rehearse(scenario)
