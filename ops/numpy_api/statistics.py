"""NumPy's moments and totals, and the reductions that pass over NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT64, as_dtype, is_inexact, promote
from samediff.graph.shapes import normalize_axes, require_same_shape
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base import moments, reductions
from samediff.ops.base.length import factor_for_squaring
from samediff.ops.base.padding import pad
from samediff.ops.base.reductions import reduction
from samediff.ops.base.shaping import along, as_type, concat, squeeze
from samediff.ops.dispatch import implements
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.math.statistics import count_non_zero
from samediff.ops.numpy_api.joining import at_least
from samediff.ops.numpy_api.matrices import diagonal
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.arithmetic import maximum, stop_gradient
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.indexing import checked
from samediff.ops.primitives.movement import broadcast, filled, permuted, reshaped

Reducer = Callable[..., SDVariable]


def _spread(measure: Reducer, about_mean: Reducer, skips_nan: bool) -> Reducer:
    """`var` or `std` with the rest of NumPy's keywords."""

    def spread(
        x: SDVariable,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: Any = None,
        mean: Any = None,
        correction: float | None = None,
        name: str | None = None,
    ) -> SDVariable:
        if correction is not None and ddof != 0:
            raise ArgumentError("ddof and correction are one setting, so give only one")
        wide = x if dtype is None else x.astype(promote(x.dtype, as_dtype(dtype)))
        options: dict[str, Any] = {
            "ddof": ddof if correction is None else correction,
            "keepdims": keepdims,
            "where": _numbers(x, where) if skips_nan else where,
        }
        if mean is None and dtype is None:
            return measure(x, axis, **options, name=name)
        y = (
            measure(wide, axis, **options)
            if mean is None
            else about_mean(wide, mean, axis, **options)
        )
        return y.astype(y.dtype if dtype is None else dtype, name=name)

    return spread


@reduction
def variance_about(
    x: Floating, mean: Floating, axis: Axes, ddof: float, keepdims: bool, where: SDVariable | None
) -> SDVariable:
    """The variance along `axis`, from a mean that is given."""
    return moments.mean_square(x - mean, axis, ddof, keepdims, where)


@reduction
def deviation_about(
    x: Floating, mean: Floating, axis: Axes, ddof: float, keepdims: bool, where: SDVariable | None
) -> SDVariable:
    """The standard deviation along `axis`, from a mean that is given."""
    return moments.root_mean_square(x - mean, axis, ddof, keepdims, where)


implements(np.var)(_spread(moments.var, variance_about, skips_nan=False))
implements(np.std)(_spread(moments.std, deviation_about, skips_nan=False))
implements(np.nanvar)(_spread(moments.var, variance_about, skips_nan=True))
implements(np.nanstd)(_spread(moments.std, deviation_about, skips_nan=True))


