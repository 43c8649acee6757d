"""Running a body on a whole batch at once, by giving its primitives one more leading axis."""

from collections.abc import Sequence
from functools import singledispatch

from samediff.autodiff.cotangents import conformed
from samediff.graph.composite import CustomGradient
from samediff.graph.function import DifferentialFunction, Gradients
from samediff.graph.replay import Alias, Body, Replayer
from samediff.graph.scope import current_scope
from samediff.graph.shapes import broadcast_shapes, padded_shape
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops.base.indexing import positions
from samediff.ops.base.shaping import swapaxes
from samediff.ops.base.sorting import StableOrder
from samediff.ops.boxes import Stacking
from samediff.ops.control_flow import row_type
from samediff.ops.linalg.lapack import Substitution
from samediff.ops.meta_op import Fused
from samediff.ops.primitives.base import LibraryCall
from samediff.ops.primitives.control import Barrier, Branch, Loop, branch, loop
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Scatter
from samediff.ops.primitives.lists import ListOp
from samediff.ops.primitives.movement import (
    Broadcast,
    Concat,
    Movement,
    OverlapAdd,
    Permute,
    broadcast,
    filled,
    reshaped,
)
from samediff.ops.primitives.reduction import Contract, Recurrence, Reduce, RunningSum

Outputs = Sequence[SDVariable]


class NeedsLoop(Exception):
    """The examples may take different paths or have different sizes, so each must run alone."""


def call_batched(
    body: Body, arguments: Sequence[SDVariable], batcher: Batcher | None = None
) -> Outputs:
    """The stacked results of `body` on each row of `arguments`."""
    size = arguments[0].sizes[0]
    if current_scope().root.expands:
        try:
            return (batcher or Batcher(size)).call(body, arguments)
        except NeedsLoop:
            pass
    rows = Stacking()
    done = loop(lambda i: rows.items(body.call([Gather()(x, i) for x in arguments])), [], size)
    return rows.stacked(done)


class Batcher(Replayer):
    """A replay in which the counterparts of `batched` variables have a leading axis of `size`."""

    def __init__(self, size: Dim, variables: dict[SDVariable, SDVariable] | None = None) -> None:
        super().__init__(variables)
        self.batch = size
        self.batched: set[SDVariable] = set()

    def call(self, body: Body, arguments: Sequence[SDVariable]) -> Outputs:
        self.variables.update(zip(body.parameters, arguments))
        self.batched.update(body.parameters)
        self.run(body.ops)
        return list(map(self.spread, body.results))

    def replay(self, op: DifferentialFunction) -> Sequence[SDVariable | None]:
        if not any(x in self.batched for x in op.args):
            return op.replay(self)
        own = op.with_properties(self.properties(op))
        own.args, own.outputs = op.args, op.outputs
        outputs = _batched(own, self)
        if not isinstance(op, Loop):
            self.batched.update(op.outputs)
        return outputs

    def spread(self, old: SDVariable) -> SDVariable:
        """The counterpart of `old` with a batch axis, whether or not it varies along it."""
        new = self.variable(old)
        return new if old in self.batched else broadcast(new, (self.batch, *new.sizes))

    def aligned(self, old: SDVariable, rank: int) -> SDVariable:
        """The counterpart of `old`, ready to broadcast against a batch of `rank`-axis arrays."""
        new = self.variable(old)
        if old not in self.batched:
            return new
        return reshaped(new, (self.batch, *padded_shape(new.sizes[1:], rank)))


@singledispatch
def _batched(op: DifferentialFunction, batcher: Batcher) -> Outputs:
    """An op without a rule runs once for each example."""
    if isinstance(op, ListOp) or any(op.revealed_sizes()):
        raise NeedsLoop

    def one(i: SDVariable) -> Outputs:
        args = [(batcher.variable(x), x in batcher.batched) for x in op.args]
        return op.apply(*[Gather()(x, i) if varies else x for x, varies in args])

    return loop(one, [], batcher.batch).stacks


@_batched.register(Elementwise)
@_batched.register(Alias)
@_batched.register(Fused)
@_batched.register(Substitution)
def _(op: DifferentialFunction, batcher: Batcher) -> Outputs:
    return op.apply(*[batcher.aligned(x, op.output.ndim) for x in op.args])


@_batched.register
def _(op: Barrier, batcher: Batcher) -> Outputs:
    return op.apply(batcher.spread(op.args[0]), *map(batcher.variable, op.args[1:]))


