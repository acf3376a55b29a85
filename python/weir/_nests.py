"""weir.to, which copies all the arrays of a nest of dicts, lists and tuples in one batch."""

from __future__ import annotations

from . import _core
from ._containers import container_like, keys_of
from ._libraries import library_of

TYPE_CHECKING = False  # Importing typing would take longer than importing weir.
if TYPE_CHECKING:
    from typing import Any


class Batch:
    """One call's copies. Its dicts go by the id of an array or a container, which they hold."""

    def __init__(self, value: object, place: str, dtype: str | None) -> None:
        self.value, self.place, self.dtype = value, place, dtype
        self.is_lone = keys_of(value) is None
        self.libraries: dict[type, Any] = {}  # a Library, or None for a type that is no array
        self.arrays: dict[int, Any] = {}
        self.containers: dict[int, tuple[Any, Any, list[Any]]] = {}  # with keys and children
        self.finished: dict[int, None] = {}  # the containers, each after those that it holds
        self.results: dict[int, Any] = {}

    def path(self, target: object) -> str:
        """Only a failure needs a path, so it is searched for then."""
        todo, seen = [("value", self.value)], set()
        while (step := todo.pop())[1] is not target:
            path, node = step
            if id(node) in self.containers and id(node) not in seen:
                seen.add(id(node))
                _, keys, children = self.containers[id(node)]
                todo += [(f"{path}[{key!r}]", child) for key, child in zip(keys, children)][::-1]
        return step[0]

    def blame(self, error: Exception, leaf: object, message: str) -> None:
        error.args = (f"{self.path(leaf)}: {message}",)

    def gather(self, nodes: list[Any], parent: object = None) -> None:
        libraries, arrays = self.libraries, self.arrays
        for node in nodes:
            if type(node) not in libraries:
                libraries[type(node)] = library_of(node, self.place, self.dtype, self.is_lone)
            if libraries[type(node)]:
                arrays[id(node)] = node
            elif id(node) not in self.finished and (keys := keys_of(node)) is not None:
                if id(node) in self.containers:
                    key = self.containers[id(parent)][1][list(map(id, nodes)).index(id(node))]
                    raise ValueError(f"{self.path(parent)}[{key!r}]: the nest contains itself")
                children = [node[key] for key in keys]
                self.containers[id(node)] = node, keys, children
                self.gather(children, node)
                self.finished[id(node)] = None

    def allocate(self) -> dict[int, int]:
        """Gives each array a result, unless it is one with an earlier array. Returns those ties.

        A state dict has two objects for a tied weight, so arrays are told apart by their memory.
        """
        libraries, results, ties = self.libraries, self.results, {}
        by_address: dict[int, Any] = {}
        by_layout: dict[Any, Any] = {}
        try:
            for identity, array in self.arrays.items():
                library = libraries[type(array)]
                address = library.address(array)
                first = by_address.setdefault(address, array) if address else array
                if first is not array:
                    by_layout.setdefault((address, libraries[type(first)].layout(first)), first)
                    first = by_layout.setdefault((address, library.layout(array)), array)
                if first is array:
                    results[identity] = library.allocate(array)
                else:
                    ties[identity] = id(first)
        except Exception as error:
            self.blame(error, array, str(error))
            raise
        return ties

    def copy(self, ctx: _core.Context | None) -> None:
        results = self.results
        srcs = [self.arrays[identity] for identity in results]
        try:
            _core._copy_to_new(results.values(), srcs, ctx, self.place)
        except Exception as error:
            pair, _, message = str(error).partition(": ")
            if pair.startswith("pair "):
                self.blame(error, srcs[int(pair.removeprefix("pair "))], message)
            raise
        for kind, library in self.libraries.items():
            if library and library.adopt:
                results |= {id(s): library.adopt(results[id(s)]) for s in srcs if type(s) is kind}

    def rebuild(self, ties: dict[int, int]) -> Any:
        results = self.results
        results |= {identity: results[first] for identity, first in ties.items()}
        try:
            for identity in self.finished:
                node, keys, old = self.containers[identity]
                new = list(map(results.get, map(id, old), old))
                results[identity] = container_like(node, keys, old, new)
        except Exception as error:
            self.blame(error, node, f"can't make a new {type(node).__name__}: {error}")
            raise
        return results.get(id(self.value), self.value)


def to(
    value: Any,
    place: _core._Place,
    dtype: _core._Dtype | None = None,
    ctx: _core.Context | None = None,
) -> Any:
    """Copy an array, or all arrays in nested dicts, lists and tuples, to `place` in one batch.

    Returns the same nest with new, contiguous, independent arrays. Other leaves pass through, and
    arrays that were one stay one. `dtype` converts a lone array, or a nest's floating arrays. A
    result is of its source's library if that can hold it, and a weir.Tensor otherwise.
    """
    batch = Batch(value, _core._usable_place(place), _core.Tensor(dtype).dtype)
    batch.gather([value])
    ties = batch.allocate()
    batch.copy(ctx)
    return batch.rebuild(ties)
