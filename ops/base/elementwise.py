"""Comparisons, casts and selection, under SameDiff's names."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import is_inexact
from samediff.graph.variable import Axes, Operand, SDVariable
from samediff.ops.base import reductions
from samediff.ops.base.indexing import nonzero
from samediff.ops.base.shaping import in_common_dtype
from samediff.ops.dispatch import implements
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.arithmetic import maximum, minimum, stop_gradient, where
from samediff.ops.primitives.elementwise import cast

__all__ = [
    "cast_to", "clip_by_value", "eq", "gt", "gte", "lt", "lte", "max", "min", "neq",
    "scalar_floor_mod", "scalar_max", "scalar_min", "stop_gradient", "where", "where_numpy",
]  # fmt: skip

cast_to = cast
eq, neq = arithmetic.equal, arithmetic.not_equal
lt, lte = arithmetic.less, arithmetic.less_equal
gt, gte = arithmetic.greater, arithmetic.greater_equal
scalar_max, scalar_min = maximum, minimum


def max(
    x: Operand, axis: Axes | Operand = None, *, name: str | None = None, **options: Any
) -> SDVariable:
    """The largest element along `axis`, with the options of `np.max`. Ties share the gradient.

    Given a variable, an array or a float in place of `axis`, it is the larger of the two at each
    position, with the broadcast shape.
    """
    return _form(axis, options, reductions.max, maximum)(x, axis, name=name, **options)


def min(
    x: Operand, axis: Axes | Operand = None, *, name: str | None = None, **options: Any
) -> SDVariable:
    """The smallest element along `axis`, with the options of `np.min`. Ties share the gradient.

    Given a variable, an array or a float in place of `axis`, it is the smaller of the two at each
    position, with the broadcast shape.
    """
    return _form(axis, options, reductions.min, minimum)(x, axis, name=name, **options)


def _form(second: Any, options: Any, reducing: Any, pairwise: Any) -> Callable[..., SDVariable]:
    is_array = isinstance(second, SDVariable | np.ndarray | np.floating | float)
    if is_array and options:
        raise ArgumentError(f"the {pairwise.__name__} of two arrays takes no {', '.join(options)}")
    form: Callable[..., SDVariable] = pairwise if is_array else reducing
    return form


@implements(np.where)
def where_numpy(
    condition: Operand,
    x: Operand | None = None,
    y: Operand | None = None,
    *,
    name: str | None = None,
) -> Any:
    """`np.where`: `x` where `condition` holds and `y` elsewhere, or without them its indices."""
    if x is None and y is None:
        return nonzero(condition, name=name)
    if x is None or y is None:
        raise ArgumentError("where takes both of x and y, or neither")
    return where(condition, x, y, name=name)


@implements("fmod")
@composite
def fmod(x: SDVariable, value: SDVariable) -> SDVariable:
    """The remainder of x / value with the sign of x, as C's fmod; `math.floor_mod` is Python's."""
    x, value = in_common_dtype(x, value)
    if is_inexact(x.dtype):
        return x % where(arithmetic.signbit(x) == (value < 0), value, -value)
    # The lowest integer cannot be negated, so integers correct the remainder instead.
    rest = x % value
    return where((rest != 0) & ((x < 0) != (value < 0)), rest - value, rest)


scalar_floor_mod = fmod


@implements(np.clip)
@composite
def clip_by_value(
    x: SDVariable, a_min: SDVariable | None = None, a_max: SDVariable | None = None
) -> SDVariable:
    """x held between the bounds that are given. At a bound the gradient goes to the bound."""
    if a_min is not None:
        x = where((x <= a_min) | (a_min != a_min), a_min, x)
    if a_max is not None:
        x = where((x >= a_max) | (a_max != a_max), a_max, x)
    return x
