"""Branches and loops over functions of variables.

The user's function is called once, to record a Body. That body is then a property of a composite,
which replays it inside the primitive loop or branch.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from samediff.errors import ArgumentError, DTypeError, IterationLimitError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, promote
from samediff.graph.function import OpType
from samediff.graph.graph import Graph
from samediff.graph.replay import Body
from samediff.graph.scope import Scope, current_scope
from samediff.graph.shapes import as_int, require_equal
from samediff.graph.sizes import Dim
from samediff.graph.types import TensorType, joined_element
from samediff.graph.variable import SDVariable, SizeLike, as_variable
from samediff.ops.packing import Packing
from samediff.ops.primitives.control import branch, loop
from samediff.ops.primitives.elementwise import Cast
from samediff.ops.primitives.indexing import Gather, checked
from samediff.ops.primitives.movement import broadcast, flipped, reshaped
from samediff.ops.sizes import as_shape, size_value

__all__ = ["if_cond", "scan", "while_loop"]

_MOST_SETTLING_ROUNDS = 16


def if_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], *, name: str | None = None
) -> Any:
    """The result of `true_fn()` if the bool scalar `pred` is true, else that of `false_fn()`.

    Only one of them runs. They must return the same structure of dtypes and shapes.
    """
    packing = Packing("the result of a branch")
    pred = as_variable(pred() if callable(pred) else pred)
    a, b = (Body.trace(lambda f=f: packing.flatten(f()), []) for f in (true_fn, false_fn))
    return packing.rebuild(_if_cond(pred, a.captures, b.captures, a, b, name=name))


@composite(op_type=OpType.LOGIC)
def _if_cond(
    pred: SDVariable,
    used_if_true: Sequence[SDVariable],
    used_if_false: Sequence[SDVariable],
    true_body: Body,
    false_body: Body,
) -> tuple[SDVariable, ...]:
    sides = [(true_body, used_if_true), (false_body, used_if_false)]
    sketches = [_result_types(body, [], captured) for body, captured in sides]
    types = [_meeting_type(a, b) for a, b in zip(*sketches)]

    def side(body: Body, captured: Sequence[SDVariable]) -> Callable[[], Sequence[SDVariable]]:
        return lambda: list(map(_adapted, body.call([], captured), types))

    return tuple(branch(_condition(pred), *(side(*pair) for pair in sides)))


def while_loop(
    loop_vars: Any,
    cond: Callable[..., Any],
    body: Callable[..., Any],
    *,
    max_iterations: int | None = None,
    checkpoint: bool = False,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    The result has the structure of `loop_vars`, whose dtypes and shapes cannot change; a Python
    number takes those that the body gives it. A loop that would go on after `max_iterations`
    raises. With `checkpoint`, its gradient keeps O(sqrt(n)) states and computes the rest again.

    >>> sd = SameDiff()
    >>> n, x = sd.while_loop([0, 1.0], lambda n, x: x < 100, lambda n, x: [n + 1, 3 * x])
    >>> n.eval().item(), x.eval().item()
    (5, 243.0)
    """
    if max_iterations is not None and as_int(max_iterations, "max_iterations") < 0:
        raise ArgumentError(f"max_iterations cannot be negative, but is {max_iterations}")
    several = isinstance(loop_vars, tuple | list)
    packing = Packing("the loop variables")
    initial = packing.flatten(loop_vars)

    def unpacked(state: Sequence[SDVariable]) -> Sequence[Any]:
        return packing.rebuild(state) if several else [packing.rebuild(state)]

    def advance(*state: SDVariable) -> Sequence[SDVariable]:
        result = body(*unpacked(state))
        lone = several and len(loop_vars) == 1 and not isinstance(result, tuple | list)
        return packing.flatten([result] if lone else result)

    step = Body.trace(advance, [x.type for x in initial])
    test = Body.trace(
        lambda *state: [as_variable(cond(*unpacked(state)))], [x.type for x in initial]
    )
    final = _while_loop(
        initial, test.captures, step.captures, test, step, max_iterations, checkpoint, name=name
    )
    return packing.rebuild(final)