@implements(np.ptp)
@reduction
def ptp(x: SDVariable, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """The largest element less the smallest, along `axis`."""
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


implements(np.count_nonzero)(count_non_zero)


def _cumulative(running: Reducer, start: int) -> Reducer:
    def cumulative(
        x: SDVariable,
        *,
        axis: int | None = None,
        dtype: DTypeLike | None = None,
        include_initial: bool = False,
    ) -> SDVariable:
        if axis is None and x.ndim > 1:
            raise ArgumentError("an array with several axes needs `axis`")
        x, axis = along(x, axis)
        if include_initial:
            x = pad(x, [(int(i == axis), 0) for i in range(x.ndim)], constant_values=start)
        return running(x, axis, dtype)

    return cumulative


implements(np.cumulative_sum)(_cumulative(reductions.cumsum, 0))
implements(np.cumulative_prod)(_cumulative(reductions.cumprod, 1))


@implements(np.average)
@reduction
def average(
    x: SDVariable,
    axis: Axes = None,
    weights: SDVariable | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> SDVariable | tuple[SDVariable, SDVariable]:
    """The weighted mean along `axis`, and with `returned` the sum of the weights.

    `weights` has the shape of `x`, or that of the axes in `axis`.
    """
    if weights is None:
        y = x.mean(axis, keepdims=keepdims)
        return (y, filled(1, x.sizes, y.dtype).sum(axis, keepdims=keepdims)) if returned else y
    axes = normalize_axes(axis, x.ndim)
    dtype = promote(x.dtype, weights.dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    weights = spread_weights(as_type(weights, dtype), x, axes)
    total = weights.sum(axes, keepdims=keepdims)
    total = checked(total, (total != 0).all(), ArgumentError, "the weights sum to 0")
    y = (x * weights).sum(axes, keepdims=keepdims) / total
    return (y, total) if returned else y


def spread_weights(weights: SDVariable, x: SDVariable, axes: tuple[int, ...]) -> SDVariable:
    """A weight for each element of `x`, from as many or from one for each place along `axes`."""
    if weights.ndim != x.ndim:
        require_same_shape(weights.sizes, tuple(x.sizes[i] for i in axes), "weights", "the axes")
        in_order = permuted(weights, sorted(range(len(axes)), key=axes.__getitem__))
        weights = reshaped(in_order, [n if i in axes else 1 for i, n in enumerate(x.sizes)])
    return broadcast(weights, x.sizes)


@implements(np.cov)
@composite
def cov(
    x: SDVariable,
    y: SDVariable | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: SDVariable | None = None,
    aweights: SDVariable | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> SDVariable:
    """The covariances (n, n) of the n rows of `x` and `y`, or of their columns; a scalar if n is 1.

    `fweights` counts each observation, and `aweights` weighs it.
    """
    rows = _observations(x, y, rowvar, dtype)
    ones = filled(1, rows.sizes[1:], rows.real.dtype)
    counts, importance = (ones if w is None else _weights(w, ones) for w in (fweights, aweights))
    weights = counts * importance
    total = weights.sum()
    lost = (int(not bias) if ddof is None else ddof) * (weights * importance).sum() / total
    deviations = rows - (rows * weights).sum(1, keepdims=True) / total
    return squeeze(deviations @ (deviations * weights).conj().T / maximum(total - lost, 0))


def _observations(
    x: SDVariable, y: SDVariable | None, rowvar: bool, dtype: DTypeLike | None
) -> SDVariable:
    """A matrix with a row for each quantity."""
    given = [a for a in (x, y) if a is not None]
    if any(a.ndim > 2 for a in given):
        raise ShapeError("the observations must be in vectors or matrices")
    rows = concat([at_least(a, 2) if rowvar or a.ndim < 2 else a.T for a in given])
    return as_type(rows, promote(rows.dtype, FLOAT64) if dtype is None else as_dtype(dtype))


def _weights(given: SDVariable, ones: SDVariable) -> SDVariable:
    require_same_shape(given.sizes, ones.sizes, "the weights", "the observations")
    valid = checked(given, ~(given < 0).any(), ArgumentError, "weights cannot be negative")
    return as_type(valid, ones.dtype)


@implements(np.corrcoef)
@composite
def corrcoef(
    x: SDVariable,
    y: SDVariable | None = None,
    rowvar: bool = True,
    *,
    dtype: DTypeLike | None = None,
) -> SDVariable:
    """Pearson's correlations, with the arguments and the shape of `cov`."""
    rows = _observations(x, y, rowvar, dtype)
    covariances = cov(rows * factor_for_squaring(rows, (1,)), dtype=rows.dtype)
    matrix = at_least(covariances, 2)
    deviations = sqrt(diagonal(matrix).real)
    ratios = reshaped(matrix / deviations[:, None] / deviations, covariances.sizes)
    # Only rounding can take a ratio past 1, so removing the excess must not touch the gradient.
    return ratios - stop_gradient(ratios.real - clip_by_value(ratios.real, -1, 1))


def _numbers(x: SDVariable, where: Any) -> SDVariable:
    """The elements that are selected and not NaN."""
    return x == x if where is None else (x == x) & where


def _nan_as(value: float, x: SDVariable) -> SDVariable:
    return arithmetic.where(x != x, value, x) if is_inexact(x.dtype) else x


def _with_nan_as(value: int, total: Reducer) -> Reducer:
    return lambda x, **keywords: total(_nan_as(value, x), **keywords)


implements(np.nansum)(_with_nan_as(0, reductions.sum))
implements(np.nanprod)(_with_nan_as(1, reductions.prod))
implements(np.nancumsum)(_with_nan_as(0, reductions.cumsum))
implements(np.nancumprod)(_with_nan_as(1, reductions.cumprod))


@implements(np.nanmean)
def _nanmean(x: SDVariable, *, where: Any = None, **keywords: Any) -> SDVariable:
    return moments.mean(x, where=_numbers(x, where), **keywords)


def _nan_extreme(extreme: Reducer, worst: float) -> Reducer:
    def nan_extreme(
        x: SDVariable,
        axis: Axes = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = None,
    ) -> SDVariable:
        y = extreme(_nan_as(worst, x), axis, keepdims=keepdims, initial=initial, where=where)
        if initial is not None or not is_inexact(x.dtype):
            return y
        # There the stand-ins for NaN would share the gradient, or be all that there is.
        return arithmetic.where(y == worst, x.mean(axis, keepdims=keepdims, where=x == x), y)

    return nan_extreme


implements(np.nanmax)(_nan_extreme(reductions.max, -math.inf))
implements(np.nanmin)(_nan_extreme(reductions.min, math.inf))


@implements(np.nanargmax)
@reduction
def nanargmax(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The index of the first maximum along `axis`, with NaN left out."""
    return _of_numbers(reductions.argmax(_nan_as(-math.inf, x), axis, keepdims=keepdims), x, axis)


@implements(np.nanargmin)
@reduction
def nanargmin(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The index of the first minimum along `axis`, with NaN left out."""
    return _of_numbers(reductions.argmin(_nan_as(math.inf, x), axis, keepdims=keepdims), x, axis)


def _of_numbers(place: SDVariable, x: SDVariable, axis: int | None) -> SDVariable:
    return checked(place, (x == x).any(axis).all(), ArgumentError, "a slice holds only NaN")
