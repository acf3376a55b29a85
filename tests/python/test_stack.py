"""weir.stack."""

import numpy as np
import pytest
from arrays import LAYOUTS, assert_same_bits, filled, random_bits, to_numpy

import weir


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_converts_into_any_layout(place, layout):
    arrays = [LAYOUTS[layout](random_bits("uint8") + np.uint8(i)) for i in range(3)]
    want = np.stack(arrays).astype("float16")
    axes = tuple(reversed(range(want.ndim)))
    out = weir.empty(want.shape[::-1], "float16", place).permute(axes)
    mixed = [arrays[0], weir.Tensor().copy_from(arrays[1], place), arrays[2].astype("int32")]
    assert weir.stack(out, iter(mixed)) is out
    assert_same_bits(to_numpy(out), want)


def test_no_arrays():
    out = np.empty((0, 3))
    assert weir.stack(out, []) is out


@pytest.mark.parametrize(
    ("last", "error", "cause"),
    [
        (np.ones(4), weir.Error, r"shape is \(4,\), but `out` takes \(3,\)"),
        (np.ones(3, "complex64"), weir.Error, "complex"),
        (np.ma.ones(3), TypeError, "mask"),
        ([1, 2, 3], TypeError, "list"),
    ],
)
def test_a_bad_array_is_named_and_nothing_is_written(place, last, error, cause):
    out = filled(7, place, (2, 3))
    with pytest.raises(error, match=rf"^arrays\[1\]: .*{cause}"):
        weir.stack(out, [np.ones(3), last])
    assert (to_numpy(out) == 7).all()


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        (weir.empty((3, 3)), "2 arrays, but `out` takes 3"),
        (weir.Tensor(), "storage"),
        (weir.empty(()), "an axis"),
        (weir.empty((3, 3))[[2, 0]], "^`out` can't be an indexed view"),
        (weir.empty(3).expand(2, 3), "overlaps itself"),
        (weir.from_dlpack(np.ones((2, 3)), read_only=True), "read-only"),
    ],
)
def test_a_bad_destination(out, cause):
    with pytest.raises(weir.Error, match=cause):
        weir.stack(out, [np.ones(3)] * 2)


def test_into_a_pytorch_batch(torch, device):
    images = [random_bits("uint8", (33, 35, 3)) + np.uint8(i) for i in range(9)]
    batch = torch.zeros(9, 3, 33, 35, dtype=torch.float16, device=device)
    version = batch._version
    weir.stack(batch.permute(0, 2, 3, 1), images)
    assert batch._version > version
    assert_same_bits(batch.cpu().numpy(), np.stack(images).transpose(0, 3, 1, 2).astype("f2"))
    with pytest.raises(weir.Error, match="requires grad"):
        weir.stack(batch.requires_grad_().permute(0, 2, 3, 1), images)
