"""The gradient of a branch is a branch, and that of a loop is a loop that runs backward."""

from collections.abc import Callable, Sequence
from functools import partial

from samediff.autodiff.cotangents import Cotangents
from samediff.autodiff.engine import backpropagate, influenced, influencing, pull_back
from samediff.graph.composite import CustomGradient
from samediff.graph.dtypes import FLOAT64, INT64, is_inexact
from samediff.graph.replay import Alias, Body, Replayer, alias
from samediff.graph.sizes import ceil_divide, nominal, sources
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import positions
from samediff.ops.primitives import elementary
from samediff.ops.primitives.arithmetic import chain, minimum
from samediff.ops.primitives.base import LibraryCall, Primitive
from samediff.ops.primitives.control import Branch, Loop, branch, has_size_from, loop
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Scatter
from samediff.ops.primitives.lists import zeros_of
from samediff.ops.primitives.movement import Slice
from samediff.ops.primitives.reduction import Contract, Reduce
from samediff.ops.primitives.weights import weight_of
from samediff.ops.sizes import revealed_size, size_value

# What an inner loop gives is taped if it is this many times smaller than what the loop is given.
_LEAST_SAVING = 2


@pull_back.register
def _(op: Branch, cotangents: Cotangents, active: set[SDVariable]) -> None:
    """Each side computes its forward values again, except what it picks out of arrays."""
    captured = [x for x in op.args[1:] if x in active]
    reached = {i: cotangents.total(y) for i, y in enumerate(op.outputs) if y in cotangents}
    totals = [*map(cotangents.take, captured), *reached.values()]

    def side(taken: int) -> Callable[[], Sequence[SDVariable]]:
        forward = op.bodies[taken]

        def within(*parameters: SDVariable) -> Sequence[SDVariable]:
            seeds = zip([*captured, *(forward.results[i] for i in reached)], parameters)
            return backpropagate(seeds, captured, stop=lambda x: x.scope is not forward.scope)

        def is_kept(x: SDVariable) -> bool:
            picked = isinstance(x.creator, Gather | Branch) and x.type.element is None
            return picked and not has_size_from(x, forward.scope)

        with forward.scope.entered():
            backward = Body.trace(within, [g.type for g in totals])
        return lambda: _outside(forward, backward, totals, is_kept, partial(op.result_of, taken))

    for x, total in zip(captured, branch(op.args[0], side(0), side(1))):
        cotangents.add(x, total)


@pull_back.register
def _(op: Loop, cotangents: Cotangents, active: set[SDVariable]) -> None:
    """It carries the gradients of the state, and the running totals of those of the captures."""
    if op.checkpoint:
        return _pull_back_in_stages(op, cotangents, active)
    items = [
        (y, cotangents.total(stack)) for y, stack in zip(op.items, op.stacks) if stack in cotangents
    ]
    carried, captured = _what_carries_gradient(op, cotangents, active)
    wrt = [*(op.state[i] for i in carried), *captured]

    def one_step(*parameters: SDVariable) -> Sequence[SDVariable]:
        targets = [*(op.next_state[i] for i in carried), *captured, *(y for y, _ in items)]
        return backpropagate(
            zip(targets, parameters), wrt, stop=lambda x: x.scope is not op.body.scope
        )

    # Traced inside the forward body, the backward step can use any of its variables.
    with op.body.scope.entered():
        types = [x.type._replace(weak=False) for x in (*wrt, *(y for y, _ in items))]
        backward = Body.trace(one_step, types)

    def step(counter: SDVariable, *state: SDVariable) -> Sequence[SDVariable]:
        index = size_value(op.steps - 1) - counter
        rows = [Gather()(g, index) for _, g in items]
        return _at_step(op, index, backward, [*state, *rows])

    start = [*(cotangents.total(op.final[i]) for i in carried), *map(cotangents.take, captured)]
    targets = [*(op.initial[i] for i in carried), *captured]
    for x, total in zip(targets, loop(step, start, op.steps, types=types[: len(wrt)]).final):
        if x in active:
            cotangents.add(x, total)


@pull_back.register
def _(op: Slice, cotangents: Cotangents, active: set[SDVariable]) -> None:
    """A window that data places is scattered back, which a loop can then do in place."""
    (x,), g = op.args, cotangents.total(op.output)
    if not any(map(sources, op.starts)):
        return cotangents.add(x, *op.do_diff([g]))
    ranges = enumerate(zip(op.starts, op.steps, g.sizes))
    leading = g.sizes[: 1 + max(axis for axis, taken in ranges if taken != (0, 1, x.sizes[axis]))]
    places = [
        positions(leading, axis) * op.steps[axis] + size_value(op.starts[axis])
        for axis in range(len(leading))
    ]
    cotangents.add(x, Scatter(mode="add")(zeros_of(x.type), g, *places))


