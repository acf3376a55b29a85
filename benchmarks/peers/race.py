#!/usr/bin/env python3
"""Races weir's Python module against PyTorch, CuPy and JAX, on the rows of `weir-bench race`.

Needs weir, NumPy and ml_dtypes. Peers that are not installed are skipped, and so are GPU rows
without a GPU. Each way is checked, and then timed from the call until its result is complete.
Set-up that a program could reuse, such as staging buffers and compilation, is not timed.
"""

from __future__ import annotations

import argparse
import importlib
import os
import sys
import time
from functools import partial
from types import ModuleType

from copies.card import CARD
from harness import contest
from harness.contest import Json, describe
from harness.timing import SETTLE_S

try:
    from copies.case import Case
except ModuleNotFoundError as missing:
    sys.exit(f"race.py: {missing}; in the checkout, run: pip install . numpy ml_dtypes")

PEERS = {"PyTorch": "torch", "CuPy": "cupy", "JAX": "jax"}


def load_libraries(peers: list[str]) -> tuple[dict[str, ModuleType], dict[str, str]]:
    """The libraries that can be used, and why the others can't."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves memory for the others
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # no workers starting beside a race
    libraries, skipped = {"weir": importlib.import_module("copies.with_weir")}, {}
    for name, module in PEERS.items():
        try:
            if module in peers:
                libraries[name] = importlib.import_module(f"copies.with_{module}")
        except Exception as error:
            skipped[name] = describe(error)
    return libraries, skipped


def run_row(libraries: dict[str, ModuleType], options: argparse.Namespace, name: str) -> Json:
    row = next(row for row in CARD if row.name == name)
    if row.on_gpu and not libraries["weir"].has_gpu():
        return {"name": name, "skipped": "no GPU"}
    try:
        case = Case(row)
    except (OSError, MemoryError) as error:
        return {"name": name, "skipped": describe(error)}
    ways: list[Json] = []
    for library, module in libraries.items():
        try:
            if not row.on_gpu or module.has_gpu():
                time.sleep(SETTLE_S)
                for way in module.ways(case):
                    ways.append(contest.attempt(case, library, way, ways, options))
        except Exception as error:
            ways.append(contest.failure(library, "set-up", error))
    return contest.judge(name, ways)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--peer",
        action="append",
        type=lambda name: name.lower().replace("pytorch", "torch"),
        choices=list(PEERS.values()),
        help="race only the peers so named",
    )
    options = contest.parse_options(parser, [row.name for row in CARD], budget=10)
    libraries, skipped = load_libraries(options.peer or list(PEERS.values()))
    versions = {name: library.VERSION for name, library in libraries.items()}
    machine = contest.describe_machine(libraries["weir"].has_gpu(), versions, skipped)
    return contest.run_rows(partial(run_row, libraries, options), machine, options)


if __name__ == "__main__":
    sys.exit(main())
