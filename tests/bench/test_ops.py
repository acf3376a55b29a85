"""ops.py at a tiny scale, on the CPU, and on the GPU if there is one."""

import gc
import json
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks" / "peers"))

import ops


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Gives the exit status, and the rows that ran."""

    def run(*arguments):
        path = tmp_path / "ops.json"
        tiny = ["--scale", "0.002", "--budget", "0.001", "--json", str(path)]
        monkeypatch.setattr(sys, "argv", ["ops.py", *tiny, *arguments])
        status, rows = ops.main(), json.loads(path.read_text())["rows"]
        return status, [row for row in rows if "skipped" not in row]

    yield run
    gc.enable()


def test_both_libraries_are_right_on_every_row(run):
    status, rows = run()
    assert [(row["name"], way) for row in rows for way in row["ways"] if "error" in way] == []
    assert status == 0
    assert len(rows) >= len(ops.CASES)


def test_a_wrong_result_is_reported(run, monkeypatch):
    monkeypatch.setattr(ops.weir, "add", ops.weir.mul)
    status, (row,) = run("cpu/add-Nx1-bf16")
    assert status == 1
    assert [way.get("error") for way in row["ways"]] == ["ValueError: wrong result", None]
