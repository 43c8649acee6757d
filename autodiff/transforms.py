"""Functions that wrap a function of variables: vmap, checkpoint and custom_gradient."""

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from samediff.autodiff.batching import call_batched
from samediff.autodiff.engine import backpropagate
from samediff.autodiff.exact_zeros import with_exact_zeros
from samediff.errors import GradientError
from samediff.graph.composite import CustomGradient, composite
from samediff.graph.dtypes import is_inexact
from samediff.graph.function import Gradients
from samediff.graph.replay import Body, alias
from samediff.graph.scope import current_scope, scope_of
from samediff.graph.trees import leaves, map_tree, paired, with_leaves
from samediff.graph.variable import SDVariable, as_variable, variables_in
from samediff.ops.base.shaping import moveaxis
from samediff.ops.control_flow import row_type, shared_length, stackable
from samediff.ops.packing import Packing, with_arrays
from samediff.ops.primitives.control import STEP, Barrier
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.lists import zeros_of

Variables = Sequence[SDVariable]
# An axis for all, or lists and dicts that hold one for each part.
Axes = int | Sequence[Any] | dict[Any, Any]


def vmap(function: Callable[..., Any], in_axes: Axes = 0, out_axes: Axes = 0) -> Callable[..., Any]:
    """`function` applied to each example of a batch, as one vectorised computation.

    `in_axes` gives the batch axis of all arguments or of each; None shares an argument among the
    examples, as keyword arguments always are. `out_axes` gives that of all results or of each.
    Either may follow lists and dicts further down.

    >>> sd = SameDiff()
    >>> w, xs = sd.constant([1.0, 1.0]), sd.constant([[1.0, 2.0], [3.0, 4.0]])
    >>> sd.vmap(lambda x: sd.gradients((w @ x) ** 2, [w])[0])(xs).eval().tolist()
    [[6.0, 12.0], [42.0, 56.0]]
    """

    @wraps(function)
    def mapped(*args: Any, name: str | None = None, **shared: Any) -> Any:
        form = in_axes if isinstance(in_axes, Sequence) else [in_axes] * len(args)
        parts = paired(form, args, "vmap: in_axes and the arguments differ in form")
        inputs, outputs = Packing("the arguments"), Packing("the result")
        axes: list[int] = []

        def one(*rows: SDVariable) -> Variables:
            examples = inputs.rebuild(rows)
            chosen = [x if axis is None else row for (axis, x), row in zip(parts, examples)]
            result = function(*with_leaves(form, chosen), **shared)
            for axis, y in paired(out_axes, result, "vmap: out_axes and the result differ in form"):
                axes.extend(axis for leaf in leaves(y) if leaf is not None)
            return stackable(outputs.flatten(result))

        with scope_of(variables_in([args, shared])).entered():
            batches = inputs.flatten([_batch_first(x, axis) for axis, x in parts])
            body = Body.trace(one, map(row_type, batches))
            return outputs.rebuild(_vmap(batches, body.captures, body, axes, name=name))

    return mapped


def _batch_first(tree: Any, axis: int | None) -> Any:
    if axis is None:
        return None
    tree = with_arrays(tree)
    return map_tree(lambda x: moveaxis(x, axis, 0), tree) if axis else tree


@composite
def _vmap(
    batches: Sequence[SDVariable],
    captured: Sequence[SDVariable],
    body: Body,
    out_axes: Sequence[int],
) -> tuple[SDVariable, ...]:
    size = shared_length(batches)

    def one(example: SDVariable, *rows: SDVariable) -> Variables:
        current_scope().step = example  # Each example draws random values of its own.
        return body.call(rows, captured)

    expanded = Body.trace(one, [STEP, *map(row_type, batches)])
    results = call_batched(expanded, [iota(size), *batches])
    return tuple(moveaxis(y, 0, axis) for y, axis in zip(results, out_axes, strict=True))


def checkpoint(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, but its gradient computes the values inside it again instead of keeping them."""

    @wraps(function)
    def checkpointed(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        outputs = Packing("the result")
        with scope_of(variables_in([args, kwargs])).entered():
            body = Body.trace(lambda: outputs.flatten(function(*args, **kwargs)), [])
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
    any variable of the function. Keyword-only parameters are settings; gradients cannot flow to
    them, nor to other variables that are not arguments.

    >>> @custom_gradient
    ... def straight_through(x):
    ...     return np.floor(x), lambda g: g
    >>> sd = SameDiff()
    >>> x = sd.var("x", 2.5)
    >>> sd.gradients(straight_through(x), [x])[0].eval().item()
    1.0
    """

    @wraps(function)
    def customised(*args: Any, name: str | None = None, **kwargs: Any) -> Any:
        call = inspect.signature(function).bind(*args, **kwargs)
        args, settings = call.args, call.kwargs
        inputs, outputs = Packing("the arguments"), Packing("the result")
        traced: list[Body] = []

        def forward(*parameters: SDVariable) -> Variables:
            pair: Any = function(*inputs.rebuild(parameters), **settings)
            if not (isinstance(pair, tuple | list) and len(pair) == 2 and callable(pair[1])):
                reason = "must return a pair: its result, and a function that gives the gradients"
                raise GradientError(f"{function.__name__} {reason}")
            y, grad = pair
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
        found = with_exact_zeros(lambda grads: backward.call(grads, used), grads)
        return [*found, *(zeros_of(x.type) for x in given[taken:])]

    guarded = [x if x.constant_value is not None else NoGradient()(x) for x in captured]
    return CustomGradient(count=count, rule=rule).apply(*args, *guarded, *results)
