"""How one stage's loops run: their order, the vector axis, and the tile kept in registers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Expr,
    Load,
    Position,
    estimate,
)
from samediff.compiler.steps import Stage
from samediff.compiler.target import Target
from samediff.compiler.weights import weight
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import Dim

# Strides up to this are loaded as one wide vector and shuffled.
LARGEST_SHUFFLED_STRIDE = 4
# How many independent sums keep the adders busy.
_LATENCY = 8
_LARGEST_UNROLLED_BODY = 400


@dataclass(frozen=True)
class Span:
    """The range of one loop. `merged` axes have been folded into it, and stay at 0."""

    axis: Axis
    start: Dim
    stop: Dim
    # Its length is a multiple of this, and is typically, and at most (if known), so long.
    multiple: int
    typical: int
    most: int | None
    merged: tuple[Axis, ...] = ()

    @classmethod
    def whole(cls, axis: Axis) -> Span:
        known = axis.extent if isinstance(axis.extent, int) else None
        return cls(axis, 0, axis.extent, known or 1, max(estimate(axis.extent), 1), known)

    @property
    def length(self) -> int | None:
        length = self.stop - self.start
        return length if isinstance(length, int) else None


@dataclass
class Tiling:
    """`outer` loops go over results, and `inner` ones reduce or run. Both list the outermost first."""

    outer: list[Span]
    inner: list[Span]
    vector: Axis | None = None
    lanes: int = 1
    # How many steps (vectors, for the vector axis) each pass of a loop takes.
    unroll: dict[Axis, int] = field(default_factory=dict)
    # Into how many independent parts each reduction is split.
    ways: int = 1
    # Loads that should first be copied, so that this axis is contiguous in them.
    packs: dict[Load, Axis] = field(default_factory=dict)
    cost: float = 0.0

    @property
    def spans(self) -> list[Span]:
        return self.outer + self.inner

    def width(self, axis: Axis) -> int:
        return self.unroll.get(axis, 1) * (self.lanes if axis is self.vector else 1)


def choose_tiling(stage: Stage, target: Target, rows: Span | None = None) -> Tiling:
    """The cheapest tiling by a simple model. `rows` replaces the whole range of its axis."""
    return min(Planner(stage, target, rows).candidates(), key=lambda tiling: tiling.cost)


class Planner:
    def __init__(self, stage: Stage, target: Target, rows: Span | None) -> None:
        self.stage, self.target, self.rows = stage, target, rows
        self.accesses = [stage.place, *stage.loads]
        self._strides = {
            (x, axis): x.stride_along(axis) if axis in x.axes else 0
            for x in self.accesses
            for axis in stage.axes
        }
        self.body = sum(map(weight, stage.nodes))
        spans = [rows if rows and axis is rows.axis else Span.whole(axis) for axis in stage.axes]
        inner_axes = stage.reduced_axes | {stage.running}
        outer = [span for span in spans if span.axis not in inner_axes]
        inner = [span for span in spans if span.axis in inner_axes]
        if not stage.updates:
            outer.sort(key=lambda span: -self._distance([stage.place], span.axis))
        inner.sort(key=lambda span: -self._distance(stage.loads, span.axis))
        self.outer, self.inner = self._merged(outer), self._merged(inner)
        self.axes = {span.axis: span for span in self.outer + self.inner}
        sizes = [node.dtype.itemsize for node in (stage.place, *stage.nodes) if _holds_data(node)]
        self.lanes = target.vector_bytes // max([4, *sizes])

    def _distance(self, accesses: Sequence[Load], axis: Axis) -> int:
        strides = (self._strides[x, axis] for x in accesses)
        return sum(1 << 40 if stride is None else abs(estimate(stride)) for stride in strides)

    def _merged(self, spans: list[Span]) -> list[Span]:
        """Neighbouring loops become one where every access goes through them as through one."""
        seen = {
            axis for node in self.stage.nodes if isinstance(node, Position) for axis in node.axes
        }
        merged: list[Span] = []
        for span in spans:
            outer, size = merged[-1] if merged else span, span.stop
            strides = (
                (self._strides[x, outer.axis], self._strides[x, span.axis]) for x in self.accesses
            )
            if (
                outer is not span
                and span.start == 0
                and (outer.start == 0 or not self.stage.combine)
                and seen.isdisjoint((outer.axis, span.axis))
                and not self.stage.target.panel
                and all(a is not None and b is not None and a == b * size for a, b in strides)
            ):
                most = outer.most * span.most if outer.most and span.most else None
                merged[-1] = Span(
                    span.axis, outer.start * size, outer.stop * size, outer.multiple * span.multiple,
                    outer.typical * span.typical, most, (*outer.merged, outer.axis),
                )  # fmt: skip
            else:
                merged.append(span)
        return merged

    def candidates(self) -> Iterator[Tiling]:
        panel = self.stage.target.panel
        for span in self.outer + self.inner:
            lanes = min(self.lanes, 1 << ((span.most or self.lanes) - 1).bit_length())
            if panel and self._strides[self.stage.place, span.axis] == 1:
                yield self._mapping(span, math.gcd(lanes, panel))
            elif not panel and self._can_be_vector(span.axis):
                yield from self._tilings(span, lanes)
        if not panel:
            yield from self._tilings(None, 1)

    def _can_be_vector(self, axis: Axis) -> bool:
        """Lanes must not depend on each other, nor write to one place."""
        stride = self._strides[self.stage.place, axis]
        return axis is not self.stage.running and (
            axis in self.stage.reduced_axes or stride not in (0, None)
        )

    def _tilings(self, vector: Span | None, lanes: int) -> Iterator[Tiling]:
        if not self.stage.reduced_axes:
            yield self._mapping(vector, lanes)
            return
        room = self.target.registers - 4
        is_product = self.body <= 6 and len(self.stage.loads) >= 2
        most = room if is_product else _LATENCY if self.body < 16 else 2
        along = [-(-vector.typical // lanes)] if vector and vector in self.outer else [1]
        widths = [n for n in (1, 2, 3, 4, 6, 8) if n <= min(along[0], most)]
        others = [span for span in self.outer if span is not vector and span.typical > 1]
        for count in widths:
            unroll = {vector.axis: count} if vector and count > 1 else {}
            yield self._reduction(vector, lanes, unroll)
            for span in others[-2:]:
                for depth in self._depths(span, (most - count * is_product) // count):
                    yield self._reduction(vector, lanes, unroll | {span.axis: depth})

    def _depths(self, span: Span, most: int) -> set[int]:
        """The few ways worth trying to unroll a scalar axis."""
        most = min(most, 14, span.typical)
        if most < 2:
            return set()
        if span.length is None:
            return {1 << most.bit_length() - 1}
        passes = -(-span.length // most)
        return {most, -(-span.length // passes)}

    def _mapping(self, vector: Span | None, lanes: int) -> Tiling:
        outer = sorted(self.outer, key=lambda span: span is vector)
        tiling = Tiling(outer, self.inner, vector and vector.axis, lanes)
        if (
            vector
            and vector.length
            and not self.stage.target.panel
            and -(-vector.length // lanes) * (self.body + 1) <= 16
        ):
            tiling.unroll[vector.axis] = -(-vector.length // lanes)
        options = [tiling]
        # A square of rows can be read as vectors and transposed in registers.
        if vector and lanes >= 4 and self.body <= 6 and not self.inner and not self.stage.updates:
            for span in outer[:-1]:
                across = (
                    self._strides[x, span.axis] == 1 and x.guard is None for x in self.stage.loads
                )
                if span.typical >= lanes and any(across):
                    order = sorted(outer, key=lambda s: (s is span) + 2 * (s is vector))
                    options.append(Tiling(order, [], vector.axis, lanes, {span.axis: lanes}))
        return min(map(self._priced, options), key=lambda option: option.cost)

    def _reduction(self, vector: Span | None, lanes: int, unroll: dict[Axis, int]) -> Tiling:
        inner = sorted(self.inner, key=lambda span: span is vector)
        tile = math.prod(unroll.values())
        tiling = Tiling(
            self._product_order(vector, unroll), inner, vector and vector.axis, lanes, dict(unroll)
        )
        last = inner[-1]
        steps = -(-last.typical // (lanes if last is vector else 1))
        if last.length and steps * tile * self.body <= _LARGEST_UNROLLED_BODY and steps <= 16:
            tiling.unroll[last.axis] = steps
        elif tile < _LATENCY // 2 and self.body < 16 and steps >= 16:
            tiling.unroll[last.axis] = tiling.ways = 1 << (_LATENCY // 2 // tile).bit_length() - 1
        return self._priced(tiling)

    def _product_order(self, vector: Span | None, unroll: dict[Axis, int]) -> list[Span]:
        """Keep what is loaded as vectors in cache, while the scalars that meet it stream past."""
        panels = [x for x in self.stage.loads if vector and vector.axis in x.axes]
        reused = {span.axis for span in self.outer if all(span.axis not in x.axes for x in panels)}
        if vector not in self.outer or not reused:
            return sorted(self.outer, key=lambda span: (span.axis in unroll) + 2 * (span is vector))
        return sorted(
            self.outer,
            key=lambda s: (
                (s is vector) + 2 * (s.axis in reused) + (s.axis in reused and s.axis in unroll)
            ),
        )

    def _priced(self, tiling: Tiling) -> Tiling:
        """Estimate the cycles: the busiest of arithmetic, memory access and the wait for sums."""
        stage, vector = self.stage, tiling.vector
        passes = {
            a: _passes(span, tiling.lanes if a is vector else 1, tiling.unroll.get(a, 1))
            for a, span in self.axes.items()
        }
        # The builder moves what does not vary with the innermost loops out of them.
        moving = [span.axis for span in tiling.spans if passes[span.axis][0] > 1]

        def count(node: Expr) -> float:
            depth = max((i + 1 for i, axis in enumerate(moving) if axis in node.axes), default=0)
            return math.prod(
                steps if axis in node.axes else trips if axis in moving[:depth] else 1
                for axis, (trips, steps) in passes.items()
            )

        arithmetic = sum(
            weight(node) * count(node) for node in stage.nodes if not isinstance(node, Load)
        )
        memory = packing = 0.0
        for load in stage.loads:
            direct, packed = (
                count(load) * self._access_cost(load, tiling),
                self._packed_cost(load, tiling),
            )
            if packed + count(load) < direct:
                assert vector is not None
                tiling.packs[load], direct = vector, count(load)
                packing += packed
            memory += direct
        results = math.prod(passes[span.axis][1] for span in tiling.outer)
        each = self._access_cost(stage.place, tiling) * (2 + stage.updates)
        if vector in stage.reduced_axes:
            each += 3 * math.log2(tiling.lanes)
        points = math.prod(steps for _, steps in passes.values())
        trips = math.prod(trips for trips, _ in passes.values())
        waiting = 0.0
        if stage.reduced_axes:
            arithmetic += points * (
                not (isinstance(stage.value, Apply) and stage.value.op == "multiply")
            )
            chain = math.prod(passes[span.axis][1] for span in tiling.inner)
            tiles = math.prod(passes[span.axis][0] for span in tiling.outer)
            waiting = _LATENCY * tiles * max(chain / tiling.ways - 4, 0)
        elif stage.running:
            results = points
        busiest = max(arithmetic, 1.2 * memory, waiting)
        tiling.cost = busiest + 0.2 * (arithmetic + memory) + trips + each * results + packing
        return tiling

    def _access_cost(self, access: Load, tiling: Tiling) -> float:
        stride = self._strides[access, tiling.vector] if tiling.vector else 0
        if stride in (0, 1):
            return 1
        if isinstance(stride, int) and abs(stride) <= LARGEST_SHUFFLED_STRIDE:
            return 1 + 2 * abs(stride)
        if access is not self.stage.place and transposed_axis(access, tiling):
            return 2 + math.log2(tiling.lanes)
        return (4 if access is self.stage.place else 3) * tiling.lanes

    def _packed_cost(self, load: Load, tiling: Tiling) -> float:
        if not can_pack(load, tiling) or load.axes >= self.axes.keys():
            return math.inf
        elements = math.prod(span.typical for axis, span in self.axes.items() if axis in load.axes)
        shared = self.rows is not None and self.rows.axis not in load.axes
        tiles = (
            max(estimate(self.rows.axis.extent) / self.rows.typical, 1)
            if self.rows and shared
            else 1
        )
        return (50 + 2 * elements) / tiles


def can_pack(load: Load, tiling: Tiling) -> bool:
    """A copy is indexed by the loops' own axes, which merging with a tile's rows would hide."""
    plain = not any(
        span.merged and span.start != 0 for span in tiling.spans if span.axis in load.axes
    )
    return plain and load.guard is None and tiling.vector is not None


def transposed_axis(load: Load, tiling: Tiling) -> Axis | None:
    """The unrolled axis along which `load` can be read as a square of vectors."""
    if tiling.inner or load.guard or not tiling.vector or load.stride_along(tiling.vector) is None:
        return None
    square = (a for a, n in tiling.unroll.items() if n == tiling.lanes and a is not tiling.vector)
    return next((axis for axis in square if load.stride_along(axis) == 1), None)


def _passes(span: Span, lanes: int, unroll: int) -> tuple[int, int]:
    """How often a loop's body runs, and how many steps or vectors that makes."""
    steps = -(-span.typical // lanes)
    return -(-steps // unroll) if span.length else steps // unroll + steps % unroll, steps


def _holds_data(node: Expr) -> bool:
    """Indices do not narrow the vectors."""
    return node.dtype != INT64 or (isinstance(node, Load) and bool(node.axes))
