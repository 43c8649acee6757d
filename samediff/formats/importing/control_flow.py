"""Branches and loops as other frameworks have them, where sizes may differ without notice."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from samediff.errors import UnsupportedError
from samediff.formats.importing.known import known_array, revealed_sizes
from samediff.graph.dtypes import is_inexact
from samediff.graph.sizes import Dim, Shape, never_negative
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.ops import base
from samediff.ops.control_flow import if_cond, while_loop

# Variables and TensorArrays. A branch may give None too.
Values = Sequence[Any]


def known_truth(holds: SDVariable) -> bool | None:
    """A condition that shapes and integers settle. Floats may be weights, and come to change."""
    known = known_array(holds)
    if known is None:
        return None
    _, read = ancestors([holds], lambda x: x.creator.op_name in ("shape", "size", "rank"))  # type: ignore[union-attr]
    return None if any(x.name and is_inexact(x.dtype) for x in read) else bool(known)


def branch(holds: SDVariable, if_true: Callable[[], Values], if_false: Callable[[], Values]) -> Any:
    """A known condition picks its side now, so that the other need not even make sense."""
    if (known := known_truth(holds)) is not None:
        return if_true() if known else if_false()
    first: list[Any] = []

    def true_side() -> Values:
        first.extend(if_true())
        return first

    def false_side() -> Values:
        results = if_false()
        return [*map(_open_beside, results, first), *results[len(first) :]]

    return if_cond(holds, true_side, false_side)


def _open_beside(y: Any, other: Any) -> Any:
    """Our branches differ only in a size that one of them leaves open."""
    shape, others = _shape(y), _shape(other)
    if shape is None or others is None:
        return y
    if len(shape) != len(others):
        raise UnsupportedError("the results of its branches differ in rank")
    clashes = [isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(shape, others)]
    if not any(clashes):
        return y
    opened = revealed_sizes(base.shape(y))
    return y.reshape([new if clash else n for n, new, clash in zip(shape, opened, clashes)])


def _shape(x: Any) -> Shape | None:
    return x.type.sizes if isinstance(x, SDVariable) else None


class SizesChange(Exception):
    """A step of a loop changes more sizes than the loop was being recorded for."""


def changed_axes(before: Values, after: Values) -> set[tuple[int, int]]:
    """The loop variable and the axis of each size that a step plainly makes larger or smaller."""
    return {
        (i, axis)
        for i, (x, y) in enumerate(zip(before, after))
        for axis, (m, n) in enumerate(zip(_shape(x) or (), _shape(y) or ()))
        if m != n and (never_negative(m - n) or never_negative(n - m))
    }


def loop(initial: Values, test: Callable[..., SDVariable], step: Callable[..., Values]) -> Values:
    """It is recorded again, with more axes open, until a step changes no others."""
    changing: set[tuple[int, int]] = set()

    def watched(*state: Any) -> Values:
        results = step(*state)
        if more := changed_axes(state, results) - changing:
            changing.update(more)
            raise SizesChange
        return results

    def invariant(i: int) -> list[Dim | None] | None:
        shape = enumerate(_shape(initial[i]) or ())
        return [None if (i, axis) in changing else n for axis, n in shape] or None

    while True:
        shapes = list(map(invariant, range(len(initial)))) if changing else None
        with suppress(SizesChange):
            return list(while_loop(list(initial), test, watched, shape_invariants=shapes))
