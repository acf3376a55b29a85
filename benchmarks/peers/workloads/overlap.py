"""Jobs that copy while a model runs on PyTorch's stream, and show how far they hold it up."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from harness.threads import in_parallel
from harness.timing import Run, Way
from harness.torch_device import DEVICE, HAS_GPU, PINNED, pinned, runtime

import weir

from .job import Entrant, Job, floor, random, ready, scaled

MODEL_MS = 3.8
STEPS = 20
PROBES = 1024  # the elements of its input that the model notes at each step


def stream_ms(work: Run, then: Run = lambda: None) -> tuple[float, Any]:
    """How long `work` holds the current stream, and what it returns. `then` queues what follows."""
    if not HAS_GPU:
        before, results = time.perf_counter(), work()
        ms = 1000 * (time.perf_counter() - before)
        then()
        return ms, results
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    results = work()
    end.record()
    then()
    torch.cuda.synchronize()
    return start.elapsed_time(end), results


class Model:
    """As many matmuls as take about `ms` on this GPU."""

    def __init__(self, ms: float) -> None:
        side = 4096 if HAS_GPU else 16
        self.a, self.b, self.out = (random([side, side], torch.bfloat16) for _ in range(3))
        self.matmuls = 20
        self()  # the first call loads cuBLAS
        for _ in range(2):
            self.matmuls = max(1, round(self.matmuls * ms / stream_ms(self)[0]))

    def __call__(self) -> None:
        for _ in range(self.matmuls):
            torch.mm(self.a, self.b, out=self.out)


class Prefetcher:
    """Uploads on a side stream, through two pinned and two device buffers that take turns."""

    def __init__(self, like: Any) -> None:
        self.main, self.side = runtime.current_stream(), runtime.Stream()
        self.slots = itertools.cycle(
            [
                (
                    pinned(like.shape, like.dtype),
                    torch.empty_like(like, device=DEVICE),
                    runtime.Event(),
                    runtime.Event(),
                )
                for _ in range(2)
            ]
        )

    def upload(self, dst: Any, gather: Callable[[Any], Any]) -> None:
        """`gather` may fill the pinned buffer that it is given. It returns the tensor to send."""
        host, staged, arrived, used = next(self.slots)
        arrived.synchronize()
        source = gather(host)
        with runtime.stream(self.side):
            used.wait(self.side)
            staged.copy_(source, non_blocking=True)
            arrived.record(self.side)
        arrived.wait(self.main)
        dst.copy_(staged)
        used.record(self.main)


class Training(Job):
    """Each step loads a batch into one tensor and runs the model; the time of a step.

    The model notes some of that tensor when it starts and when it ends, so the check notices a
    batch that arrives too late or too early.
    """

    def __init__(self, batch: Any, batches: list[Any], scale: float) -> None:
        """`batches` are the values that `batch` is to hold, in turn."""
        self.batch, self.batches, self.model = batch, batches, Model(MODEL_MS * scale)
        self.probes = self.probe(batch)
        self.seen = batch.new_empty([STEPS, 2, len(self.probes)])
        self.outputs = [self.seen, batch]

    @staticmethod
    def probe(batch: Any) -> Any:
        return batch.reshape(-1)[:: math.ceil(batch.numel() / PROBES)]

    def expected(self) -> Iterable[Any]:
        turns = [self.batches[step % len(self.batches)] for step in range(STEPS)]
        return [torch.stack([self.probe(batch).expand(2, -1) for batch in turns]), turns[-1]]

    def clock(self, run: Run) -> tuple[float, Any]:
        ms, results = super().clock(run)
        return ms / STEPS, results

    def loop(self, load: Callable[[int], Any]) -> Run:
        """`load` puts the batch of that index into the tensor."""

        def run() -> None:
            for step, (first, last) in enumerate(self.seen):
                load(step % len(self.batches))
                first.copy_(self.probes)
                self.model()
                last.copy_(self.probes)

        return run

    def entrant(self, library: str, name: str, load: Callable[[int], Any]) -> Entrant:
        return ready(library, name, self.loop(load), self.outputs)

    def model_alone(self) -> Entrant:
        return floor("the model alone", lambda: self.loop(lambda _: None))


class StepUpload(Training):
    """The batches are 64 MiB that need no conversion."""

    def __init__(self, scale: float, from_pinned: bool = False) -> None:
        batches = [random([scaled(1 << 25, scale)], torch.float16) for _ in range(3)]
        super().__init__(torch.empty_like(batches[0]), batches, scale)
        self.from_pinned = from_pinned
        self.sources = [
            pinned(batch.shape, batch.dtype).copy_(batch) if from_pinned else batch.cpu()
            for batch in batches
        ]

    def prefetched(self) -> Run:
        prefetcher = Prefetcher(self.batch)

        def gather(source: Any, host: Any) -> Any:
            return source if self.from_pinned else host.copy_(source)

        return self.loop(lambda i: prefetcher.upload(self.batch, partial(gather, self.sources[i])))

    def ways(self) -> Iterator[Entrant]:
        batch, sources = self.batch, self.sources
        yield self.model_alone()
        yield self.entrant(
            "weir", "copy_from", lambda i: weir.from_dlpack(batch).copy_from(sources[i])
        )
        yield "PyTorch", Way("side stream", self.prefetched, self.outputs)
        yield self.entrant("PyTorch", "non_blocking", lambda i: batch.copy_(sources[i], True))
        yield self.entrant("PyTorch", "plain", lambda i: batch.copy_(sources[i]))


class Collate(Training):
    """The batches are lists of 256 uint8 images, which become one float16 NCHW tensor."""

    def __init__(self, scale: float) -> None:
        stacks = [random([scaled(256, scale), 224, 224, 3], torch.uint8) for _ in range(3)]
        batches = [stack.permute(0, 3, 1, 2).half().contiguous() for stack in stacks]
        super().__init__(torch.empty_like(batches[0]), batches, scale)
        self.like = stacks[0]
        self.images = [[image.copy() for image in stack.cpu().numpy()] for stack in stacks]

    def plain(self, index: int) -> None:
        stack = torch.stack([torch.from_numpy(image) for image in self.images[index]])
        self.batch.copy_(stack.to(DEVICE).permute(0, 3, 1, 2))

    def prefetched(self, threads: int) -> Run:
        prefetcher, channels_last = Prefetcher(self.like), self.batch.permute(0, 2, 3, 1)
        share = math.ceil(len(self.like) / threads)

        def gather(images: list[Any], host: Any) -> Any:
            out = host.numpy()
            parts = [
                (images[at : at + share], 0, out[at : at + share])
                for at in range(0, len(out), share)
            ]
            in_parallel(np.stack, parts)
            return host

        return self.loop(
            lambda i: prefetcher.upload(channels_last, partial(gather, self.images[i]))
        )

    def ways(self) -> Iterator[Entrant]:
        batch, images = self.batch, self.images
        yield self.model_alone()
        yield self.entrant(
            "weir", "stack", lambda i: weir.stack(batch.permute(0, 2, 3, 1), images[i])
        )
        for name, threads in ("side stream, 4 threads", 4), ("side stream", 1):
            yield "PyTorch", Way(name, partial(self.prefetched, threads), self.outputs)
        yield self.entrant("PyTorch", "plain", self.plain)


class Stall(Job):
    """A copy between two runs of the model; how long it holds the model's stream.

    A call that waits for its data holds the stream for as long, since its caller can queue nothing
    meanwhile. So weir's first way writes to a tensor of weir's own, for which no call waits.
    """

    model: Model

    def before(self) -> None:
        """Queues what comes before the copy."""
        self.model()

    def after(self) -> None:
        """Queues what comes after the copy."""
        self.model()

    def clock(self, run: Run) -> tuple[float, Any]:
        self.before()
        return stream_ms(run, self.after)


def weir_pinned(like: Any) -> Any:
    """A zeroed tensor in weir's pinned memory."""
    tensor = weir.empty(tuple(like.shape), str(like.dtype).removeprefix("torch."), PINNED)
    weir.fill(tensor, 0)
    return tensor


