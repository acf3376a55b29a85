"""Makes an op's stream the current one of PyTorch and CuPy while its Python function runs.

Triton launches on PyTorch's current stream, and a kernel on any other stream would race.
"""

import functools
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any


@functools.lru_cache(maxsize=256)
def torch_stream(device: int, handle: int) -> tuple[Any, tuple[int, ...]]:
    """PyTorch's core, or None if it has no GPU, and the numbers by which that knows the stream."""
    if importlib.util.find_spec("torch") is None:
        return None, ()
    torch = importlib.import_module("torch")
    if not torch.cuda.is_available():
        return None, ()
    torch.cuda.init()
    is_default = handle <= 1  # CUDA has two names for the legacy default stream.
    stream = (
        torch.cuda.default_stream(device)
        if is_default
        else torch.cuda.ExternalStream(handle, device)
    )
    return torch._C, (stream.stream_id, stream.device_index, stream.device_type)


@functools.lru_cache(maxsize=256)
def cupy_stream(device: int, handle: int) -> Any:
    cuda = sys.modules["cupy"].cuda
    if hasattr(cuda.Stream, "from_external"):
        return cuda.Stream.from_external(types.SimpleNamespace(__cuda_stream__=lambda: (0, handle)))
    return cuda.ExternalStream(handle, device)


def call_on_gpu(function: Callable[[Any], object], call: Any, device: int, handle: int) -> object:
    modules = sys.modules
    core = None
    if "torch" in modules or "triton" in modules:
        core, stream = torch_stream(device, handle)
    if core:  # torch.cuda.stream makes these calls too, but takes as long as a launch.
        previous = core._cuda_getCurrentStream(device)
        if previous == stream:
            core = None
        else:
            core._cuda_setStream(*stream)
    try:
        if "cupy" in modules:
            with cupy_stream(device, handle):
                return function(call)
        return function(call)
    finally:
        if core:
            core._cuda_setStream(*previous)
