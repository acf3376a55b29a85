#!/usr/bin/env python3
"""Loads a safetensors checkpoint onto a place, in one batch, straight from the file's pages.

With PyTorch that is one line. Without it, this maps the file itself and needs nothing but weir,
since safetensors' NumPy reader would first copy every tensor, and can't read float8.
"""

import argparse
import json
import mmap
import sys
import time
from typing import Any

import weir

DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def load_with_pytorch(path: str, place: str, dtype: str | None = None) -> Any:
    """The checkpoint as PyTorch tensors. `dtype` converts the floating ones on the way."""
    from safetensors.torch import load_file

    return weir.to(load_file(path), place, dtype)


def load(path: str, place: str, dtype: str | None = None) -> Any:
    """The same as weir Tensors."""
    return weir.to(map_file(path), place, dtype)


def map_file(path: str) -> dict[str, weir.Tensor]:
    """Views of the file, which holds the length of a JSON header, that header, and the data."""
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(mapped[:8], "little")
    if start > len(mapped):
        raise ValueError("its header is longer than the file")
    data, views = weir.from_dlpack(mapped)[start:], {}
    for name, entry in dict(json.loads(mapped[8:start])).items():
        if name == "__metadata__":
            continue
        try:
            begin, end = entry["data_offsets"]
            if not 0 <= begin <= end <= data.size:
                raise ValueError("it doesn't lie within the file")
            views[name] = data[begin:end].bitcast(DTYPES[entry["dtype"]]).reshape(entry["shape"])
        except (KeyError, TypeError, ValueError, weir.Error) as error:
            raise ValueError(f"can't read '{name}', which is {entry}: {error}") from None
    return views


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a .safetensors file")
    parser.add_argument("--place", default="cuda:0", help="cpu, pinned or cuda:N (default: cuda:0)")
    parser.add_argument("--bfloat16", action="store_true", help="convert floats to bfloat16")
    parser.add_argument("--pytorch", action="store_true", help="load PyTorch tensors")
    options = parser.parse_args()

    try:
        if options.pytorch:
            import safetensors.torch  # noqa: F401 (before the clock starts)
        weir.check_place(options.place)
        start = time.perf_counter()
        loader = load_with_pytorch if options.pytorch else load
        tensors = loader(options.path, options.place, "bfloat16" if options.bfloat16 else None)
        weir.synchronize(options.place)  # for the clock only
    except Exception as error:
        sys.exit(f"can't load {options.path}: {error}")
    seconds = time.perf_counter() - start
    mebibytes = sum(tensor.nbytes for tensor in tensors.values()) / 2**20
    print(f"{len(tensors)} tensors, {mebibytes:.1f} MiB at {options.place}, in {seconds:.3f} s")


if __name__ == "__main__":
    main()
