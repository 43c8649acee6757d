"""NumPy's vector and matrix norms, and condition numbers.

No norm overflows unless its value does, and each has a gradient of 0 where it is 0.
"""

import math
from numbers import Real

import numpy as np

from samediff.errors import ArgumentError, AxisError
from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.norms import norm1, norm2, normmax
from samediff.ops.base.reductions import reduction, without_axes
from samediff.ops.base.shaping import expand_dims, moveaxis
from samediff.ops.base.triangles import matrix_shape
from samediff.ops.dispatch import implements
from samediff.ops.linalg import kernels
from samediff.ops.linalg.decompositions import svdvals
from samediff.ops.linalg.gaps import resolution
from samediff.ops.linalg.matrices import square
from samediff.ops.linalg.systems import inverse_by_lu
from samediff.ops.primitives.arithmetic import stop_gradient, where

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]


@implements(np.linalg.norm)
@reduction
def norm(
    x: Floating, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> SDVariable:
    """`vector_norm` along one axis or `matrix_norm` along two; by default the Euclidean length."""
    axes = normalize_axes(axis, x.ndim)
    if ord is None and (axis is None or len(axes) in (1, 2)):
        return norm2(x, axes, keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise AxisError(f"a norm is taken along one axis or two, not {len(axes)}")
    y = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(y, axes) if keepdims else y


@implements(np.linalg.vector_norm)
@reduction
def vector_norm(
    x: Floating, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> SDVariable:
    """sum(|x|**ord)**(1/ord) along `axis`. Order 0 counts non-zeros; inf and -inf give extremes."""
    if not isinstance(ord, Real):
        raise ArgumentError(f"the order of a vector norm must be a number, not {ord!r}")
    if ord in _VECTOR_NORMS:
        return _VECTOR_NORMS[ord](x, axis, keepdims)
    size = abs(x)
    if ord == 0:
        return (x != 0).sum(axis, size.dtype, keepdims=keepdims)
    if ord == -math.inf:
        return size.min(axis, keepdims=keepdims)
    # The element that dominates the sum is scaled to 1.
    if ord > 0:
        unit = size.max(axis, keepdims=True, initial=0)
    else:
        unit = size.min(axis, keepdims=True, initial=math.inf)
    unit = stop_gradient(where((unit > 0) & (unit < math.inf), unit, 1))
    powers = where(size == 0, 0 if ord > 0 else math.inf, (size / unit) ** float(ord))
    return without_axes(unit * powers.sum(axis, keepdims=True) ** (1 / float(ord)), axis, keepdims)


_VECTOR_NORMS = {1: norm1, 2: norm2, math.inf: normmax}


@implements(np.linalg.matrix_norm)
@reduction
def matrix_norm(x: Floating, *, keepdims: bool = False, ord: float | str = "fro") -> SDVariable:
    """The norms (...) of matrices (..., m, n).

    `ord` is "fro", "nuc", or 1, 2 or inf for the largest column sum, singular value or row sum.
    Their negatives give the smallest.
    """
    matrix_shape(x)
    if ord in ("fro", "f"):
        y = norm2(x, (-2, -1))
    elif ord == "nuc":
        y = _singular_values(x).sum(-1)
    elif ord in (1, -1, 2, -2, math.inf, -math.inf):
        order = abs(float(ord))
        sizes = _singular_values(x) if order == 2 else norm1(x, -2 if order == 1 else -1)
        y = sizes.max(-1, initial=0) if float(ord) > 0 else sizes.min(-1)
        y = _shared_among_repeats(y, sizes) if order == 2 else y
    else:
        raise ArgumentError(f"{ord!r} is not the order of a matrix norm")
    return y[..., None, None] if keepdims else y


def _singular_values(a: SDVariable) -> SDVariable:
    """A singular value has a kink at 0, as `abs` has, and the same gradient there."""
    s = svdvals(a)
    return where(s <= resolution(s), stop_gradient(s), s)


def _shared_among_repeats(value: SDVariable, s: SDVariable) -> SDVariable:
    """One of the singular values `s`, tied with those that differ from it only by rounding."""
    repeats = abs(s - value[..., None]) <= resolution(value[..., None])
    return where(repeats.any(-1), s.mean(-1, where=repeats), value)


@implements(np.linalg.cond)
@composite
def cond(a: Floating, p: float | str | None = None) -> SDVariable:
    """The condition numbers (...) of a (..., n, n) in the matrix norm `p`; inf if singular.

    By default it is the ratio of the extreme singular values, and `a` need not be square.
    """
    if p in (None, 2, -2):
        s = svdvals(a)
        least, most = (_shared_among_repeats(end, s) for end in (s.min(-1), s.max(-1)))
        ratio = least / most if p == -2 else most / least
    else:
        a = square(a)
        ratio = matrix_norm(a, ord=p) * matrix_norm(inverse_by_lu(a, *kernels.lu(a)[:2]), ord=p)
    return where((ratio != ratio) & (a == a).all((-2, -1)), math.inf, ratio)
