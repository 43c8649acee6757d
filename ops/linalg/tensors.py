"""Linear systems whose rows and columns each span several axes."""

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.shapes import normalize_axes
from samediff.graph.sizes import product
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.shaping import moveaxis, ravel
from samediff.ops.dispatch import implements
from samediff.ops.linalg.systems import inv, solve
from samediff.ops.primitives.movement import reshaped

__all__ = ["tensorinv", "tensorsolve"]


@implements(np.linalg.tensorinv)
@composite
def tensorinv(a: SDVariable, ind: int = 2) -> SDVariable:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes. Those come last."""
    if ind < 1:
        raise ArgumentError(f"ind must be positive, not {ind}")
    rows, columns = a.sizes[:ind], a.sizes[ind:]
    return reshaped(inv(reshaped(a, (product(rows), product(columns)))), columns + rows)


@implements(np.linalg.tensorsolve)
@composite
def tensorsolve(a: SDVariable, b: SDVariable, axes: Axes = None) -> SDVariable:
    """The x with tensordot(a, x, x.ndim) = b, once the `axes` of `a` have moved to the end."""
    moved = () if axes is None else normalize_axes(axes, a.ndim)
    a = moveaxis(a, moved, range(-len(moved), 0))
    rows, columns = a.sizes[: b.ndim], a.sizes[b.ndim :]
    return reshaped(solve(reshaped(a, (product(rows), product(columns))), ravel(b)), columns)
