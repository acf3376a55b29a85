"""By default a call on PyTorch's memory acts as one more op on its current stream, and waits for no
other. These tests never synchronize before they have read their result."""

import numpy as np
import pytest
from arrays import filled, to_numpy

import weir

SIZE = 1 << 18


def ready(torch, value):
    tensor = torch.full((SIZE,), float(value), device="cuda")
    torch.cuda.synchronize()
    return tensor


@pytest.mark.parametrize("keywords", [{}, {"fence": True}, {"exclusive": True}])
@pytest.mark.parametrize("target", ["cpu", "cuda:0"])
def test_pinned_memory_is_read_after_its_download(gpu, torch, rehearse, keywords, target):
    def scenario(hold):
        sevens, pinned = ready(torch, 7), torch.zeros(SIZE, pin_memory=True)
        with torch.cuda.stream(torch.cuda.Stream()):
            hold()
            pinned.copy_(sevens, non_blocking=True)
            hold.assert_pending()
            copy = weir.Tensor().copy_from(weir.from_dlpack(pinned, **keywords), target)
        assert (to_numpy(copy) == 7).all()

    rehearse(scenario)


def test_pinned_memory_is_written_after_its_upload(gpu, torch, rehearse):
    def scenario(hold):
        pinned, uploaded = torch.ones(SIZE, pin_memory=True), ready(torch, 0)
        hold()
        uploaded.copy_(pinned, non_blocking=True)
        hold.assert_pending()
        weir.fill(pinned, 2)
        assert (pinned == 2).all() and (uploaded == 1).all()

    rehearse(scenario)


def test_pinned_memory_may_have_a_home_stream(gpu, torch, rehearse):
    def scenario(hold):
        home, sevens = torch.cuda.Stream(), ready(torch, 7)
        pinned = torch.zeros(SIZE, pin_memory=True)
        imported = weir.from_dlpack(pinned, stream=home)
        with torch.cuda.stream(home):
            hold()
            pinned.copy_(sevens, non_blocking=True)
        hold.assert_pending()
        assert (to_numpy(imported) == 7).all()

    rehearse(scenario)


def test_the_first_pinned_tensor_of_a_process_is_recognised(gpu, torch, run_python):
    output = run_python("""
        import torch, weir
        for pinned in (False, True, False, True):
            print(weir.from_dlpack(torch.ones(8, pin_memory=pinned)[2:]).place)
    """)
    assert output.split() == ["cpu", "pinned"] * 2


@pytest.mark.parametrize("at", ["pinned", "cuda:0"])
def test_a_dropped_export_is_not_reused_under_its_reader(gpu, torch, rehearse, at):
    def scenario(hold):
        weir.trim_memory(at)
        side, results = torch.cuda.Stream(), [ready(torch, -1) for _ in range(6)]
        hold(side.cuda_stream)
        for value, result in enumerate(results):
            exported = torch.from_dlpack(weir.Tensor().copy_from(np.full(SIZE, value, "f4"), at))
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                result.copy_(exported, non_blocking=True)
            del exported
        side.synchronize()
        assert [result.unique().tolist() for result in results] == [[i] for i in range(6)]

    rehearse(scenario)


def test_weir_writes_an_export_after_torch_has_read_it(gpu, torch, rehearse):
    def scenario(hold):
        for at in ("pinned", gpu):
            ours, seen = filled(1, at, SIZE), ready(torch, 0)
            theirs = torch.from_dlpack(ours)
            with torch.cuda.stream(torch.cuda.Stream()):
                hold()
                seen.copy_(theirs, non_blocking=True)
                weir.fill(ours, 2)
                assert (seen == 1).all() and (theirs == 2).all()

    rehearse(scenario)


def test_a_call_waits_for_the_stream_of_the_last_one(gpu, torch, rehearse):
    def scenario(hold):
        theirs = ready(torch, 1)
        with torch.cuda.stream(torch.cuda.Stream()):
            ours = weir.from_dlpack(theirs)
            hold()
            theirs.add_(1)
        hold.assert_pending()
        assert (to_numpy(ours) == 2).all()

    rehearse(scenario)


