#!/usr/bin/env python3
"""Times `import weir`, and a new process's first finished GPU copy beside a bare CUDA program's."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

IMPORT = """
import time
start = time.perf_counter()
import weir
print(time.perf_counter() - start)
"""

# Both programs upload 4 KiB of pageable memory, wait for it, and then print a line.
WEIR = """
import weir
source = weir.empty(1024)
weir.fill(source, 0)
weir.Tensor().copy_from(source, "cuda:0")
weir.current_stream().synchronize()
print("done", flush=True)
"""

BARE = """
#include <cuda_runtime_api.h>
#include <stdio.h>
int main(void) {
  static float source[1024];
  void *memory;
  if (cudaMalloc(&memory, sizeof source) ||
      cudaMemcpy(memory, source, sizeof source, cudaMemcpyHostToDevice) || cudaDeviceSynchronize())
    return 1;
  puts("done");
  return fflush(stdout);
}
"""


def python(program: str) -> list[str]:
    return [sys.executable, "-c", program]


def python_without_site(program: str) -> list[str]:
    """Skips the start-up hooks of whatever else is installed, as in an environment of its own."""
    where = "import pathlib, weir; print(pathlib.Path(weir.__file__).parent.parent)"
    folder = first_line(python(where))[0].rstrip("\n")
    return [sys.executable, "-S", "-c", f"import sys; sys.path.append({folder!r}){program}"]


def first_line(command: list[str]) -> tuple[str, float]:
    """A program's first line, and the milliseconds until it came. Its exit is not timed."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        line = process.stdout.readline()
        elapsed = time.perf_counter() - start
    if process.returncode != 0:
        sys.exit(f"{command[0]} failed with status {process.returncode}")
    return line, 1000 * elapsed


def report(name: str, samples: list[float]) -> float:
    median = statistics.median(samples)
    print(f"{name:32}{median:8.1f} ms  ({min(samples):.1f} to {max(samples):.1f})")
    return median


def race(nvcc: str, samples: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, bare = Path(folder, "bare.c"), str(Path(folder, "bare"))
        source.write_text(BARE)
        subprocess.run([nvcc, source, "-o", bare], check=True)
        commands = [[bare], python(WEIR), python_without_site(WEIR)]
        rounds = [[first_line(command)[1] for command in commands] for _ in range(samples + 1)]
    floor = report("first copy, bare CUDA program", [times[0] for times in rounds[1:]])
    for index, name in [(1, "python"), (2, "python -S")]:
        ours = report(f"first copy, {name} with weir", [times[index] for times in rounds[1:]])
        print(f"{'  ratio':32}{ours / floor:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=9, help="runs of each program (default: 9)")
    samples = parser.parse_args().samples
    if samples < 1:
        parser.error(f"--samples must be at least 1, not {samples}")

    report("import weir", [1000 * float(first_line(python(IMPORT))[0]) for _ in range(samples)])
    idle = [first_line(python("print(flush=True)"))[1] for _ in range(samples)]
    report("Python alone", idle)
    # Asked in a child, since a process that keeps the driver open makes the others start faster.
    gpus = int(first_line(python("import weir; print(weir.device_count())"))[0])
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    if gpus and nvcc:
        race(nvcc, samples)
    else:
        print("first copy: skipped, since there is no", "nvcc" if gpus else "GPU")


if __name__ == "__main__":
    main()
