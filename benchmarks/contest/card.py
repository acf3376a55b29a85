"""The rows of `weir-bench race`, described so that any array library can run them."""

from __future__ import annotations

from dataclasses import dataclass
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


MATRIX, BIG_MATRIX, TRANSPOSED = (8192, 8192), (16384, 16384), (1, 0)

CARD = [
    Row("pinned-up", "pinned", "cuda", MATRIX),
    Row("pinned-down", "cuda", "pinned", MATRIX),
    Row("pageable-up", "cpu", "cuda", MATRIX),
    Row("pageable-down", "cuda", "cpu", MATRIX),
    Row("pageable-down-fresh", "cuda", "cpu", MATRIX, fresh=True),
    Row("pageable-up-16MiB", "cpu", "cuda", (2048, 2048)),
    Row("narrow-up", "cpu", "cuda", MATRIX, convert="bfloat16"),
    Row("widen-down", "cuda", "cpu", MATRIX, "bfloat16", convert="float32"),
    Row("transpose-up", "cpu", "cuda", MATRIX, permute=TRANSPOSED),
    Row("images-up", "cpu", "cuda", (256, 224, 224, 3), "uint8", "float16", (0, 3, 1, 2)),
    Row("slice-up", "pinned", "cuda", MATRIX, columns=2048),
    Row("slice-down", "cuda", "pinned", MATRIX, columns=2048),
    Row("mapped-file-up", "cpu", "cuda", (1024, 2048), count=256, batch=True, from_file=True),
    Row("many-up", "cpu", "cuda", (1024,), count=1000, batch=True),
    Row("many-down", "cuda", "cpu", (1024,), count=1000, batch=True),
    Row("scalar-up", "cpu", "cuda", (1,), count=1000),
    Row("scalar-down", "cuda", "cpu", (1,), count=1000),
    Row("device-copy", "cuda", "cuda", BIG_MATRIX),
    Row("device-transpose-f32", "cuda", "cuda", BIG_MATRIX, permute=TRANSPOSED),
    Row("device-transpose-f16", "cuda", "cuda", BIG_MATRIX, "float16", permute=TRANSPOSED),
    Row("device-transpose-u8", "cuda", "cuda", BIG_MATRIX, "uint8", permute=TRANSPOSED),
    Row("device-nchw-nhwc", "cuda", "cuda", (256, 256, 56, 56), "float16", permute=(0, 2, 3, 1)),
    Row("device-cast", "cuda", "cuda", BIG_MATRIX, convert="bfloat16"),
    Row("host-copy", "cpu", "cpu", MATRIX),
    Row("host-cast", "cpu", "cpu", MATRIX, convert="bfloat16"),
    Row("host-transpose", "cpu", "cpu", MATRIX, permute=TRANSPOSED),
]
