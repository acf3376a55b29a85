"""Tensors of many axes, and of the narrow types that weir moves without converting them."""

import ml_dtypes
import numpy as np
import pytest

import weir

FNUZ_AND_SCALES = ["float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"]
FLOAT8 = ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", *FNUZ_AND_SCALES]
BYTES = np.random.default_rng(0).integers(0, 256, (300, 1100), "uint8")


@pytest.mark.parametrize(
    "shape, axes",
    [
        ((4, 2, 3, 8, 2, 14, 8, 2, 14), (0, 3, 6, 4, 7, 2, 1, 5, 8)),
        ((2, 3) * 8, range(15, -1, -1)),
    ],
    ids=["patches", "16 axes"],
)
def test_a_permutation_of_many_axes_comes_back_exactly(place, shape, axes):
    source = np.random.default_rng(1).random(shape, "float32")
    there = weir.Tensor().copy_from(source.transpose(*axes), place)
    assert (np.asarray(weir.Tensor().copy_from(there, "cpu")) == source.transpose(*axes)).all()
    undone = weir.Tensor().copy_from(there.permute(*np.argsort(axes).tolist()))
    assert (np.asarray(weir.Tensor().copy_from(undone, "cpu")) == source).all()


@pytest.mark.parametrize("name", [*FLOAT8, "float4_e2m1fn"])
def test_an_array_of_ml_dtypes_keeps_its_bits(place, name):
    source = BYTES.view(getattr(ml_dtypes, name))
    there = weir.Tensor().copy_from(source.T, place)
    back = np.empty_like(source)
    weir.from_dlpack(back.T).copy_from(there)
    assert there.dtype == name and (back.view("uint8") == BYTES).all()
    with pytest.raises(weir.Error, match=f"{name} is moved but not converted"):
        there[0, 0].item()


@pytest.mark.parametrize("name", [*FNUZ_AND_SCALES, "float4_e2m1fn_x2"])
def test_a_pytorch_tensor_keeps_its_bits(place, name):
    torch = pytest.importorskip("torch")
    source = torch.from_numpy(BYTES).view(getattr(torch, name))
    back = torch.from_dlpack(weir.Tensor().copy_from(source.T, place))
    assert back.dtype == source.dtype
    assert (back.view(torch.uint8).cpu().numpy() == BYTES.T).all()


@pytest.mark.parametrize("name", FLOAT8)
def test_a_jax_array_keeps_its_bits(name):
    jax = pytest.importorskip("jax")
    source = jax.device_put(BYTES.view(getattr(ml_dtypes, name)), jax.devices("cpu")[0])
    back = jax.numpy.from_dlpack(weir.Tensor().copy_from(weir.from_dlpack(source).permute(1, 0)))
    assert back.dtype == source.dtype and (np.asarray(back).view("uint8") == BYTES.T).all()
