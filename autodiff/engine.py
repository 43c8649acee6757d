"""The reverse-mode engine. It works on primitives, while a graph is being expanded."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import singledispatch

from samediff.autodiff.cotangents import Cotangents
from samediff.errors import GradientError, SameDiffError
from samediff.graph.dtypes import is_inexact
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import on_behalf_of
from samediff.graph.traversal import ancestors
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
                except SameDiffError as error:
                    raise op.blame(error) from None
    return [cotangents.total(x) for x in wrt]


def older_than(variables: Sequence[SDVariable]) -> Callable[[SDVariable], bool]:
    """A test for what was recorded too early to depend on any of `variables`."""
    first = min((x.creator.serial if x.creator else -1 for x in variables), default=-1)
    return lambda x: x.creator is None or x.creator.serial <= first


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
    gradients = op.do_diff([cotangents.total(y) for y in op.outputs])
    if not isinstance(gradients, Sequence) or len(gradients) != len(op.args):
        raise GradientError(f"do_diff must return a list of {len(op.args)}: one for each argument")
    for x, gradient in zip(op.args, gradients):
        if gradient is not None and x in active:
            cotangents.add(x, gradient)
