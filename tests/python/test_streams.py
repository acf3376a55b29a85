"""Contexts, streams, events and graphs."""

import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import filled, to_numpy

import weir


def test_with_nests_and_belongs_to_its_thread(device):
    default = weir.current_context(device)
    outer, inner = weir.Context(device), weir.Context(device)
    with outer, ThreadPoolExecutor() as pool:
        with inner, outer:
            assert weir.current_stream(device) is outer.stream
        with pytest.raises(KeyError), inner:
            assert weir.current_context(device) is inner
            raise KeyError
        assert weir.current_context(device) is outer
        assert pool.submit(weir.current_context, device).result() is default
    assert weir.current_context(device) is default


def test_contexts_may_be_left_out_of_order():
    first, second = weir.Context("cpu").__enter__(), weir.Context("cpu").__enter__()
    first.__exit__(None, None, None)
    assert weir.current_context("cpu") is second
    second.__exit__(None, None, None)
    with pytest.raises(weir.Error, match="not entered"):
        second.__exit__(None, None, None)


def test_events_order_and_time_streams(device):
    ctx, other = weir.Context(device), weir.Stream(device, priority="high")
    start, end = (
        weir.Event(enable_timing=True),
        weir.Event(device, enable_timing=True, blocking=True),
    )
    assert start.query() and start.place is None
    tensor = weir.empty(1 << 24, "float32", device)
    start.record(ctx.stream)
    with ctx:
        weir.fill(tensor, 1)
        end.record()
    other.wait_event(end)
    other.record_event().synchronize()
    assert end.query() and start.place == device
    assert start.elapsed_time(end) > 0.005
    weir.fill(tensor, 2, ctx)
    other.wait_stream(ctx.stream)
    other.synchronize()
    assert ctx.stream.query() and other.priority == "high"
    weir.fill(tensor, 3, ctx)
    weir.synchronize()
    assert ctx.stream.query()


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda s: s.cuda_stream, weir.Error, "cpu stream"),
        (lambda s: s.wait_event(s), TypeError, "weir.Event"),
        (lambda s: s.record_event(1), TypeError, "weir.Event"),
        (lambda s: s.wait_stream("x"), TypeError, "__cuda_stream__"),
        (lambda s: s.record_event().elapsed_time(weir.Event()), weir.Error, "recorded"),
        (lambda s: s.record_event().elapsed_time(s.record_event()), weir.Error, "(?i)timing"),
        (lambda s: weir.Stream("cpu", priority=1), ValueError, "'high'"),
        (lambda s: weir.Context("cuda:0", stream=s), weir.Error, "stream of cpu"),
        (lambda s: weir.Context("cpu", stream=0), weir.Error, "only a CUDA place"),
        (lambda s: weir.Event().ipc_handle(), weir.Error, "interprocess=True"),
        (lambda s: weir.Event.from_ipc_handle(0, b"abc"), weir.Error, "not 3"),
        (lambda s: weir.Graph(weir.Context(stream=s)).__enter__(), weir.Error, "CUDA context"),
        (lambda s: weir.Graph(weir.Context(stream=s)).replay(), weir.Error, "only after"),
    ],
)
def test_bad_arguments(call, error, text):
    with pytest.raises(error, match=text):
        call(weir.Stream("cpu"))


class Lender:
    def __init__(self):
        self.stream = weir.Stream()

    def __cuda_stream__(self):
        return self.stream.__cuda_stream__()


def test_a_context_keeps_its_lender_alive(gpu):
    lender = Lender()
    alive = weakref.ref(lender)
    lender.ctx = ctx = weir.Context(gpu, stream=lender)
    del lender
    gc.collect()
    assert ctx.stream.cuda_stream == alive().stream.cuda_stream
    del ctx
    gc.collect()
    assert alive() is None


def test_the_handle_works_from_ctypes(gpu, torch, rehearse):
    driver = ctypes.CDLL("libcuda.so.1")

    def scenario(hold):
        with weir.Context(gpu) as ctx:
            memory = torch.zeros(64, dtype=torch.int32, device=gpu)
            tensor = weir.from_dlpack(memory, exclusive=True)  # so that only the stream orders it
            weir.fill(tensor, 1)
            handle = ctypes.c_void_p(weir.current_stream().cuda_stream)
            hold(handle.value)
            address = ctypes.c_void_p(memory.data_ptr())
            assert driver.cuMemsetD32Async(address, 7, ctypes.c_size_t(64), handle) == 0
            assert hold.cycles == 0 or not ctx.stream.query()
            assert (to_numpy(tensor) == 7).all()

    rehearse(scenario)


WAITER = """
import sys, weir
event = weir.Event.from_ipc_handle("cuda:0", bytes.fromhex(sys.argv[1]))
print("open", flush=True)
for line in sys.stdin:
    before = event.query()
    event.synchronize()
    print(before, event.query(), flush=True)
"""


def test_another_process_waits_for_an_interprocess_event(gpu, rehearse):
    stream, event = weir.Stream(gpu), weir.Event(interprocess=True)
    command = [sys.executable, "-c", WAITER, event.ipc_handle().hex()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as child:
        assert child.stdout.readline() == "open\n"

        def scenario(hold):
            hold(stream.cuda_stream)
            event.record(stream)
            print(file=child.stdin, flush=True)
            before, after = child.stdout.readline().split()
            assert hold.end.query() and after == "True"
            assert hold.cycles == 0 or before == "False"

        rehearse(scenario)
    assert child.returncode == 0


def test_a_graph_replays_in_order_with_other_calls(gpu, rehearse):
    ctx, other = weir.Context(gpu), weir.Context(gpu)
    staged, result = filled(0, "pinned"), filled(-1, "pinned")
    x, two = filled(0, gpu), filled(2, gpu)
    weir.mul(x, x, two)
    with weir.Graph(ctx) as graph:
        x.copy_from(staged)
        weir.mul(x, x, two)
        with pytest.raises(weir.Error, match="can't be captured"):
            x.copy_from(np.zeros(x.shape, "float32"))
        result.copy_from(x)
    del x, two
    assert result[0].item() == -1

    def scenario(hold):
        value = 5 if hold.cycles else 3
        source, litter = filled(value, gpu), [filled(9, gpu) for _ in range(3)]
        hold(other.stream.cuda_stream)
        staged.copy_from(source, ctx=other)
        graph.replay()
        hold.assert_pending()
        assert (to_numpy(result) == 2 * value).all()
        assert all((to_numpy(tensor) == 9).all() for tensor in litter)

    rehearse(scenario)


def test_an_exception_discards_the_capture(gpu):
    ctx, tensor = weir.Context(gpu), filled(1, gpu)
    with pytest.raises(KeyError), weir.Graph(ctx) as graph:
        weir.fill(tensor, 2)
        raise KeyError
    with pytest.raises(weir.Error, match="only after"):
        graph.replay()
    assert weir.current_context() is not ctx
    assert tensor[0].item(ctx) == 1