def _what_carries_gradient(
    op: Loop, cotangents: Cotangents, active: set[SDVariable]
) -> tuple[list[int], list[SDVariable]]:
    """The state (by position) and the captures that lie between active arguments and gradients."""
    varying = _varying_in_body(op, active)
    fed = {y for y, stack in zip(op.items, op.stacks) if stack in cotangents}
    carried = {i for i, final in enumerate(op.final) if final in cotangents}
    while True:
        fed = influencing(op.body.ops, fed | {op.next_state[i] for i in carried})
        more = {i for i, x in enumerate(op.state) if x in fed} - carried
        if not more:
            break
        carried |= more
    state = [i for i in sorted(carried) if op.state[i] in varying]
    return state, [x for x in op.body.captures if x in varying and x in fed]


def _varying_in_body(op: Loop, active: set[SDVariable]) -> set[SDVariable]:
    """What depends on an active argument, at any step."""
    varying = {x for x in op.body.captures if x in active}
    fresh = {x for x, start in zip(op.state, op.initial) if start in active}
    while True:
        varying = influenced(op.body.ops, varying | fresh)
        fresh = {x for x, y in zip(op.state, op.next_state) if y in varying} - varying
        if not fresh:
            return varying


def _at_step(
    op: Loop, index: SDVariable, body: Body, arguments: Sequence[SDVariable]
) -> list[SDVariable]:
    """Record `body` with the forward loop's variables as they were at step `index`.

    State and costly values are read from stacks that the forward loop gains for the purpose.
    The rest is computed again.
    """

    def is_taped(x: SDVariable) -> bool:
        return _worth_keeping(x) and op.can_stack(x)

    def from_tape(x: SDVariable) -> SDVariable:
        return index if x is op.body.scope.step else Gather().apply(op.stack_of(x), index)[0]

    return _outside(op.body, body, arguments, is_taped, from_tape)


def _outside(
    forward: Body,
    body: Body,
    arguments: Sequence[SDVariable],
    is_kept: Callable[[SDVariable], bool],
    fetch: Callable[[SDVariable], SDVariable],
) -> list[SDVariable]:
    """Record here a `body` that was traced inside `forward`, and the ops of that which it uses."""

    def is_given(x: SDVariable) -> bool:
        return not x.scope.is_inside(forward.scope) or (x.scope is forward.scope and is_kept(x))

    ops, frontier = ancestors(body.results, is_given)
    replayer = Replayer(dict(zip(body.parameters, arguments)))
    replayer.variables.update({x: fetch(x) for x in frontier if x.scope is forward.scope})
    replayer.run(ops)
    return [replayer.variable(x) for x in body.results]


def _worth_keeping(x: SDVariable) -> bool:
    """Whether a value of the forward body is taped: state, costly results and custom ops'."""
    op = x.creator
    if op is None or isinstance(op, Contract | Reduce | LibraryCall):
        return True
    if isinstance(op, Elementwise):  # Integers are mostly indices, which the compiler sees through.
        return is_inexact(x.dtype) and weight_of(op.op_name) >= weight_of("sqrt")
    if isinstance(op, Gather):  # Otherwise all that it picks from would have to be kept.
        return op.args[0].scope is op.scope
    if isinstance(op, Loop):  # Computing it again would take a tape of all that it starts from.
        varying = [nominal(arg.size) for arg in op.args if arg.scope is op.scope]
        return x.type.element is None and _LEAST_SAVING * nominal(x.size) <= max(varying, default=0)
    passes_on = isinstance(op, Alias | Check | CustomGradient)
    return not passes_on and not isinstance(op, Primitive)


def _pull_back_in_stages(op: Loop, cotangents: Cotangents, active: set[SDVariable]) -> None:
    """Differentiate the same steps as sqrt(n) loops of sqrt(n), taping only the outer one."""
    stacked = {
        i: cotangents.total(y) for i, y in enumerate(op.stacks, len(op.state)) if y in cotangents
    }
    inner = {x: alias(x) for x in op.args if x in active}
    captured = [inner.get(x, x) for x in op.body.captures]
    steps = size_value(op.steps)
    span = revealed_size(elementary.sqrt(steps.astype(FLOAT64)).astype(INT64) + 1)

    def stage(number: SDVariable, *state: SDVariable) -> Sequence[SDVariable]:
        first = number * size_value(span)

        def step(offset: SDVariable, score: SDVariable, *state: SDVariable) -> Sequence[SDVariable]:
            results = op.body.call([first + offset, *state], captured)
            # The stacks count only through their gradients, which this running score has too.
            for i, g in stacked.items():
                score += chain(Gather()(g, first + offset), results[i]).real.sum(dtype=FLOAT64)
            return [score, *results[: len(state)]]

        return loop(
            step, state, revealed_size(minimum(steps - first, size_value(span))), types=types
        ).final

    start = [constant(0, FLOAT64), *(inner.get(x, x) for x in op.initial)]
    types = [start[0].type, *(x.type for x in op.state)]
    score, *final = loop(stage, start, ceil_divide(op.steps, span), types=types).final
    seeds = [(y, cotangents.total(was)) for y, was in zip(final, op.final) if was in cotangents]
    seeds.append((score, constant(1, FLOAT64)))
    for x, gradient in zip(inner, backpropagate(seeds, list(inner.values()))):
        cotangents.add(x, gradient)
