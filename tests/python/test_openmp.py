"""The cores that weir uses after OpenMP has bound the main thread to one."""

import os
import subprocess
import sys

import pytest

import weir

pytest.importorskip("torch")

PROGRAM = """
import os, sys, time
os.sched_setaffinity(0, map(int, sys.argv[1:]))
import numpy, torch, weir
weir.empty(1 << 24, "uint8").copy_from(numpy.ones(1 << 24, "uint8"))
for _ in range(1000):  # A new worker widens its mask when it first runs, maybe after the copy.
    widest = max(len(os.sched_getaffinity(int(task))) for task in os.listdir("/proc/self/task"))
    if widest >= weir.num_threads():
        break
    time.sleep(0.01)
print(len(os.sched_getaffinity(0)), weir.num_threads(), widest)
"""


@pytest.mark.parametrize("given", [1, 2])
def test_binding_is_undone_but_the_process_keeps_to_its_cores(given):
    if weir.num_threads() < given:
        pytest.skip("too few cores")
    cores = sorted(os.sched_getaffinity(0))[-given:]
    env = {**os.environ, "OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    env["OPENBLAS_NUM_THREADS"] = "1"  # Its threads would have the wide mask too.
    command = [sys.executable, "-c", PROGRAM, *map(str, cores)]
    output = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    assert output.split() == ["1", str(given), str(given)]
