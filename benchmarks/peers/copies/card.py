"""Reads the rows of `weir-bench race`, in a form that any array library can run."""

from __future__ import annotations

import argparse
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Place = Literal["cpu", "pinned", "cuda"]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Row:
    name: str
    source: Place
    target: Place
    shape: Shape  # of the storage that is permuted or sliced
    dtype: str = "float32"
    convert: str | None = None
    permute: Shape | None = None
    columns: int | None = None  # only the first columns of the host's matrix take part
    count: int = 1
    batch: bool = False  # the tensors may travel together; otherwise each needs its own call
    fresh: bool = False  # allocating the destination is part of the work
    from_file: bool = False

    @property
    def to_dtype(self) -> str:
        return self.convert or self.dtype

    @property
    def on_gpu(self) -> bool:
        return "cuda" in (self.source, self.target)

    @property
    def uploads(self) -> bool:
        return self.source != "cuda" and self.target == "cuda"

    @property
    def downloads(self) -> bool:
        return self.source == "cuda" and self.target != "cuda"

    @property
    def transforms(self) -> bool:
        return bool(self.convert or self.permute or self.columns)

    @property
    def copied_shape(self) -> Shape:
        if self.permute:
            return tuple(self.shape[axis] for axis in self.permute)
        return (self.shape[0], self.columns) if self.columns else self.shape

    @property
    def source_shape(self) -> Shape:
        return self.copied_shape if self.downloads and self.columns else self.shape

    @property
    def target_shape(self) -> Shape:
        return self.shape if self.downloads and self.columns else self.copied_shape

    def source_view(self, array: Any) -> Any:
        if self.permute:
            return (array.permute if hasattr(array, "permute") else array.transpose)(self.permute)
        return array[:, : self.columns] if self.columns and not self.downloads else array

    def target_view(self, array: Any) -> Any:
        return array[:, : self.columns] if self.columns and self.downloads else array


def numbers(text: str) -> Shape:
    return tuple(map(int, re.split("[x,]", text)))


def read_row(name: str, arguments: str) -> Row:
    """Understands the options of `weir-bench copy` that the rows use, and refuses any other."""
    parser = argparse.ArgumentParser(name, allow_abbrev=False)
    parser.add_argument("--from", dest="source")
    parser.add_argument("--to", dest="target")
    parser.add_argument("--shape", type=numbers)
    parser.add_argument("--permute", type=numbers)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--to-dtype", dest="convert")
    parser.add_argument("--slice", dest="columns", type=lambda text: int(text.removeprefix(":,:")))
    parser.add_argument("--count", type=int, default=1)
    parser.add_argument("--one-by-one", "--await-each", dest="batch", action="store_false")
    parser.add_argument("--floor")
    for flag in "--fresh", "--from-file", "--scatter":
        parser.add_argument(flag, action="store_true")
    fields = vars(parser.parse_args(arguments.split()))
    del fields["floor"], fields["scatter"]  # a Row's slice is always on the host's side
    fields["batch"] &= fields["count"] > 1
    return Row(name, **fields)


ROWS_FILE = Path(__file__).resolve().parents[2] / "commands" / "race_rows.inc"
CARD = [read_row(*row) for row in re.findall(r'{"(.+)", "(.+)"}', ROWS_FILE.read_text())]
