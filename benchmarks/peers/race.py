#!/usr/bin/env python3
"""Races weir's Python module against PyTorch, CuPy and JAX, on the rows of `weir-bench race`.

Needs weir, NumPy and ml_dtypes. Peers that are not installed are skipped, and so are GPU rows
without a GPU. Each way is checked, and then timed from the call until its result is complete.
Set-up that a program could reuse, such as staging buffers and compilation, is not timed.
"""

from __future__ import annotations

import argparse
import gc
import importlib
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType
from typing import Any

from copies.card import CARD, Row

try:
    from copies.case import CORES, Case
    from copies.timing import FAR_BEHIND, SAMPLES, measure, time_limit
except ModuleNotFoundError as missing:
    sys.exit(f"race.py: {missing}; in the checkout, run: pip install . numpy ml_dtypes")

PEERS = {"PyTorch": "torch", "CuPy": "cupy", "JAX": "jax"}
BEHIND = 1.03
SETTLE_S = 0.03  # longer than an idle OpenMP team spins

Json = dict[str, Any]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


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


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


def best_peer(ways: list[Json]) -> Json | None:
    timed = [way for way in ways if way["library"] != "weir" and "ms" in way]
    return min(timed, key=lambda way: way["ms"], default=None)


def run_library(case: Case, name: str, library: ModuleType, ways: list[Json], limit: int) -> None:
    for way in library.ways(case):
        best, start = best_peer(ways), time.perf_counter()
        try:
            with time_limit(limit):
                outcome = measure(case, way, best["ms"] if best else math.inf)
        except Exception as error:
            outcome = {"error": describe(error)}
        spent = time.perf_counter() - start
        ways.append({"library": name, "way": way.name, **outcome, "spent_s": round(spent, 2)})


def run_row(row: Row, libraries: dict[str, ModuleType], limit: int) -> Json:
    if row.on_gpu and not libraries["weir"].has_gpu():
        return {"name": row.name, "skipped": "no GPU"}
    try:
        case = Case(row)
    except (OSError, MemoryError) as error:
        return {"name": row.name, "skipped": describe(error)}
    ways: list[Json] = []
    for name, library in libraries.items():
        try:
            if not row.on_gpu or library.has_gpu():
                time.sleep(SETTLE_S)
                run_library(case, name, library, ways, limit)
        except Exception as error:
            ways.append({"library": name, "way": "set-up", "error": describe(error)})
    return judge(row.name, ways)


def judge(name: str, ways: list[Json]) -> Json:
    times = {(way["library"], way["way"]): way.get("ms") for way in ways}
    ours = next((ms for (library, _), ms in times.items() if library == "weir"), None)
    best = best_peer(ways)
    return {
        "name": name,
        "ms": ours,
        "plain_ms": times.get(("PyTorch", "plain")),
        "best_peer": best,
        "ratio": ours / best["ms"] if ours and best else None,
        "ways": ways,
    }


def summarize(rows: list[Json]) -> Json:
    ratios = {row["name"]: row["ratio"] for row in rows if row.get("ratio")}
    return {
        "compared": len(ratios),
        "behind": [name for name, ratio in ratios.items() if ratio > BEHIND],
        "geometric_mean": 1 / statistics.geometric_mean(ratios.values()) if ratios else None,
    }


def figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}" if value < 10 else f"{value:.1f}"


def print_row(row: Json, every_way: bool) -> None:
    if "skipped" in row:
        print(f"{row['name']:21} skipped: {row['skipped']}")
        return
    best = row["best_peer"]
    figures = row["ms"], row["plain_ms"], best and best["ms"], row["ratio"]
    winner = f"  {best['library']}: {best['way']}" if best else ""
    few = any(
        way["way"] == "plain" and way.get("samples", SAMPLES) < SAMPLES for way in row["ways"]
    )
    ours, plain, peer, ratio = map(figure, figures)
    print(f"{row['name']:21}{ours:>8}{plain:>9}{'*' if few else ' '}{peer:>10}{ratio:>11}{winner}")
    for way in row["ways"]:
        label = f"    {way['library']}: {way['way']}"
        if "error" in way:
            print(f"{label} FAILED: {way['error']}")
        elif every_way:
            print(f"{label:52}{figure(way['ms']):>8} ms, median of {way['samples']}")


def print_summary(summary: Json) -> None:
    mean, count = summary["geometric_mean"], summary["compared"]
    if not count:
        return
    print(f"\n* Fewer than {SAMPLES} samples, being over {FAR_BEHIND} times behind another peer.")
    print(f"Best peer / weir, geometric mean of {count} rows: {mean:.2f}")
    print(f"More than {BEHIND - 1:.0%} behind: {', '.join(summary['behind']) or 'none'}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [row.name for row in CARD]
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of: {', '.join(names)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="is rewritten after each row")
    parser.add_argument("--ways", action="store_true", help="show every way's time")
    parser.add_argument(
        "--peer",
        action="append",
        type=lambda name: name.lower().replace("pytorch", "torch"),
        choices=list(PEERS.values()),
        help="race only the peers so named",
    )
    parser.add_argument(
        "--limit", type=int, default=120, metavar="SECONDS", help="for one way (default: 120)"
    )
    options = parser.parse_args()
    if not 1 <= options.limit <= 86400:
        parser.error(f"--limit must be from 1 to 86400 seconds, not {options.limit}")
    spellings = {name.lower(): name for name in names}
    for name in options.rows:
        if name.lower() not in spellings:
            parser.error(f"no row '{name}'; there are: {', '.join(names)}")
    options.rows = [spellings[name.lower()] for name in options.rows]
    return options


def save(report: Json, path: Path | None) -> None:
    try:
        if path:
            path.write_text(json.dumps(report, indent=1) + "\n")
    except OSError as error:
        sys.exit(f"race.py: can't write {path}: {error.strerror}")


def main() -> int:
    options = parse_options()
    gc.disable()  # a collection would land in someone's sample
    libraries, skipped = load_libraries(options.peer or list(PEERS.values()))
    gpu = gpu_name() if libraries["weir"].has_gpu() else None
    versions = {name: library.VERSION for name, library in libraries.items()}
    rows: list[Json] = []
    machine = {"gpu": gpu, "cores": CORES, "versions": versions, "skipped": skipped}
    report = {"machine": machine, "rows": rows}
    save(report, options.json)

    print(f"{gpu or 'No GPU'}, {CORES} cores;", ", ".join(map(" ".join, versions.items())))
    for name, reason in skipped.items():
        print(f"{name} is skipped: {reason}")
    print(f"\n{'Median ms':21}{'weir':>8}{'PyTorch':>9}{'best peer':>11}{'weir/best':>11}")
    card = {row.name: row for row in CARD}
    for name in dict.fromkeys(options.rows or card):
        result = run_row(card[name], libraries, options.limit)
        rows.append(result)
        gc.collect(0)
        rows.sort(key=lambda row: list(card).index(row["name"]))
        save({**report, **summarize(rows)}, options.json)
        print_row(result, options.ways)
        sys.stdout.flush()
    print_summary(summarize(rows))
    return int(any("error" in way for row in rows for way in row.get("ways", ())))


if __name__ == "__main__":
    sys.exit(main())
