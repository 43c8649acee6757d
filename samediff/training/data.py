"""From the user's data to batches of feeds."""

import math
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from samediff.errors import ArgumentError, FeedError, FeedShapeError, FeedTypeError
from samediff.graph.conversion import convert
from samediff.graph.dtypes import Array
from samediff.graph.graph import Graph
from samediff.graph.variable import SDVariable
from samediff.runtime.feeds import fed_placeholder

type Arrays = Mapping[Any, Any]
type Data = Arrays | Iterable[Arrays] | Callable[[], Iterable[Arrays]]
# The placeholders' names, their arrays, and the number of examples.
type Batch = tuple[tuple[str, ...], list[Any], int]

# A larger array, which may be mapped from a file, changes dtype one batch at a time.
_MOST_BYTES_CONVERTED_AT_ONCE = 64 << 20


class Part(NamedTuple):
    """One of several nearly equal parts of each batch."""

    number: int = 0
    of: int = 1

    def bounds(self, start: int, size: int) -> tuple[int, int]:
        return start + size * self.number // self.of, start + size * (self.number + 1) // self.of


class Batching(NamedTuple):
    size: int | None = None
    # Without one, the examples keep their order.
    shuffle_seed: int | None = None
    drop_last: bool = False
    part: Part = Part()


def open_data(graph: Graph, data: Data, batching: Batching, role: str = "the data") -> Source:
    if isinstance(data, Mapping):
        return Table(graph, data, batching, role)
    if isinstance(data, np.ndarray | str) or not (isinstance(data, Iterable) or callable(data)):
        raise FeedTypeError(
            f"{role} must be a dict of arrays by placeholder, or an iterable of such dicts,"
            f" not {type(data).__name__}"
        )
    return Stream(graph, data, batching.part, role)


class Table:
    """A dict of arrays, cut into batches."""

    once = False

    def __init__(self, graph: Graph, data: Arrays, batching: Batching, role: str) -> None:
        self._batching, self.role = batching, role
        self._placeholders = [fed_placeholder(graph, key) for key in data]
        self._names = tuple(x.name for x in self._placeholders)
        arrays = [_as_array(value, x) for x, value in zip(self._placeholders, data.values())]
        axes = _example_axes(self._placeholders, [array.shape for array in arrays])
        self._columns = list(zip(arrays, axes))
        self._examples = self._count_examples()
        self._size = batching.size or max(self._examples, 1)
        rounded = math.floor if batching.drop_last else math.ceil
        self.length = rounded(self._examples / self._size)
        self.layout = f"{self._examples} examples in batches of {self._size}"
        self._require_fitting_batches()

    def _count_examples(self) -> int:
        pairs = zip(self._names, self._columns)
        lengths = {name: array.shape[axis] for name, (array, axis) in pairs if axis is not None}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name!r} has {n}" for name, n in lengths.items())
            raise FeedShapeError(
                f"the arrays of {self.role} are of unequal length: {listed} examples",
                "If they are meant to differ, pass a list of ready batches.",
            )
        return next(iter(lengths.values()), 1)

    def _require_fitting_batches(self) -> None:
        left_over = self._examples % self._size
        if not left_over or self._batching.drop_last:
            return
        for x, (_, axis) in zip(self._placeholders, self._columns):
            if axis is not None and x.shape and x.shape[axis] == self._size:
                raise FeedShapeError(
                    f"{x.label} takes exactly {self._size} examples,"
                    f" but the last batch of {self.role} would have {left_over}",
                    "Leave its batch axis open, or train with drop_last=True.",
                )

    def fingerprint(self) -> str:
        """The same for equal data, and nearly always different for different data."""
        rows = np.linspace(0, self._examples - 1, min(self._examples, 16)).astype(int)
        sample = b"".join(_chosen(array, axis, rows).tobytes() for array, axis in self._columns)
        return f"{self.layout} (checksum {zlib.crc32(sample):08x})"

    def batches(self, epoch: int = 0, skip: int = 0) -> Iterator[Batch]:
        seed, part = self._batching.shuffle_seed, self._batching.part
        order = None
        if seed is not None and self._size < self._examples:
            order = np.random.default_rng([seed, epoch]).permutation(self._examples)
        for start in range(skip * self._size, self.length * self._size, self._size):
            low, high = part.bounds(start, min(self._size, self._examples - start))
            rows = slice(low, high) if order is None else order[low:high]
            yield self._names, [_chosen(x, axis, rows) for x, axis in self._columns], high - low


