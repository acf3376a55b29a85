#!/usr/bin/env python3
"""Races weir against PyTorch and other tools, on whole jobs in which programs wait for copies.

Needs weir, NumPy, PyTorch and safetensors. weir is timed as a user would first write it: with
default settings, no side stream, and no import or view kept from an earlier step. Its peers are
plain PyTorch, the best ways written by hand, and the tools that are installed; set-up that they
could reuse is not timed. Every result is checked. Without a GPU the CPU stands in, for debugging.
"""

from __future__ import annotations

import argparse
import gc
import importlib.metadata
import sys
from collections.abc import Callable
from functools import partial

try:
    from harness import contest
    from harness.contest import FLOOR, Json
    from harness.torch_device import HAS_GPU, empty_caches
    from workloads import indexed, overlap, small, state
    from workloads.job import Job

    import weir
except ModuleNotFoundError as missing:
    sys.exit(f"jobs.py: {missing}; in the checkout, run: pip install . numpy torch safetensors")

# Each takes the scale.
JOBS: dict[str, Callable[[float], Job]] = {
    "load": state.Load,
    "snapshot-first": state.SnapshotFirst,
    "snapshot-again": state.SnapshotAgain,
    "kv-out": partial(indexed.KvBlocks, out=True),
    "kv-in": partial(indexed.KvBlocks, out=False),
    "kv-out-2KiB": partial(indexed.KvBlocks, out=True, tokens=1),
    "kv-in-2KiB": partial(indexed.KvBlocks, out=False, tokens=1),
    "kv-pageable-out": partial(indexed.KvBlocks, out=True, pageable=True),
    "kv-pageable-in": partial(indexed.KvBlocks, out=False, pageable=True),
    "kv-beside": indexed.KvBeside,
    "embedding": indexed.Embedding,
    "collate": overlap.Collate,
    "tree": small.Tree,
    "tree-into": small.TreeInto,
    "step-inputs": small.StepInputs,
    "one-small": small.OneSmall,
    "step-upload": overlap.StepUpload,
    "step-upload-pinned": partial(overlap.StepUpload, from_pinned=True),
    "download-beside": overlap.DownloadBeside,
}

# The packages of the libraries whose ways are left out where they are not installed.
PACKAGES = {
    "PyTorch": "torch",
    "Triton": "triton",
    "InstantTensor": "instanttensor",
    "fastsafetensors": "fastsafetensors",
    "tensordict": "tensordict",
}


def find_libraries() -> tuple[dict[str, str], dict[str, str]]:
    """The versions of the libraries that are installed, and the reason for each of the rest."""
    versions, skipped = {"weir": weir.__version__}, {}
    for library, package in PACKAGES.items():
        try:
            versions[library] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            skipped[library] = "not installed"
    return versions, skipped


def is_chosen(label: str, options: argparse.Namespace) -> bool:
    def named(words: list[str]) -> bool:
        return any(word.lower() in label.lower() for word in words)

    return (not options.entrant or named(options.entrant)) and not named(options.without)


def run_job(skipped: dict[str, str], options: argparse.Namespace, name: str) -> Json:
    gc.collect()
    empty_caches()
    ways: list[Json] = []
    try:
        job = JOBS[name](options.scale)
        for library, way in job.ways():
            chosen = library not in skipped and is_chosen(f"{library}: {way.name}", options)
            if chosen or library == FLOOR:
                ways.append(contest.attempt(job, library, way, ways, options))
    except Exception as error:
        ways.append(contest.failure("job", "set-up", error))
    return contest.judge(name, ways)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--scale", type=contest.positive, default=1.0, help="multiplies each job's bytes"
    )
    for option, effect in ("--entrant", "run only"), ("--without", "leave out"):
        parser.add_argument(
            option,
            action="append",
            default=[],
            metavar="TEXT",
            help=f"{effect} the ways with this text in their library or name; may be repeated",
        )
    options = contest.parse_options(parser, list(JOBS), budget=1)
    versions, skipped = find_libraries()
    machine = {**contest.describe_machine(HAS_GPU, versions, skipped), "scale": options.scale}
    return contest.run_rows(partial(run_job, skipped, options), machine, options, floors=True)


if __name__ == "__main__":
    sys.exit(main())
