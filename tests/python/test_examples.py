"""The examples, and the programs in the docs."""

import os
import pathlib
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from arrays import assert_same_bits, numpy_dtype, random_bits, to_numpy
from safetensors.numpy import save_file

import weir

ROOT = pathlib.Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/load_safetensors.py"
ARRAYS = {
    "weight": np.random.default_rng(1).normal(size=(30, 7)).astype("float32"),
    "half": np.linspace(-2, 2, 9, dtype="float16"),
    "brain": random_bits("bfloat16"),
    "eighth": random_bits("uint8", (9,)).view(numpy_dtype("float8_e4m3fn")),
    "steps": np.array(2**40 + 1),
    "mask": random_bits("bool"),
    "nothing": np.zeros((0, 3), "float32"),
}


@pytest.fixture
def checkpoint(tmp_path):
    save_file(ARRAYS, tmp_path / "model.safetensors", metadata={"format": "pt"})
    return str(tmp_path / "model.safetensors")


def assert_loaded(tensors, place, dtype):
    assert tensors.keys() == ARRAYS.keys()
    for name, want in ARRAYS.items():
        if dtype and "float" in want.dtype.name:
            want = want.astype(numpy_dtype(dtype))
        tensor = weir.from_dlpack(tensors[name])
        assert tensor.place == place or want.size == 0
        assert_same_bits(to_numpy(tensor), want)


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_load_safetensors(checkpoint, place, dtype):
    assert_loaded(runpy.run_path(EXAMPLE)["load"](checkpoint, place, dtype), place, dtype)


@pytest.mark.parametrize("dtype", [None, "bfloat16"])
def test_load_safetensors_with_pytorch(checkpoint, place, dtype, torch):
    tensors = runpy.run_path(EXAMPLE)["load_with_pytorch"](checkpoint, place, dtype)
    assert {type(tensor) for tensor in tensors.values()} == {torch.Tensor}
    assert_loaded(tensors, place, dtype)


def test_a_truncated_checkpoint_is_refused(checkpoint):
    os.truncate(checkpoint, os.path.getsize(checkpoint) - 1)
    with pytest.raises(ValueError, match="within the file"):
        runpy.run_path(EXAMPLE)["load"](checkpoint, "cpu")


@pytest.mark.parametrize("name", ["kv_offload.py", "input_pipeline.py"])
def test_self_checking_examples(name, torch, capsys):
    runpy.run_path(ROOT / "examples" / name, run_name="__main__")
    assert "intact" in capsys.readouterr().out


def test_load_safetensors_as_a_command(checkpoint):
    def run(*arguments):
        return subprocess.run([sys.executable, EXAMPLE, *arguments], capture_output=True, text=True)

    assert "7 tensors" in run(checkpoint, "--place", "cpu", "--bfloat16").stdout
    for result, cause in [
        (run(checkpoint, "--place", "tpu"), "tpu"),
        (run(EXAMPLE, "--place", "cpu"), "header"),
    ]:
        assert result.returncode == 1
        assert cause in result.stderr and "Traceback" not in result.stderr


def documented_programs(page="docs/python.md"):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_first_documented_program():
    exec(documented_programs()[0], {})


def test_every_documented_program(gpu, torch):
    names = {}
    for program in documented_programs():
        exec(program, names)


def test_the_recipes(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for program in documented_programs("docs/recipes.md"):
        exec(program, names)
    assert names["state"]["weight"].dtype == torch.float16


def test_the_readmes_program(gpu, torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_file({"weight": ARRAYS["weight"]}, "model.safetensors")
    names = {}
    exec(documented_programs("README.md")[0], names)
    right = torch.from_numpy(ARRAYS["weight"]).bfloat16()
    assert names["state"]["weight"].is_cuda and torch.equal(names["saved"]["weight"], right)