class Stream:
    """Ready batches, from an iterable or from a function that makes one for each epoch."""

    def __init__(self, graph: Graph, data: Any, part: Part, role: str) -> None:
        self._graph, self._data, self._part, self.role = graph, data, part, role
        self.once = isinstance(data, Iterator)
        self.length = len(data) if isinstance(data, Sized) else None
        self.layout = f"{'some' if self.length is None else self.length} batches"

    def fingerprint(self) -> str:
        return self.layout

    def batches(self, epoch: int = 0, skip: int = 0) -> Iterator[Batch]:
        # An iterator is past the batches that it has given already.
        return islice(self._batches(), 0 if self.once else skip, None)

    def _batches(self) -> Iterator[Batch]:
        described: dict[Any, tuple[tuple[str, ...], tuple[int, int] | None]] = {}
        for batch in self._data if isinstance(self._data, Iterable) else self._data():
            if not isinstance(batch, dict | Mapping):
                raise FeedTypeError(
                    f"each batch of {self.role} must be a dict of arrays by placeholder,"
                    f" not {type(batch).__name__}"
                )
            if self._part.of > 1:
                yield from Table(self._graph, batch, Batching(part=self._part), self.role).batches()
                continue
            keys, arrays = tuple(batch), list(batch.values())
            if keys not in described:
                described[keys] = self._describe(batch)
            names, counted = described[keys]
            size = 1 if counted is None else _length(arrays[counted[0]], counted[1])
            if size:
                yield names, arrays, size

    def _describe(self, batch: Arrays) -> tuple[tuple[str, ...], tuple[int, int] | None]:
        """The placeholders' names, and an array and axis that count the examples."""
        placeholders = [fed_placeholder(self._graph, key) for key in batch]
        shapes = [_as_array(value, x).shape for x, value in zip(placeholders, batch.values())]
        axes = enumerate(_example_axes(placeholders, shapes))
        counted = next(((i, axis) for i, axis in axes if axis is not None), None)
        return tuple(x.name for x in placeholders), counted


type Source = Table | Stream


def require_passes(source: Source, passes: int) -> None:
    if source.once and passes > 1:
        raise ArgumentError(
            f"{source.role} is a generator or iterator, which would be spent after one epoch",
            "Pass a list, or the function that makes the generator.",
        )


def no_examples(source: Source) -> FeedError:
    hint = "A generator is spent after one epoch: pass a list, or the function that makes it."
    if isinstance(source, Table):
        return FeedError(f"{source.role} gives no batch: it has {source.layout}")
    return FeedError(f"{source.role} gives no batch", hint)


def _as_array(value: Any, x: SDVariable) -> Array:
    if not isinstance(value, np.ndarray) or value.nbytes <= _MOST_BYTES_CONVERTED_AT_ONCE:
        return convert(value, x.dtype, f"the array for {x.label}")
    return np.asarray(value) if isinstance(value, np.memmap) else value


def _example_axes(placeholders: list[SDVariable], shapes: list[Any]) -> list[int | None]:
    """For each array the axis named "batch", or else the first; None if every batch gets it whole.

    That is so for a scalar, and for an array of fixed shape beside others with an open axis.
    """
    declared = [x.shape or (None,) for x in placeholders]
    axes = [sizes.index("batch") if "batch" in sizes else 0 for sizes in declared]
    is_open = [bool(s) and not isinstance(d[a], int) for s, d, a in zip(shapes, declared, axes)]
    return [
        None if axis >= len(shape) or (any(is_open) and sizes[axis] == shape[axis]) else axis
        for shape, sizes, axis in zip(shapes, declared, axes)
    ]


def _length(value: Any, axis: int) -> int:
    shape = np.shape(value)
    return shape[axis] if axis < len(shape) else 1  # The step will refuse such a rank.


def _chosen(array: Array, axis: int | None, rows: slice | Array) -> Array:
    if axis is None:
        return array
    # `take` is the faster, but it would first copy all of an array that is not contiguous.
    if isinstance(rows, slice) or not array.flags.c_contiguous:
        return array[(slice(None),) * axis + (rows,)]
    return array.take(rows, axis)
