"""Branches and loops over functions of variables.

The user's function is called once, to record a Body. That body is then a property of a composite,
which replays it inside the primitive loop or branch.
"""

from collections.abc import Callable, Sequence
from typing import Any

from samediff.errors import ArgumentError, DTypeError, IterationLimitError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL
from samediff.graph.function import OpType
from samediff.graph.replay import Body
from samediff.graph.shapes import as_int, require_equal
from samediff.graph.sizes import Dim, Size
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, SizeLike, as_variable
from samediff.ops.boxes import Box, Stacking, packed, unpacked
from samediff.ops.packing import Packing, with_arrays
from samediff.ops.primitives.control import branch, loop
from samediff.ops.primitives.indexing import Gather, checked
from samediff.ops.primitives.movement import flipped, reshaped
from samediff.ops.settling import adapted, meeting_type, opened, result_types, settled_types
from samediff.ops.sizes import as_shape, as_size, size_value

__all__ = ["if_cond", "scan", "while_loop"]


def if_cond(
    pred: Any, true_fn: Callable[[], Any], false_fn: Callable[[], Any], *, name: str | None = None
) -> Any:
    """The result of `true_fn()` if the bool scalar `pred` is true, else that of `false_fn()`.

    Only one of them runs. They must return the same structure of dtypes and ranks. Where their
    sizes differ, one must be open, and the result has an open axis there.
    """
    if not callable(true_fn) or not callable(false_fn):
        raise DTypeError(
            "if_cond: the branches must be functions of no arguments",
            "Write lambda: ..., or choose between two arrays with np.where.",
        )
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
    sketches = [result_types(body, [], captured) for body, captured in sides]
    types = [meeting_type(a, b) for a, b in zip(*sketches)]
    declared = [(a.type, b.type) for a, b in zip(true_body.results, false_body.results)]
    boxes = list(map(Box, types, map(_differing_axes, *sketches, declared)))

    def side(body: Body, captured: Sequence[SDVariable]) -> Callable[[], Sequence[SDVariable]]:
        return lambda: packed(boxes, map(adapted, body.call([], captured), types))

    return tuple(unpacked(boxes, branch(_condition(pred), *(side(*pair) for pair in sides))))


def _differing_axes(
    a: TensorType, b: TensorType, declared: Sequence[TensorType]
) -> tuple[int, ...]:
    """Where two results may differ in size. Any other difference is left to be reported."""
    if a.dtype != b.dtype or len(a.sizes or ()) != len(b.sizes or ()):
        return ()
    for m, n in zip(*(t.sizes or () for t in declared)):
        if isinstance(m, int) and isinstance(n, int) and m != n:
            return ()
    return tuple(i for i, (m, n) in enumerate(zip(a.sizes or (), b.sizes or ())) if m != n)


def while_loop(
    loop_vars: Any,
    cond: Callable[..., Any],
    body: Callable[..., Any],
    *,
    max_iterations: int | SDVariable | None = None,
    checkpoint: bool = False,
    shape_invariants: Sequence[Any] | None = None,
    name: str | None = None,
) -> Any:
    """Replace `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    The result has the structure of `loop_vars`, whose dtypes and shapes cannot change; a Python
    number takes those that the body gives it. A loop that would go on after `max_iterations`
    raises. With `checkpoint`, its gradient keeps O(sqrt(n)) states and computes the rest again.

    `shape_invariants` lets sizes change. It has, for each array in `loop_vars`, None or a shape
    with None for each axis that may change.

    >>> sd = SameDiff()
    >>> n, x = sd.while_loop([0, 1.0], lambda n, x: x < 100, lambda n, x: [n + 1, 3 * x])
    >>> n.eval().item(), x.eval().item()
    (5, 243.0)
    """
    several = isinstance(loop_vars, tuple | list)
    packing = Packing("the loop variables")
    initial = packing.flatten(loop_vars)
    changing = _changing_axes(initial, shape_invariants)

    def types() -> list[TensorType]:
        return [opened(x.type, axes) for x, axes in zip(initial, changing)]

    def arguments(state: Sequence[SDVariable]) -> Sequence[Any]:
        return packing.rebuild(state) if several else [packing.rebuild(state)]

    def advance(*state: SDVariable) -> Sequence[SDVariable]:
        result = body(*arguments(state))
        lone = several and len(loop_vars) == 1 and not isinstance(result, tuple | list)
        return packing.flatten([result] if lone else result)

    step = Body.trace(advance, types())
    test = Body.trace(lambda *state: [as_variable(cond(*arguments(state)))], types())
    bodies = test.captures, step.captures, test, step
    return packing.rebuild(
        _while_loop(initial, *bodies, max_iterations, checkpoint, shape_invariants, name=name)
    )


