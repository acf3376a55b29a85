"""Tensors, and copies between CPU and GPU that need no manual synchronization.

Results are those of running every weir call to completion in the order it was made, whichever
contexts the calls used. Arrays come and go through DLPack:

    state = weir.to(model.state_dict(), "cuda:0", "bfloat16")
    on_gpu = weir.Tensor("bfloat16").copy_from(array, "cuda:0")
    torch.from_dlpack(on_gpu)
"""

from ._core import (
    Call,
    Context,
    Error,
    Event,
    ExportError,
    Graph,
    Stream,
    Tensor,
    View,
    __version__,
    add,
    check_place,
    copy_many,
    current_context,
    current_stream,
    device_count,
    empty,
    fill,
    from_dlpack,
    matmul,
    memory_stats,
    mul,
    num_threads,
    relu,
    run,
    set_memory_limit,
    set_num_threads,
    set_scratch_limit,
    stack,
    sum,
    synchronize,
    trim_memory,
)
from ._nests import to

__all__ = [
    "Call",
    "Context",
    "Error",
    "Event",
    "ExportError",
    "Graph",
    "Stream",
    "Tensor",
    "View",
    "__version__",
    "add",
    "check_place",
    "copy_many",
    "current_context",
    "current_stream",
    "device_count",
    "empty",
    "fill",
    "from_dlpack",
    "matmul",
    "memory_stats",
    "mul",
    "num_threads",
    "relu",
    "run",
    "set_memory_limit",
    "set_num_threads",
    "set_scratch_limit",
    "stack",
    "sum",
    "synchronize",
    "to",
    "trim_memory",
]
