"""weir beside PyTorch. The ordering tests never synchronize before they have read their result."""

import gc
import weakref

import numpy as np
import pytest
from arrays import DTYPES, assert_same_bits, filled, random_bits, to_numpy

import weir

SIZE = 1 << 20
VIEWS = [
    lambda a: a,
    lambda a: a[1:, ::2, 1:5],
    lambda a: a[:, :0],
    lambda a: a[1, 2, 3, ...],
]


def to_torch(torch, array, place):
    tensor = torch.from_numpy(array.view("uint8").copy())
    tensor = tensor.pin_memory() if place == "pinned" else tensor.to(place)
    return tensor.view(getattr(torch, array.dtype.name))


def test_round_trips(torch, place):
    for dtype in DTYPES:
        array = random_bits(dtype)
        theirs, ours = to_torch(torch, array, place), weir.Tensor().copy_from(array, place)
        pairs = [(view(theirs), view(array)) for view in VIEWS]
        pairs.append((theirs.permute(2, 0, 1), array.transpose(2, 0, 1)))
        pairs.append((theirs[:1].expand(3, 5, 6), np.broadcast_to(array[:1], (3, 5, 6))))
        for tensor, want in pairs:
            imported = weir.from_dlpack(tensor)
            assert imported.place == place or want.size == 0
            assert_same_bits(to_numpy(imported), want)
            back = torch.from_dlpack(imported)
            assert (back.dtype, back.shape) == (tensor.dtype, tensor.shape)
            if want.size:
                assert (back.data_ptr(), back.stride()) == (tensor.data_ptr(), tensor.stride())
        exported = torch.from_dlpack(ours).view(torch.uint8)
        assert_same_bits(exported.cpu().numpy(), array.view("uint8"))


def test_a_reversed_view_goes_as_a_copy(torch, place):
    ours = weir.Tensor().copy_from(np.arange(4), place)
    assert torch.from_dlpack(ours[::-1], copy=True).tolist() == [3, 2, 1, 0]


@pytest.fixture(params=["default", "side"])
def stream(request, gpu, torch):
    return torch.cuda.Stream() if request.param == "side" else torch.cuda.default_stream()


def ones(torch):
    """A tensor that is ready before the scenario begins."""
    tensor = torch.ones(SIZE, device="cuda")
    torch.cuda.synchronize()
    return tensor


@pytest.fixture(params=["current", "home", "fence"])
def share(request, torch, stream):
    """Imports a tensor that torch uses on `stream`. Also gives the stream that is current during
    weir's calls, which only the default sharing needs to be that one."""
    keywords = {"current": {}, "home": {"stream": stream}, "fence": {"fence": True}}[request.param]
    current = stream if request.param == "current" else torch.cuda.default_stream()
    return lambda tensor: (weir.from_dlpack(tensor, **keywords), current)


def test_weir_reads_and_overwrites_behind_torch(gpu, torch, rehearse, stream, share):
    def scenario(hold):
        ctx, theirs, threes = weir.Context(gpu), ones(torch), filled(3, gpu)
        (ours, current), copy = share(theirs), filled(0, gpu)
        with torch.cuda.stream(stream):
            hold()
            theirs.add_(1)
            with torch.cuda.stream(current):
                copy.copy_from(ours, ctx=ctx)
            before = theirs * 1
            with torch.cuda.stream(current):
                ours.copy_from(threes, ctx=ctx)
            after = theirs * 1
            hold.assert_pending()
            assert (before == 2).all() and (after == 3).all()
        assert (to_numpy(copy) == 2).all()

    rehearse(scenario)


def test_torch_reads_behind_weir(gpu, torch, rehearse, stream, share):
    def scenario(hold):
        ctx, theirs, threes = weir.Context(gpu), ones(torch), filled(3, gpu)
        ours, current = share(theirs)
        hold(ctx.stream.cuda_stream)
        with torch.cuda.stream(current):
            ours.copy_from(threes, ctx=ctx)
        with torch.cuda.stream(stream):
            after = theirs * 1
            hold.assert_pending()
            assert (after == 3).all()

    rehearse(scenario)


def test_a_broken_promise_shows_that_these_scenarios_can_fail(gpu, torch, rehearse):
    def scenario(hold):
        contexts, theirs = [weir.Context(gpu) for _ in range(3)], ones(torch)
        ours, copies = weir.from_dlpack(theirs, exclusive=True), [filled(0, gpu) for _ in contexts]
        weir.synchronize()
        hold()
        theirs.add_(1)
        for copy, ctx in zip(copies, contexts, strict=True):  # one may share a hardware queue
            copy.copy_from(ours, ctx=ctx)
        assert hold.cycles == 0 or 1 in [copy[0].item() for copy in copies]

    rehearse(scenario)


def test_an_exclusive_import_waits_for_its_producer_alone(gpu, torch, rehearse, stream):
    def scenario(hold):
        ctx, other = weir.Context(gpu), weir.Context(gpu)
        theirs, unrelated, copy = ones(torch), filled(5, gpu), filled(0, gpu)
        assert unrelated[0].item(other) == 5
        with torch.cuda.stream(stream):
            hold()
            ours = weir.from_dlpack(theirs.add_(1), exclusive=True)
        assert unrelated[0].item(other) == 5
        copy.copy_from(ours, ctx=ctx)
        hold.assert_pending()
        assert (to_numpy(copy) == 2).all()

    rehearse(scenario)


