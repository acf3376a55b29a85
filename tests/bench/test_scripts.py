"""race.py and plot.py, on small host rows. NumPy stands in for a peer."""

import gc
import importlib
import json
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest

BENCHMARKS = Path(__file__).resolve().parents[2] / "benchmarks" / "peers"
sys.path.insert(0, str(BENCHMARKS))

import race as peers  # noqa: E402
from copies import with_weir  # noqa: E402
from copies.card import CARD, Row  # noqa: E402
from copies.case import Case  # noqa: E402
from harness.contest import summarize  # noqa: E402
from harness.timing import Way, measure, time_limit  # noqa: E402

TURN = Row("turn", "cpu", "cpu", (33, 20), convert="bfloat16", permute=(1, 0))


def numpy_ways(case):
    def copy():
        np.copyto(case.targets[0], case.row.source_view(case.inputs[0]), "unsafe")

    def almost():
        copy()
        case.targets[0][-1, -1] = 7

    yield Way("raises", lambda: lambda: 1 / 0, case.targets)
    yield Way("copyto", lambda: copy, case.targets)
    yield Way("idle", lambda: lambda: None, case.targets)
    yield Way("almost", lambda: almost, case.targets)
    yield Way("slow", lambda: lambda: copy() or time.sleep(0.06), case.targets)


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        monkeypatch.setattr(sys, "argv", [script.__name__, *map(str, arguments)])
        return script.main()

    yield run
    gc.enable()


@pytest.fixture
def race(run, monkeypatch, tmp_path):
    numpy = SimpleNamespace(VERSION="1", ways=numpy_ways)
    monkeypatch.setattr(peers, "CARD", [TURN, *CARD])
    monkeypatch.setattr(with_weir, "has_gpu", lambda: False)
    monkeypatch.setattr(peers, "load_libraries", lambda _: ({"weir": with_weir, "np": numpy}, {}))
    path = tmp_path / "race.json"
    return lambda: (run(peers, "pinned-up", "turn", "--json", path), path)


@pytest.fixture
def plot():
    pytest.importorskip("matplotlib")
    return importlib.import_module("plot")


def texts(svg):
    return {node.text for node in ElementTree.parse(svg).iterfind(".//{*}text")}


def test_the_rows_of_weir_bench_are_read():
    rows = {row.name: row for row in CARD}
    assert rows["slice-down"] == Row("slice-down", "cuda", "pinned", (8192, 8192), columns=2048)
    assert rows["images-up"].target_shape == (256, 3, 224, 224)
    assert [row.name for row in CARD if row.batch] == ["mapped-file-up", "many-up", "many-down"]


def test_bad_ways_are_reported_and_the_rest_are_timed(race, capsys):
    status, path = race()
    report = json.loads(path.read_text())
    row, skipped = report["rows"]
    ways = {way["way"]: way for way in row["ways"]}
    assert status == 1
    assert skipped == {"name": "pinned-up", "skipped": "no GPU"}
    assert "ZeroDivisionError" in ways["raises"]["error"]
    assert "wrong result" in ways["idle"]["error"]
    assert "wrong result" in ways["almost"]["error"]
    assert ways["slow"]["samples"] < 9 <= min(ways[w]["samples"] for w in ("copy_from", "copyto"))
    assert row["best_peer"] == ways["copyto"]
    assert row["ratio"] == pytest.approx(ways["copy_from"]["ms"] / ways["copyto"]["ms"])
    assert report["geometric_mean"] == pytest.approx(1 / row["ratio"])
    assert "np: idle FAILED" in capsys.readouterr().out


def test_a_way_that_hangs_is_stopped():
    with pytest.raises(TimeoutError, match="1 s"), time_limit(1):
        time.sleep(30)


def test_summary():
    ratios = {"ahead": 1 / 8.32, "level": 1.0, "behind": 1.04, "alone": None}
    summary = summarize([{"name": name, "ratio": ratio} for name, ratio in ratios.items()])
    assert summary == {"compared": 3, "behind": ["behind"], "geometric_mean": pytest.approx(2)}


def test_a_batch_from_a_file():
    case = Case(Row("file", "cpu", "cpu", (5, 8), count=3, batch=True, from_file=True))
    (way,) = with_weir.ways(case)
    assert measure(case, way, best_ms=0)["ms"] > 0
    assert not case.matches(case.targets[::-1])
    saved = pytest.importorskip("safetensors.numpy").load_file(case.file.name)
    assert case.matches([saved[name] for name in "012"])


def test_a_missing_peer_is_skipped(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    libraries, skipped = peers.load_libraries(["jax"])
    assert (list(libraries), list(skipped)) == (["weir"], ["JAX"])


def test_an_unknown_row_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run(peers, "host-kopy")
    assert re.search("no row 'host-kopy'.*host-copy", capsys.readouterr().err)


def test_the_race_is_drawn(race, run, plot, tmp_path):
    _, path = race()
    run(plot, path, tmp_path / "race.svg")
    run(plot, path, tmp_path / "race.png")
    assert {"turn", "np", "weir"} <= texts(tmp_path / "race.svg")
    assert (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_the_sweep_is_drawn(run, plot, tmp_path):
    point = {"group": "cpu->cuda:0", "ms": 1, "gb_per_s": 2, "floor_gb_per_s": 1}
    rows = [{**point, "bytes": 4**n} for n in range(1, 12)] + [{"group": "a", "skipped": "no"}]
    path = tmp_path / "sweep.json"
    path.write_text(json.dumps({"machine": {"gpu": "A $5 <GPU> $", "cores": 2}, "rows": rows}))
    run(plot, path, tmp_path / "sweep.svg")
    title = "Bandwidth by size on A $5 <GPU> $, 2 CPU cores"
    assert {"cpu → cuda:0", "1 MiB", title} <= texts(tmp_path / "sweep.svg")


@pytest.mark.parametrize(
    ("content", "message"),
    [("{", "can't draw"), ("[]", "is not from"), ('{"rows": []}', "no row has figures")],
)
def test_other_files_are_refused(run, plot, tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    with pytest.raises(SystemExit, match=message):
        run(plot, tmp_path / "bad.json", tmp_path / "bad.svg")
    assert not (tmp_path / "bad.svg").exists()
