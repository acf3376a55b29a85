#!/usr/bin/env python3
"""Feeds a model with lists of uint8 images, which become float16 NCHW batches on their way.

Each batch crosses the link while the model still works on the one before, with no side stream,
pinned buffer or second tensor. Needs NumPy and PyTorch. Without a GPU, the model is on the CPU.
"""

import sys

import numpy as np
import torch

import weir

STEPS, IMAGES, SIDE = 5, 32, 224


def model(batch: torch.Tensor) -> torch.Tensor:
    """Stands in for a network: the sum of each channel of each image."""
    return batch.sum((2, 3), dtype=torch.float64)


def main() -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    random = np.random.default_rng(0)
    loader = [
        [random.integers(256, size=(SIDE, SIDE, 3), dtype=np.uint8) for _ in range(IMAGES)]
        for _ in range(STEPS)
    ]

    batch = torch.empty(IMAGES, 3, SIDE, SIDE, dtype=torch.float16, device=device)
    outputs = []
    for images in loader:
        weir.stack(batch.permute(0, 2, 3, 1), images)
        outputs.append(model(batch))

    if not np.array_equal(weir.to(torch.stack(outputs), "cpu"), np.sum(loader, axis=(2, 3))):
        sys.exit("the model saw wrong pixels")
    print(f"{STEPS} batches of {IMAGES} images reached the model on {device} intact")


if __name__ == "__main__":
    main()
