#!/usr/bin/env python3
"""Loads a safetensors checkpoint onto a place in one batch. Needs safetensors and ml_dtypes."""

import argparse
import sys
import time

import ml_dtypes  # noqa: F401 (gives NumPy the bfloat16 that safetensors asks it for)
from safetensors import SafetensorError, safe_open

import weir


def load(path: str, place: str, bfloat16: bool = False) -> dict[str, weir.Tensor]:
    """The checkpoint's tensors at `place`. With `bfloat16`, floats are converted on the way."""
    with safe_open(path, framework="numpy") as file:
        weir.check_place(place)  # before reading gigabytes
        names = file.keys()
        for name in names:
            if file.get_slice(name).get_dtype().startswith("F8"):
                raise ValueError(f"'{name}' is float8, which safetensors can't read through NumPy")
        arrays = [file.get_tensor(name) for name in names]
    tensors = [
        weir.Tensor("bfloat16" if bfloat16 and array.dtype.kind == "f" else None)
        for array in arrays
    ]
    weir.copy_many(tensors, arrays, place=place)
    return dict(zip(names, tensors, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a .safetensors file")
    parser.add_argument("--place", default="cuda:0", help="cpu, pinned or cuda:N (default: cuda:0)")
    parser.add_argument("--bfloat16", action="store_true", help="convert floats to bfloat16")
    options = parser.parse_args()

    start = time.perf_counter()
    try:
        tensors = load(options.path, options.place, options.bfloat16)
        weir.synchronize(options.place)  # for the clock only
    except (OSError, ValueError, SafetensorError, weir.Error) as error:
        sys.exit(f"can't load {options.path}: {error}")
    seconds = time.perf_counter() - start
    mebibytes = sum(tensor.nbytes for tensor in tensors.values()) / 2**20
    print(f"{len(tensors)} tensors, {mebibytes:.1f} MiB at {options.place}, in {seconds:.3f} s")


if __name__ == "__main__":
    main()
