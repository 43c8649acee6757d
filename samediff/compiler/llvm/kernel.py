"""One stage as one LLVM function: its loops, its accumulators and its stores."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

from samediff.compiler.expressions import Buffer
from samediff.compiler.llvm.addressing import across_lanes, lanes_below
from samediff.compiler.llvm.bounds import CheckedBuilder
from samediff.compiler.llvm.builder import Builder, Module, Variable
from samediff.compiler.llvm.operations import OPERATIONS
from samediff.compiler.llvm.tile import Piece, Point, Tile, turning_point
from samediff.compiler.llvm.values import POINTER, Value, is_float
from samediff.compiler.schedule.tiling import Span
from samediff.compiler.steps import Stage, symbols_of
from samediff.graph.dtypes import BOOL, FLOAT64, INT32, INT64
from samediff.graph.sizes import Atom
from samediff.ops.primitives.reduction import identity_of

# The counters that a profiled program adds its stages' times to.
CLOCKS = "samediff_clocks"

# After this many terms, a sum is added to a float64 total and starts again, which bounds its error.
_BLOCK = 128
_BLOCK_OF_PRODUCTS = 1024
_MOST_PEELED_NODES = 100


@dataclass(frozen=True)
class Kernel:
    """A function that takes the addresses of `buffers`, then the values of `symbols`."""

    name: str
    buffers: Sequence[Buffer]
    symbols: Sequence[Atom]


def emit_kernel(module: Module, stage: Stage, inline: bool) -> Kernel:
    emitter = KernelEmitter((CheckedBuilder if stage.bounds else Builder)(module), stage)
    name = module.define(emitter.builder, inline=inline)
    return Kernel(name, list(emitter.tile.addresses), list(emitter.tile.symbols))


@contextmanager
def _timed(builder: Builder, clock: int | None) -> Iterator[None]:
    def now() -> Value:
        time_spec = builder.scratch(2)
        builder.call(
            "clock_gettime", INT32, builder.constant(time.CLOCK_MONOTONIC, INT32), time_spec
        )
        return builder.load(time_spec) * 10**9 + builder.load(time_spec.offset(1))

    start = None if clock is None else now()
    yield
    if clock is not None and start is not None:
        builder.write(
            f"atomicrmw add {builder.symbol(CLOCKS).offset(clock)}, {now() - start} monotonic"
        )


class KernelEmitter:
    def __init__(self, builder: Builder, stage: Stage) -> None:
        assert stage.tiling is not None
        self.builder, self._stage, self._tiling = builder, stage, stage.tiling
        self.tile = Tile(builder, stage, stage.tiling)
        for buffer in dict.fromkeys([*stage.writes, *stage.reads, *filter(None, [stage.alarm])]):
            self.tile.addresses[buffer] = builder.add_parameter(POINTER, "noalias")
        for symbol in symbols_of(stage):
            self.tile.symbols[symbol] = builder.add_parameter(INT64)
        if isinstance(builder, CheckedBuilder):
            for buffer, nbytes in stage.bounds.items():
                builder.bound(self.tile.addresses[buffer], self.tile.size(nbytes))
        self._outer = [span.axis for span in self._tiling.outer]
        body = self._reduce if stage.reduced_axes else self._run if stage.running else self._map
        with _timed(builder, stage.clock):
            self._loops(self._tiling.outer, body)

    # Loops.

    def _loops(self, spans: Sequence[Span], body: Callable[[], None]) -> None:
        if not spans:
            return body()
        span = spans[0]
        start, stop = self.tile.size(span.start), self.tile.size(span.stop)
        for _ in self._passes(span, start, stop, span.length):
            self._loops(spans[1:], body)

    def _passes(self, span: Span, start: Value, stop: Value, length: int | None) -> Iterator[None]:
        """Cover an axis with whole tiles and then smaller pieces. It yields inside each loop."""
        if length is not None:
            yield from self._known_passes(span, length)
            return
        builder, tiling = self.builder, self._tiling
        width, lanes = tiling.width(span.axis), tiling.step(span.axis)
        # Where masks are free, one masked loop is as fast as two, and half the code.
        if span.multiple % width == 0 or width > lanes or not builder.target.has_avx512:
            middle = stop if span.multiple % width == 0 else stop - (stop - start) % width
            with builder.loop(start, middle, width) as i:
                self.tile.move(span.axis, Piece(i, width // lanes))
                yield
            start = middle
        if span.multiple % width:
            count = tiling.remainder_count(span)
            with builder.loop(start, stop, count * lanes) as i:
                tail = lanes_below(stop - i, lanes) if span.multiple % lanes else None
                self.tile.move(span.axis, Piece(i, count, tail))
                yield

    def _known_passes(self, span: Span, length: int) -> Iterator[None]:
        builder, width, lanes = (
            self.builder,
            self._tiling.width(span.axis),
            self._tiling.step(span.axis),
        )
        end = length - length % width
        for first, last in pairwise(sorted({0, end, *self._edges(span, end)})):
            if last - first == width:
                self.tile.move(span.axis, Piece(builder.integer(first), width // lanes))
                yield
                continue
            with builder.loop(first, last, width) as i:
                self.tile.move(span.axis, Piece(i, width // lanes, within=range(first, last)))
                yield
        if end < length:
            used = [lane < length % lanes for lane in range(lanes)]
            tail = builder.vector(used, BOOL) if any(used) else None
            self.tile.move(
                span.axis, Piece(builder.integer(end), -(-(length - end) // lanes), tail)
            )
            yield

    def _edges(self, span: Span, end: int) -> set[int]:
        """Where to cut the innermost loop, so that most of it needs no tests of its position."""
        if span is not self._tiling.spans[-1] or len(self._stage.nodes) > _MOST_PEELED_NODES:
            return set()
        width = self._tiling.width(span.axis)
        turns = (turning_point(node, span.axis) for node in self._stage.nodes)
        edges = {n * width for t in turns if t is not None for n in (t // width, -(-t // width))}
        inside = {edge for edge in edges if 0 < edge < end}
        return inside if len(inside) <= 2 else set()

    # Bodies.

    def _map(self) -> None:
        for point in self.tile.points(self._outer):
            self._finish(point, self.tile.value(self._stage.value, point))

    def _finish(self, point: Point, result: Value) -> None:
        stage = self._stage
        if stage.finish is not None:
            result = self.tile.finished(stage.finish, result)
        result = result if result.dtype == stage.target.dtype else result.astype(stage.target.dtype)
        if stage.updates and stage.combine:
            result = OPERATIONS[stage.combine](self.tile.load(stage.place, point), result)
        self.tile.store(stage.place, point, result)

    def _run(self) -> None:
        stage, lanes = self._stage, self._tiling.lanes
        points = list(self.tile.points(self._outer))
        carried = [
            self.builder.variable(self.builder.constant(0, stage.value.dtype, lanes))
            for _ in points
        ]

        def step() -> None:
            for point, variable in zip(points, carried):
                self.tile.previous = variable.get()
                variable.set(result := self.tile.value(stage.value, point))
                self._finish(point, result)

        self._loops(self._tiling.inner, step)

    def _reduce(self) -> None:
        stage, tiling, builder = self._stage, self._tiling, self.builder
        assert stage.combine is not None
        combine, dtype = OPERATIONS[stage.combine], stage.value.dtype
        identity = builder.constant(identity_of(stage.combine, dtype), dtype, tiling.lanes)
        points = list(self.tile.points(self._outer))
        parts = [[builder.variable(identity) for _ in range(tiling.ways)] for _ in points]

        def collected() -> list[Value]:
            return [reduce(combine, [part.get() for part in ways]) for ways in parts]

        def step() -> None:
            self._accumulate(points, parts)

        blocked = self._blocked_loop()
        if blocked is None:
            self._loops(tiling.inner, step)
            results = collected()
        else:
            totals = [builder.variable(identity.astype(FLOAT64)) for _ in points]

            def add_block() -> None:
                for total, block_sum in zip(totals, collected()):
                    total.set(total.get() + block_sum.astype(FLOAT64))
                for part in (part for ways in parts for part in ways):
                    part.set(identity)

            self._loops_in_blocks(*blocked, step, add_block)
            results = [total.get() for total in totals]
        if tiling.vector in stage.reduced_axes:
            results = [across_lanes(combine, result) for result in results]
        self.tile.forget()
        if stage.alarm:
            self._raise_alarm_on_nan(stage.alarm, points, results)
        for point, result in zip(points, results):
            self._finish(point, result)

    def _accumulate(self, points: Sequence[Point], parts: Sequence[Sequence[Variable]]) -> None:
        stage, tile, value = self._stage, self.tile, self._stage.value
        for turn, inner in enumerate(tile.points([span.axis for span in self._tiling.inner])):
            mask = tile.mask(inner)
            for outer, ways in zip(points, parts):
                point, part = outer | inner, ways[turn % len(ways)]
                so_far = part.get()
                if stage.sums_products and is_float(value.dtype):
                    a, b = (tile.value(x, point) for x in value.operands)
                    updated = a.fma(b, so_far)
                else:
                    updated = OPERATIONS[stage.combine or ""](so_far, tile.value(value, point))
                part.set(updated if mask is None else mask.select(updated, so_far))

    def _blocked_loop(self) -> tuple[int, int] | None:
        """Which inner loop of a long float sum is cut into blocks, and their length."""
        stage, tiling = self._stage, self._tiling
        if stage.combine != "add" or not is_float(stage.value.dtype):
            return None
        is_matrix_product = stage.sums_products and tiling.vector not in stage.reduced_axes
        room = (_BLOCK_OF_PRODUCTS if is_matrix_product else _BLOCK) * tiling.ways
        for i, span in reversed(list(enumerate(tiling.inner))):
            lanes = tiling.lanes if span.axis is tiling.vector else 1
            steps = math.inf if span.most is None else -(-span.most // lanes)
            if steps > room:
                width = tiling.width(span.axis)
                return i, max(room * lanes // width, 1) * width
            room //= int(steps)
        return None

    def _loops_in_blocks(
        self, cut: int, length: int, step: Callable[[], None], add_block: Callable[[], None]
    ) -> None:
        spans = self._tiling.inner

        def blocks() -> None:
            stop = self.tile.size(spans[cut].stop)
            with self.builder.loop(self.tile.size(spans[cut].start), stop, length) as start:
                end = self.builder.intrinsic("smin", start + length, stop)
                for _ in self._passes(spans[cut], start, end, None):
                    self._loops(spans[cut + 1 :], step)
                add_block()

        self._loops(spans[:cut], blocks)

    def _raise_alarm_on_nan(
        self, alarm: Buffer, points: Sequence[Point], results: Sequence[Value]
    ) -> None:
        """A sum is NaN if a term is. It also is for opposite infinities, which only costs time."""
        masks = [self.tile.mask(point) for point in points]
        total = reduce(Value.__add__, [m.select(y, 0) if m else y for m, y in zip(masks, results)])
        with self.builder.when((total != total).any(), rare=True):
            self.builder.store(self.tile.addresses[alarm], self.builder.constant(True, BOOL))
