"""Ops written in Python."""

import threading

import numpy as np
import pytest
from arrays import to_numpy
from conftest import library

import weir

VALUES = np.arange(1 << 16, dtype="float32")


def double(call):
    np.multiply(call.inputs[0], 2, out=np.asarray(call.outputs[0]))


def test_it_runs_on_the_caller_between_queued_copies():
    first, second = weir.Context("cpu"), weir.Context("cpu")
    source = weir.Tensor().copy_from(np.ones((2048, 1024), "float32"))
    x, y, z = (weir.empty((1024, 2048)) for _ in range(3))
    threads = []
    for step in range(1, 6):
        weir.fill(source, step, first)
        x.copy_from(source.permute(1, 0), ctx=first)
        weir.run(lambda c: (double(c), threads.append(threading.get_ident())), [x], [y], second)
        z.copy_from(y, ctx=first)
    assert (np.asarray(z) == 10).all() and threads == [threading.get_ident()] * 5


def test_a_view_describes_its_tensor():
    array = np.zeros((4, 6), "int16")[::-1, ::2]

    def check(call):
        (view,) = call.inputs
        assert (view.shape, view.strides, view.size, view.dtype) == ((4, 3), (-6, 2), 12, "int16")
        assert view.data_ptr() == array.ctypes.data and call.stream.place == "cpu"
        assert not np.asarray(view).flags.writeable and np.asarray(call.outputs[0]).size == 0
        assert not hasattr(view, "__cuda_array_interface__")
        checked.append(True)

    checked = []
    weir.run(check, inputs=[array], outputs=[weir.empty(0)])
    assert checked


@pytest.mark.parametrize("use", [np.asarray, weir.View.data_ptr, lambda view: view.shape])
def test_a_view_that_is_kept_expires(device, use):
    kept = []
    weir.run(lambda call: kept.extend(call.outputs), outputs=[weir.empty(4, place=device)])
    with pytest.raises(weir.Error, match="expired"):
        use(kept[0])


def test_an_exception_reaches_the_caller_and_marks_the_outputs(device):
    ctx, out = weir.Context(device), weir.empty(1, place=device)
    with pytest.raises(ZeroDivisionError):
        weir.run(lambda call: 1 / 0, outputs=[out], ctx=ctx)
    ctx.synchronize()  # The caller has had the exception, so it is not raised again.
    with pytest.raises(weir.Error, match="raised"):
        out.item(ctx)
    with pytest.raises(weir.Error, match="failed write"):
        ctx.synchronize()
    with pytest.raises(weir.Error, match="raised"):
        weir.run(lambda call: pytest.fail("it ran on a failed input"), [out], ctx=ctx)
    weir.fill(out, 3, ctx)
    assert out.item(ctx) == 3


@pytest.mark.parametrize(
    "arguments, error, text",
    [
        (lambda t: (None,), TypeError, "a function"),
        (lambda t: (double, t), TypeError, "a list of tensors"),
        (lambda t: (double, [t] * 17), weir.Error, "at most 16"),
        (lambda t: (double, [t[1:]], [t[:-1]]), weir.Error, "overlaps"),
        (lambda t: (double, [t], [weir.Tensor()]), weir.Error, "no storage"),
    ],
)
def test_bad_arguments(arguments, error, text):
    with pytest.raises(error, match=text):
        weir.run(*arguments(weir.empty(4)))


def test_autograd_sees_the_write(torch):
    x, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (x * saved).sum()
    weir.run(double, [x], [saved])
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_autograd_sees_the_write_of_a_function_that_raised(torch):
    x, saved = torch.ones(4, requires_grad=True), torch.ones(4)
    loss = (x * saved).sum()
    with pytest.raises(ZeroDivisionError):
        weir.run(lambda call: double(call) or 1 / 0, [x], [saved])
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_generator_is_refused(device):
    with pytest.raises(TypeError, match="did nothing"):
        weir.run(lambda call: (yield), outputs=[weir.empty(1, place=device)])


