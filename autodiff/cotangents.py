"""The gradients that flow back to each variable, and their sums."""

from functools import reduce
from typing import Any

from samediff.errors import GradientError
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.control import loop
from samediff.ops.primitives.indexing import Gather, Scatter
from samediff.ops.primitives.lists import EmptyList, ListPut, zeros_of
from samediff.ops.primitives.movement import Broadcast, broadcast, reshaped, uniform_value
from samediff.ops.primitives.reduction import Sum
from samediff.ops.tensor_array import added_lists, added_to_slot


class Cotangents:
    """Collects contributions by variable. Each is given the variable's shape and dtype."""

    def __init__(self) -> None:
        self._parts: dict[SDVariable, list[SDVariable]] = {}

    def __contains__(self, x: SDVariable) -> bool:
        return x in self._parts

    def add(self, x: SDVariable, gradient: Any) -> None:
        self._parts.setdefault(x, []).append(conformed(as_variable(gradient), x))

    def total(self, x: SDVariable) -> SDVariable:
        """The sum so far; zeros if there is none."""
        if x not in self._parts:
            return zeros_of(x.type)
        # Sparse parts go last, so that they are added in place instead of being spread over zeros.
        self._parts[x] = [reduce(_sum, sorted(self._parts[x], key=_is_sparse))]
        return self._parts[x][0]

    def take(self, x: SDVariable) -> SDVariable:
        """The sum so far, for an op that will give it back with its own part added."""
        total = self.total(x)
        self._parts.pop(x, None)
        return total


def conformed(g: SDVariable, x: SDVariable) -> SDVariable:
    """Undo the promotion and broadcasting that `x` went through."""
    if x.type.element is not None:
        return g
    extra = g.ndim - x.ndim
    if extra < 0:
        g, extra = broadcast(g, x.sizes), 0
    sizes = (1,) * extra + x.sizes
    for have, want in zip(g.sizes, sizes):
        if isinstance(have - want, int) and have != want and 1 not in (have, want):
            raise GradientError(f"do_diff gave {g.type} for an argument that is {x.type}")
    axes = tuple(i for i, (have, want) in enumerate(zip(g.sizes, sizes)) if want == 1 != have)
    g = Sum(axes=axes)(g) if axes else g
    return as_type(reshaped(broadcast(g, sizes), x.sizes), x.dtype)


def _is_nothing(x: SDVariable) -> bool:
    source = x.creator.args[0] if isinstance(x.creator, Broadcast) else x
    return isinstance(source.creator, EmptyList) or bool(uniform_value(x) == 0)


def _is_sparse(g: SDVariable) -> bool:
    """Whether `g` is a few values placed among zeros."""
    op = g.creator
    if isinstance(op, Scatter):
        return op.mode == "add" and _is_nothing(op.args[0])
    return isinstance(op, ListPut) and len(op.args) == 3 and _is_nothing(op.args[0])


def _sum(total: SDVariable, g: SDVariable) -> SDVariable:
    op, are_lists = g.creator, total.type.element is not None
    if _is_nothing(total) or _is_nothing(g):
        return g if _is_nothing(total) else total
    if op is not None and _is_sparse(g):
        if isinstance(op, ListPut):
            return added_to_slot(total, *op.args[1:])
        if not are_lists:
            return op.apply(total, *op.args[1:])[0]
        update, *place = op.args[1:]
        return Scatter(mode="set").apply(total, _sum(Gather()(total, *place), update), *place)[0]
    if not are_lists:
        return total + g
    if not total.ndim:
        return added_lists(total, g)
    return loop(lambda i: [_sum(Gather()(total, i), Gather()(g, i))], [], total.sizes[0]).stacks[0]
