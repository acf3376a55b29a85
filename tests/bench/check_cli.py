"""Tests weir-bench's command line and output, on small copies. Usage: check_cli.py WEIR_BENCH"""

import contextlib
import csv
import io
import json
import os
import pty
import re
import shlex
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
HOST = "--from cpu --to cpu"
TINY_LAYOUTS = "layouts --route host --size 40k --samples 1"


def bench(arguments, gpu=False, **env):
    hidden = {} if gpu else {"CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [PROGRAM, *shlex.split(arguments)],
        env={**os.environ, **hidden, **env},
        capture_output=True,
        text=True,
        timeout=120,
    )


class CommandLine(unittest.TestCase):
    def output(self, arguments, **settings):
        done = bench(arguments, **settings)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)
        return done.stdout

    def report(self, arguments, **settings):
        return json.loads(self.output(arguments + " --json", **settings))

    def test_help_has_every_command_and_examples(self):
        text = self.output("--help")
        for word in "overview", "copy", "sweep", "layouts", "race", "ops", "Examples":
            self.assertIn("\n" + word, text)
        self.assertEqual(self.output("sweep -h"), text)

    def test_race_row_has_figures_or_a_reason(self):
        report = self.report("race pinned-up host-copy --samples 1 --threads 1")
        skipped, ran = report["rows"]
        self.assertEqual(skipped, {"name": "pinned-up", "skipped": skipped["skipped"]})
        self.assertEqual((ran["name"], ran["verified"]), ("host-copy", True))
        self.assertAlmostEqual(ran["ratio"], ran["ms"] / ran["floor_ms"], places=3)
        self.assertEqual((report["machine"]["threads"], report["machine"]["gpus"]), (1, 0))

    def test_every_race_row_is_a_valid_copy(self):
        listed = (HERE.parent.parent / "benchmarks/commands/race_rows.inc").read_text()
        names = re.findall(r'{"(.+)", ".*cuda', listed)
        rows = self.report("race " + " ".join(names))["rows"]
        self.assertEqual([row["name"] for row in rows if row["skipped"]], names)

    def test_files_and_new_destinations(self):
        for extra in "--from-file", "--fresh", "--await-each --floor calls":
            (row,) = self.report(f"copy {HOST} --shape 9x7 --count 3 --samples 2 {extra}")["rows"]
            self.assertEqual((row["bytes"], row["verified"]), (3 * 63 * 4, True), extra)

    def test_rows_come_from_patterns_or_a_file(self):
        rows = self.report("race 'SLICE-*' 'many-u?'")["rows"]
        self.assertEqual([row["name"] for row in rows], ["slice-up", "slice-down", "many-up"])
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(f"# mine\n\nturn\t{HOST}  --shape 9x7 --permute 1,0\nflat {HOST} --size 8")
            file.flush()
            lines = self.output(f"race --rows {file.name} --samples 1 --compact").splitlines()
        self.assertEqual([line.split()[0] for line in lines], ["median", "turn", "flat"])

    def test_every_copying_command_runs_beside_a_load(self):
        for command in f"copy {HOST} --size 4k", f"sweep {HOST} --max 4", TINY_LAYOUTS:
            limit = "--count 1" if command == TINY_LAYOUTS else "--samples 2"
            (row,) = self.report(f"{command} {limit} --beside cpu")["rows"]
            self.assertIs(row["verified"], True)
            self.assertGreater(min(row["load_rate"], row["floor_load_rate"]), 0, command)

    def test_a_copy_runs_beside_a_busy_gpu(self):
        if not self.report("copy --size 4 --samples 1", gpu=True)["machine"]["gpus"]:
            self.skipTest("no GPU")
        for load in "matmul", "decode":
            (row,) = self.report(f"copy --size 1M --samples 2 --beside {load}", gpu=True)["rows"]
            self.assertIs(row["verified"], True)
            self.assertGreater(min(row["load_rate"], row["floor_load_rate"]), 0, load)

    def test_cold_sources_with_pauses(self):
        copy = f"copy {HOST} --shape 9x7 --permute 1,0 --to-dtype f64 --count 3 --samples 4"
        (row,) = self.report(copy + " --cold --pause 1")["rows"]
        self.assertEqual((row["verified"], row["in_cache"], row["samples"]), (True, False, 4))
        self.assertNotIn("load_rate", row)

    def test_processes_report_one_row(self):
        copy = f"copy {HOST} --size 4k --floor calls"
        (row,) = self.report(copy + " --processes 3 --duration 20")["rows"]
        self.assertIs(row["verified"], True)
        total = 3 * row["bytes"] / row["mean_ms"] / 1e6
        self.assertAlmostEqual(row["total_gb_per_s"] / total, 1, places=3)

    def test_ops_are_skipped_without_a_gpu(self):
        rows = self.report("ops")["rows"]
        self.assertTrue(rows and all(row["skipped"] for row in rows))

    def test_overview_covers_each_pair_of_places(self):
        report = self.report("--size 64KiB", gpu=True)
        places = {0: 1, 1: 3}.get(report["machine"]["gpus"], 4)
        self.assertEqual([row["verified"] for row in report["rows"]], [True] * 2 * places**2)
        self.assertIn("cpu->cpu", self.output("--size 64KiB"))

    def test_csv_and_json_agree(self):
        arguments = "layouts --size 40k --count 3 --samples 1"
        rows = self.report(arguments)["rows"]
        table = list(csv.DictReader(io.StringIO(self.output(arguments + " --csv")), strict=True))
        self.assertEqual(len(table), len(rows))
        for cells, row in zip(table, rows):
            self.assertNotIn(None, [*cells, *cells.values()])
            self.assertEqual({key for key in cells if cells[key]}, set(row))
            for key in "name", "arguments", "skipped":
                self.assertEqual(cells[key], row.get(key, ""))

    def test_layouts_follow_the_seed_and_can_be_run_alone(self):
        def draw(seed):
            return self.report(f"{TINY_LAYOUTS} --count 12 --seed {seed}")["rows"]

        def arguments(rows):
            return [row["arguments"] for row in rows]

        rows = draw(7)
        self.assertEqual(arguments(rows), arguments(draw(7)))
        self.assertNotEqual(arguments(rows), arguments(draw(8)))
        (alone,) = self.report("copy " + rows[1]["arguments"])["rows"]
        self.assertEqual((alone["bytes"], alone["verified"]), (rows[1]["bytes"], True))

    def test_sweep_ends_at_the_largest_size(self):
        rows = self.report(f"sweep {HOST} --min 3 --max 0.1kB --both-ways --contexts=2")["rows"]
        self.assertEqual([row["bytes"] for row in rows], [4 * size for size in (3, 12, 48, 100)])

    def test_slices_are_pythons(self):
        for text in "8:-8", "::-3", "-5:", "50:3:-7", "-900:900:2":
            size = len(range(100)[slice(*(int(n) if n else None for n in text.split(":")))])
            (row,) = self.report(f"copy {HOST} --shape '(3, 100)' --slice :,{text}")["rows"]
            self.assertEqual((row["bytes"], row["verified"]), (3 * size * 4, True), text)

    def test_bad_requests_name_the_cause(self):
        for arguments, cause in {
            "rase": "unknown command 'rase'",
            "race --jsno": "unknown option '--jsno'",
            "race host": "host-transpose",
            "race --seed 1": "--seed isn't an option of the command 'race'",
            "race --threads": "needs a value",
            "race --threads 0": "from 1 to 256",
            "--json --csv": "not both",
            "sweep --max 12q": "'12q' isn't a size",
            "sweep --min 1M --max 1k": "is above",
            "sweep --from disk": "disk",
            "layouts --route sideways": "upload",
            "copy --floor ceiling": "pinned-calls",
            "copy --from pinned --from-file": "needs --from cpu",
            "copy --fresh --scatter": "--fresh needs",
            "race --beside disk": "decode",
            "race --beside matmul": "CUDA",
            "race 'x*'": "unknown row",
            "race --rows /dev/null": "no rows",
            "copy --beside cpu --processes 2": "not both",
            "copy --shape 4x0 --processes 2": "below 1",
            "copy --size 7": "whole number of float32",
            "copy --size 200TiB": "doesn't fit",
            "copy --shape 9999999999x9999999999": "doesn't fit",
            "copy --shape 4x0": "below 1",
            "copy --shape 4x4 --permute 0,0": "once",
            "copy --shape 4x4 --slice 2:2": "leaves nothing",
            "copy --shape 4x4 --slice ::0": "nonzero step",
            "copy --shape 4 --dtype float": "float",
            "copy --shape 4 --dtype complex64 --to-dtype f32": "complex64",
            "copy --shape 4 --to cuda:0": "CUDA",
        }.items():
            with self.subTest(arguments):
                done = bench(arguments)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertIn(cause.lower(), done.stderr.lower())

    def test_progress_shows_on_a_terminal(self):
        ours, theirs = pty.openpty()
        command = [PROGRAM, *shlex.split(f"{TINY_LAYOUTS} --count 2 --json")]
        json.loads(subprocess.check_output(command, stderr=theirs))
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                shown += chunk
        self.assertIn(b"[2/2] host", shown)

    def test_wrong_data_fails_the_run(self):
        with tempfile.TemporaryDirectory() as folder:
            library = f"{folder}/faulty_copy.so"
            includes = [f"-I{path}" for path in HERE.parent.parent.glob("*/include")]
            source = HERE / "faulty_copy.c"
            subprocess.run(["cc", "-shared", "-fPIC", *includes, source, "-o", library], check=True)
            asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
            for fault in "nothing", "bit", "stray":
                done = bench(
                    f"copy {HOST} --shape 9x7 --permute 1,0 --to-dtype bf16 --to-offset 3 --json",
                    LD_PRELOAD=library,
                    ASAN_OPTIONS=asan,
                    FAULT=fault,
                )
                self.assertEqual(done.returncode, 1, fault)
                self.assertIs(json.loads(done.stdout)["rows"][0]["verified"], False, fault)


if __name__ == "__main__":
    PROGRAM = os.path.abspath(sys.argv.pop(1))
    unittest.main()
