"""Means, variances and standard deviations. `axis=None` means all axes."""

import numpy as np
from numpy.typing import DTypeLike

from samediff.graph.composite import Floating
from samediff.graph.dtypes import BOOL, FLOAT64, as_dtype, promote
from samediff.graph.shapes import normalize_axes
from samediff.graph.sizes import Dim, min_size, positive, product
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.length import euclidean_length
from samediff.ops.base.reductions import reduction, without_axes
from samediff.ops.base.shaping import as_type
from samediff.ops.dispatch import implements
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.movement import broadcast
from samediff.ops.primitives.squares import squared_magnitude
from samediff.ops.sizes import size_value

__all__ = ["mean", "standard_deviation", "std", "var", "variance"]


def size_along(x: SDVariable, axis: Axes) -> Dim:
    return product(x.sizes[i] for i in normalize_axes(axis, x.ndim))


def _count(x: SDVariable, axis: Axes, keepdims: bool, where: SDVariable | None) -> SDVariable:
    """How many elements each result of a reduction takes in."""
    if where is None:
        return size_value(size_along(x, axis))
    return (
        broadcast(as_type(where, BOOL), x.sizes).sum(axis, keepdims=keepdims).astype(x.real.dtype)
    )


@implements(np.mean)
@reduction
def mean(
    x: Floating,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: SDVariable | None = None,
) -> SDVariable:
    """The average along `axis` of the elements that `where` selects."""
    x = x if dtype is None else as_type(x, promote(x.dtype, as_dtype(dtype)))
    y = x.sum(axis, keepdims=keepdims, where=where) / _count(x, axis, keepdims, where)
    return y if dtype is None else y.astype(dtype)


def mean_square(
    x: SDVariable, axis: Axes, ddof: float, keepdims: bool, where: SDVariable | None
) -> SDVariable:
    freedom = arithmetic.maximum(_count(x, axis, keepdims, where) - ddof, 0)
    return squared_magnitude(x).sum(axis, keepdims=keepdims, where=where) / freedom


def root_mean_square(
    x: SDVariable, axis: Axes, ddof: float, keepdims: bool, where: SDVariable | None
) -> SDVariable:
    """The root of `mean_square`, also where that is out of range."""
    freedom = arithmetic.maximum(_count(x, axis, True, where) - ddof, 0)
    x = x if where is None else arithmetic.where(broadcast(where, x.sizes), x, 0)
    return without_axes(euclidean_length(x, axis, freedom), axis, keepdims)


@reduction
def var(
    x: Floating,
    axis: Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: SDVariable | None = None,
) -> SDVariable:
    """The variance along `axis`, dividing by the count less `ddof`."""
    return mean_square(x - mean(x, axis, keepdims=True, where=where), axis, ddof, keepdims, where)


@reduction
def std(
    x: Floating,
    axis: Axes = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: SDVariable | None = None,
) -> SDVariable:
    """The standard deviation along `axis`. Where it is 0, so is its gradient."""
    centre = mean(x, axis, promote(x.dtype, FLOAT64), keepdims=True, where=where)
    return root_mean_square(x - as_type(centre, x.dtype), axis, ddof, keepdims, where)


@reduction
def variance(
    x: Floating, axis: Axes = None, *, bias_corrected: bool = True, keepdims: bool = False
) -> SDVariable:
    """The variance along `axis`, over N - 1 if `bias_corrected` and else N; 0 for one element."""
    return var(x, axis, ddof=_correction(x, axis, bias_corrected), keepdims=keepdims)


@reduction
def standard_deviation(
    x: Floating, axis: Axes = None, *, bias_corrected: bool = True, keepdims: bool = False
) -> SDVariable:
    """The square root of `variance` along `axis`. Where it is 0, so is its gradient."""
    return std(x, axis, ddof=_correction(x, axis, bias_corrected), keepdims=keepdims)


def _correction(x: SDVariable, axis: Axes, bias_corrected: bool) -> SDVariable | int:
    """What to take off the count: 1, unless that would leave nothing."""
    return size_value(min_size(positive(size_along(x, axis) - 1), 1)) if bias_corrected else 0
