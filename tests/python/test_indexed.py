"""Indexed views, against NumPy's indexing."""

import array
import pickle

import numpy as np
import pytest
from arrays import INTEGERS, assert_same_bits, filled, to_numpy

import weir

ROUNDS = 150


def draw_positions(rng, size, count, distinct):
    if distinct:
        positions = rng.permutation(size)[:count]
    elif rng.random() < 0.3:  # runs of neighbours
        positions = (rng.integers(size) + np.arange(count) + np.arange(count) // 3) % size
    else:
        positions = rng.integers(size, size=count)
    return positions - size * (rng.random(len(positions)) < 0.3)


def draw_index(rng, shape, distinct):
    """Gives the items, and which of them is the array."""
    items = [
        rng.choice([slice(None), slice(None, None, -1), slice(1, None, 2), int(rng.integers(size))])
        for size in shape
    ]
    axis = rng.integers(len(shape))
    positions = items[axis] = draw_positions(rng, shape[axis], rng.integers(12), distinct)
    for extra in None, ...:
        if rng.random() < 0.2:
            items.insert(rng.integers(len(items) + 1), extra)
    return items, next(i for i, item in enumerate(items) if item is positions)


def disguise(rng, items, at, place):
    """The same index, with its positions in any of the forms that weir takes."""
    positions = items[at]
    forms = [
        lambda: positions,
        lambda: positions.tolist(),
        lambda: list(positions),
        lambda: np.repeat(positions.astype("int16"), 2)[::2],
        lambda: array.array("i", positions.tolist()),
        lambda: weir.Tensor("int32").copy_from(positions, place),
    ]
    return (*items[:at], rng.choice(forms)(), *items[at + 1 :])


def draw_values(rng, shape=None):
    shape = (
        [*rng.integers(1, 9, rng.integers(3)), rng.choice([1, 3, 64])] if shape is None else shape
    )
    return rng.integers(100, size=shape).astype(
        rng.choice(["uint8", "float16", "float32", "int64"])
    )


def placed(values, place):
    return weir.Tensor().copy_from(values, place)


def test_reading(place, device):
    rng = np.random.default_rng(1)
    for _ in range(ROUNDS):
        values = draw_values(rng)
        items, at = draw_index(rng, values.shape, distinct=False)
        view = placed(values, place)[disguise(rng, items, at, device)]
        want = values[tuple(items)]
        assert view.is_indexed and view.shape == want.shape, items
        assert_same_bits(to_numpy(weir.to(view, device, "float32")), want.astype("float32"))


def test_assigning(place, device):
    rng = np.random.default_rng(2)
    for _ in range(ROUNDS):
        want = draw_values(rng)
        tensor = placed(want, place)
        items, at = draw_index(rng, want.shape, distinct=True)
        source = draw_values(rng, want[tuple(items)].shape)
        axis = rng.integers(source.ndim)
        size = source.shape[axis]
        picks = (*[slice(None)] * axis, rng.integers(max(size, 1), size=size))
        if rng.random() < 0.5:
            picks = ...
        tensor[disguise(rng, items, at, place)] = placed(source, device)[picks]
        want[tuple(items)] = source[picks]
        assert_same_bits(to_numpy(tensor), want)


def test_overlap_and_batches(place):
    rng = np.random.default_rng(3)
    for _ in range(ROUNDS):
        want = draw_values(rng, (6, 6, rng.choice([1, 40])))
        tensor, count = placed(want, place), rng.integers(7)
        dsts, srcs = [], []
        for axis in rng.integers(2, size=rng.integers(1, 4)):
            to, source = (
                (*[slice(None)] * axis, draw_positions(rng, 6, count, distinct))
                for distinct in (True, False)
            )
            if rng.random() < 0.3:
                source = (*source[:-1], slice(count))
            want[to] = want[source].copy()
            dsts.append(tensor[to])
            srcs.append(tensor[source])
        weir.copy_many(dsts, srcs)
        assert_same_bits(to_numpy(tensor), want)


def test_a_position_out_of_range_or_repeated_changes_nothing(place):
    rng, tensor = np.random.default_rng(4), filled(1, place, (5, 7))
    for _ in range(ROUNDS // 5):
        positions = draw_positions(rng, 7, 4, distinct=True)
        positions[rng.integers(4)] = bad = rng.choice([7, -8, 1000, -1000])
        with pytest.raises(IndexError, match=f"index {bad},"):
            tensor[disguise(rng, [slice(None), positions], 1, place)] = np.zeros((5, 4))
    with pytest.raises(weir.Error, match="index 4 is repeated"):
        tensor[[4, 0, -1]] = np.zeros((3, 7))
    with pytest.raises(weir.Error, match="view"):
        tensor[[4, 0]] = np.zeros((3, 7))
    assert (to_numpy(tensor) == 1).all()


def test_positions_are_read_when_the_view_is_made():
    tensor = weir.from_dlpack(np.arange(5.0))
    for dtype in INTEGERS:
        positions = np.array([3, 0, 1], dtype)
        view = tensor[positions]
        positions[:] = 4
        assert to_numpy(view).tolist() == [3, 0, 1]
    assert to_numpy(tensor[range(4, 0, -2)]).tolist() == [4, 2]
    assert tensor[np.array(2)].shape == tensor[np.int8(2)].shape == ()


@pytest.mark.parametrize(
    ("index", "error", "cause"),
    [
        (np.array([True, False]), TypeError, "mask"),
        (weir.from_dlpack(np.array([True, False])), TypeError, "mask"),
        ([True, False], TypeError, "mask"),
        ([np.True_, np.False_], TypeError, "bool"),
        (True, TypeError, "mask"),
        (np.True_, TypeError, "mask"),
        (np.array(True), TypeError, "mask"),
        (np.ma.array([0, 1]), TypeError, "mask"),
        (np.array([0.0]), TypeError, "integers, not float64"),
        ([0.0], TypeError, "float"),
        ([[0]], TypeError, "list"),
        (np.zeros((1, 1), int), IndexError, "one-dimensional"),
        (([0], [0]), IndexError, "only one list"),
        ([1 << 70], IndexError, "int"),
        (np.array([2**64 - 1], "uint64"), IndexError, "18446744073709551615"),
    ],
)
def test_other_indices_are_refused(index, error, cause):
    with pytest.raises(error, match=cause):
        weir.empty((2, 2))[index]


def test_only_copies_take_an_indexed_view():
    view = filled(1, "cpu", (4, 2))[[3, 0, 1]]
    assert view.strides is None and not view.is_contiguous and "indexed" in repr(view)
    for use in (
        np.asarray,
        np.from_dlpack,
        lambda view: view[0],
        lambda view: view.flip(0),
        lambda view: weir.fill(view, 0),
        lambda view: weir.stack(view, [np.ones(2)] * 3),
    ):
        with pytest.raises(weir.Error, match="copy it"):
            use(view)
    assert_same_bits(np.asarray(pickle.loads(pickle.dumps(view))), np.ones((3, 2), "float32"))


def test_pytorchs_tensors_as_pools_and_positions(torch, device):
    cache = torch.randn(2, 9, 16, device=device)
    pool = torch.zeros(2, 5, 16, pin_memory=device != "cpu")
    free, evicted = torch.tensor([4, 0, 1]), torch.tensor([8, 2, 3], device=device)
    version = pool._version
    weir.from_dlpack(pool)[:, free] = weir.from_dlpack(cache)[:, evicted]
    assert torch.equal(pool[:, free], cache[:, evicted].cpu()) and not pool[:, 2:4].any()
    assert pool._version > version
    tensor = weir.from_dlpack(cache)
    assert tensor[evicted[1:2] - 1].shape == (1, 9, 16) and tensor[free[2]].shape == (9, 16)
    for mask in torch.tensor(True), torch.tensor([True]), torch.tensor([True, False]):
        with pytest.raises(TypeError, match="mask"):
            tensor[mask]