def as_torch(tensor: Any) -> Any:
    """A copy, since an export would change how the tensor's later copies are ordered."""
    copy = torch.empty(tensor.shape, dtype=getattr(torch, tensor.dtype))
    weir.from_dlpack(copy).copy_from(tensor)
    return copy


class DownloadBeside(Stall):
    """Downloads 128 MiB, which the stream overwrites straight afterwards."""

    def __init__(self, scale: float) -> None:
        self.model = Model(MODEL_MS)
        self.data = random([scaled(1 << 26, scale)], torch.bfloat16)
        self.source = torch.empty_like(self.data)

    def expected(self) -> Iterable[Any]:
        return [self.data]

    def before(self) -> None:
        self.source.copy_(self.data)
        super().before()

    def after(self) -> None:
        self.source.zero_()
        super().after()

    def into_own(self) -> Run:
        host = weir_pinned(self.source)
        return lambda: [host.copy_from(self.source)]

    def side_stream(self, host: Any) -> Run:
        main, side = runtime.current_stream(), runtime.Stream()
        staged = torch.empty_like(self.source)

        def run() -> None:
            staged.copy_(self.source)
            side.wait_stream(main)
            with runtime.stream(side):
                host.copy_(staged, non_blocking=True)

        return run

    def ways(self) -> Iterator[Entrant]:
        source, host = self.source, pinned(self.source.shape, self.source.dtype)
        yield floor("a copy on the device", lambda: partial(torch.empty_like(source).copy_, source))
        yield "weir", Way("into weir's tensor", self.into_own, export=as_torch)
        yield ready(
            "weir",
            "into PyTorch's tensor",
            lambda: weir.from_dlpack(host).copy_from(source),
            [host],
        )
        yield "PyTorch", Way("side stream", partial(self.side_stream, host), [host])
        yield ready("PyTorch", "non_blocking", lambda: host.copy_(source, True), [host])
        yield ready("PyTorch", "plain", lambda: host.copy_(source), [host])
