"""Checks and times one way of doing a row."""

from __future__ import annotations

import signal
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from .case import Case, erase

SAMPLES = 9
QUICK_MS = 60  # a quick way takes more samples, until it has used this long
FAR_BEHIND = 1.5  # times the best peer so far
FAR_BEHIND_MS = 100  # such a way stops once it has used this long

# Does the work and waits for it. Returns its results if they are new arrays, and otherwise None.
Run = Callable[[], Any]


@dataclass
class Way:
    name: str
    prepare: Callable[[], Run]  # the set-up that a program could reuse, which is not timed
    outputs: Sequence[Any] = ()  # the arrays that a run writes
    single_use: bool = False  # each run needs its own set-up
    export: Callable[[Any], Any] = lambda array: array  # makes a result readable through DLPack


@contextmanager
def time_limit(seconds: int) -> Iterator[None]:
    def expire(*_: object) -> None:
        signal.alarm(1)  # again, in case a library swallows the exception
        raise TimeoutError(f"not done in {seconds} s")

    usual = signal.signal(signal.SIGALRM, expire)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, usual)


def clock(run: Run) -> tuple[float, Any]:
    """Also returns the results, so that freeing them is not timed."""
    start = time.perf_counter()
    results = run()
    return 1000 * (time.perf_counter() - start), results


def wants_more(samples: list[float], far_behind: bool) -> bool:
    if far_behind:
        return not samples or (len(samples) < SAMPLES and sum(samples) < FAR_BEHIND_MS)
    return len(samples) < SAMPLES or sum(samples) < QUICK_MS


def measure(case: Case, way: Way, best_ms: float) -> dict[str, Any]:
    run = way.prepare()
    erase(way.outputs)
    fastest, results = clock(run)
    if not case.matches([way.export(array) for array in results or way.outputs]):
        raise ValueError("wrong result")
    del results
    time.sleep(0.002)  # the check used weir's workers, which spin for 0.5 ms

    samples: list[float] = []
    while wants_more(samples, fastest > FAR_BEHIND * best_ms):
        if way.single_use or case.row.from_file:
            run = way.prepare()
        samples.append(clock(run)[0])
        fastest = min(fastest, samples[-1])
    return {
        "ms": statistics.median(samples),
        "min_ms": min(samples),
        "max_ms": max(samples),
        "samples": len(samples),
    }
