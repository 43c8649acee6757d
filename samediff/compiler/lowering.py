"""From a plan to a list of steps: a stage for each value that fusion stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, singledispatchmethod

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Buffer,
    Constant,
    Expr,
    Position,
    Previous,
    Storage,
    loop_over,
)
from samediff.compiler.inlining import Homes, Inliner, split_index, stored_shape, window_place
from samediff.compiler.steps import (
    Assert,
    Call,
    Choose,
    Define,
    Program,
    Repeat,
    RuntimeCall,
    Stage,
    Step,
)
from samediff.graph.dtypes import BOOL, is_complex, kind, real_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.shapes import replace_axis
from samediff.graph.sizes import Dim, Shape, Symbol, nominal, product
from samediff.graph.variable import SDVariable
from samediff.ops.linalg.lapack import Substitution
from samediff.ops.primitives.control import Branch, Loop
from samediff.ops.primitives.indexing import Check, Extent, Nonzero, Scatter
from samediff.ops.primitives.lists import ListOp
from samediff.ops.primitives.movement import Concat, OverlapAdd, Reshape
from samediff.ops.primitives.reduction import Contract, Recurrence, Reduce, RunningSum, identity_of
from samediff.passes.fuse import Fusion, reshape_groups
from samediff.passes.plan import Plan

Place = Callable[[Shape], Sequence[Dim]]

_EXACT_PRODUCTS = {(True, False): "chain_product", (True, True): "mutual_product"}


def lower(plan: Plan, careful: bool) -> Program:
    """Unless `careful`, matrix products ignore exact zeros, and raise the alarm if that shows."""
    return Lowering(plan, careful).program


def new_buffer(x: SDVariable, storage: Storage = Storage.TEMPORARY, pinned: bool = False) -> Buffer:
    return Buffer(real_dtype(x.dtype), stored_shape(x), storage, pinned)


class Lowering:
    def __init__(self, plan: Plan, careful: bool) -> None:
        self._homes = Homes(Fusion(plan))
        self._buffers = self._homes.buffers
        self._alarm = Buffer(BOOL, (), pinned=True)
        self._careful = careful
        self._steps: list[Step] = []
        inputs = [new_buffer(x, Storage.INPUT) for x in plan.inputs]
        stored = [
            new_buffer(x, Storage.STORED if x.constant_value is None else Storage.CONSTANT)
            for x in plan.stored
        ]
        self._buffers.update(zip([*plan.inputs, *plan.stored], [*inputs, *stored]))
        outputs = [new_buffer(y, Storage.OUTPUT) for y in plan.outputs]
        # An output that an op stores is written straight to the array that is returned.
        self._destinations = dict(zip(plan.outputs, outputs))
        self._reach_through_reshapes()
        self._lower_ops(plan.ops)
        for y, buffer in zip(plan.outputs, outputs):
            if y not in self._buffers or self._buffers[y].memory is not buffer:
                self._assign(buffer, y)
        targets = [self._buffers[x] for x in plan.updates]
        write_back = self._assign_all(targets, list(plan.updates.values()))
        steps, commit = _split_off_commit(self._steps, write_back)
        shapes = [y.sizes for y in plan.outputs]
        self.program = Program(
            steps, commit, write_back, inputs, stored, outputs, shapes, self._alarm
        )

    def _reach_through_reshapes(self) -> None:
        """A value that is stored only to be returned in another shape goes there directly."""
        fusion = self._homes.fusion
        for y, output in list(self._destinations.items()):
            x = y.creator.args[0] if isinstance(y.creator, Reshape) else None
            if x is None or x in self._destinations or len(fusion.users[x]) > 1:
                continue
            if isinstance(x.creator, Reduce | Contract) and x in fusion.stored:
                self._destinations[x] = Buffer(output.dtype, x.sizes, pinned=True, base=output)
                self._buffers[y] = output
                fusion.stored.discard(y)

    def _lower_ops(self, ops: Sequence[DifferentialFunction]) -> None:
        fusion = self._homes.fusion
        for op in ops:
            if isinstance(op, Check):
                self._homes.tokens[op] = token = Buffer(BOOL, (), pinned=True)
                self._steps.append(Assert(op, list(map(self._whole, op.args[1:])), [token]))
            if isinstance(op, Loop | Branch | Extent) or fusion.is_lowered(op):
                if any(y in fusion.stored for y in op.outputs):
                    self._store(op)
            else:
                arguments = list(map(self._whole, op.args))
                results = [self._home(y, pinned=True) for y in op.outputs]
                self._steps.append(
                    (RuntimeCall if isinstance(op, ListOp | Nonzero) else Call)(
                        op, arguments, results
                    )
                )

    def _home(self, y: SDVariable, pinned: bool = False) -> Buffer:
        self._buffers[y] = self._destinations.get(y) or new_buffer(y, pinned=pinned)
        return self._buffers[y]

    def _whole(self, x: SDVariable) -> Buffer:
        """A buffer that holds all of `x` in C order."""
        buffer = self._buffers.get(x)
        if buffer is None:
            buffer = new_buffer(x)
            self._assign(buffer, x)
        buffer.pinned = True
        return buffer

    def _add(self, stage: Stage, inliner: Inliner) -> None:
        stage.ops = list(inliner.ops)
        if all(axis.extent != 0 for axis in stage.axes):
            self._steps.append(stage)

    def _assign(self, target: Buffer, x: SDVariable, place: Place = tuple) -> None:
        """target[place(index)] = x[index]"""
        for part in [(0,), (1,)] if is_complex(x.dtype) else [()]:
            (axes, index), inliner = loop_over(x.sizes), Inliner(self._homes)
            value = inliner.value(x, (*index, *part))
            self._add(Stage(axes, target.at(place((*index, *part))), value), inliner)

    def _assign_all(self, targets: Sequence[Buffer], values: Sequence[SDVariable]) -> list[Step]:
        """Compute all the values, and return the copies that then put them in their targets."""
        copies: list[Step] = []
        for target, x in zip(targets, values):
            source = self._buffers.get(x)
            if source is target or x.size == 0:
                continue
            if source is None or source.base or source.shape != target.shape or source in targets:
                source = new_buffer(x)
                self._assign(source, x)
            source.pinned = True
            axes, index = loop_over(target.shape)
            copies.append(Stage(axes, target.at(index), source.at(index)))
        return copies

    def _fill(self, target: Buffer, number: object) -> None:
        axes, index = loop_over(target.shape)
        self._add(
            Stage(axes, target.at(index), Constant(target.dtype, number)), Inliner(self._homes)
        )

    def _reduce(
        self, op: DifferentialFunction, stage: Stage, inliner: Inliner, combine: str = "add"
    ) -> None:
        inliner.ops[op] = None
        stage.combine = combine
        if any(axis.extent == 0 for axis in stage.axes):
            self._fill(stage.target, identity_of(combine, stage.target.dtype))
        self._add(stage, inliner)

    @singledispatchmethod
    def _store(self, op: DifferentialFunction) -> None:
        """Add the steps that compute the outputs of `op` into buffers."""
        target = self._destinations.get(op.output) or new_buffer(op.output)
        self._assign(target, op.output)
        self._buffers[op.output] = target

    @_store.register
    def _(self, op: Reshape) -> None:
        """Axes merge by being stored together. Reading then only splits them."""
        (x,), old, new = op.args, stored_shape(op.args[0]), stored_shape(op.output)
        source = self._buffers.get(x)
        if source is not None and source.pinned:
            self._buffers[op.output] = Buffer(source.dtype, new, pinned=True, base=source.memory)
            return
        groups = reshape_groups(old, new)
        merged = tuple(product(old[axis] for axis in run) for run, _ in groups)
        if all(len(run) == 1 for _, run in groups):
            target = self._destinations.get(op.output) or Buffer(real_dtype(x.dtype), new)
        else:
            target = Buffer(real_dtype(x.dtype), merged)
        self._assign(target, x, lambda index: split_index(index, old, target.shape))
        self._buffers[op.output] = target

    @_store.register
    def _(self, op: Concat) -> None:
        target = self._home(op.output)
        for x, start in zip(op.args, op.offsets()):
            self._assign(target, x, partial(_shifted, axis=op.axis, by=start))

    @_store.register
    def _(self, op: Reduce) -> None:
        (axes, index), inliner = loop_over(op.args[0].sizes), Inliner(self._homes)
        place = self._home(op.output).at([0 if i in op.axes else n for i, n in enumerate(index)])
        self._reduce(
            op, Stage(axes, place, inliner.value(op.args[0], index)), inliner, op.combine.__name__
        )

    @_store.register
    def _(self, op: Contract) -> None:
        sizes, inliner = op.label_sizes([x.sizes for x in op.args]), Inliner(self._homes)
        labels = [*op.result, *(label for label in sizes if label not in op.result)]
        axes, index = loop_over([sizes[label] for label in labels])
        at = dict(zip(labels, index))
        factors = [
            inliner.value(x, [at[n] for n in own]) for x, own in zip(op.args, (op.left, op.right))
        ]
        dtype, summed = op.output.dtype, any(at[label] != 0 for label in labels[len(op.result) :])
        exact = any(op.exact) and kind(dtype) == "f"
        shortcut = exact and summed and not self._careful
        if exact and not shortcut:
            ordered = factors if op.exact[0] else factors[::-1]
            value = Apply(dtype, "mutual_product" if all(op.exact) else "chain_product", ordered)
        else:
            value = Apply(dtype, "multiply", factors)
        stage = Stage(axes, self._home(op.output).at(index[: len(op.result)]), value)
        stage.alarm = self._alarm if shortcut else None
        self._reduce(op, stage, inliner)

    @_store.register(RunningSum)
    @_store.register(Recurrence)
    def _(self, op: RunningSum | Recurrence) -> None:
        (axes, index), inliner = loop_over(op.output.sizes), Inliner(self._homes)
        dtype, along = op.output.dtype, index[op.axis]
        *factor, term = (inliner.value(x, index) for x in op.args)
        carried: Expr = Previous(dtype, index)
        if isinstance(op, Recurrence):
            carried = Apply(
                dtype, "chain_product" if op.exact_zeros else "multiply", [carried, *factor]
            )
        value: Expr = Apply(dtype, "add", [carried, term])
        if factor:
            value = Apply(dtype, "where", [Position(BOOL, along - 1), term, value])
        running = next((axis for axis in axes if axis.size == along), None)
        inliner.ops[op] = None
        self._add(
            Stage(
                axes, self._home(op.output).at(index), value if running else term, running=running
            ),
            inliner,
        )

    @_store.register
    def _(self, op: Substitution) -> None:
        """x[i] = (b[i] - the sum of a[i, j] * x[j] over j < i) / a[i, i]"""
        (a, b), target, inliner = op.args, self._home(op.output), Inliner(self._homes)
        (axes, (*batch, i, k)), n = loop_over(op.output.sizes), a.sizes[-1]
        row, column = next(axis for axis in axes if axis.size == i), Axis(n)
        j: Dim = column.size
        if op.lower == op.adjoint:
            i, j = n - 1 - i, n - 1 - j
        dtype, place = target.dtype, (*batch, i, k)
        coefficient = inliner.operand(a, (*batch, j, i) if op.adjoint else (*batch, i, j))
        term = Apply(dtype, "multiply", [coefficient, target.at((*batch, j, k))])
        rest = Apply(dtype, "subtract", [inliner.operand(b, place), Previous(dtype, place)])
        if not op.unit_diagonal:
            rest = Apply(dtype, "divide", [rest, inliner.operand(a, (*batch, i, i))])
        stage = Stage((*axes, column), target.at(place), term, finish=rest, triangle=(row, column))
        self._reduce(op, stage, inliner)

    @_store.register
    def _(self, op: Scatter) -> None:
        x, updates, *indices = op.args
        target = self._destinations.get(op.output) or new_buffer(op.output)
        self._assign(target, x)
        (axes, index), inliner = loop_over(updates.sizes), Inliner(self._homes)
        place = target.at(inliner.indexed_place(x, indices, index))
        combine = None if op.mode == "set" else op.mode
        inliner.ops[op] = None
        self._add(Stage(axes, place, inliner.value(updates, index), combine, updates=True), inliner)
        self._buffers[op.output] = target

    @_store.register
    def _(self, op: OverlapAdd) -> None:
        (windows,), target = op.args, self._home(op.output)
        (axes, index), inliner = loop_over(windows.sizes), Inliner(self._homes)
        stage = Stage(axes, target.at(window_place(op, index)), inliner.value(windows, index))
        inliner.ops[op] = None
        # Windows that cover each element exactly once need no sum.
        spans = zip(op.axes, op.steps, op.dilations, windows.sizes[len(op.shape) :])
        if not all(
            dilation == 1 and size == step and windows.sizes[axis] * step == op.shape[axis]
            for axis, step, dilation, size in spans
        ):
            self._fill(target, 0)
            stage.combine, stage.updates = "add", True
        self._add(stage, inliner)

    @_store.register
    def _(self, op: Extent) -> None:
        ((_, _, symbol),) = op.revealed_sizes()
        self._steps.append(Define(symbol, self._whole(op.args[0])))
        self._buffers[op.output] = new_buffer(op.output)

    @_store.register
    def _(self, op: Loop) -> None:
        state = [new_buffer(x, pinned=True) for x in op.state]
        for buffer, x in zip(state, op.initial):
            self._assign(buffer, x)
        taken = next((symbol for _, _, symbol in op.revealed_sizes()), None)
        stacks = [
            new_buffer(y, Storage.GROWING) if taken else self._home(y, True) for y in op.stacks
        ]
        counter = Symbol("step")
        self._homes.indices[op.body.parameters[0]] = counter.size
        self._buffers.update(zip(op.state, state))
        repeat = Repeat([], counter, op.limit, state[0] if op.conditional else None, taken, stacks)

        def stack(of_state: bool) -> None:
            for buffer, item in zip(stacks, op.items):
                if (item.creator is None) == of_state and self._buffers.get(
                    item, buffer
                ).base is not buffer:
                    self._assign(buffer, item, lambda index: (counter.size, *index))

        for buffer, item in zip(stacks, op.items):
            if self._can_compute_in_stack(item, op):
                row = replace(
                    new_buffer(item), pinned=True, base=buffer, origin=counter.size * item.size
                )
                self._destinations[item] = row
        outer, self._steps = self._steps, repeat.body
        stack(of_state=True)  # First, so that the state can then change in place.
        self._lower_ops(op.body.ops)
        stack(of_state=False)
        repeat.write_back = self._assign_all(state, op.next_state)
        self._steps = outer
        self._steps.append(repeat)
        self._buffers.update(zip(op.outputs, [new_buffer(op.output), *state, *stacks]))

    def _can_compute_in_stack(self, item: SDVariable, loop: Loop) -> bool:
        """Whether only stages touch it, and it is too large to gain from being in registers."""
        fusion = self._homes.fusion
        if (
            item not in fusion.stored
            or item.scope is not loop.body.scope
            or item in set(loop.next_state)
        ):
            return False
        ops = [item.creator, *(user for user in fusion.users[item] if user is not loop)]
        staged = all(
            op and fusion.is_lowered(op) and not isinstance(op, Reshape | Check) for op in ops
        )
        return staged and not is_complex(item.dtype) and nominal(item.size) > 64

    @_store.register
    def _(self, op: Branch) -> None:
        choice = Choose(self._whole(op.args[0]), ([], []))
        results = [self._destinations.get(y) or new_buffer(y, pinned=True) for y in op.outputs]
        outer = self._steps
        for body, self._steps in zip(op.bodies, choice.sides):
            self._lower_ops(body.ops)
            for buffer, y in zip(results, body.results):
                self._assign(buffer, y)
        self._steps = outer
        self._steps.append(choice)
        self._buffers.update(zip(op.outputs, results))


def _shifted(index: Shape, axis: int, by: Dim) -> Shape:
    return replace_axis(index, axis, index[axis] + by)


def _split_off_commit(
    steps: Sequence[Step], write_back: Sequence[Step]
) -> tuple[list[Step], list[Step]]:
    """The elementwise stages that only lead to updates wait until nothing can fail any more."""
    for_updates = {buffer for copy in write_back for buffer in copy.reads}
    needed_earlier: set[Buffer] = set()
    earlier: list[Step] = []
    commit: list[Step] = []
    for step in reversed(steps):
        is_map = isinstance(step, Stage) and not step.combine
        if is_map and all(
            b in for_updates and b not in needed_earlier and b.storage is Storage.TEMPORARY
            for b in step.writes
        ):
            commit.append(step)
            for_updates.update(step.reads)
        else:
            earlier.append(step)
            needed_earlier.update(step.reads, step.writes)
    return earlier[::-1], commit[::-1]
