"""Seeded random PyTorch programs over several streams, and a NumPy model of what they compute.

A program is a list of steps on a few square tensors. Its writer keeps a vector clock for each
stream and for the host, and adds a wait wherever a step would otherwise race under `copy_`.
"""

import random
from dataclasses import dataclass

import numpy as np

STREAMS, SLOTS = 3, 5
HOST = STREAMS
KINDS = ["device", "device", "device", "pinned", "pinned", "pageable"]
CALLS = ["new import", "kept import", "batch", "own context"]


@dataclass(frozen=True)
class Step:
    # "make" drops the tensor in `slot` and makes another, "add" adds 1 to it, "look" notes its
    # values, and "copy" copies `source` into it. "wait" makes `stream` wait for `source`, "sync"
    # makes the host wait for `stream`, "use" is record_stream, and "delay" keeps `stream` busy.
    name: str
    stream: int
    slot: int = 0
    source: int = 0  # for "make", what is added to the first values
    kind: str = ""
    exported: bool = False  # weir allocates it, in the run that uses weir
    call: str = ""  # how weir makes a copy; PyTorch makes the others in both runs
    transposed: bool = False
    blocking: bool = False


def first_values(side):
    return np.arange(side * side, dtype="float32").reshape(side, side)


class Writer:
    def __init__(self, rng):
        self.rng, self.steps, self.kinds = rng, [], {}
        # clocks[a][b] counts the accesses of b that are sure to come before a's next one.
        self.clocks = [[0] * (STREAMS + 1) for _ in range(STREAMS + 1)]
        self.accesses = {}  # by slot: (stream, time, whether it wrote)
        self.users = {}  # by slot: the streams that have used the tensor

    def learn(self, actor, other):
        self.clocks[actor] = list(map(max, self.clocks[actor], self.clocks[other]))

    def order(self, actor, slot, writes):
        for other, time, wrote in self.accesses[slot]:
            self.learn(actor, HOST)
            if (writes or wrote) and self.clocks[actor][other] < time:
                if actor == HOST or self.rng.random() < 0.1:
                    self.steps.append(Step("sync", other))
                    self.learn(HOST, other)
                else:
                    self.steps.append(Step("wait", actor, source=other))
                self.learn(actor, other)

    def add(self, step, touched):
        """Adds a step that touches these (slot, writes), after the waits that it needs."""
        on_gpu = any(self.kinds[slot] == "device" for slot, _ in touched)
        actor = step.stream if on_gpu else HOST
        for slot, writes in touched:
            self.order(HOST if self.kinds[slot] == "pageable" else actor, slot, writes)
        if on_gpu and self.rng.random() < 0.3:
            self.steps.append(Step("delay", actor, call=step.call))
        self.steps.append(step)
        self.clocks[actor][actor] += 1
        for slot, writes in touched:
            kind = self.kinds[slot]
            if kind == "device":
                self.users[slot].add(actor)
            if kind == "device" or (kind == "pinned" and on_gpu and not step.blocking):
                self.accesses[slot].append((actor, self.clocks[actor][actor], writes))
            elif writes:  # It has finished, and so has all that it was ordered after.
                self.accesses[slot] = []

    def make(self, stream, slot):
        self.steps += [Step("use", user, slot) for user in sorted(self.users.get(slot, ()))]
        kind = self.kinds[slot] = self.rng.choice(KINDS)
        self.accesses[slot], self.users[slot] = [], set()
        exported = kind != "pageable" and self.rng.random() < 0.3
        step = Step("make", stream, slot, self.rng.randrange(1000), kind, exported)
        self.add(step, [(slot, True)])

    def copy(self, stream, slot):
        source = self.rng.choice([other for other in range(SLOTS) if other != slot])
        step = Step(
            "copy",
            stream,
            slot,
            source,
            call=self.rng.choice(CALLS) if self.rng.random() < 0.65 else "",
            # PyTorch would gather a transposed host tensor at once, outside the stream's order.
            transposed=self.kinds[source] == "device" and self.rng.random() < 0.3,
            blocking=self.kinds[slot] == "pageable" or self.rng.random() < 0.2,
        )
        self.add(step, [(source, False), (slot, True)])


def write_program(seed):
    """Gives the side of the program's tensors, and its steps."""
    rng = random.Random(seed)
    writer, stream = Writer(rng), 0
    for slot in range(SLOTS):
        writer.make(rng.randrange(STREAMS), slot)
    for _ in range(20):
        stream = rng.randrange(STREAMS) if rng.random() < 0.4 else stream
        name, slot = rng.choice(["copy"] * 5 + ["add", "add", "look", "make"]), rng.randrange(SLOTS)
        if name in ("add", "look"):
            writer.add(Step(name, stream, slot), [(slot, name == "add")])
        else:
            getattr(writer, name)(stream, slot)
    for slot in range(SLOTS):
        writer.add(Step("look", stream, slot), [(slot, False)])
    return rng.choice([1, 16, 16, 16, 160]), writer.steps


class Model:
    """Runs steps on NumPy arrays. Only the streams in `late` put work off, for as long as they may,
    so a program with a race computes something else for some choice of them."""

    def __init__(self, side, late):
        self.first, self.late = first_values(side), late
        self.queues, self.done = [[] for _ in range(STREAMS)], [0] * STREAMS
        self.arrays, self.kinds, self.seen = {}, {}, []

    def catch_up(self, stream, count=None):
        while self.done[stream] < (len(self.queues[stream]) if count is None else count):
            self.done[stream] += 1
            self.queues[stream][self.done[stream] - 1]()

    def queue(self, stream, work, blocking=False):
        self.queues[stream].append(work)
        if blocking or stream not in self.late:
            self.catch_up(stream)

    def work(self, step, slots, work, blocking=False):
        if any(self.kinds[slot] == "device" for slot in slots):
            self.queue(step.stream, work, blocking)
        else:
            work()

    def run(self, step):
        if step.name == "make":
            self.arrays[step.slot], self.kinds[step.slot] = np.zeros_like(self.first), step.kind
        array, slots = self.arrays.get(step.slot), [step.slot]
        if step.name == "make":
            self.work(step, slots, lambda: np.add(self.first, step.source, out=array))
        elif step.name == "add":
            self.work(step, slots, lambda: np.add(array, 1, out=array))
        elif step.name == "look":
            self.seen.append(note := np.zeros_like(array))
            self.work(step, slots, lambda: np.copyto(note, array))
        elif step.name == "copy":
            slots.append(step.source)
            source, kind = self.arrays[step.source], self.kinds[step.source]
            source = (
                source.T if step.transposed else source.copy() if kind == "pageable" else source
            )
            waits = step.blocking and (self.kinds[step.slot] != "device" or kind == "pinned")
            self.work(step, slots, lambda: np.copyto(array, source), waits)
        elif step.name == "wait":
            count = len(self.queues[step.source])
            self.queue(step.stream, lambda: self.catch_up(step.source, count))
        elif step.name == "sync":
            self.catch_up(step.stream)


def model(side, steps, late=()):
    """What the program's looks see, as one array."""
    machine = Model(side, late)
    for step in steps:
        machine.run(step)
    for stream in late:
        machine.catch_up(stream)
    return np.stack(machine.seen)
