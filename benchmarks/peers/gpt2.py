#!/usr/bin/env python3
"""Times a token of examples/gpt2 beside the same step as a PyTorch CUDA graph.

The model is random, in distilgpt2's shape. Both sides pick each token on the GPU, and replay one
graph for every position without waiting. Without a GPU, both run on the CPU with no graph."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from harness.torch_device import DEVICE, HAS_GPU, runtime
from torch.nn import functional

LAYERS, WIDTH, HEADS, VOCABULARY, POSITIONS = 6, 768, 12, 50257, 1024
LINEARS = {"attn.c_attn": (1, 3), "attn.c_proj": (1, 1), "mlp.c_fc": (1, 4), "mlp.c_proj": (4, 1)}


def random_weights() -> dict[str, Any]:
    torch.manual_seed(0)
    shapes: dict[str, tuple[int, ...]] = {"ln_f": (WIDTH,)}
    for i in range(LAYERS):
        shapes |= {f"h.{i}.ln_1": (WIDTH,), f"h.{i}.ln_2": (WIDTH,)}
        shapes |= {f"h.{i}.{name}": (m * WIDTH, n * WIDTH) for name, (m, n) in LINEARS.items()}
    sizes = {f"{name}.weight": shape for name, shape in shapes.items()}
    sizes |= {f"{name}.bias": shape[-1:] for name, shape in shapes.items()}
    sizes |= {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    weights = {name: 0.05 * torch.randn(size, device=DEVICE) for name, size in sizes.items()}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] += len(shape) == 1  # A normalization scales by about 1.
    return {name: weight.bfloat16() for name, weight in weights.items()}


def save(weights: dict[str, Any], folder: Path) -> None:
    config = {"n_layer": LAYERS, "n_embd": WIDTH, "n_head": HEADS}
    config |= {"vocab_size": VOCABULARY, "n_positions": POSITIONS}
    (folder / "config.json").write_text(json.dumps(config))
    entries, end = {}, 0
    for name, weight in weights.items():
        begin, end = end, end + weight.nbytes
        entries[name] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": [begin, end]}
    header = json.dumps(entries).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for weight in weights.values():
            file.write(weight.cpu().view(torch.uint8).numpy())


def torch_step(weights: dict[str, Any], tokens: Any, position: Any) -> Callable[[], None]:
    """The cache is only as long as the sequence, since a graph has to attend to all of it."""
    table = weights["wte.weight"]
    caches = table.new_zeros(LAYERS, 2, 1, HEADS, len(tokens), WIDTH // HEADS)
    masks = table.new_full((len(tokens), len(tokens)), -torch.inf).triu(1)

    def norm(x: Any, name: str) -> Any:
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        return functional.layer_norm(x, (WIDTH,), weight, bias)

    def linear(x: Any, name: str) -> Any:
        return torch.addmm(weights[f"{name}.bias"], x, weights[f"{name}.weight"])

    def step() -> None:
        x = table.index_select(0, tokens.index_select(0, position))
        x += weights["wpe.weight"].index_select(0, position)
        mask = masks.index_select(0, position)
        for i, cache in enumerate(caches):
            qkv = linear(norm(x, f"h.{i}.ln_1"), f"h.{i}.attn.c_attn").view(3, 1, HEADS, 1, -1)
            cache.index_copy_(3, position, qkv[1:])
            mixed = functional.scaled_dot_product_attention(qkv[0], cache[0], cache[1], mask)
            x += linear(mixed.reshape(1, WIDTH), f"h.{i}.attn.c_proj")
            wide = linear(norm(x, f"h.{i}.ln_2"), f"h.{i}.mlp.c_fc")
            x += linear(functional.gelu(wide, approximate="tanh"), f"h.{i}.mlp.c_proj")
        position.add_(1)
        tokens.index_copy_(0, position, (norm(x, "ln_f") @ table.T).argmax(1))

    return step


def run_torch(weights: dict[str, Any], length: int, runs: int) -> tuple[list[int], float]:
    """Returns the tokens that follow token 0, and the median microseconds a token."""
    tokens = torch.zeros(length, dtype=torch.int64, device=DEVICE)
    position = tokens.new_zeros(1)
    step = torch_step(weights, tokens, position)
    step()
    if HAS_GPU:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
    replay = graph.replay if HAS_GPU else step
    times = []
    for _ in range(runs):
        position.fill_(1)
        runtime.synchronize()
        start = time.perf_counter()
        for _ in range(length - 2):
            replay()
        runtime.synchronize()
        times.append((time.perf_counter() - start) / (length - 2) * 1e6)
    return tokens[1:].tolist(), statistics.median(times)


def run_weir(command: list[str], length: int, runs: int) -> tuple[list[int], float]:
    """Does what run_torch does. The command is the program, its options and the folder."""
    command = [command[0], "-n", str(length - 1), *command[1:], "0"]
    results = [subprocess.run(command, capture_output=True, text=True) for _ in range(runs)]
    for result in results:
        if result.returncode != 0:
            raise SystemExit(result.stderr.strip())
    times = [float(result.stderr.split()[0]) for result in results]
    return [int(word) for word in results[0].stdout.split()], statistics.median(times)


def report(
    title: str, ours: tuple[list[int], float], peer: str, theirs: tuple[list[int], float]
) -> None:
    agreed = [*(a == b for a, b in zip(ours[0], theirs[0])), False].index(False)
    print(
        f"{title}: weir {ours[1]:.1f} µs a token, {peer} {theirs[1]:.1f} µs, "
        f"ratio {ours[1] / theirs[1]:.2f}; the first {agreed} of {len(ours[0])} tokens agree"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the built example")
    parser.add_argument("--lengths", type=int, nargs="+", default=[128, POSITIONS])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if not all(3 <= length <= POSITIONS for length in options.lengths) or options.runs < 1:
        parser.error(f"each length must be from 3 to {POSITIONS}, and --runs at least 1")
    weights = random_weights()
    with tempfile.TemporaryDirectory() as folder:
        save(weights, Path(folder))
        # In float32 the tokens should all agree. In bfloat16, rounding soon parts the two sides.
        exact = run_weir([options.program, "-p", DEVICE, folder], 16, 1)
        report("float32, length 16", exact, "its CPU", run_weir([options.program, folder], 16, 1))
        wide = {name: weight.float() for name, weight in weights.items()}
        report("float32, length 16", exact, "PyTorch", run_torch(wide, 16, 1))
        for length in options.lengths:
            command = [options.program, "-p", DEVICE, "-d", "bfloat16", folder]
            ours = run_weir(command, length, options.runs)
            theirs = run_torch(weights, length, options.runs)
            report(f"bfloat16, length {length}", ours, "PyTorch", theirs)


if __name__ == "__main__":
    main()
