"""weir beside JAX."""

import numpy as np
import pytest
from arrays import DTYPES, LAYOUTS, assert_same_bits, random_bits, to_numpy

import weir


def test_round_trips(jax, device):
    (target, *_) = jax.devices(device.split(":")[0])
    for dtype in DTYPES:
        for layout in ("contiguous", "empty", "0-d"):
            array = LAYOUTS[layout](random_bits(dtype))
            imported = weir.from_dlpack(jax.device_put(array, target))
            assert imported.place == device
            assert_same_bits(to_numpy(imported), array)
            exported = jax.dlpack.from_dlpack(weir.Tensor().copy_from(array, device))
            assert_same_bits(np.asarray(exported), array)


def test_its_arrays_are_read_only(jax, device):
    array = jax.device_put(np.ones(4, "float32"), jax.devices(device.split(":")[0])[0])
    imported = weir.from_dlpack(array)
    for write in (
        lambda: weir.fill(array, 2),
        lambda: imported[1:].copy_from(np.zeros(3)),
        lambda: weir.copy_many([array], [np.zeros(4)]),
    ):
        with pytest.raises(weir.Error, match="read-only"):
            write()
    assert imported.is_read_only and array.tolist() == [1] * 4


def test_weir_waits_for_a_computation(gpu, jax):
    count = jax.jit(lambda x: jax.lax.fori_loop(0, 500, lambda _, x: x + 1, x))
    zeros = jax.numpy.zeros(1 << 27, "float32")
    ctx, sample = weir.Context(gpu), weir.Tensor()
    for run, exclusive in enumerate((False, False, True)):  # the first run loads the kernels
        result = count(zeros + run)
        assert run == 0 or not result.is_ready()
        sample.copy_from(weir.from_dlpack(result, exclusive=exclusive)[::4099], ctx=ctx)
        assert (to_numpy(sample) == 500 + run).all()


def test_jax_waits_for_weir(gpu, jax, rehearse):
    def scenario(hold):
        ctx, ours = weir.Context(gpu), weir.Tensor().copy_from(np.ones(1 << 20, "float32"), gpu)
        hold(ctx.stream.cuda_stream)
        weir.fill(ours, 2, ctx)
        hold.assert_pending()
        assert (np.asarray(jax.dlpack.from_dlpack(ours) + 1) == 3).all()

    rehearse(scenario)