@_batched.register(LibraryCall)
@_batched.register(Movement)
@_batched.register(OverlapAdd)
@_batched.register(Reduce)
@_batched.register(RunningSum)
@_batched.register(Recurrence)
@_batched.register(StableOrder)
def _(op: DifferentialFunction, batcher: Batcher) -> Outputs:
    """These differ only in their properties: axes move up by one, and shapes gain an axis."""
    new = op.properties
    if "axis" in new:
        new["axis"] += 1
    if "axes" in new:
        new["axes"] = (0,) * isinstance(op, Permute) + tuple(axis + 1 for axis in new["axes"])
    if "shape" in new:
        new["shape"] = (batcher.batch, *new["shape"])
    if "starts" in new:
        new["starts"], new["steps"] = (0, *new["starts"]), (1, *new["steps"])
    if isinstance(op, Broadcast):
        return op.with_properties(new).apply(batcher.aligned(op.args[0], op.output.ndim))
    return op.with_properties(new).apply(*map(batcher.spread, op.args))


@_batched.register
def _(op: Contract, batcher: Batcher) -> Outputs:
    label = (max(op.left + op.right, default=0) + 1,)
    left, right = (label * (x in batcher.batched) for x in op.args)
    new = Contract(
        left=left + op.left, right=right + op.right, result=label + op.result, exact=op.exact
    )
    return new.apply(*map(batcher.variable, op.args))


def _places(batcher: Batcher, indices: Sequence[SDVariable]) -> list[SDVariable]:
    """Each example's own row, followed by its indices."""
    rank = len(broadcast_shapes(*(x.sizes for x in indices)))
    rows = positions((batcher.batch, *(1,) * rank), 0)
    return [rows, *(batcher.aligned(x, rank) for x in indices)]


@_batched.register
def _(op: Gather, batcher: Batcher) -> Outputs:
    x, *indices = op.args
    return op.apply(batcher.variable(x), *_places(batcher, indices)[x not in batcher.batched :])


@_batched.register
def _(op: Scatter, batcher: Batcher) -> Outputs:
    x, updates, *indices = op.args
    return op.apply(batcher.spread(x), batcher.spread(updates), *_places(batcher, indices))


@_batched.register
def _(op: Check, batcher: Batcher) -> Outputs:
    x, holds, *details = map(batcher.spread, op.args)
    # One more example that passes, in case the batch is empty.
    holds, *details = (Concat(axis=0)(y, filled(1, (1,), y.dtype)) for y in (holds, *details))
    first = holds.argmin()
    return op.apply(x, holds.all(), *(Gather()(y, first) for y in details))


@_batched.register
def _(op: CustomGradient, batcher: Batcher) -> Outputs:
    count, rule = op.count, op.rule

    def batched_rule(grads: list[SDVariable], outputs: Outputs, args: Outputs) -> Gradients:
        given: list[bool] = []

        def one(*rows: SDVariable) -> Outputs:
            found = rule(list(rows[:count]), rows[count : 2 * count], rows[2 * count :])
            given.extend(g is not None for g in found)
            return [
                conformed(as_variable(g), x)
                for g, x in zip(found, rows[2 * count :])
                if g is not None
            ]

        stacked = [*grads, *outputs, *args]
        body = Body.trace(one, map(row_type, stacked))
        supply = iter(call_batched(body, stacked))
        return [next(supply) if present else None for present in given]

    return CustomGradient(count=count, rule=batched_rule).apply(*map(batcher.spread, op.args))


@_batched.register
def _(op: Branch, batcher: Batcher) -> Outputs:
    if op.args[0] in batcher.batched:
        raise NeedsLoop

    def side(body: Body) -> Outputs:
        batcher.run(body.ops)
        return list(map(batcher.spread, body.results))

    a, b = op.bodies
    return branch(batcher.variable(op.args[0]), lambda: side(a), lambda: side(b))


@_batched.register
def _(op: Loop, batcher: Batcher) -> Outputs:
    varying = {x for x in op.body.captures if x in batcher.batched}
    fresh = {x for x, start in zip(op.state, op.initial) if start in batcher.batched}
    while True:
        varying |= fresh
        for inner in op.body.ops:
            if any(x in varying for x in inner.args):
                varying.update(inner.outputs)
        fresh = {x for x, y in zip(op.state, op.next_state) if y in varying} - varying
        if not fresh:
            break
    if (op.conditional and op.state[0] in varying) or any(x.type.element for x in op.state):
        raise NeedsLoop

    def carried(values: Outputs) -> list[SDVariable]:
        pairs = zip(op.state, values)
        return [batcher.spread(y) if x in varying else batcher.variable(y) for x, y in pairs]

    def step(*parameters: SDVariable) -> Outputs:
        batcher.variables.update(zip(op.body.parameters, parameters))
        batcher.batched.update(x for x in op.state if x in varying)
        batcher.run(op.body.ops)
        return [*carried(op.next_state), *map(batcher.variable, op.items)]

    new = loop(
        step, carried(op.initial), op.limit, conditional=op.conditional, checkpoint=op.checkpoint
    )
    batcher.batched.update(y for x, y in zip(op.state, op.final) if x in varying)
    batcher.batched.update(y for x, y in zip(op.items, op.stacks) if x in batcher.batched)
    stacks = [
        swapaxes(y, 0, 1) if x in batcher.batched else y for x, y in zip(op.items, new.stacks)
    ]
    return [new.output, *new.final, *stacks]
