"""Threads, reference counts, import, fork and exit."""

import os
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from arrays import filled

import weir


def resident_bytes():
    with open("/proc/self/statm") as statm:
        return int(statm.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_100000_cycles_leave_memory_and_references_flat(device):
    array, ctx = np.arange(64, dtype="float32"), weir.Context(device)

    def cycle(count):
        for _ in range(count):
            weir.from_dlpack(weir.Tensor().copy_from(weir.from_dlpack(array), device, ctx))
        weir.synchronize(device)
        references = [sys.getrefcount(thing) for thing in (array, ctx, weir.Tensor)]
        return references, weir.memory_stats(device)["in_use"], resident_bytes()

    references, in_use, resident = zip(*map(cycle, (5_000, 100_000, 100_000, 100_000)))
    assert references == references[:1] * 4 and len(set(in_use)) == 1
    # Caches may reach a new high in some round, but a leak adds at least 3 MiB in every one.
    assert np.diff(resident).min() < 1 << 20
    assert resident[-1] - resident[0] < 16 << 20


def test_refusals_leak_no_references():
    array, tensor, ctx = np.zeros(3), weir.empty(4)[:], weir.Context("cpu")
    before = [sys.getrefcount(thing) for thing in (array, tensor, ctx)]
    for call in (
        lambda: tensor.copy_from(array, "cpu", ctx),
        lambda: tensor.explain_copy(array),
        lambda: weir.copy_many([array, tensor], [array, array], ctx),
        lambda: weir.copy_many([array, tensor], [array, None], ctx),
        lambda: weir.add(tensor, array, array, ctx),
        lambda: weir.add(tensor, array, None, ctx),
    ):
        with pytest.raises((weir.Error, TypeError)):
            call()
    assert [sys.getrefcount(thing) for thing in (array, tensor, ctx)] == before


@pytest.mark.parametrize("call", ["copy", "copy_many", "synchronize", "item", "export"])
def test_other_threads_run_during_a_call(call):
    ctx, tensor, array = weir.Context("cpu"), filled(0, "cpu", 1 << 24), np.ones(1 << 24, "float32")
    calls = {
        "copy": lambda: tensor.copy_from(array),
        "copy_many": lambda: weir.copy_many([tensor], [array]),
        "synchronize": ctx.synchronize,
        "item": tensor[0].item,
        "export": tensor.__dlpack__,
    }
    gate, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so a thread runs only when the other lets go of the GIL
    try:
        thread.start()
        with_gil_only = []
        for _ in range(20):
            weir.fill(tensor, 1, ctx)
        gate.set()
        with_gil_only.extend(ran)
        calls[call]()
        assert (with_gil_only, ran) == ([], [True])
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_may_give_a_shared_tensor_new_storage():
    sources = [np.full((size, size), size, "float32") for size in (3, 40, 300)]
    shared = weir.Tensor().copy_from(sources[0])

    def work(seed):
        for step in range(seed, seed + 400):
            mine = weir.Tensor()
            if step % 2:
                shared.copy_from(sources[step % 3])
            else:
                weir.copy_many([shared, mine], [sources[step % 3], shared])
            snapshot = np.from_dlpack(mine.copy_from(shared))
            assert (snapshot == len(snapshot)).all()
            assert shared.shape in [source.shape for source in sources]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_a_loop_that_gives_new_storage_starves_nobody():
    tensor, sources = weir.Tensor(), [weir.empty(1 << 20), weir.empty(1 << 21)]
    started, done, copies = threading.Event(), threading.Event(), []

    def replace():
        while not done.is_set() and len(copies) < 500:
            tensor.copy_from(sources[len(copies) % 2])
            copies.append(None)
            started.set()

    thread = threading.Thread(target=replace)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so this thread runs only while the other is inside a copy
    try:
        thread.start()
        started.wait()
        before = len(copies)
        assert tensor.ndim == 1
        assert len(copies) - before <= 1
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_a_deleter_may_call_weir():
    tensor, ctx, seen = weir.Tensor(), weir.Context("cpu"), []
    array = np.ones(1 << 23, "float32")
    weakref.finalize(array, lambda: seen.append(tensor[-1].item()))
    source = weir.from_dlpack(array, exclusive=True)
    tensor.copy_from(source, ctx=ctx)
    del array, source
    ctx.synchronize()
    assert seen == [1]


def test_a_call_inside_a_call_fails_rather_than_hangs():
    tensor = weir.empty(4)

    class Meddler:
        def __index__(self):
            tensor.copy_from(np.zeros(1))

    with pytest.raises(weir.Error, match="inside a weir call"):
        tensor[Meddler()]
    assert tensor.shape == (4,)


def test_import_starts_and_loads_nothing(run_python):
    output = run_python("""
        import os, sys
        before = set(sys.modules)
        import weir
        print(sorted(set(sys.modules) - before), len(os.listdir("/proc/self/task")))
        print("libcuda" in open("/proc/self/maps").read())
    """)
    own = ["weir", "weir._containers", "weir._core", "weir._libraries", "weir._nests"]
    assert output.replace("'__future__', ", "") == f"{own} 1\nFalse\n"


def test_exit_is_quiet_with_work_in_flight(run_python, device):
    output = run_python(f"""
        import threading, numpy as np, weir
        ctx = weir.Context("{device}").__enter__()
        source = weir.from_dlpack(np.ones(1 << 22), exclusive=True)
        tensor = weir.Tensor().copy_from(source, ctx=ctx)
        capsule, array = weir.from_dlpack(np.ones(3)).__dlpack__(), np.from_dlpack(source[:2])
        started = threading.Event()
        def forever():
            while True:
                tensor.copy_from(np.ones(1 << 22))
                started.set()
        threading.Thread(target=forever, daemon=True).start()
        started.wait()
        for _ in range(10):
            weir.add(tensor, tensor, tensor)
        event = ctx.stream.record_event()
        print("end")
    """)
    assert output == "end\n"


def test_exit_does_not_wait_for_a_daemon_threads_copy(run_python):
    output = run_python("""
        import sys, threading, weir
        tensor, started = weir.Tensor(), threading.Event()
        # With globals of its own, the thread doesn't keep `closer` alive.
        names = {"t": tensor, "a": weir.empty(1 << 20), "b": weir.empty(1 << 21), "e": started}
        loop = "while True: t.copy_from(a); e.set(); t.copy_from(b)"
        class Closer:
            def __del__(self, tensor=tensor, Error=weir.Error):
                try:
                    tensor.shape
                except Error as error:
                    print(error)
        closer = Closer()
        sys.setswitchinterval(1000)  # so this thread runs only while the other is inside a copy
        threading.Thread(target=exec, args=(loop, names), daemon=True).start()
        started.wait()
    """)
    assert "began to exit" in output


def test_a_forked_child_works_or_gets_an_error(run_python):
    output = run_python("""
        import os, signal, threading, numpy as np, weir
        ctx, idle = weir.Context("cpu"), weir.Tensor().copy_from(np.arange(3))
        busy, sources = weir.Tensor(), [np.ones(1 << 22), np.ones(1 << 21)]
        def forever():
            while True:
                weir.copy_many([busy, busy], sources)
        threading.Thread(target=forever, daemon=True).start()
        def child():
            signal.alarm(20)
            assert weir.current_context("cpu") is not ctx
            assert weir.Tensor().copy_from(idle)[2].item() == 2
            for call in (ctx.synchronize, lambda: busy.copy_from(idle)):
                try:
                    call()
                    assert call != ctx.synchronize
                except weir.Error as error:
                    assert "fork" in str(error), error
            os._exit(0)
        with ctx:
            print([os.waitpid(os.fork() or child(), 0)[1] for _ in range(10)])
    """)
    assert output == f"{[0] * 10}\n"
