"""A PyTorch program that is right with `copy_` is right with weir's calls in its place.
WEIR_TEST_PROGRAMS sets how many random programs run on a GPU."""

import os

import numpy as np
from programs import STREAMS, first_values, model, write_program

import weir

DELAY_CYCLES = 300_000  # as long as the host takes for several steps
LATE_STREAMS = [(0,), (1,), (2,), (0, 1), (2, 0), (1, 2), (0, 1, 2), (2, 1, 0)]


def has_race(side, steps):
    want = model(side, steps)
    return any(not np.array_equal(model(side, steps, late), want) for late in LATE_STREAMS)


def test_the_programs_need_their_waits_and_no_others():
    programs = [steps for _, steps in map(write_program, range(150))]
    assert not any(has_race(2, steps) for steps in programs)
    for wait in ("wait", "sync"):
        racing = [has_race(2, [step for step in steps if step.name != wait]) for steps in programs]
        assert sum(racing) > len(programs) / 4


class Runner:
    """Runs programs in PyTorch. Without a GPU, all tensors are pageable and streams do nothing."""

    def __init__(self, torch, device):
        self.torch, self.device, self.on_gpu = torch, device, device != "cpu"
        self.context = weir.Context(device)
        if self.on_gpu:
            self.streams = [torch.cuda.default_stream()]
            self.streams += [torch.cuda.Stream() for _ in range(STREAMS - 1)]
            self.weirs_stream = torch.cuda.ExternalStream(self.context.stream.cuda_stream)

    def make(self, step):
        self.tensors[step.slot] = self.imports[step.slot] = None
        place = {"device": self.device, "pinned": "pinned"}.get(step.kind) if self.on_gpu else None
        device = self.device if step.kind == "device" else "cpu"
        first = self.first[device]
        if step.exported and self.uses_weir:
            self.imports[step.slot] = weir.empty(first.shape, "float32", place or "cpu")
            tensor = self.torch.from_dlpack(self.imports[step.slot])
        else:
            tensor = self.torch.empty(first.shape, device=device, pin_memory=place == "pinned")
        self.tensors[step.slot] = self.torch.add(first, step.source, out=tensor)

    def kept(self, slot):
        if self.imports[slot] is None:
            self.imports[slot] = weir.from_dlpack(self.tensors[slot])
        return self.imports[slot]

    def copy(self, step):
        dst, src = self.tensors[step.slot], self.tensors[step.source]
        call, src = self.uses_weir and step.call, src.t() if step.transposed else src
        if not call:
            dst.copy_(src, non_blocking=not step.blocking)
        elif call == "batch":
            weir.copy_many([dst], [src])
        elif call == "kept import":
            kept = self.kept(step.source)
            self.kept(step.slot).copy_from(kept.permute(1, 0) if step.transposed else kept)
        else:
            fits = not self.on_gpu or dst.is_cuda or src.is_cuda
            ctx = self.context if call == "own context" and fits else None
            weir.from_dlpack(dst).copy_from(src, ctx=ctx)

    def add(self, step):
        self.tensors[step.slot].add_(1)

    def look(self, step):
        self.seen.append(self.tensors[step.slot].clone())

    def wait(self, step):
        self.streams[step.stream].wait_stream(self.streams[step.source])

    def sync(self, step):
        self.streams[step.stream].synchronize()

    def use(self, step):
        self.tensors[step.slot].record_stream(self.streams[step.stream])

    def delay(self, step):
        # A late copy shows whether PyTorch's stream waits for weir's.
        late_copy = self.uses_weir and step.call == "own context"
        self.torch.cuda.set_stream(self.weirs_stream if late_copy else self.streams[step.stream])
        self.torch.cuda._sleep(DELAY_CYCLES)

    def run(self, side, steps, uses_weir):
        torch, first = self.torch, self.torch.from_numpy(first_values(side))
        self.first = {"cpu": first, self.device: first.to(self.device)}
        self.uses_weir, self.tensors, self.imports, self.seen = uses_weir, {}, {}, []
        try:
            for step in steps:
                if self.on_gpu:
                    torch.cuda.set_stream(self.streams[step.stream])
                if self.on_gpu or step.name in ("make", "copy", "add", "look"):
                    getattr(self, step.name)(step)
        finally:
            if self.on_gpu:
                torch.cuda.set_stream(self.streams[0])
                torch.cuda.synchronize()
        return np.stack([tensor.cpu().numpy() for tensor in self.seen])


def test_weir_computes_what_copy_does(torch, device):
    count = int(os.environ.get("WEIR_TEST_PROGRAMS", "200")) if device != "cpu" else 100
    runner = Runner(torch, device)
    for seed in range(count):
        side, steps = write_program(seed)
        want = model(side, steps)
        for uses_weir in (False, True):
            same = np.array_equal(runner.run(side, steps, uses_weir), want)
            assert same, f"program {seed} is wrong with {'weir' if uses_weir else 'copy_'}"