def test_a_launch_passes_on_the_result_by_which_generators_are_known(run_python):
    run_python("import weir._launch; assert weir._launch.call_on_gpu(abs, -7, 0, 0) == 7")


def test_queued_work_goes_on_while_the_function_runs():
    """A fork waits for that work while it holds the GIL."""
    ctx, other = weir.Context("cpu"), weir.empty(1 << 20)

    def fill():
        weir.fill(other, 5, ctx)
        ctx.synchronize()

    def wait_for_fill(call):
        thread = threading.Thread(target=fill)
        thread.start()
        thread.join(10)
        assert not thread.is_alive()

    weir.run(wait_for_fill, ctx=ctx)
    assert other[-1].item() == 5


def test_triton_needs_no_pytorch(run_python):
    run_python(
        """import sys, types, weir._launch
sys.modules.update(triton=types.ModuleType("triton"), torch=None)
calls = []
weir._launch.call_on_gpu(calls.append, 7, 0, 0)
assert calls == [7]"""
    )


@pytest.fixture(params=["triton", "cupy raw", "cupy elementwise", "torch"])
def double_on_gpu(request, torch, cupy):
    if request.param == "triton":
        library("triton")
        from doubling import double as kernel

        return lambda call: kernel[(VALUES.size // 1024,)](*call.inputs, *call.outputs)
    if request.param == "cupy raw":
        code = """extern "C" __global__ void twice(const float *x, float *y) {
            int i = blockIdx.x * blockDim.x + threadIdx.x; y[i] = 2 * x[i]; }"""
        raw, grid = cupy.RawKernel(code, "twice"), (VALUES.size // 256,)
        return lambda c: raw(grid, (256,), (c.inputs[0].data_ptr(), c.outputs[0].data_ptr()))
    if request.param == "cupy elementwise":
        twice = cupy.ElementwiseKernel("float32 x", "float32 y", "y = 2 * x", "twice")
        return lambda call: twice(call.inputs[0], call.outputs[0])
    return lambda c: torch.mul(torch.as_tensor(c.inputs[0]), 2, out=torch.as_tensor(c.outputs[0]))


def test_a_kernel_runs_between_copies_on_other_contexts(gpu, torch, rehearse, double_on_gpu):
    def scenario(hold):
        up, compute, down = (weir.Context(gpu) for _ in range(3))
        host = weir.Tensor().copy_from(VALUES + hold.cycles % 7, "pinned")
        x, y = (weir.Tensor().copy_from(VALUES * 0, gpu) for _ in range(2))
        result = weir.empty(VALUES.shape, place="pinned")
        hold(up.stream.cuda_stream)
        x.copy_from(host, ctx=up)
        weir.run(double_on_gpu, [x], [y], compute)
        result.copy_from(y, ctx=down)
        hold.assert_pending()
        assert torch.cuda.current_stream() == torch.cuda.default_stream()
        assert (to_numpy(result) == 2 * to_numpy(host)).all()

    rehearse(scenario)


def test_a_graph_replays_the_kernel(gpu, double_on_gpu):
    x, y = (weir.Tensor().copy_from(VALUES, gpu) for _ in range(2))
    weir.run(double_on_gpu, [x], [y])
    with weir.Graph(weir.Context(gpu)) as graph:
        weir.run(double_on_gpu, [x], [y])
        weir.add(x, y, 1)
    for _ in range(2):
        graph.replay()
    assert (to_numpy(x) == 4 * VALUES + 3).all()


def test_pytorchs_own_tensors_and_capture(gpu, torch, double_on_gpu):
    x, y = torch.ones(VALUES.size, device=gpu), torch.zeros(VALUES.size, device=gpu)
    weir.run(double_on_gpu, [x], [y])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weir.run(double_on_gpu, [y], [x])
    assert (x == 1).all()
    graph.replay()
    assert (x == 4).all()