@pytest.mark.parametrize("fenced", [False, True])
def test_an_export_is_ready_on_its_consumers_stream(gpu, torch, rehearse, stream, fenced):
    def scenario(hold):
        ctx, ours = weir.Context(gpu), filled(1, gpu)
        hold(ctx.stream.cuda_stream)
        weir.fill(ours, 2, ctx)
        source = ours.__dlpack__() if fenced else ours
        with torch.cuda.stream(stream):
            theirs = torch.from_dlpack(source)
            seen = theirs * 1
            hold.assert_pending()
            assert (seen == 2).all()

    rehearse(scenario)


def test_weir_releases_what_torch_still_reads(gpu, torch, rehearse, stream):
    def scenario(hold):
        weir.trim_memory(gpu)  # the released block is then the only one to reuse
        ctx, ours = weir.Context(gpu), filled(1, gpu)
        twos = filled(2, "pinned")
        weir.synchronize()
        theirs = torch.from_dlpack(ours)
        with torch.cuda.stream(stream):
            hold()
            seen = theirs * 1
            in_use = weir.memory_stats(gpu)["in_use"]
            del ours, theirs
            assert weir.memory_stats(gpu)["in_use"] == in_use - 4 * SIZE
            fresh = [weir.Tensor().copy_from(twos, gpu, ctx) for _ in range(4)]
            hold.assert_pending()
            assert (seen == 1).all()
        assert (to_numpy(fresh[0]) == 2).all()

    rehearse(scenario)


def test_torch_drops_what_weir_still_reads(gpu, torch, rehearse):
    def scenario(hold):
        ctx, theirs, copy = weir.Context(gpu), ones(torch), filled(0, gpu)
        ours, address = weir.from_dlpack(theirs, exclusive=True), theirs.data_ptr()
        hold(ctx.stream.cuda_stream)
        copy.copy_from(ours, ctx=ctx)
        del ours, theirs
        fresh = [torch.full((SIZE,), 2.0, device=gpu) for _ in range(4)]
        hold.assert_pending()
        assert hold.cycles == 0 or address not in [tensor.data_ptr() for tensor in fresh]
        assert (to_numpy(copy) == 1).all()

    rehearse(scenario)


@pytest.mark.parametrize("pinned", [False, True])
def test_host_memory_is_free_when_the_call_returns(gpu, torch, rehearse, pinned):
    def scenario(hold):
        ctx, ours = weir.Context(gpu), filled(0, gpu)
        host = torch.ones(SIZE, pin_memory=True) if pinned else np.ones(SIZE, "float32")
        hold(ctx.stream.cuda_stream)
        hold.assert_pending()
        ours.copy_from(host, ctx=ctx)
        host[:] = 9
        hold(ctx.stream.cuda_stream)
        weir.add(ours, ours, ours, ctx)
        hold.assert_pending()
        weir.from_dlpack(host).copy_from(ours, ctx=ctx)
        assert (host == 2).all()

    rehearse(scenario)


def test_a_context_borrows_torchs_stream(gpu, torch, rehearse, stream):
    def scenario(hold):
        for given in (stream, stream.cuda_stream):
            ctx = weir.Context(gpu, stream=given)
            assert ctx.stream.cuda_stream == stream.cuda_stream
        ours = filled(1, gpu)
        with torch.cuda.stream(stream):
            hold()
        weir.fill(ours, 2, ctx)
        event = ctx.stream.record_event()
        assert hold.cycles == 0 or not event.query()
        assert ours[0].item() == 2 and hold.end.query()

    rehearse(scenario)


def test_torch_runs_on_weirs_stream(gpu, torch, rehearse):
    def scenario(hold):
        ctx, theirs = weir.Context(gpu), ones(torch)
        ours = weir.from_dlpack(theirs, exclusive=True)  # so that only the stream orders it
        with torch.cuda.stream(torch.cuda.ExternalStream(ctx.stream.cuda_stream)):
            hold()
            theirs.add_(1)
        assert hold.cycles == 0 or not ctx.stream.query()
        assert (to_numpy(ours, ctx) == 2).all()

    rehearse(scenario)


def test_a_view_keeps_the_home_stream_alive(gpu, torch):
    class Lender:
        stream = torch.cuda.Stream()

        def __cuda_stream__(self):
            return 0, self.stream.cuda_stream

    lender = Lender()
    alive = weakref.ref(lender)
    view = weir.from_dlpack(ones(torch), stream=lender)[0]
    del lender
    gc.collect()
    assert view.item() == 1 and alive() is not None
    del view
    weir.synchronize()
    assert alive() is None


def test_a_graph_replays_on_torchs_tensors(gpu, torch, rehearse):
    x, y = ones(torch), ones(torch)
    weir.add(y, x, x)
    with weir.Graph(weir.Context(gpu)) as graph:
        weir.add(y, x, x)

    def scenario(hold):
        hold()
        x.fill_(5 if hold.cycles else 3)
        graph.replay()
        hold.assert_pending()
        assert (y == 2 * x).all()

    rehearse(scenario)


def test_weir_leaves_torchs_capture_valid(gpu, torch):
    side, graph, theirs, ours = (
        torch.cuda.Stream(),
        torch.cuda.CUDAGraph(),
        ones(torch),
        filled(1, gpu),
    )
    own, borrowed = weir.Context(gpu), weir.Context(gpu, stream=side)
    theirs.add_(1)
    with torch.cuda.graph(graph, stream=side):
        theirs.add_(1)
        with pytest.raises(weir.Error, match="capture"):
            weir.fill(ours, 2, borrowed)
        weir.fill(ours, 3, own)
    graph.replay()
    assert (theirs == 3).all() and ours[0].item() == 3
