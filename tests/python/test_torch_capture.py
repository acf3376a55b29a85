"""weir during PyTorch's graph captures: a call is recorded, refused or runs beside the capture, and
the capture stays valid. WEIR_TEST_COMPILES sets how often the compiled model is run anew."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import filled, to_numpy

import weir

SIZE = 1024


@pytest.fixture
def counter(gpu, torch):
    """A tensor of zeros for a capture to add to, with that kernel loaded."""
    tensor = torch.full((SIZE,), -1.0, device=gpu).add_(1)
    torch.cuda.synchronize()
    return tensor


def test_copies_and_ops_on_torchs_tensors_are_recorded(gpu, torch, counter):
    graph, half = torch.cuda.CUDAGraph(), torch.zeros(32, 32, dtype=torch.float16, device=gpu)
    copied, summed = torch.zeros_like(counter), torch.zeros_like(counter)
    imported = weir.from_dlpack(copied)

    def calls():
        imported.copy_from(counter)
        weir.add(summed, imported, counter)
        weir.copy_many([half], [summed.view(32, 32).t()])

    calls()
    with torch.cuda.graph(graph):
        counter.add_(1)
        calls()
        result = half + 1
    assert not copied.any()
    for replays in (1, 2):
        graph.replay()
        assert (result == 2 * replays + 1).all()
    assert (to_numpy(imported) == 2).all()


class Unknown:
    """An array of a library without an exchange table, which notes whether it was asked."""

    def __init__(self, tensor):
        self.tensor, self.asked = tensor, False

    def __dlpack__(self, **keywords):
        self.asked = True
        return self.tensor.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


def test_all_else_is_refused(gpu, torch, counter):
    graph, ours, unknown = torch.cuda.CUDAGraph(), filled(5, gpu, SIZE), Unknown(counter.clone())
    pageable, pinned = np.full(SIZE, 5, "f4"), torch.full((SIZE,), 5.0).pin_memory()
    with torch.cuda.graph(graph):
        counter.add_(1)
        for call in (
            lambda: weir.from_dlpack(counter).copy_from(pageable),
            lambda: weir.from_dlpack(counter).copy_from(pinned),
            lambda: weir.from_dlpack(counter).copy_from(ours),
            lambda: weir.from_dlpack(pageable).copy_from(counter),
            lambda: weir.from_dlpack(counter)[0].item(),
            lambda: weir.from_dlpack(counter, exclusive=True),
            lambda: torch.from_dlpack(ours),
            lambda: weir.from_dlpack(unknown),
        ):
            with pytest.raises(weir.Error, match="captur"):
                call()
        counter.add_(1)
    graph.replay()
    assert (counter == 2).all() and (pageable == 5).all() and not unknown.asked


@pytest.mark.parametrize("at", ["pinned", "cuda:0"])
def test_exports_and_imports_may_be_dropped(gpu, torch, counter, at):
    graph, ours = torch.cuda.CUDAGraph(), filled(1, at, SIZE)
    doomed = [torch.from_dlpack(filled(1, at, SIZE)), torch.from_dlpack(ours)]
    doomed.append(weir.from_dlpack(counter.clone()).copy_from(ours))
    with torch.cuda.graph(graph):
        counter.add_(1)
        doomed.clear()
        counter.add_(1)
    graph.replay()
    weir.fill(ours, 3)
    assert (counter == 2).all() and ours[0].item() == 3


def load_batch(torch, value, into):
    """What a loader thread does: it uploads, exports, copies and drops."""
    for at in ("pinned", "cuda:0"):
        batch = torch.from_dlpack(weir.Tensor().copy_from(np.full(SIZE, value, "f4"), at))
        assert (to_numpy(weir.from_dlpack(into).copy_from(batch)) == value).all()


def test_another_thread_loads_during_a_capture(gpu, torch, counter):
    graph, into = torch.cuda.CUDAGraph(), torch.zeros_like(counter)
    load_batch(torch, 1, into)
    with (
        ThreadPoolExecutor(1) as loader,
        torch.cuda.graph(graph, capture_error_mode="thread_local"),
    ):
        counter.add_(1)
        loader.submit(load_batch, torch, 2, into).result()
        counter.add_(1)
    graph.replay()
    assert (counter == 2).all() and (into == 2).all()


def test_a_compiled_model_records_its_graphs_beside_a_loader(gpu, torch, monkeypatch):
    into, stop, batches, captures = torch.zeros(SIZE, device=gpu), threading.Event(), [], []
    end_capture = torch.cuda.CUDAGraph.capture_end

    def load():
        while not stop.wait(0.002):
            load_batch(torch, len(batches) % 1000, into)
            batches.append(None)

    def end_capture_after_a_whole_batch(graph):
        enough = len(batches) + 2
        while len(batches) < enough and not loading.done():
            time.sleep(0.001)
        end_capture(graph)
        captures.append(None)

    def model(x):
        return (x * 2 + 1).relu()

    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_end", end_capture_after_a_whole_batch)
    with ThreadPoolExecutor(1) as loader:
        loading = loader.submit(load)
        try:
            for _ in range(int(os.environ.get("WEIR_TEST_COMPILES", "1"))):
                torch.compiler.reset()
                captures.clear()
                compiled = torch.compile(model, mode="reduce-overhead")
                for size in (16, 48, 80):
                    for value in range(3):  # to warm up, to record, and to replay
                        x = torch.full((size,), float(value), device=gpu)
                        assert compiled(x).tolist() == [2 * value + 1] * size
                assert len(captures) >= 3
        finally:
            stop.set()
            torch.compiler.reset()
        loading.result()
