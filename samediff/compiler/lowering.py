"""From a plan to a program: stages for what fusion stores, and calls, loops and branches."""

from collections.abc import Container, Sequence
from dataclasses import replace
from functools import singledispatchmethod

from samediff.compiler.expressions import Buffer, Storage, loop_over
from samediff.compiler.homes import Homes, new_buffer
from samediff.compiler.staging import Stager
from samediff.compiler.steps import (
    Assert,
    Call,
    Choose,
    Define,
    Factorization,
    Program,
    Repeat,
    RuntimeCall,
    Stage,
    Step,
    row_pitch,
)
from samediff.graph.dtypes import BOOL, is_complex
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Symbol, nominal
from samediff.graph.variable import SDVariable
from samediff.ops.linalg.lapack import SquareKernel
from samediff.ops.primitives.control import Branch, Loop
from samediff.ops.primitives.indexing import Check, Extent, Nonzero
from samediff.ops.primitives.lists import ListOp
from samediff.ops.primitives.movement import Reshape
from samediff.ops.primitives.reduction import Contract, Reduce
from samediff.passes.fuse import Fusion
from samediff.passes.plan import Plan

# Items up to this size gain more from being in registers than from being computed in their stack.
_LARGEST_COPIED_ITEM = 64


def lower(plan: Plan, lowered: Container[str], careful: bool) -> Program:
    """Unless `careful`, matrix products ignore exact zeros, and raise the alarm if that shows."""
    homes, alarm = Homes(Fusion(plan, lowered)), Buffer(BOOL, (), pinned=True)
    inputs = [new_buffer(x, Storage.INPUT) for x in plan.inputs]
    stored = [new_buffer(x, _storage_of(x)) for x in plan.stored]
    outputs = [new_buffer(y, Storage.OUTPUT) for y in plan.outputs]
    homes.buffers.update(zip([*plan.inputs, *plan.stored], [*inputs, *stored]))
    homes.destinations.update(zip(plan.outputs, outputs))
    _reach_through_reshapes(homes)

    stager = Stager(homes, [], None if careful else alarm)
    block = _Block(homes, stager)
    block.lower(plan.ops)
    for y, buffer in zip(plan.outputs, outputs):
        if y not in homes.buffers or homes.buffers[y].memory is not buffer:
            stager.assign(buffer, y)
    targets = [homes.buffers[x] for x in plan.updates]
    write_back = block.replacements(targets, list(plan.updates.values()))
    steps, commit = _split_off_commit(stager.steps, write_back)
    shapes = [y.sizes for y in plan.outputs]
    return Program(steps, commit, write_back, inputs, stored, outputs, shapes, alarm)


def _storage_of(x: SDVariable) -> Storage:
    return Storage.STORED if x.constant_value is None else Storage.CONSTANT


def _reach_through_reshapes(homes: Homes) -> None:
    """A value that is stored only to be returned in another shape goes there directly."""
    fusion = homes.fusion
    for y, output in list(homes.destinations.items()):
        x = y.creator.args[0] if isinstance(y.creator, Reshape) else None
        if x is None or x in homes.destinations or len(fusion.users[x]) > 1:
            continue
        if isinstance(x.creator, Reduce | Contract) and x in fusion.stored:
            homes.destinations[x] = Buffer(output.dtype, x.sizes, pinned=True, base=output)
            homes.buffers[y] = output
            fusion.stored.discard(y)