@composite(op_type=OpType.LOGIC)
def _while_loop(
    loop_vars: Sequence[SDVariable],
    used_by_cond: Sequence[SDVariable],
    used_by_body: Sequence[SDVariable],
    cond: Body,
    body: Body,
    max_iterations: int | None,
    checkpoint: bool,
) -> tuple[SDVariable, ...]:
    types = _settled_types(body, loop_vars, [], used_by_body)

    def with_test(state: Sequence[SDVariable]) -> list[SDVariable]:
        state = list(map(_adapted, state, types))
        return [_condition(cond.call(state, used_by_cond)[0]), *state]

    unfinished, *final = loop(
        lambda _, going, *state: with_test(body.call(state, used_by_body)),
        with_test(loop_vars),
        max_iterations,
        types=[TensorType(BOOL, ()), *types],
        conditional=True,
        checkpoint=checkpoint,
    ).final
    if max_iterations is None:
        return tuple(final)
    reason = f"the condition is still true after max_iterations={max_iterations} steps"
    return tuple(checked(x, ~unfinished, IterationLimitError, reason) for x in final)


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: SizeLike | None = None,
    reverse: bool = False,
    checkpoint: bool = False,
    name: str | None = None,
) -> tuple[Any, Any]:
    """Run `carry, y = step(carry, x)` over the first axis of `xs`; give the last carry and the ys.

    Each of `init`, `xs` and `y` may be a variable, None, or a tuple or dict of them. Without `xs`,
    `length` gives the number of steps. `reverse` starts from the last row; `checkpoint` is as for
    `while_loop`.

    >>> sd = SameDiff()
    >>> total, running = sd.scan(lambda c, x: (c + x, c), 0, sd.constant([1, 2, 3]))
    >>> total.eval().item(), running.eval().tolist()
    (6, [0, 1, 3])
    """
    carries, rows, items = Packing("the carry"), Packing("xs"), Packing("y")
    initial, sequences = carries.flatten(init), rows.flatten(xs)

    def advance(*parameters: SDVariable) -> Sequence[SDVariable]:
        carry, x = (
            carries.rebuild(parameters[: len(initial)]),
            rows.rebuild(parameters[len(initial) :]),
        )
        result = step(carry, x)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError("scan: step must return a pair (carry, y)", "y may be None.")
        return [*carries.flatten(result[0]), *items.flatten(result[1])]

    body = Body.trace(advance, [*(x.type for x in initial), *map(row_type, sequences)])
    results = _scan(initial, sequences, body.captures, body, length, reverse, checkpoint, name=name)
    return carries.rebuild(results[: len(initial)]), items.rebuild(results[len(initial) :])


@composite(op_type=OpType.LOGIC)
def _scan(
    init: Sequence[SDVariable],
    xs: Sequence[SDVariable],
    captured: Sequence[SDVariable],
    body: Body,
    length: SizeLike | None,
    reverse: bool,
    checkpoint: bool,
) -> tuple[SDVariable, ...]:
    steps = shared_length(xs, length)
    types = _settled_types(body, init, list(map(row_type, xs)), captured)
    sequences = [reshaped(x, (steps, *x.sizes[1:])) for x in xs]

    def advance(step: SDVariable, *carry: SDVariable) -> Sequence[SDVariable]:
        row = size_value(steps - 1) - step if reverse else step
        results = body.call([*carry, *(Gather()(x, row) for x in sequences)], captured)
        return [*map(_adapted, results, types), *results[len(types) :]]

    done = loop(
        advance, list(map(_adapted, init, types)), steps, types=types, checkpoint=checkpoint
    )
    return (*done.final, *(flipped(y, 0) if reverse else y for y in done.stacks))


def row_type(x: SDVariable) -> TensorType:
    if x.type.sizes == ():
        raise ShapeError(f"{x.label} is a scalar, so it has no rows to go over")
    return TensorType(x.dtype, x.type.sizes and x.sizes[1:])


def shared_length(xs: Sequence[SDVariable], length: SizeLike | None = None) -> Dim:
    lengths = [
        *(() if length is None else as_shape(length)),
        *(row_type(x) and x.sizes[0] for x in xs),
    ]
    if not lengths:
        raise ArgumentError("there is no array to go over, and no length")
    steps = lengths[0]
    for other in lengths[1:]:
        steps = require_equal(steps, other, "the arrays to go over have {0} and {1} rows")
    return steps


def _condition(pred: SDVariable) -> SDVariable:
    if pred.dtype != BOOL:
        raise DTypeError(f"the condition must be bool, not {pred.dtype}")
    if pred.type.sizes is None:
        return pred
    require_equal(
        pred.size, 1, f"the condition must be a scalar, not {pred.type}", "Use .any() or .all()."
    )
    return reshaped(pred, ())


def _result_types(
    body: Body, parameters: Sequence[TensorType], captured: Sequence[SDVariable]
) -> list[TensorType]:
    """What `body` gives for parameters of these types, worked out in a throwaway graph."""
    scratch = Scope(Graph(), scratch=True)
    scratch.root.resolve = current_scope().root.resolve  # type: ignore[method-assign]
    stand_ins = [SDVariable(scratch.root, x.type, x.variable_type, value=x.value) for x in captured]
    with scratch.entered():
        return [y.type for y in body.call([SDVariable(scratch, t) for t in parameters], stand_ins)]


def _settled_types(
    body: Body,
    initial: Sequence[SDVariable],
    rows: list[TensorType],
    captured: Sequence[SDVariable],
) -> list[TensorType]:
    """The state's types once Python numbers and TensorArrays have taken those the body gives."""
    types = [x.type for x in initial]
    for _ in range(_MOST_SETTLING_ROUNDS * any(t.weak or t.element for t in types)):
        results = _result_types(body, types + rows, captured)
        types, previous = list(map(_meeting_type, types, results)), types
        if types == previous:
            break
    return types


def _meeting_type(a: TensorType, b: TensorType) -> TensorType:
    """The type of a value that comes by two paths, where weak scalars and slots leave it open."""
    if a.element:
        return a._replace(element=joined_element(a.element, b.element))
    if not a.weak and not b.weak:
        return a
    dtype = promote(a.promotes_as, b.promotes_as)
    return TensorType(dtype, b.sizes if a.weak else a.sizes, a.weak and b.weak)


def _adapted(x: SDVariable, described: TensorType) -> SDVariable:
    """A weak scalar in the type that it has settled on. Other values must have theirs already."""
    if not x.type.weak or promote(x.type.promotes_as, described.dtype) != described.dtype:
        return x
    converted = Cast(dtype=described.dtype, weak=described.weak).apply(x)[0]
    return broadcast(converted, described.sizes or ())
