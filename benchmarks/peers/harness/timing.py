"""Checks and times one way of doing a row."""

from __future__ import annotations

import math
import signal
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

SAMPLES = 9
SETTLE_S = 0.03  # longer than the idle threads of OpenMP, or of weir, spin
QUICK_MS = 60  # a quick way takes more samples, until it has used this long
FAR_BEHIND = 1.5  # times the best peer so far
FAR_BEHIND_MS = 100  # such a way stops once it has used this long

# Does the work. Unless the way names its outputs, it returns them, as a list or a dict.
Run = Callable[[], Any]


@dataclass
class Way:
    name: str
    prepare: Callable[[], Run]  # the set-up that a program could reuse, which is not timed
    outputs: Sequence[Any] = ()  # the arrays that a run writes
    single_use: bool = False  # each run needs its own set-up
    export: Callable[[Any], Any] = lambda array: array  # makes a result readable by the check
    checked: bool = True  # a floor has no result


class Problem(Protocol):
    """A row's data, which all its ways share."""

    single_use: bool  # each run of any way needs its own set-up

    def clock(self, run: Run) -> tuple[float, Any]:
        """The milliseconds of a run, and what it returned, so that freeing that is not timed."""

    def erase(self, outputs: Sequence[Any]) -> None:
        """Zeroes destinations, so that no way passes on what another left there."""

    def matches(self, results: Sequence[Any]) -> bool: ...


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


def wants_more(count: int, spent_ms: float, far_behind: bool, budget_ms: float) -> bool:
    if count == 0:
        return True
    if far_behind:
        return count < SAMPLES and spent_ms < min(FAR_BEHIND_MS, budget_ms)
    return (count < SAMPLES or spent_ms < QUICK_MS) and spent_ms < budget_ms


def check(problem: Problem, way: Way, returned: Any) -> None:
    results = way.outputs or (returned.values() if isinstance(returned, Mapping) else returned)
    if not problem.matches([way.export(array) for array in results]):
        raise ValueError("wrong result")


def measure(
    problem: Problem, way: Way, best_ms: float, budget_s: float = math.inf
) -> dict[str, Any]:
    """The first run warms up and is checked. The later ones are the samples."""
    run = way.prepare()
    problem.erase(way.outputs)
    fastest, returned = problem.clock(run)
    if way.checked:
        check(problem, way, returned)
    del returned
    time.sleep(SETTLE_S)

    samples: list[float] = []
    spent_ms = 0.0
    while wants_more(len(samples), spent_ms, fastest > FAR_BEHIND * best_ms, 1000 * budget_s):
        if way.single_use or problem.single_use:
            run = way.prepare()
        start = time.perf_counter()
        samples.append(problem.clock(run)[0])
        spent_ms += 1000 * (time.perf_counter() - start)
        fastest = min(fastest, samples[-1])
    return {
        "ms": statistics.median(samples),
        "min_ms": min(samples),
        "max_ms": max(samples),
        "samples": len(samples),
    }
