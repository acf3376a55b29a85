#!/usr/bin/env python3
"""Draws the JSON of race.py or jobs.py, or of `weir-bench sweep --json`, with matplotlib."""

from __future__ import annotations

import argparse
import json
import math
import sys
from pathlib import Path
from typing import Any

try:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import FixedLocator, FuncFormatter, NullLocator
except ModuleNotFoundError as missing:
    sys.exit(f"plot.py: {missing}; run: pip install matplotlib")

Json = dict[str, Any]

BLUE, ORANGE, GREY, FAINT = "#0b62a4", "#e0801a", "#777777", "#e4e4e4"
STYLE: Any = {
    "font.size": 9,
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, which keeps the file small
    "svg.hashsalt": "weir",  # the same figures give the same file
}


def hardware(machine: Json) -> str:
    cores = f"{machine['cores']} CPU cores"
    return f"{machine['gpu']}, {cores}" if machine.get("gpu") else cores


def plain_numbers(axis: Any) -> None:
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def size_label(size: float, _: Any = None) -> str:
    power = min(int(math.log2(size)) // 10, 3)
    return f"{size / 1024**power:g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


def write_leads(axes: Any, rows: list[Json]) -> None:
    """A column to the right of the chart: best peer / weir, and who that peer is."""
    place = {"xycoords": axes.get_yaxis_transform(), "va": "center", "annotation_clip": False}
    axes.annotate("best peer / weir", (1.01, -1.1), color=GREY, **place)
    for y, row in enumerate(rows):
        if row["ratio"]:
            lead = f"{1 / row['ratio']:.{3 if row['ratio'] > 50 else 2}f}\N{MULTIPLICATION SIGN}"
            axes.annotate(lead, (1.09, y), ha="right", **place)
            axes.annotate(row["best_peer"]["library"], (1.11, y), color=GREY, **place)


def race_chart(report: Json, rows: list[Json]) -> Figure:
    figure = Figure(figsize=(8.4, 1.5 + 0.22 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ours = [row["ms"] for row in rows]
    best = [row["best_peer"]["ms"] if row["best_peer"] else math.nan for row in rows]
    plain = [row["plain_ms"] or math.nan for row in rows]
    lines = range(len(rows))
    axes.hlines(lines, ours, best, color=ORANGE, alpha=0.35, linewidth=2.5)
    # Hollow marks of different sizes all stay visible in a tie.
    axes.plot(ours, lines, "o", color=BLUE, ms=5.5, label="weir", zorder=4)
    axes.plot(best, lines, "o", color=ORANGE, ms=8.5, mfc="none", mew=1.6, label="best peer")
    axes.plot(plain, lines, "|", color="#444444", ms=12, mew=1.4, label="plain PyTorch")
    axes.set(xscale="log", xlabel="milliseconds, median (lower is better)")
    axes.set_yticks(lines, [row["name"] for row in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid()
    plain_numbers(axes.xaxis)
    write_leads(axes, rows)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, borderaxespad=0.2)
    versions = ", ".join(map(" ".join, report["machine"]["versions"].items()))
    figure.suptitle(f"Times on {hardware(report['machine'])}", weight="bold")
    figure.supxlabel(versions, color=GREY, fontsize=8)
    return figure


def route_panel(axes: Any, route: str, rows: list[Json]) -> None:
    sizes = [row["bytes"] for row in rows]
    raw, ours = ([row[key] for row in rows] for key in ("floor_gb_per_s", "gb_per_s"))
    axes.plot(sizes, ours, "o-", color=BLUE, ms=3.5, label="weir")
    axes.plot(sizes, raw, "--", color=ORANGE, label="raw cudaMemcpyAsync, or memcpy on the host")
    axes.set(xscale="log", title=route.replace("<->", " ↔ ").replace("->", " → "))
    axes.set_ylim(bottom=0)
    marks = [1024**power for power in range(5) if min(sizes) <= 1024**power <= max(sizes)]
    axes.xaxis.set_major_locator(FixedLocator(marks if len(marks) > 1 else [sizes[0], sizes[-1]]))
    axes.xaxis.set_major_formatter(FuncFormatter(size_label))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid()


def sweep_chart(report: Json, rows: list[Json]) -> Figure:
    routes: dict[str, list[Json]] = {}
    for row in rows:
        if "->" in row["group"]:
            routes.setdefault(row["group"], []).append(row)
    if not routes:
        raise ValueError("no row is from a sweep")
    across = min(len(routes), 3)
    down = math.ceil(len(routes) / across)
    figure = Figure(figsize=(max(6, 3 * across), 0.8 + 2.3 * down), layout="constrained")
    for index, (route, points) in enumerate(routes.items()):
        route_panel(figure.add_subplot(down, across, index + 1), route, points)
    figure.legend(handles=figure.axes[0].get_lines(), loc="outside lower center", ncols=2)
    figure.suptitle(f"Bandwidth by size on {hardware(report['machine'])}", weight="bold")
    figure.supylabel("payload GB/s (higher is better)", fontsize=9)
    return figure


def chart(report: Json) -> Figure:
    rows = [row for row in report["rows"] if row.get("ms") and row.get("verified", True)]
    if not rows:
        raise ValueError("no row has figures")
    return race_chart(report, rows) if "ways" in rows[0] else sweep_chart(report, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a JSON file")
    parser.add_argument("output", type=Path, help="a .svg or .png file")
    options = parser.parse_args()
    if options.output.suffix.lower() not in (".svg", ".png"):
        parser.error(f"the output must end in .svg or .png: {options.output}")
    matplotlib.rcParams.update(STYLE)
    try:
        figure = chart(json.loads(options.results.read_text()))
        figure.savefig(options.output, dpi=120, metadata={"Date": None})
    except (KeyError, TypeError, AttributeError):
        sys.exit(f"plot.py: {options.results} is not from race.py, jobs.py or a sweep")
    except (OSError, ValueError) as error:
        sys.exit(f"plot.py: can't draw {options.results}: {error}")


if __name__ == "__main__":
    main()
