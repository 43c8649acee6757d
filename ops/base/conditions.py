"""Ops that are driven by a condition on the elements.

A condition is a function from a variable to a mask, such as `lambda v: abs(v) > 1` or `np.isnan`,
or else the mask itself. It is called once, as the op is recorded.
"""

from collections.abc import Callable

from samediff.errors import DTypeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL
from samediff.graph.scope import scope_of
from samediff.graph.variable import Axes, Operand, SDVariable, as_variable, variables_in
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.movement import broadcast

__all__ = ["match_condition", "match_condition_count", "replace_where"]

type Condition = Callable[[SDVariable], Operand] | Operand


def match_condition(x: Operand, condition: Condition, *, name: str | None = None) -> SDVariable:
    """Where `condition`, a function of a variable or a mask, holds: bool, with the shape of `x`.

    >>> SameDiff().match_condition([1, -5, 3], lambda v: abs(v) > 2).eval().tolist()
    [False, True, True]
    """
    x = as_variable(x, scope_of(variables_in([x, condition])))
    return _match_condition(x, condition(x) if callable(condition) else condition, name=name)


@composite
def _match_condition(x: SDVariable, mask: SDVariable) -> SDVariable:
    if mask.dtype != BOOL:
        raise DTypeError(f"a condition must give bool, not {mask.dtype}")
    return broadcast(mask, x.sizes)


def match_condition_count(
    x: Operand,
    condition: Condition,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    name: str | None = None,
) -> SDVariable:
    """How many elements along `axis` meet `condition`, as int64."""
    return match_condition(x, condition).sum(axis, keepdims=keepdims, name=name)


def replace_where(
    x: Operand, replacement: Operand, condition: Condition, *, name: str | None = None
) -> SDVariable:
    """`x` with `replacement` wherever `x` meets `condition`, with the broadcast shape."""
    x = as_variable(x, scope_of(variables_in([x, replacement, condition])))
    return where(match_condition(x, condition), replacement, x, name=name)
