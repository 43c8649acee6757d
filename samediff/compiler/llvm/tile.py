"""Evaluates a stage's expressions at the points of one register tile."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Buffer,
    Constant,
    Expr,
    Load,
    Lookup,
    Position,
    slope,
)
from samediff.compiler.llvm.addressing import (
    joined,
    lanes_below,
    load_guarded,
    load_leading,
    load_strided,
    size_value,
    store_lanes,
    store_strided,
    transposed,
)
from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.operations import OPERATIONS, cast
from samediff.compiler.llvm.values import Value
from samediff.compiler.schedule.tiling import MOST_INTERLEAVED, Tiling
from samediff.compiler.steps import Stage
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import Atom, Dim, substitute, terms_of

# How far from the tile's corner a point is, along each axis.
Point = dict[Axis, int]


@dataclass
class Piece:
    """The part of an axis that the current pass of its loop covers."""

    start: Value
    count: int = 1
    # For the vector axis: which lanes of its last vector count, unless all do.
    tail: Value | None = None
    # How many lanes `tail` has set, if that is known.
    tail_length: int | None = None
    # By how many lanes its last vector is moved back, so that it ends where the axis does.
    overlap: int = 0
    # All the positions that the passes of its loop cover, if they are known.
    within: range | None = None


def turning_point(node: Expr, axis: Axis) -> int | None:
    """For a test of nothing but the position along `axis`: the first one past its change."""
    if not isinstance(node, Position) or node.dtype != BOOL:
        return None
    rising, falling = axis.size - node.index, node.index + axis.size + 1
    return next((turn for turn in (rising, falling) if isinstance(turn, int)), None)


def _key(node: Expr, point: Point) -> tuple[Any, ...]:
    return node, *[(axis, d) for axis, d in point.items() if d and axis in node.axes]


def _is_always_inside(access: Load) -> bool:
    pairs = zip(access.index, access.buffer.shape)
    return all(isinstance(i, int) and isinstance(n, int) and 0 <= i < n for i, n in pairs)


class Tile:
    def __init__(self, builder: Builder, stage: Stage, tiling: Tiling) -> None:
        self._builder, self._stage, self._tiling = builder, stage, tiling
        self._written = set(stage.writes)
        self.addresses: dict[Buffer, Value] = {}
        self.symbols: dict[Atom, Value] = {}
        self.pieces = {axis: Piece(builder.integer(0)) for axis in stage.axes}
        self._strides: dict[tuple[Load, Axis], Dim | None] = {}
        self._values: dict[Any, Any] = {}
        # What `Previous` stands for.
        self.previous: Value | None = None

    def move(self, axis: Axis, piece: Piece) -> None:
        self.pieces[axis] = piece
        self.forget()

    def forget(self) -> None:
        self._values = {}

    def points(self, axes: Sequence[Axis]) -> Iterator[Point]:
        return (dict(zip(axes, distances)) for distances in product(*map(self._distances, axes)))

    def _distances(self, axis: Axis) -> list[int]:
        piece, step = self.pieces[axis], self._tiling.step(axis)
        *whole, last = range(0, piece.count * step, step)
        return [*whole, last - piece.overlap]

    def mask(self, point: Point) -> Value | None:
        piece = self._ending(point)
        return piece.tail if piece else None

    def _ending(self, point: Point) -> Piece | None:
        """The piece of the vector axis, if `point` is at a last vector that is not whole."""
        vector = self._tiling.vector
        if vector is None or vector not in point or self.pieces[vector].tail is None:
            return None
        return self.pieces[vector] if point[vector] == self._distances(vector)[-1] else None

    def size(self, size: Dim, point: Point | None = None, each_lane: bool = False) -> Value:
        """`size` at `point`: in each lane, or else in the first."""

        def value_of(atom: Atom) -> Value:
            if isinstance(atom, Lookup):
                return self.value(atom.value, point or {})
            if not isinstance(atom, Axis):
                return self.symbols[atom]
            start, distance = self.pieces[atom].start, (point or {}).get(atom, 0)
            if each_lane and atom is self._tiling.vector:
                lanes = range(distance, distance + self._tiling.lanes)
                return start + self._builder.vector(lanes, INT64)
            return start + distance if distance else start

        return size_value(self._builder, size, value_of)

    def value(self, node: Expr, point: Point) -> Value:
        key = _key(node, point)
        if key not in self._values:
            has_company = self._tiling.interleaved(node) > 1 and not self._stage.triangle
            if has_company and isinstance(node, Apply):
                self._interleave(node, point)
            else:
                self._values[key] = self._computed(node, point)
        value: Value = self._values[key]
        return value

    def _interleave(self, node: Apply, point: Point) -> None:
        """Compute a long function for several points as one wide vector. LLVM cuts that up so that
        their instructions alternate, and the processor need not look far for independent ones."""
        points = list(self.points([axis for axis in point if axis in node.axes]))
        at = [_key(node, other) for other in points].index(_key(node, point))
        count = MOST_INTERLEAVED
        while at - at % count + count > len(points):  # The last groups may be smaller.
            count //= 2
        group, lanes = points[at - at % count :][:count], self._tiling.lanes
        operands = (joined([self.value(x, p).spread(lanes) for p in group]) for x in node.arguments)
        results = OPERATIONS[node.op](*operands)
        for i, other in enumerate(group):
            self._values[_key(node, other)] = results.shuffle([*range(i * lanes, (i + 1) * lanes)])

    def finished(self, finish: Expr, result: Value, point: Point) -> Value:
        self.previous = result
        self.forget()
        return self.value(finish, point)

    def _computed(self, node: Expr, point: Point) -> Value:
        if isinstance(node, Apply):
            if node.op == "after":
                return self.value(node.arguments[0], point)
            if (
                node.op == "where"
                and (known := self.value(node.arguments[0], point).number) is not None
            ):
                return self.value(node.arguments[1 if known else 2], point)
            operands = [self.value(x, point) for x in node.arguments]
            return (
                cast(operands[0], node.dtype)
                if node.op == "cast"
                else OPERATIONS[node.op](*operands)
            )
        if isinstance(node, Load):
            return self.load(node, point)
        if isinstance(node, Constant):
            return self._builder.constant(node.value, node.dtype)
        if isinstance(node, Position):
            return self._position(node, point)
        assert self.previous is not None
        return self.previous.astype(node.dtype)

    def _position(self, node: Position, point: Point) -> Value:
        for axis in node.axes:
            within, turn = self.pieces[axis].within, turning_point(node, axis)
            if within and turn is not None and not within.start < turn < within.stop:
                holds = int(substitute(node.index, {axis: within.start})) < 0
                return self._builder.constant(holds, BOOL)
        vector = self._tiling.vector
        starts = {axis: self.pieces[axis].start.number for axis in node.axes}
        if vector not in starts and None not in starts.values():
            known = substitute(node.index, {a: n + point.get(a, 0) for a, n in starts.items()})
            if isinstance(known, int):
                return self._builder.constant(
                    known < 0 if node.dtype == BOOL else known, node.dtype
                )
        rate = slope(node.index, vector) if vector and node.dtype == BOOL else 0
        if rate and isinstance(rate, int):
            return lanes_below(self.size(-node.index, point), self._tiling.lanes, rate)
        index = self.size(node.index, point, each_lane=True)
        return index < 0 if node.dtype == BOOL else index

    def _stride(self, access: Load, axis: Axis | None) -> Dim | None:
        if axis is None or axis not in access.axes:
            return 0
        if (access, axis) not in self._strides:
            self._strides[access, axis] = access.stride_along(axis)
        return self._strides[access, axis]

    def _address(self, access: Load, point: Point) -> Value:
        """Of the first lane; or of each lane, if they are not evenly spaced."""
        base, itemsize = self.addresses[access.buffer.memory], access.dtype.itemsize
        if self._stride(access, self._tiling.vector) is None:
            return base.offset(self.size(access.offset, point, each_lane=True), itemsize)
        # All points share the corner's address, and add what is constant to it.
        distance: Dim = terms_of(access.offset).get((), 0)
        corner, uneven = access.offset - distance, {}
        for axis, steps in point.items():
            stride = self._stride(access, axis) if steps else 0
            if stride is None:
                uneven[axis] = steps
            else:
                distance += stride * steps
        key = (access, "address", *uneven.items())
        if key not in self._values:
            self._values[key] = base.offset(self.size(corner, uneven), itemsize)
        address: Value = self._values[key]
        return address.offset(
            distance if isinstance(distance, int) else self.size(distance), itemsize
        )

    def load(self, access: Load, point: Point, guard: Value | None = None) -> Value:
        builder, dtype, lanes = self._builder, access.dtype, self._tiling.lanes
        constant = self._tiling.hoists and access.buffer.memory not in self._written
        stride = self._stride(access, self._tiling.vector)
        if access.guard and access is not self._stage.place:  # The loops test that one.
            guard = self.value(access.guard, point)
        if guard and guard.number is not None:
            if not guard.number:
                return builder.constant(0, dtype)
            guard = None
        if guard and _is_always_inside(access):  # Choosing its address would keep it in memory.
            return guard.select(
                builder.load(self._address(access, point), dtype, 1, None, constant), 0
            )
        if stride == 0:
            scalar = builder.load(
                self._address(access, point), dtype, 1, guard and guard.any(), constant
            )
            return scalar if guard is None or guard.lanes == 1 else guard.select(scalar, 0)
        end = self._ending(point)
        tail = end.tail if end and not end.overlap else None
        mask = guard & tail if guard and tail else guard or tail
        if stride is None:
            return builder.load(self._address(access, point), dtype, lanes, mask, constant)
        across = None if stride == 1 or mask else self._tiling.transposed_axis(access)
        if across is not None and self.pieces[across].count == lanes:
            return self._square(access, point, across, stride)[point[across]]
        address, step = self._address(access, point), self.size(stride)
        if end and tail and not guard and end.tail_length:
            return load_leading(address, step, dtype, tail, end.tail_length, constant)
        if mask and guard:
            return load_guarded(address, step, dtype, mask.spread(lanes), constant)
        return load_strided(address, step, dtype, lanes, mask, constant)

    def _square(self, access: Load, point: Point, across: Axis, stride: Dim) -> list[Value]:
        corner = point | {across: 0}
        key = (access, "square", *corner.items())
        if key not in self._values:
            first, dtype, lanes = self._address(access, corner), access.dtype, self._tiling.lanes
            rows = (first.offset(self.size(stride * lane), dtype.itemsize) for lane in range(lanes))
            self._values[key] = transposed([self._builder.load(row, dtype, lanes) for row in rows])
        columns: list[Value] = self._values[key]
        return columns

    def store(self, access: Load, point: Point, value: Value, adds: bool = False) -> None:
        """With `adds`, the value includes what the place held."""
        address, stride = self._address(access, point), self._stride(access, self._tiling.vector)
        if stride is None or stride == 0:
            return self._builder.store(address, value)
        lanes, end = self._tiling.lanes, self._ending(point)
        if end is None or (end.overlap and not adds and not self._stage.is_in_place):
            store_lanes(address, self.size(stride), value.spread(lanes), range(lanes))
        elif end.tail_length:
            used = range(end.overlap, end.overlap + end.tail_length)
            store_lanes(address, self.size(stride), value.spread(lanes), used)
        else:
            store_strided(address, self.size(stride), value.spread(lanes), end.tail)
