"""The safetensors example, and the programs in docs/python.md."""

import pathlib
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from arrays import assert_same_bits, numpy_dtype, random_bits, to_numpy
from safetensors.numpy import save_file

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/load_safetensors.py"
ARRAYS = {
    "weight": np.random.default_rng(1).normal(size=(30, 7)).astype("float32"),
    "half": np.linspace(-2, 2, 9, dtype="float16"),
    "brain": random_bits("bfloat16"),
    "steps": np.array(2**40 + 1),
    "mask": random_bits("bool"),
    "nothing": np.zeros((0, 3), "float32"),
}


@pytest.fixture
def checkpoint(tmp_path):
    save_file(ARRAYS, tmp_path / "model.safetensors")
    return str(tmp_path / "model.safetensors")


@pytest.mark.parametrize("bfloat16", [False, True])
def test_load_safetensors(checkpoint, place, bfloat16):
    tensors = runpy.run_path(EXAMPLE)["load"](checkpoint, place, bfloat16)
    assert tensors.keys() == ARRAYS.keys()
    for name, want in ARRAYS.items():
        if bfloat16 and want.dtype.kind == "f":
            want = want.astype(numpy_dtype("bfloat16"))
        assert tensors[name].place == place
        assert_same_bits(to_numpy(tensors[name]), want)


def test_load_safetensors_as_a_command(checkpoint):
    def run(*arguments):
        return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)

    assert "6 tensors" in run(checkpoint, "--place", "cpu", "--bfloat16").stdout
    for result, cause in [(run(checkpoint, "--place", "tpu"), "tpu"), (run(EXAMPLE), "header")]:
        assert result.returncode == 1
        assert cause in result.stderr and "Traceback" not in result.stderr


def documented_programs():
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


def test_the_first_documented_program():
    exec(documented_programs()[0], {})


def test_every_documented_program(gpu, torch):
    names = {}
    for program in documented_programs():
        exec(program, names)