def _changing_axes(
    initial: Sequence[SDVariable], shapes: Sequence[Any] | None
) -> list[tuple[int, ...]]:
    shapes = [None] * len(initial) if shapes is None else shapes
    if len(shapes) != len(initial):
        raise ArgumentError(f"there are {len(shapes)} shape_invariants for {len(initial)} arrays")
    for x, shape in zip(initial, shapes):
        if shape is not None and not (isinstance(shape, Sequence) and len(shape) == x.ndim):
            raise ShapeError(f"{shape!r} is not a shape invariant for {x.label}, which is {x.type}")
    return [tuple(i for i, n in enumerate(shape or ()) if n in (None, -1)) for shape in shapes]


@composite(op_type=OpType.LOGIC)
def _while_loop(
    loop_vars: Sequence[SDVariable],
    used_by_cond: Sequence[SDVariable],
    used_by_body: Sequence[SDVariable],
    cond: Body,
    body: Body,
    max_iterations: int | SDVariable | None,
    checkpoint: bool,
    shape_invariants: Sequence[Any] | None,
) -> tuple[SDVariable, ...]:
    changing_axes = _changing_axes(loop_vars, shape_invariants)
    types = settled_types(body, loop_vars, [], used_by_body, changing_axes)
    boxes = list(map(Box, types, changing_axes))
    limit = None if max_iterations is None else _iteration_limit(max_iterations)

    def with_test(state: Sequence[SDVariable], steps: SDVariable | int) -> list[SDVariable]:
        """The primitive loop's state, which starts with whether to take another step."""
        state = list(map(adapted, state, types))
        going = _condition(cond.call(state, used_by_cond)[0])
        if limit is not None:
            reason = "the condition is still true after max_iterations={0} steps"
            going = checked(going, ~going | (steps < limit), IterationLimitError, reason, limit)
        return [going, *packed(boxes, state)]

    def advance(step: SDVariable, _: SDVariable, *state: SDVariable) -> list[SDVariable]:
        return with_test(body.call(unpacked(boxes, state), used_by_body), step + 1)

    done = loop(
        advance,
        with_test(loop_vars, 0),
        None,
        types=[TensorType(BOOL, ()), *(t for box in boxes for t in box.packed_types)],
        conditional=True,
        checkpoint=checkpoint,
    )
    return tuple(unpacked(boxes, done.final[1:]))


def _iteration_limit(most: int | SDVariable) -> SDVariable:
    if not isinstance(most, SDVariable | Size) and as_int(most, "max_iterations") < 0:
        raise ArgumentError(f"max_iterations cannot be negative, but is {most}")
    return size_value(as_size(most))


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
    initial, sequences = carries.flatten(init), rows.flatten(with_arrays(xs))

    def advance(*parameters: SDVariable) -> Sequence[SDVariable]:
        carry, x = parameters[: len(initial)], parameters[len(initial) :]
        result = step(carries.rebuild(carry), rows.rebuild(x))
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise ArgumentError("scan: step must return a pair (carry, y)", "y may be None.")
        return [*carries.flatten(result[0]), *stackable(items.flatten(result[1]))]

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
    types = settled_types(body, init, list(map(row_type, xs)), captured)
    sequences, ys = [reshaped(x, (steps, *x.sizes[1:])) for x in xs], Stacking()

    def advance(step: SDVariable, *carry: SDVariable) -> Sequence[SDVariable]:
        row = size_value(steps - 1) - step if reverse else step
        results = body.call([*carry, *(Gather()(x, row) for x in sequences)], captured)
        return [*map(adapted, results, types), *ys.items(results[len(types) :])]

    done = loop(advance, list(map(adapted, init, types)), steps, types=types, checkpoint=checkpoint)
    return (*done.final, *(flipped(y, 0) if reverse else y for y in ys.stacked(done)))


def stackable(values: list[SDVariable]) -> list[SDVariable]:
    if any(y.type.element for y in values):
        raise DTypeError("TensorArrays cannot be stacked", "Return its .stack() or .concat().")
    return values


def row_type(x: SDVariable) -> TensorType:
    _require_rows(x)
    return TensorType(x.dtype, x.type.sizes and x.sizes[1:])


def _row_count(x: SDVariable) -> Dim:
    _require_rows(x)
    return x.sizes[0]


def _require_rows(x: SDVariable) -> None:
    if x.type.sizes == ():
        raise ShapeError(f"{x.label} is a scalar, so it has no rows to go over")


def shared_length(xs: Sequence[SDVariable], length: SizeLike | None = None) -> Dim:
    """The number of rows that all of `xs` must have, and `length` must be."""
    lengths = [*(() if length is None else as_shape(length)), *map(_row_count, xs)]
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
