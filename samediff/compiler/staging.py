"""The stages that compute a stored value, for each primitive that has a lowering."""

from collections.abc import Callable, Sequence
from functools import partial, singledispatchmethod

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Buffer,
    Constant,
    Expr,
    Position,
    Previous,
    loop_over,
)
from samediff.compiler.homes import Homes, new_buffer, stored_shape
from samediff.compiler.inlining import Inliner, split_index, window_place
from samediff.compiler.steps import Stage, Step
from samediff.graph.dtypes import BOOL, is_complex, kind, real_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.shapes import replace_axis
from samediff.graph.sizes import Dim, Shape, product
from samediff.graph.variable import SDVariable
from samediff.ops.linalg.lapack import Substitution
from samediff.ops.primitives.indexing import Scatter
from samediff.ops.primitives.movement import Concat, OverlapAdd, Reshape
from samediff.ops.primitives.reduction import Contract, Recurrence, Reduce, RunningSum, identity_of
from samediff.passes.fuse import reshape_groups

Place = Callable[[Shape], Sequence[Dim]]


class Stager:
    """Adds stages to `steps`. With an `alarm`, products ignore exact zeros and ring it on NaN."""

    def __init__(self, homes: Homes, steps: list[Step], alarm: Buffer | None) -> None:
        self.steps, self._homes, self._alarm = steps, homes, alarm

    def within(self, steps: list[Step]) -> Stager:
        return Stager(self._homes, steps, self._alarm)

    def assign(self, target: Buffer, x: SDVariable, place: Place = tuple) -> None:
        """target[place(index)] = x[index]"""
        for part in [(0,), (1,)] if is_complex(x.dtype) else [()]:
            (axes, index), inliner = loop_over(x.sizes), Inliner(self._homes)
            value = inliner.value(x, (*index, *part))
            self._add(Stage(axes, target.at(place((*index, *part))), value), inliner)

    def whole(self, x: SDVariable) -> Buffer:
        """A buffer that holds all of `x` in C order."""
        buffer = self._homes.buffers.get(x)
        if buffer is None:
            buffer = new_buffer(x)
            self.assign(buffer, x)
        buffer.pinned = True
        return buffer

    def _add(self, stage: Stage, inliner: Inliner, *own: DifferentialFunction) -> None:
        stage.ops = [*inliner.ops, *own]
        if all(axis.extent != 0 for axis in stage.axes):
            self.steps.append(stage)

    def _add_reduction(self, stage: Stage, inliner: Inliner, op: DifferentialFunction) -> None:
        assert stage.combine is not None
        if any(axis.extent == 0 for axis in stage.axes):
            self._fill(stage.target, identity_of(stage.combine, stage.target.dtype))
        self._add(stage, inliner, op)

    def _fill(self, target: Buffer, number: object) -> None:
        axes, index = loop_over(target.shape)
        stage = Stage(axes, target.at(index), Constant(target.dtype, number))
        self._add(stage, Inliner(self._homes))

    @singledispatchmethod
    def store(self, op: DifferentialFunction) -> None:
        """Add the stages that compute the output of `op` into a buffer."""
        target = self._homes.destination(op.output)
        self.assign(target, op.output)
        self._homes.buffers[op.output] = target

    @store.register
    def _(self, op: Reshape) -> None:
        """Axes merge by being stored together. Reading then only splits them."""
        (x,), old, new = op.args, stored_shape(op.args[0]), stored_shape(op.output)
        source, groups = self._homes.buffers.get(x), reshape_groups(old, new)
        if source is not None and source.pinned:
            target = Buffer(source.dtype, new, pinned=True, base=source.memory)
        else:
            merged = tuple(product(old[axis] for axis in run) for run, _ in groups)
            only_splits = all(len(run) == 1 for _, run in groups)
            target = (
                self._homes.destination(op.output)
                if only_splits
                else Buffer(real_dtype(x.dtype), merged)
            )
            self.assign(target, x, partial(split_index, shape=old, coarse=target.shape))
        self._homes.buffers[op.output] = target

    @store.register
    def _(self, op: Concat) -> None:
        target = self._homes.settle(op.output)
        for x, start in zip(op.args, op.offsets()):
            self.assign(target, x, partial(_shifted, axis=op.axis, by=start))

    @store.register
    def _(self, op: Reduce) -> None:
        (axes, index), inliner = loop_over(op.args[0].sizes), Inliner(self._homes)
        kept = [0 if axis in op.axes else i for axis, i in enumerate(index)]
        place, term = self._homes.settle(op.output).at(kept), inliner.value(op.args[0], index)
        self._add_reduction(Stage(axes, place, term, op.combine.__name__), inliner, op)

    @store.register
    def _(self, op: Contract) -> None:
        sizes, inliner = op.label_sizes([x.sizes for x in op.args]), Inliner(self._homes)
        summed = [label for label in sizes if label not in op.result]
        axes, index = loop_over([sizes[label] for label in (*op.result, *summed)])
        at, dtype = dict(zip([*op.result, *summed], index)), op.output.dtype
        left = inliner.value(op.args[0], [at[label] for label in op.left])
        right = inliner.value(op.args[1], [at[label] for label in op.right])
        is_exact = any(op.exact) and kind(dtype) == "f"
        alarm = self._alarm if is_exact and any(sizes[label] != 1 for label in summed) else None
        if alarm or not is_exact:
            term = Apply(dtype, "multiply", [left, right])
        elif all(op.exact):
            term = Apply(dtype, "mutual_product", [left, right])
        else:
            term = Apply(dtype, "chain_product", [left, right] if op.exact[0] else [right, left])
        place = self._homes.settle(op.output).at(index[: len(op.result)])
        self._add_reduction(Stage(axes, place, term, "add", alarm=alarm), inliner, op)

    @store.register(RunningSum)
    @store.register(Recurrence)
    def _(self, op: RunningSum | Recurrence) -> None:
        (axes, index), inliner = loop_over(op.output.sizes), Inliner(self._homes)
        dtype, along = op.output.dtype, index[op.axis]
        *factor, term = (inliner.value(x, index) for x in op.args)
        value: Expr = Apply(dtype, "add", [Previous(dtype, index), term])
        if isinstance(op, Recurrence):
            multiply = "chain_product" if op.exact_zeros else "multiply"
            carried = Apply(dtype, multiply, [Previous(dtype, index), *factor])
            is_first = Position(BOOL, along - 1)
            value = Apply(dtype, "where", [is_first, term, Apply(dtype, "add", [carried, term])])
        running = next((axis for axis in axes if axis.size == along), None)
        place = self._homes.settle(op.output).at(index)
        self._add(Stage(axes, place, value if running else term, running=running), inliner, op)

    @store.register
    def _(self, op: Substitution) -> None:
        """x[i] = (b[i] - the sum of a[i, j] * x[j] over j < i) / a[i, i]"""
        (a, b), x, inliner = op.args, self._homes.settle(op.output), Inliner(self._homes)
        (axes, (*batch, i, k)), n = loop_over(op.output.sizes), a.sizes[-1]
        row, column = next(axis for axis in axes if axis.size == i), Axis(n)
        j: Dim = column.size
        if op.lower == op.adjoint:  # An upper triangle is a lower one, counted from the end.
            i, j = n - 1 - i, n - 1 - j
        here = (*batch, i, k)
        coefficient = inliner.operand(a, (*batch, j, i) if op.adjoint else (*batch, i, j))
        term = Apply(x.dtype, "multiply", [coefficient, x.at((*batch, j, k))])
        rest = Apply(x.dtype, "subtract", [inliner.operand(b, here), Previous(x.dtype, here)])
        if not op.unit_diagonal:
            rest = Apply(x.dtype, "divide", [rest, inliner.operand(a, (*batch, i, i))])
        stage = Stage((*axes, column), x.at(here), term, "add", finish=rest, triangle=(row, column))
        self._add(stage, inliner, op)

    @store.register
    def _(self, op: Scatter) -> None:
        x, updates, *indices = op.args
        target = self._homes.settle(op.output)
        if not self._homes.fusion.is_read_only_where_set(op):
            self.assign(target, x)
        (axes, index), inliner = loop_over(updates.sizes), Inliner(self._homes)
        place = target.at(inliner.indexed_place(x, indices, index))
        value, combine = inliner.value(updates, index), None if op.mode == "set" else op.mode
        self._add(Stage(axes, place, value, combine, updates=True), inliner, op)

    @store.register
    def _(self, op: OverlapAdd) -> None:
        (windows,), target = op.args, self._homes.settle(op.output)
        (axes, index), inliner = loop_over(windows.sizes), Inliner(self._homes)
        stage = Stage(axes, target.at(window_place(op, index)), inliner.value(windows, index))
        if not _covers_each_element_once(op):
            self._fill(target, 0)
            stage.combine, stage.updates = "add", True
        self._add(stage, inliner, op)


def _shifted(index: Shape, axis: int, by: Dim) -> Shape:
    return replace_axis(index, axis, index[axis] + by)


def _covers_each_element_once(op: OverlapAdd) -> bool:
    sizes = op.args[0].sizes
    spans = zip(op.axes, op.steps, op.dilations, sizes[len(op.shape) :])
    return all(
        dilation == 1 and width == step and sizes[axis] * step == op.shape[axis]
        for axis, step, dilation, width in spans
    )
