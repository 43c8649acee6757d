"""The reverse-mode engine. It works on primitives, while a graph is being expanded."""

from collections.abc import Callable, Iterable, Sequence
from functools import singledispatch
from typing import Any

from samediff.autodiff.cotangents import Cotangents
from samediff.autodiff.exact_zeros import with_exact_zeros
from samediff.errors import GradientError
from samediff.graph.dtypes import is_inexact
from samediff.graph.function import DifferentialFunction, Gradients
from samediff.graph.replay import on_behalf_of
from samediff.graph.traversal import ancestors, older_than
from samediff.graph.variable import SDVariable

Seeds = Iterable[tuple[SDVariable, SDVariable]]


def backpropagate(
    seeds: Seeds, wrt: Sequence[SDVariable], stop: Callable[[SDVariable], bool] | None = None
) -> list[SDVariable]:
    """The gradient for each of `wrt`, given (variable, gradient) pairs further downstream.

    The walk does not look behind variables for which `stop` holds.
    """
    seeds = list(seeds)
    ops, _ = ancestors([y for y, _ in seeds], stop or older_than(wrt))
    active = influenced(ops, wrt)
    cotangents = Cotangents()
    for y, gradient in seeds:
        if y in active:
            cotangents.add(y, gradient)
    for op in reversed(ops):
        reached = any(y in cotangents for y in op.outputs)
        if reached and any(x in active for x in op.differentiable_args):
            with on_behalf_of(op, backward=True):
                try:
                    pull_back(op, cotangents, active)
                except Exception as error:
                    op.blame(error)
                    raise
    with on_behalf_of(None, backward=True):
        return [cotangents.total(x) for x in wrt]


def influenced(ops: Iterable[DifferentialFunction], wrt: Iterable[SDVariable]) -> set[SDVariable]:
    """The variables that may change smoothly with `wrt`."""
    active = set(wrt)
    for op in ops:
        if any(x in active for x in op.differentiable_args):
            active.update(y for y in op.outputs if is_inexact(y.dtype))
    return active


def influencing(ops: Sequence[DifferentialFunction], ys: Iterable[SDVariable]) -> set[SDVariable]:
    """The variables that gradients of `ys` may flow back to."""
    reached = set(ys)
    for op in reversed(ops):
        if any(y in reached for y in op.outputs):
            reached.update(x for x in op.differentiable_args if is_inexact(x.dtype))
    return reached


@singledispatch
def pull_back(op: DifferentialFunction, cotangents: Cotangents, active: set[SDVariable]) -> None:
    """Pass the gradients of an op's outputs on to its active arguments."""

    def rule(grads: list[SDVariable]) -> Gradients:
        found: Any = op.do_diff(grads)
        listed: Gradients = [found] if isinstance(found, SDVariable) else found
        if not isinstance(listed, Sequence) or len(listed) != len(op.args):
            raise GradientError(
                f"do_diff must give a list of {len(op.args)}: one for each argument"
            )
        return listed

    grads = [cotangents.total(y) for y in op.outputs]
    gradients = rule(grads) if op.is_built_in else with_exact_zeros(rule, grads)
    for x, gradient in zip(op.args, gradients):
        if gradient is not None and x in active:
            cotangents.add(x, gradient)
