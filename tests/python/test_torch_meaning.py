"""An imported PyTorch tensor means what it means to PyTorch: its values, and its autograd."""

import sys

import numpy as np
import pytest
from arrays import to_numpy

import weir


def lazy_views(torch, device):
    numbers = torch.tensor([2 + 5j, -1 - 7j], device=device)
    return [(numbers.conj(), [2 - 5j, -1 + 7j]), (numbers.conj().imag, [-5, 7])]


def test_a_lazy_source_gives_its_values(torch, device):
    for view, want in lazy_views(torch, device):
        assert to_numpy(weir.Tensor().copy_from(view)).tolist() == want
        fresh = [weir.Tensor(), weir.Tensor()]
        weir.copy_many(fresh, [view, view])
        assert to_numpy(fresh[1]).tolist() == want
    out = torch.zeros(2, device=device)
    weir.relu(out, view)
    assert out.tolist() == [0, 7]


def test_a_lazy_view_is_neither_shared_nor_written(torch, device):
    for view, want in lazy_views(torch, device):
        plain = torch.zeros_like(view)
        with pytest.raises(weir.Error, match="resolve_neg"):
            weir.from_dlpack(view)
        with pytest.raises(weir.Error, match="resolve_neg"):
            weir.copy_many([view], [plain])
        assert view.tolist() == want


def test_a_batch_refuses_a_lazy_source_that_it_may_have_written(torch):
    numbers, out = torch.tensor([1j]), torch.tensor([0j])
    with pytest.raises(weir.Error, match=r"pair 1: .*lazily"):
        weir.copy_many([numbers, out], [torch.tensor([2j]), numbers.conj()])
    assert numbers.tolist() == [1j]


def saved_for_backward(torch, device):
    factor = torch.full((2, 2), 3.0, device=device)
    weight = torch.ones(2, 2, device=device, requires_grad=True)
    return factor, weight, (weight * factor).sum()


WRITES = {
    "copy": lambda t, src: weir.from_dlpack(t).copy_from(src),
    "batch": lambda t, src: weir.copy_many([weir.Tensor(), t], [src, src]),
    "op": lambda t, src: weir.add(t, src, src),
    "assignment": lambda t, src: weir.from_dlpack(t).__setitem__(0, src[0]),
    "views": lambda t, src: weir.fill(weir.from_dlpack(t).permute(1, 0).flip(0)[1:], 0),
    "more views": lambda t, src: weir.fill(
        weir.from_dlpack(t).reshape(4).expand(1, 4).bitcast("int32").as_strided([1], [1]), 0
    ),
    "second import": lambda t, src: weir.fill(weir.from_dlpack(weir.from_dlpack(t)), 0),
    "fenced": lambda t, src: weir.fill(weir.from_dlpack(t, fence=True), 0),
    "exclusive": lambda t, src: weir.from_dlpack(t, exclusive=True).copy_from(src)[0, 0].item(),
}


@pytest.mark.parametrize("write", WRITES)
def test_autograd_sees_a_write(torch, device, write):
    factor, _, loss = saved_for_backward(torch, device)
    WRITES[write](factor, torch.zeros(2, 2, device=device))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_autograd_sees_each_replay(gpu, torch):
    factor, weight, _ = saved_for_backward(torch, gpu)
    weir.fill(factor, 1)
    with weir.Graph(weir.Context(gpu)) as graph:
        weir.fill(factor, 2)
    for _ in range(2):
        loss = (weight * factor).sum()
        graph.replay()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()


def test_reads_and_refusals_leave_autograd_alone(torch, device):
    factor, weight, loss = saved_for_backward(torch, device)
    imported = weir.from_dlpack(factor)
    weir.add(weir.Tensor().copy_from(imported), factor, weight)
    imported.explain_copy(weight)
    with pytest.raises(weir.Error):
        imported.copy_from(np.zeros(5))
    loss.backward()
    assert weight.grad.tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("write", WRITES)
def test_a_destination_that_requires_grad_needs_no_grad(torch, device, write):
    parameter = torch.nn.Parameter(torch.ones(2, 2, device=device))
    zeros = torch.zeros(2, 2, device=device)
    for tracked in (parameter, parameter[:], parameter * 1):
        with pytest.raises(weir.Error, match="requires grad"):
            WRITES[write](tracked, zeros)
        assert tracked.min().item() == 1
    with torch.no_grad():
        WRITES[write](parameter, zeros)
    assert parameter.min().item() == 0


def test_an_inference_tensor_can_be_written(torch):
    with torch.inference_mode():
        tensor = torch.zeros(2)
        weir.fill(tensor, 1)
    assert tensor.tolist() == [1, 1]


def test_an_import_keeps_the_memory_that_its_tensor_gave_up(torch, device):
    layer = torch.nn.Linear(256, 256, device=device)
    want, imported = layer.weight.tolist(), weir.from_dlpack(layer.weight)
    layer.double()
    successors = [torch.zeros(256, 256, device=device) for _ in range(4)]
    assert to_numpy(imported).tolist() == want and not successors[0].any()


def test_tensors_without_plain_memory_are_refused(torch):
    for tensor in (
        torch.eye(2).to_sparse(),
        torch.ones(4, device="meta")[1:],
        torch.empty(2, dtype=torch.complex32),
        torch.ones((1,) * 17),
    ):
        with pytest.raises((BufferError, ValueError, weir.Error)):
            weir.Tensor().copy_from(tensor)


def test_a_subclass_with_its_own_dlpack_is_asked(torch):
    class Doubled(torch.Tensor):
        def __dlpack__(self, **keywords):
            return (self.as_subclass(torch.Tensor) * 2).__dlpack__(**keywords)

    assert weir.Tensor().copy_from(torch.ones(1).as_subclass(Doubled)).item() == 2


def test_calls_leak_no_references(torch, device):
    tensor, other = torch.ones(2, 2, device=device), torch.ones(2, 2, device=device)
    things = (tensor, other, tensor.untyped_storage())

    def references():
        for write in WRITES.values():
            write(tensor, other)
        with pytest.raises(TypeError):
            weir.copy_many([tensor] * 40, [other] * 39 + [None])
        weir.synchronize(device)
        return [sys.getrefcount(thing) for thing in things]

    assert references() == references()


def test_importing_cpu_tensors_starts_no_cuda(torch, run_python):
    output = run_python("""
        import os, torch, weir
        weir.from_dlpack(torch.zeros(4)).copy_from(torch.ones(4))
        def child():
            if weir.device_count():
                assert weir.Tensor().copy_from(torch.ones(1), "cuda:0").item() == 1
            os._exit(0)
        print(torch.cuda.is_initialized(), os.waitpid(os.fork() or child(), 0)[1])
    """)
    assert output == "False 0\n"
