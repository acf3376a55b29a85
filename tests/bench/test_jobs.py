"""jobs.py at a tiny scale, on the GPU if there is one."""

import gc
import json
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("safetensors")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "benchmarks" / "peers"))

import jobs
from workloads import overlap, small
from workloads.job import ready


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Gives the exit status, and the ways of each row by their labels."""

    def run(*arguments):
        path = tmp_path / "jobs.json"
        tiny = ["--scale", "0.0005", "--budget", "0.001", "--json", str(path)]
        monkeypatch.setattr(sys, "argv", ["jobs.py", *tiny, *arguments])
        status, rows = jobs.main(), json.loads(path.read_text())["rows"]
        return status, [{f"{w['library']}: {w['way']}": w for w in row["ways"]} for row in rows]

    yield run
    gc.enable()


@pytest.mark.parametrize("name", jobs.JOBS)
def test_every_way_of_a_job_is_right(run, name):
    status, (ways,) = run(name)
    assert {label: way["error"] for label, way in ways.items() if "error" in way} == {}
    assert status == 0
    assert "PyTorch: plain" in ways
    assert any(label.startswith("weir") for label in ways)


def test_entrants_can_be_picked_and_the_floor_stays(run):
    _, (ways,) = run("tree-i*", "--entrant", "pytorch", "--without", "packed", "--without", "each")
    assert list(ways) == ["floor: link", "PyTorch: plain"]


def test_failures_are_reported_and_the_rest_go_on(run, monkeypatch):
    class Faulty(small.OneSmall):
        def ways(self):
            yield ready("PyTorch", "raises", lambda: 1 / 0)
            yield ready("PyTorch", "wrong", lambda: [self.src + 1])
            yield ready("PyTorch", "too few", list)
            yield ready("PyTorch", "too many", lambda: [self.src] * 2)
            yield from super().ways()

    monkeypatch.setattr(jobs, "JOBS", {"no-data": lambda _: 1 / 0, "faulty": Faulty})
    status, (no_data, ways) = run()
    assert status == 1
    assert "ZeroDivisionError" in no_data["job: set-up"]["error"]
    assert "ZeroDivisionError" in ways["PyTorch: raises"]["error"]
    for name in "wrong", "too few", "too many":
        assert "wrong result" in ways[f"PyTorch: {name}"]["error"]
    assert ways["weir: copy_from"]["ms"] > 0


def test_a_batch_that_some_steps_miss_is_noticed(run, monkeypatch):
    class Late(overlap.StepUpload):
        def ways(self):
            def load(index):
                if index != 0:  # the last step is right, and so is the tensor in the end
                    self.batch.copy_(self.sources[index])

            yield self.entrant("PyTorch", "late", load)

    monkeypatch.setattr(jobs, "JOBS", {"late": Late})
    _, (ways,) = run()
    assert "wrong result" in ways["PyTorch: late"]["error"]
