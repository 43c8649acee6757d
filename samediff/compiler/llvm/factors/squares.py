"""Operations on blocks of square matrices with padded rows. Their loops are stages."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from samediff.compiler.expressions import Apply, Axis, Buffer
from samediff.compiler.llvm.addressing import size_value
from samediff.compiler.llvm.kernel import Kernel, emit_kernel
from samediff.compiler.llvm.task import emit_task, start_tasks
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.schedule.nest import Setting
from samediff.compiler.schedule.rows import row_span
from samediff.compiler.schedule.search import choose_tiling
from samediff.compiler.steps import Region, Stage, row_pitch
from samediff.graph.dtypes import INT32, DataType
from samediff.graph.sizes import Atom, Dim, Symbol, ceil_divide, nominal

# A product may start at a multiple of this column and end in the padding, which saves it masks.
ALIGNMENT = 4
# The multiply-adds that are worth a thread, whose rows then have to go from core to core.
_TASK_WORK = 1_200_000
_TILE = 96
_QUANTUM = 4
_CODE_PRICE = 2


class Squares:
    """For matrices of the `declared` order, whose value at run time is `order`."""

    def __init__(
        self, dtype: DataType, declared: Dim, order: Value, pool: Value, threads: int
    ) -> None:
        self.builder, self.dtype = order.builder, dtype
        self._pool, self._threads = pool, threads
        self._setting = Setting(self.builder.target, _CODE_PRICE, may_pack=False)
        self._order = Symbol(typical=nominal(declared))
        n = declared if isinstance(declared, int) else self._order.size
        self.n, self._pitch, self.end = (
            size_value(self.builder, size, lambda _: order)
            for size in (n, row_pitch(n), ceil_divide(n, ALIGNMENT) * ALIGNMENT)
        )
        self._buffers = [Buffer(dtype, (n, row_pitch(n))) for _ in range(3)]
        self._rows, self._columns, self._depth = (Symbol(typical=_TILE) for _ in range(3))
        self._product = cache(self._new_product)

    def at(self, matrix: Value, row: Value | int, column: Value | int) -> Value:
        return matrix.offset(self._pitch * row + column, self.dtype.itemsize)

    def clear(self, row: Value, length: Value) -> None:
        zero = self.builder.constant(0, INT32)
        self.builder.call("memset", POINTER, row, zero, length * self.dtype.itemsize)

    def clear_padding(self, matrix: Value) -> None:
        """Stray subnormal numbers there would slow some processors."""
        with self.builder.loop(0, self.n) as row:
            self.clear(self.at(matrix, row, self.n), self._pitch - self.n)

    def load(self, address: Value) -> Value:
        return self.builder.load(address, self.dtype)

    def subtract_product(
        self, blocks: Sequence[Value], sizes: Sequence[Value | int], transposed: bool = False
    ) -> None:
        """c -= a @ b, or a.T @ b, for `blocks` c, a and b of these rows, columns and depth."""
        builder, (region, kernel) = self.builder, self._product(transposed)
        rows, columns, depth = map(builder.integer, sizes)
        values: dict[Atom, Value] = {self._rows: rows, self._columns: columns, self._depth: depth}
        tasks = builder.intrinsic("smin", rows * columns * depth / _TASK_WORK, self._threads)
        values[region.tasks] = tasks = builder.intrinsic("smin", tasks, rows / _QUANTUM)
        values |= {region.first: builder.integer(0), region.last: rows}
        with builder.when(tasks <= 1):
            builder.call(kernel.name, None, *self._arguments(kernel, blocks, values))
        with builder.when(tasks > 1):
            task = emit_task(builder.module, region, self._threads)
            start_tasks(task, self._pool, self._arguments(task, blocks, values), tasks)

    def _new_product(self, transposed: bool) -> tuple[Region, Kernel]:
        rows, columns, depth = (Axis(n.size) for n in (self._rows, self._columns, self._depth))
        (c, a, b), i, j, k = self._buffers, rows.size, columns.size, depth.size
        factor = Apply(self.dtype, "negative", [a.at((k, i) if transposed else (i, k))])
        term = Apply(self.dtype, "multiply", [factor, b.at((k, j))])
        stage = Stage((rows, columns, depth), c.at((i, j)), term, "add", updates=True)
        region = Region(rows.extent, {stage: rows}, _TILE, _QUANTUM)
        span = replace(row_span(region, rows, 1), most=None)
        stage.tiling = choose_tiling(stage, self._setting, span)
        return region, emit_kernel(self.builder.module, stage, inline=False)

    def divide(self, row: Value, divisor: Value, length: Value) -> None:
        """`length` elements from `row` on, by the element at `divisor`."""
        axis, (target, source, _) = Axis(self._columns.size), self._buffers
        place = target.at((0, axis.size))
        quotient = Apply(self.dtype, "divide", [target.at(place.index), source.at((0, 0))])
        stage = Stage((axis,), place, quotient)
        stage.tiling = choose_tiling(stage, self._setting)
        kernel = emit_kernel(self.builder.module, stage, inline=False)
        arguments = self._arguments(kernel, [row, divisor], {self._columns: length})
        self.builder.call(kernel.name, None, *arguments)

    def _arguments(
        self, kernel: Kernel, blocks: Sequence[Value], values: dict[Atom, Value]
    ) -> list[Value]:
        addresses, values = dict(zip(self._buffers, blocks)), values | {self._order: self.n}
        return [*map(addresses.__getitem__, kernel.buffers), *(values[s] for s in kernel.symbols)]
