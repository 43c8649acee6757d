"""Functions that wrap a function of variables: vmap, checkpoint and custom_gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from samediff.autodiff.batching import call_batched
from samediff.autodiff.engine import backpropagate
from samediff.errors import ArgumentError, GradientError
from samediff.graph.composite import CustomGradient, composite
from samediff.graph.dtypes import is_inexact
from samediff.graph.function import Gradients
from samediff.graph.replay import Body, alias
from samediff.graph.scope import current_scope, scope_of
from samediff.graph.trees import leaves, map_tree
from samediff.graph.variable import SDVariable, as_variable, variables_in
from samediff.ops.base.shaping import moveaxis
from samediff.ops.control_flow import row_type, shared_length
from samediff.ops.packing import Packing
from samediff.ops.primitives.control import STEP, Barrier
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.lists import zeros_of

Variables = Sequence[SDVariable]


def vmap(
    function: Callable[..., Any], in_axes: int | Sequence[int | None] = 0, out_axes: int = 0
) -> Callable[..., Any]:
    """`function` applied to each example of a batch, as one vectorised computation.

    `in_axes` gives the batch axis of all arguments or of each; None shares an argument among the
    examples. The results are stacked along `out_axes`.

    >>> sd = SameDiff()
    >>> w, xs = sd.constant([1.0, 1.0]), sd.constant([[1.0, 2.0], [3.0, 4.0]])
    >>> sd.vmap(lambda x: sd.gradients((w @ x) ** 2, [w])[0])(xs).eval().tolist()
    [[6.0, 12.0], [42.0, 56.0]]
    """

    @wraps(function)
    def mapped(*args: Any, name: str | None = None) -> Any:
        axes = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        if len(axes) != len(args):
            raise ArgumentError(f"vmap: there are {len(axes)} in_axes for {len(args)} arguments")
        inputs, outputs = Packing("the arguments"), Packing("the result")

        def one(*rows: SDVariable) -> Variables:
            examples = inputs.rebuild(rows)
            chosen = [x if axis is None else row for x, row, axis in zip(args, examples, axes)]
            return outputs.flatten(function(*chosen))

        with scope_of(variables_in(args)).entered():
            batches = inputs.flatten([_batch_first(x, axis) for x, axis in zip(args, axes)])
            body = Body.trace(one, map(row_type, batches))
            return outputs.rebuild(_vmap(batches, body.captures, body, out_axes, name=name))

    return mapped


def _batch_first(tree: Any, axis: int | None) -> Any:
    if axis is None:
        return None
    return map_tree(lambda x: moveaxis(x, axis, 0), tree) if axis else tree


@composite
def _vmap(
    batches: Sequence[SDVariable], captured: Sequence[SDVariable], body: Body, out_axes: int
) -> tuple[SDVariable, ...]:
    size = shared_length(batches)

    def one(example: SDVariable, *rows: SDVariable) -> Variables:
        current_scope().step = example  # Each example draws random values of its own.
        return body.call(rows, captured)

    expanded = Body.trace(one, [STEP, *map(row_type, batches)])
    results = call_batched(expanded, [iota(size), *batches], expanded.captures, size)
    return tuple(moveaxis(y, 0, out_axes) for y in results)


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, but its gradient computes the values inside it again instead of keeping them."""

    @wraps(function)
    def checkpointed(*args: Any, name: str | None = None) -> Any:
        outputs = Packing("the result")
        with scope_of(variables_in(args)).entered():
            body = Body.trace(lambda: outputs.flatten(function(*args)), [])
            return outputs.rebuild(_checkpoint(body.captures, body, name=name))

    return checkpointed


@composite
def _checkpoint(captured: Sequence[SDVariable], body: Body) -> tuple[SDVariable, ...]:
    if not current_scope().root.expands:
        return tuple(body.call([], captured))
    expanded = Body.trace(lambda: body.call([], captured), [])

    def rule(grads: list[SDVariable], _: Variables, args: Variables) -> Gradients:
        late = [x if x.constant_value is not None else alias(Barrier()(x, *grads)) for x in args]
        wrt = [x for x in late if x.creator and is_inexact(x.dtype)]
        found = dict(zip(wrt, backpropagate(zip(expanded.call([], late), grads), wrt)))
        return [found.get(x) for x in late]

    results = expanded.call([])
    return CustomGradient(count=len(results), rule=rule).apply(*expanded.captures, *results)


def custom_gradient(function: Callable[..., tuple[Any, Callable[..., Any]]]) -> Callable[..., Any]:
    """Decorate a function that returns `(y, grad)`, so that `grad` defines its gradient.

    `grad(g)` gets the gradient of `y` and returns that of each argument, None for zero. It may use
    any variable of the function. Gradients cannot flow to variables that are not arguments.

    >>> @custom_gradient
    ... def straight_through(x):
    ...     return np.floor(x), lambda g: g
    >>> sd = SameDiff()
    >>> x = sd.var("x", 2.5)
    >>> sd.gradients(straight_through(x), [x])[0].eval().item()
    1.0
    """

    @wraps(function)
    def customised(*args: Any, name: str | None = None, **settings: Any) -> Any:
        inputs, outputs = Packing("the arguments"), Packing("the result")
        traced: list[Body] = []

        def forward(*parameters: SDVariable) -> Variables:
            y, grad = function(*inputs.rebuild(parameters), **settings)
            results = outputs.flatten(y)

            def backward(*grads: SDVariable) -> Variables:
                found = leaves(grad(outputs.rebuild(grads)))
                if len(found) != len(parameters):
                    reason = f"{len(found)} gradients were returned for {len(parameters)} arguments"
                    raise GradientError(f"{function.__name__}: {reason}")
                return [as_variable(0 if g is None else g) for g in found]

            traced.append(Body.trace(backward, [y.type._replace(weak=False) for y in results]))
            # What the gradient uses of the function's variables becomes further results.
            return [*results, *traced[0].captures]

        with scope_of(variables_in(args)).entered():
            flat = inputs.flatten(args)
            body = Body.trace(forward, [x.type for x in flat])
            return outputs.rebuild(
                _custom_gradient(flat, body.captures, body, traced[0], name=name)
            )

    return customised


class NoGradient(Barrier):
    """A variable that a function with a custom gradient uses without taking it as an argument."""

    op_name = "_no_gradient"

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        raise GradientError(
            "a gradient is wanted for a variable that the function uses but does not take",
            "Pass it as an argument, or wrap it in sd.stop_gradient.",
        )


@composite
def _custom_gradient(
    args: Sequence[SDVariable], captured: Sequence[SDVariable], forward: Body, backward: Body
) -> tuple[SDVariable, ...]:
    count, taken = len(backward.parameters), len(args)
    results = forward.call(args, captured)[:count]
    if not current_scope().root.expands:
        return tuple(results)

    def rule(grads: list[SDVariable], outputs: Variables, given: Variables) -> Gradients:
        again = forward.call(given[:taken], given[taken:])
        # Higher derivatives must go through this rule again, not through the function's own ops.
        results_again = dict(zip(forward.results, outputs))
        used = [results_again.get(x, y) for x, y in zip(backward.captures, again[count:])]
        return [*backward.call(grads, used), *(zeros_of(x.type) for x in given[taken:])]

    guarded = [x if x.constant_value is not None else NoGradient()(x) for x in captured]
    return CustomGradient(count=count, rule=rule).apply(*args, *guarded, *results)