class _Block:
    """The whole plan, or a body within it. Its steps are those of `stager`."""

    def __init__(self, homes: Homes, stager: Stager) -> None:
        self._homes, self._stager, self._steps = homes, stager, stager.steps

    def lower(self, ops: Sequence[DifferentialFunction]) -> None:
        for op in ops:
            self._lower(op)

    def replacements(self, targets: Sequence[Buffer], values: Sequence[SDVariable]) -> list[Step]:
        """Compute all the values, and return the copies that then put them in their targets."""
        copies: list[Step] = []
        for target, x in zip(targets, values):
            source = self._homes.buffers.get(x)
            if source is target or x.size == 0:
                continue
            if source is None or source.base or source.shape != target.shape or source in targets:
                source = new_buffer(x)
                self._stager.assign(source, x)
            source.pinned = True
            axes, index = loop_over(target.shape)
            copies.append(Stage(axes, target.at(index), source.at(index)))
        return copies

    @singledispatchmethod
    def _lower(self, op: DifferentialFunction) -> None:
        if isinstance(op, Check):
            self._homes.tokens[op] = token = Buffer(BOOL, (), pinned=True)
            self._steps.append(Assert(op, list(map(self._stager.whole, op.args[1:])), [token]))
        if not self._homes.fusion.is_lowered(op):
            self._call(op, RuntimeCall if isinstance(op, ListOp | Nonzero) else Call)
        elif op.output in self._homes.fusion.stored:
            self._stager.store(op)

    @_lower.register
    def _(self, op: SquareKernel) -> None:
        if is_complex(op.args[0].dtype):
            return self._call(op, Call)
        *batch, n, _ = op.args[0].sizes
        matrices = [Buffer(x.dtype, (*batch, n, row_pitch(n)), pinned=True) for x in op.args]
        for buffer, x in zip(matrices, op.args):
            self._stager.assign(buffer, x)
        self._homes.padded[op.outputs[0]] = matrices[-1]
        others = [self._homes.settle(y, pinned=True) for y in op.outputs[1:]]
        self._steps.append(Factorization(op, matrices[:-1], [matrices[-1], *others]))

    def _call(self, op: DifferentialFunction, kind: type[Call]) -> None:
        arguments = list(map(self._stager.whole, op.args))
        results = [self._homes.settle(y, pinned=True) for y in op.outputs]
        self._steps.append(kind(op, arguments, results))

    @_lower.register
    def _(self, op: Extent) -> None:
        ((_, _, symbol),) = op.revealed_sizes()
        self._steps.append(Define(symbol, self._stager.whole(op.args[0])))
        self._homes.buffers[op.output] = new_buffer(op.output)

    @_lower.register
    def _(self, op: Branch) -> None:
        choice = Choose(self._stager.whole(op.args[0]), ([], []))
        results = [self._homes.destination(y, pinned=True) for y in op.outputs]
        for body, side in zip(op.bodies, map(self._stager.within, choice.sides)):
            _Block(self._homes, side).lower(body.ops)
            for buffer, y in zip(results, body.results):
                side.assign(buffer, y)
        self._steps.append(choice)
        self._homes.buffers.update(zip(op.outputs, results))

    @_lower.register
    def _(self, op: Loop) -> None:
        homes, state = self._homes, [new_buffer(x, pinned=True) for x in op.state]
        for buffer, x in zip(state, op.initial):
            self._stager.assign(buffer, x)
        taken = next((symbol for _, _, symbol in op.revealed_sizes()), None)
        stacks = [
            new_buffer(y, Storage.GROWING) if taken else homes.settle(y, pinned=True)
            for y in op.stacks
        ]
        going = state[0] if op.conditional else None
        repeat = Repeat([], Symbol("step"), op.limit, going, taken, stacks)
        self._lower_body(op, repeat, state)
        self._steps.append(repeat)
        homes.buffers.update(zip(op.outputs, [new_buffer(op.output), *state, *stacks]))

    def _lower_body(self, op: Loop, repeat: Repeat, state: Sequence[Buffer]) -> None:
        homes, inside, step = self._homes, self._stager.within(repeat.body), repeat.counter.size
        homes.indices[op.body.parameters[0]] = step
        homes.buffers.update(zip(op.state, state))
        for stack, item in zip(repeat.stacks, op.items):
            if _can_compute_in_stack(item, op, homes.fusion):
                row = new_buffer(item, pinned=True)
                homes.destinations[item] = replace(row, base=stack, origin=step * item.size)

        def stack_items(of_state: bool) -> None:
            for stack, item in zip(repeat.stacks, op.items):
                is_there = item in homes.buffers and homes.buffers[item].base is stack
                if (item.creator is None) == of_state and not is_there:
                    inside.assign(stack, item, lambda index: (step, *index))

        stack_items(of_state=True)  # First, so that the state can then change in place.
        body = _Block(homes, inside)
        body.lower(op.body.ops)
        stack_items(of_state=False)
        repeat.write_back = body.replacements(state, op.next_state)


def _can_compute_in_stack(item: SDVariable, loop: Loop, fusion: Fusion) -> bool:
    """Whether it is large, and only stages of the body touch it."""
    is_own = item in fusion.stored and item.scope is loop.body.scope
    if not is_own or item in set(loop.next_state) or is_complex(item.dtype):
        return False
    ops = [item.creator, *(user for user in fusion.users[item] if user is not loop)]
    is_staged = all(
        op and fusion.is_lowered(op) and not isinstance(op, Reshape | Check) for op in ops
    )
    return is_staged and nominal(item.size) > _LARGEST_COPIED_ITEM


def _split_off_commit(
    steps: Sequence[Step], write_back: Sequence[Step]
) -> tuple[list[Step], list[Step]]:
    """The elementwise stages that only lead to updates wait until nothing can fail any more."""
    for_updates = {buffer for copy in write_back for buffer in copy.reads}
    needed_earlier: set[Buffer] = set()
    earlier: list[Step] = []
    commit: list[Step] = []

    def can_wait(buffer: Buffer) -> bool:
        is_temporary = buffer.storage is Storage.TEMPORARY
        return is_temporary and buffer in for_updates and buffer not in needed_earlier

    for step in reversed(steps):
        is_map = isinstance(step, Stage) and not step.combine
        if is_map and all(map(can_wait, step.writes)):
            commit.append(step)
            for_updates.update(step.reads)
        else:
            earlier.append(step)
            needed_earlier.update(step.reads, step.writes)
    return earlier[::-1], commit[::-1]
