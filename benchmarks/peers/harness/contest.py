"""Runs the ways of each row, compares weir's with the rest, and prints and saves the results."""

from __future__ import annotations

import argparse
import gc
import json
import math
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from .threads import CORES
from .timing import FAR_BEHIND, SAMPLES, Problem, Way, measure, time_limit

BEHIND = 1.03
FLOOR = "floor"  # stands in the place of a library for ways that only show the hardware's speed

Json = dict[str, Any]


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def failure(library: str, way: str, error: Exception) -> Json:
    return {"library": library, "way": way, "error": describe(error)}


def best_peer(ways: list[Json]) -> Json | None:
    timed = [way for way in ways if way["library"] not in ("weir", FLOOR) and "ms" in way]
    return min(timed, key=lambda way: way["ms"], default=None)


def attempt(
    problem: Problem, library: str, way: Way, earlier: list[Json], options: argparse.Namespace
) -> Json:
    """Times one way. If that raises, the result holds the error, so that the others can go on."""
    best, start = best_peer(earlier), time.perf_counter()
    try:
        with time_limit(options.limit):
            outcome = measure(problem, way, best["ms"] if best else math.inf, options.budget)
    except Exception as error:
        return failure(library, way.name, error)
    spent = round(time.perf_counter() - start, 2)
    return {"library": library, "way": way.name, **outcome, "spent_s": spent}


def judge(name: str, ways: list[Json]) -> Json:
    """weir's time is that of its first way. Of several floors, the slowest is the limit."""
    times = {(way["library"], way["way"]): way.get("ms") for way in ways}
    ours = next((ms for (library, _), ms in times.items() if library == "weir"), None)
    floors = [ms for (library, _), ms in times.items() if library == FLOOR and ms]
    best = best_peer(ways)
    return {
        "name": name,
        "ms": ours,
        "plain_ms": times.get(("PyTorch", "plain")),
        "best_peer": best,
        "ratio": ours / best["ms"] if ours and best else None,
        "floor_ms": max(floors, default=None),
        "floor_ratio": ours / max(floors) if ours and floors else None,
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
    return "-" if value is None else f"{value:.{4 if value < 0.1 else 3 if value < 10 else 1}f}"


def print_line(name: str, cells: Sequence[str], note: str = "") -> None:
    print(f"{name:21}{''.join(f'{cell:>11}' for cell in cells)}  {note}".rstrip())


def print_row(row: Json, every_way: bool, floors: bool) -> None:
    if "skipped" in row:
        print(f"{row['name']:21} skipped: {row['skipped']}")
        return
    best = row["best_peer"]
    figures = [row["ms"], row["plain_ms"], best and best["ms"], row["ratio"]]
    cells = [figure(value) for value in figures + floors * [row["floor_ms"], row["floor_ratio"]]]
    if any(way["way"] == "plain" and way.get("samples", SAMPLES) < SAMPLES for way in row["ways"]):
        cells[1] = "*" + cells[1]
    print_line(row["name"], cells, f"{best['library']}: {best['way']}" if best else "")
    for way in row["ways"]:
        label = f"    {way['library']}: {way['way']}"
        if "error" in way:
            print(f"{label} FAILED: {way['error']}")
        elif every_way:
            print(f"{label:56}{figure(way['ms']):>9} ms, median of {way['samples']}")


def print_summary(summary: Json) -> None:
    mean, count = summary["geometric_mean"], summary["compared"]
    if not count:
        return
    print(f"\n* Fewer than {SAMPLES} samples: {FAR_BEHIND} times behind a peer, or over budget.")
    print(f"Best peer / weir, geometric mean of {count} rows: {mean:.2f}")
    print(f"More than {BEHIND - 1:.0%} behind: {', '.join(summary['behind']) or 'none'}")


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"must be above 0, not {text}")
    return float(text)


def parse_options(
    parser: argparse.ArgumentParser, names: Sequence[str], budget: float
) -> argparse.Namespace:
    """Adds the options that both scripts take. `rows` becomes the chosen names, in their order."""
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"may hold * and ?; of: {', '.join(names)}"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="is rewritten after each row")
    parser.add_argument("--ways", action="store_true", help="show every way's time")
    parser.add_argument(
        "--limit", type=int, default=120, metavar="SECONDS", help="for one way (default: 120)"
    )
    parser.add_argument(
        "--budget",
        type=positive,
        default=budget,
        metavar="SECONDS",
        help=f"a way whose samples have taken this long takes no more (default: {budget:g})",
    )
    options = parser.parse_intermixed_args()
    if not 1 <= options.limit <= 86400:
        parser.error(f"--limit must be from 1 to 86400 seconds, not {options.limit}")
    chosen = set()
    for pattern in options.rows or "*":
        matches = {name for name in names if fnmatch(name.lower(), pattern.lower())}
        if not matches:
            parser.error(f"no row '{pattern}'; there are: {', '.join(names)}")
        chosen |= matches
    options.rows = [name for name in names if name in chosen]
    return options


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    done = subprocess.run(query, capture_output=True, text=True)
    return done.stdout.partition("\n")[0] if done.returncode == 0 else None


def describe_machine(has_gpu: bool, versions: dict[str, str], skipped: dict[str, str]) -> Json:
    gpu = (gpu_name() or "A GPU") if has_gpu else None
    return {"gpu": gpu, "cores": CORES, "versions": versions, "skipped": skipped}


def save(report: Json, path: Path | None) -> None:
    try:
        if path:
            path.write_text(json.dumps(report, indent=1) + "\n")
    except OSError as error:
        sys.exit(f"can't write {path}: {error.strerror}")


def run_rows(
    run_row: Callable[[str], Json], machine: Json, options: argparse.Namespace, floors: bool = False
) -> int:
    """Returns the exit status, which is 1 if any way failed."""
    gc.disable()  # a collection would land in someone's sample
    rows: list[Json] = []
    report = {"machine": machine, "rows": rows}
    save(report, options.json)
    versions = ", ".join(map(" ".join, machine["versions"].items()))
    print(f"{machine['gpu'] or 'No GPU'}, {CORES} cores; {versions}")
    for name, reason in machine["skipped"].items():
        print(f"{name} is skipped: {reason}")
    print()
    print_line(
        "Median ms",
        ["weir", "PyTorch", "best peer", "weir/best"] + floors * ["floor", "weir/floor"],
    )
    for name in options.rows:
        rows.append(run_row(name))
        gc.collect(0)
        save({**report, **summarize(rows)}, options.json)
        print_row(rows[-1], options.ways, floors)
        sys.stdout.flush()
    print_summary(summarize(rows))
    return int(any("error" in way for row in rows for way in row.get("ways", ())))
