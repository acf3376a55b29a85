"""weir's memory beside a neighbour: it holds at most twice the peak of live tensors plus 1 GiB, and
costs a fork nothing."""

import os

import numpy as np
import pytest
from arrays import filled

import weir

MIB, GIB = 1 << 20, 1 << 30


def held(place):
    stats = weir.memory_stats(place)
    return stats["in_use"] + stats["cached"]


@pytest.fixture
def bound():
    """Gives the most that a place may hold for a peak of so many bytes more than are live now."""
    places = []

    def start(place, live):
        places.append(place)
        weir.trim_memory(place)
        return 2 * (held(place) + live) + GIB

    yield start
    for place in places:
        weir.trim_memory(place)


def test_a_growing_tensor_stays_within_the_bound(place, bound):
    most = bound(place, 200 * MIB)
    for size in range(8 * MIB, 200 * MIB, 3 * MIB):
        weir.empty(size, "uint8", place)
        assert held(place) <= most


def test_a_host_far_ahead_of_the_gpu_stays_within_the_bound(gpu, bound, rehearse):
    def scenario(hold):
        most, ctx = bound(gpu, 400 * MIB), weir.Context(gpu)
        hold(ctx.stream.cuda_stream)
        for size in np.random.default_rng(3).integers(25 * MIB, 100 * MIB, 50):
            weir.fill(weir.empty(size, "float32", gpu), 1, ctx)
            assert held(gpu) <= most

    rehearse(scenario)


@pytest.mark.parametrize("at", ["pinned", "cuda:0"])
def test_dropped_exports_stay_within_the_bound(gpu, torch, bound, at):
    most = bound(at, 64 * MIB)
    for _ in range(40):
        torch.from_dlpack(weir.empty(64 * MIB, "uint8", at))
        assert held(at) <= most


def test_slices_of_temporaries_keep_no_bases_alive(gpu, torch, rehearse):
    def scenario(hold):
        row, before = weir.empty(1024, "uint8", gpu), torch.cuda.memory_allocated()
        hold()
        for value in range(20):
            row.copy_from(torch.full((64 * MIB,), value, dtype=torch.uint8, device=gpu)[:1024])
            assert torch.cuda.memory_allocated() <= before
        assert row[0].item() == 19

    rehearse(scenario)


def test_torch_gets_what_weir_released(gpu, torch, bound):
    bound(gpu, 0)
    torch.cuda.empty_cache()
    most_of_it = torch.cuda.mem_get_info()[0] * 2 // 3
    tensors = [weir.empty(most_of_it // 8, "uint8", gpu) for _ in range(8)]
    tensors.clear()
    assert len(torch.empty(most_of_it, dtype=torch.uint8, device=gpu)) == most_of_it
    torch.cuda.empty_cache()


def test_a_fork_copies_no_pinned_memory(gpu, run_python):
    output = run_python("""
        import os, weir
        def child():
            lines = open("/proc/self/smaps").read().splitlines()
            own = [int(line.split()[1]) for line in lines if line.startswith("Private_Dirty")]
            print(sum(own) >> 10, flush=True)
            os._exit(0)
        for mebibytes in (1, 256):
            tensor = weir.empty(mebibytes << 18, "float32", "pinned")
            weir.fill(tensor, 1)
            weir.synchronize()
            os.waitpid(os.fork() or child(), 0)
    """)
    small, large = map(int, output.split())
    assert large - small < 128


def in_child(work):
    """Whether `work` returns true in a forked child."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            status = 0 if work() else 2
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


forks = pytest.mark.filterwarnings("ignore:.*fork")


@forks
def test_a_child_reads_idle_pinned_tensors(gpu, torch):
    ours, theirs = filled(4, "pinned"), torch.full((8,), 4.0)
    weir.from_dlpack(torch.ones(1, device=gpu))
    weir.synchronize()
    assert in_child(lambda: (np.asarray(ours) == 4).all())
    assert in_child(lambda: weir.Tensor().copy_from(ours, "cpu")[-1].item() == 4)
    assert in_child(lambda: weir.Tensor().copy_from(theirs)[-1].item() == 4)


@forks
def test_a_child_reads_what_was_still_queued():
    tensor = filled(0, "cpu", 1 << 23)
    for value in range(1, 9):
        weir.fill(tensor, value)
    assert in_child(lambda: tensor[-1].item() == 8)


def test_many_busy_blocks_are_not_reused_too_soon():
    ctx, busy = weir.Context("cpu"), weir.empty(1 << 24)
    sources = [filled(value, "cpu", 4) for value in range(2)]
    for _ in range(10):
        weir.fill(busy, 0, ctx)
    weir.copy_many([weir.Tensor() for _ in range(5000)], sources[:1] * 5000, ctx)
    kept = [weir.Tensor() for _ in range(5000)]
    weir.copy_many(kept, sources[1:] * 5000)
    ctx.synchronize()
    assert {tensor[3].item() for tensor in kept} == {1}


RESIDENT = """
        def resident(field):
            lines = open("/proc/self/status").read().splitlines()
            return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))
"""


def test_a_trim_gives_small_blocks_back_to_the_system(run_python):
    output = run_python(f"""
        import weir
        {RESIDENT}
        tensors = [weir.empty(1 << 14) for _ in range(1500)]
        for tensor in tensors:
            weir.fill(tensor, 1)
        weir.synchronize("cpu")
        full = resident("VmRSS")
        del tensors[:-1]  # The last keeps malloc from shrinking its heap.
        weir.trim_memory("cpu")
        print(full - resident("VmRSS"))
    """)
    assert int(output) > 80 * MIB


def test_a_batch_of_tiny_arrays_takes_little_memory_and_gives_it_back(run_python):
    count = 400_000
    output = run_python(f"""
        import numpy as np, weir
        {RESIDENT}
        dsts, srcs = ([np.full(4, value) for _ in range({count})] for value in (0, 1))
        before = resident("VmRSS")
        weir.copy_many(dsts, srcs)
        print(dsts[-1][3], resident("VmHWM") - before, resident("VmRSS") - before)
    """)
    value, peak, left = map(int, output.split())
    assert value == 1 and peak < count * 1150 and left < 160 * MIB
