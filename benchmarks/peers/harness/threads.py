"""A thread for each core, for NumPy calls that release the GIL."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))
THREADS = ThreadPoolExecutor(CORES)


def in_parallel(work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
    shares = THREADS.map(lambda i: [work(*task) for task in tasks[i::CORES]], range(CORES))
    return [result for share in shares for result in share]