def test_a_home_stream_waits_for_the_stream_that_made_the_data(gpu, torch, rehearse):
    def scenario(hold):
        theirs = ready(torch, 1)
        hold()
        ours = weir.from_dlpack(theirs.add_(1), stream=torch.cuda.Stream())
        hold.assert_pending()
        assert (to_numpy(ours) == 2).all()

    rehearse(scenario)


def test_an_unrelated_stream_delays_no_import_or_export(gpu, torch, rehearse):
    def overtakes(hold):
        theirs, out = ready(torch, 0), torch.zeros(SIZE, pin_memory=True)
        ours, source = filled(0, gpu, SIZE), np.full(SIZE, 3, "f4")
        weir.synchronize()
        hold(torch.cuda.Stream().cuda_stream)
        weir.from_dlpack(theirs).copy_from(source)
        exported = torch.from_dlpack(ours.copy_from(theirs))
        weir.from_dlpack(out).copy_from(exported)
        del exported
        assert ours[0].item() == 3 and (out == 3).all()
        return hold.cycles == 0 or not hold.end.query()

    def scenario(hold):
        assert any(overtakes(hold) for _ in range(4))  # A stream may share a hardware queue.

    rehearse(scenario)


def test_asarray_waits_for_no_stream(gpu, torch, rehearse):
    def scenario(hold):
        ours = filled(1, "pinned", SIZE)
        hold()
        array = np.asarray(ours)
        weir.fill(ours, 2)
        assert (array == 2).all()
        hold.assert_pending()

    rehearse(scenario)


def test_a_dropped_temporary_is_reused_only_after_weirs_read(gpu, torch, rehearse):
    def scenario(hold):
        ctx, copy, temporary = weir.Context(gpu), filled(0, gpu, SIZE), ready(torch, 1)
        hold(ctx.stream.cuda_stream)
        copy.copy_from(temporary, ctx=ctx)
        allocated = torch.cuda.memory_allocated()
        del temporary
        assert torch.cuda.memory_allocated() <= allocated - 4 * SIZE
        successors = [torch.full((SIZE,), 2.0, device=gpu) for _ in range(4)]
        hold.assert_pending()
        assert (to_numpy(copy) == 1).all() and (successors[0] == 2).all()

    rehearse(scenario)


def test_a_tensor_on_a_gpu_that_is_not_current(gpu, torch):
    if weir.device_count() < 2:
        pytest.skip("needs two GPUs")
    with torch.cuda.device(1):
        side, theirs = torch.cuda.Stream(), ready(torch, 1)
    with torch.cuda.stream(side):
        torch.cuda._sleep(100_000_000)
        theirs.add_(1)
        with torch.cuda.device(0):
            imported = weir.from_dlpack(theirs)
            assert imported.place == "cuda:1" and (to_numpy(imported) == 2).all()
            assert torch.cuda.current_device() == 0


def test_memory_registered_in_pieces_copies_both_ways(gpu, torch):
    cudart, pool = torch.cuda.cudart(), torch.from_dlpack(weir.empty(3 << 20, "int32"))
    start = -pool.data_ptr() % (1 << 16) // 4
    pool = pool[start : start + (2 << 20)]
    pool.copy_(torch.arange(len(pool)))
    pieces = pool.chunk(4)
    for piece in pieces:
        assert int(cudart.cudaHostRegister(piece.data_ptr(), piece.nbytes, 1)) == 0
    try:
        for host in (pool, pool.numpy()):
            want = pool.clone()
            theirs = torch.from_dlpack(weir.Tensor().copy_from(host, gpu))
            assert torch.equal(theirs.cpu(), want)
            weir.from_dlpack(host).copy_from(theirs + 1)
            assert torch.equal(pool, want + 1)
    finally:
        torch.cuda.synchronize()
        for piece in pieces:
            cudart.cudaHostUnregister(piece.data_ptr())
