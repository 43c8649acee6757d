"""One stage as one LLVM function: its accumulators and its stores."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce

from samediff.compiler.expressions import Buffer
from samediff.compiler.fingerprint import fingerprint
from samediff.compiler.llvm.addressing import across_lanes
from samediff.compiler.llvm.bounds import CheckedBuilder
from samediff.compiler.llvm.builder import Builder, Variable
from samediff.compiler.llvm.loops import Loops, Terms
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.operations import OPERATIONS
from samediff.compiler.llvm.tile import Piece, Point, Tile
from samediff.compiler.llvm.values import POINTER, Value, is_float
from samediff.compiler.schedule.blocks import Blocks, blocks_of
from samediff.compiler.schedule.packing import next_panel
from samediff.compiler.steps import Stage, symbols_of
from samediff.graph.dtypes import BOOL, FLOAT64, INT32, INT64
from samediff.graph.sizes import Atom
from samediff.ops.primitives.reduction import identity_of

# The counters that a profiled program adds its stages' times to.
CLOCKS = "samediff_clocks"


@dataclass(frozen=True)
class Kernel:
    """A function that takes the addresses of `buffers`, then the values of `symbols`."""

    name: str
    buffers: Sequence[Buffer]
    symbols: Sequence[Atom]


def emit_kernel(module: Module, stage: Stage, inline: bool) -> Kernel:
    buffers = list(dict.fromkeys([*stage.writes, *stage.reads, *filter(None, [stage.alarm])]))
    symbols = symbols_of(stage)
    key = inline, fingerprint(stage, buffers, symbols)
    if key not in module.kernels:
        builder = (CheckedBuilder if stage.bounds else Builder)(module)
        KernelEmitter(builder, stage, buffers, symbols)
        module.kernels[key] = module.define(builder, inline=inline)
    return Kernel(module.kernels[key], buffers, symbols)


@contextmanager
def timed(builder: Builder, clock: int | None) -> Iterator[None]:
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
    def __init__(
        self, builder: Builder, stage: Stage, buffers: Sequence[Buffer], symbols: Sequence[Atom]
    ) -> None:
        assert stage.tiling is not None
        self.builder, self._stage, self._tiling = builder, stage, stage.tiling
        self.tile = Tile(builder, stage, stage.tiling)
        self._loops = Loops(builder, self.tile, stage, stage.tiling)
        for buffer in buffers:
            self.tile.addresses[buffer] = builder.add_parameter(POINTER, "noalias")
        for symbol in symbols:
            self.tile.symbols[symbol] = builder.add_parameter(INT64)
        if isinstance(builder, CheckedBuilder):
            for buffer, nbytes in stage.bounds.items():
                builder.bound(self.tile.addresses[buffer], self.tile.size(nbytes))
        self._blocks = blocks_of(stage, self._tiling)
        self._outer = [span.axis for span in self._tiling.outer]
        body = self._reduce if stage.reduced_axes else self._run if stage.running else self._map
        # Within a block of a product's terms: the loops over them, and whether an earlier one ran.
        self._terms: Terms = partial(self._loops.over, self._tiling.inner)
        self._follows_block: Value | None = None
        with timed(builder, stage.clock):
            if self._blocks and self._blocks.in_target:
                self._product_by_blocks(self._blocks)
            else:
                self._loops.over(self._tiling.outer, body)

    def _map(self) -> None:
        points = list(self.tile.points(self._outer))
        for point in points:
            self._store_at(point)
        if self._stage.alarm:
            results = [self.tile.value(self._stage.value, point) for point in points]
            self._raise_alarm_on_nan(self._stage.alarm, points, results)

    def _store_at(self, point: Point) -> None:
        """All is read before anything is written, since a stage may be working in place."""
        mappings = [stage for stage in self._stage.with_riders if not stage.reduced_axes]
        for stage, result in [(s, self.tile.value(s.value, point)) for s in mappings]:
            self._finish(stage, point, result)

    def _finish(self, stage: Stage, point: Point, result: Value) -> None:
        if stage.finish is not None:
            result = self.tile.finished(stage.finish, result, point)
        result = result if result.dtype == stage.target.dtype else result.astype(stage.target.dtype)
        if stage.updates and stage.combine:
            result = OPERATIONS[stage.combine](self.tile.load(stage.place, point), result)
        elif self._follows_block is not None:
            result += self.tile.load(stage.place, point, self._follows_block)
        adds = stage.updates or self._follows_block is not None
        self.tile.store(stage.place, point, result, adds)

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
                self._finish(stage, point, result)

        self._loops.over(self._tiling.inner, step)

    def _reduce(self) -> None:
        stage, tiling, builder = self._stage, self._tiling, self.builder
        assert stage.combine is not None
        combine, dtype = OPERATIONS[stage.combine], stage.value.dtype
        identity = builder.constant(identity_of(stage.combine, dtype), dtype, tiling.lanes)
        # The operands along the last axis stay in registers, so it must be the tile's short side.
        order = sorted(self._outer, key=lambda axis: -self.tile.pieces[axis].count)
        points = list(self.tile.points(order))
        cells = [(s, point) for point in points for s in stage.with_riders if s.reduced_axes]
        parts = [[builder.variable(identity) for _ in range(tiling.ways)] for _ in cells]

        def collected() -> list[Value]:
            return [reduce(combine, [part.get() for part in ways]) for ways in parts]

        def step() -> None:
            self._accumulate(cells, parts)
            for load in stage.loads:
                if (ahead := next_panel(load, tiling)) is not None:
                    builder.prefetch(
                        self.tile.addresses[load.buffer].offset(self.tile.size(ahead), 1)
                    )

        if self._blocks is None or self._blocks.in_target:
            self._terms(step)
            results = collected()
        else:
            totals = [builder.variable(identity.astype(FLOAT64)) for _ in cells]

            def block(_: Value, terms: Terms) -> None:
                terms(step)
                for total, block_sum in zip(totals, collected()):
                    total.set(total.get() + block_sum.astype(FLOAT64))
                for part in (part for ways in parts for part in ways):
                    part.set(identity)

            self._loops.in_blocks(self._blocks, block)
            results = [total.get() for total in totals]
        if tiling.vector in stage.reduced_axes:
            results = [across_lanes(combine, result) for result in results]
        self.tile.forget()
        if stage.alarm:
            self._raise_alarm_on_nan(stage.alarm, points, results)
        for (reduction, point), result in zip(cells, results):
            self._finish(reduction, point, self._with_terms_from_tile(point, result))

    def _with_terms_from_tile(self, point: Point, total: Value) -> Value:
        """The loop over a triangle's terms ends at the tile, whose own results are the rest."""
        if self._stage.triangle is None:
            return total
        row, column = self._stage.triangle
        self.tile.move(column, Piece(self.tile.pieces[row].start))
        for earlier in range(point[row]):
            a, b = (
                self.tile.value(x, point | {column: earlier}) for x in self._stage.value.operands
            )
            total = a.fma(b, total)
        return total

    def _accumulate(
        self, cells: Sequence[tuple[Stage, Point]], parts: Sequence[Sequence[Variable]]
    ) -> None:
        tile = self.tile
        for turn, inner in enumerate(tile.points([span.axis for span in self._tiling.inner])):
            mask = tile.mask(inner)
            for (stage, outer), ways in zip(cells, parts):
                point, part, value = outer | inner, ways[turn % len(ways)], stage.value
                so_far = part.get()
                if stage.sums_products and is_float(value.dtype):
                    a, b = (tile.value(x, point) for x in value.operands)
                    updated = a.fma(b, so_far)
                else:
                    updated = OPERATIONS[stage.combine or ""](so_far, tile.value(value, point))
                part.set(updated if mask is None else mask.select(updated, so_far))
                if stage is self._stage:
                    self._store_at(point)

    def _product_by_blocks(self, blocks: Blocks) -> None:
        def block(is_not_first: Value, terms: Terms) -> None:
            self._follows_block, self._terms = is_not_first, terms
            self._loops.over(self._tiling.outer, self._reduce)

        self._loops.in_blocks(blocks, block)

    def _raise_alarm_on_nan(
        self, alarm: Buffer, points: Sequence[Point], results: Sequence[Value]
    ) -> None:
        """A sum is NaN if a term is. It also is for opposite infinities, which only costs time."""
        masks = [self.tile.mask(point) for point in points]
        total = reduce(Value.__add__, [m.select(y, 0) if m else y for m, y in zip(masks, results)])
        with self.builder.when((total != total).any()):
            self.builder.store(self.tile.addresses[alarm], self.builder.constant(True, BOOL))
