"""Medians, quantiles and percentiles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import FLOAT64, INT64, DataType, is_inexact, promote, widened
from samediff.graph.shapes import normalize_axes, require_at_least
from samediff.graph.sizes import positive
from samediff.graph.variable import Axes, SDVariable, as_variables
from samediff.ops.base.indexing import positions
from samediff.ops.base.moments import size_along
from samediff.ops.base.reductions import reduction
from samediff.ops.base.shaping import as_type, concat, moveaxis
from samediff.ops.base.sorting import argsort, reordered, sort
from samediff.ops.dispatch import implements
from samediff.ops.numpy_api.statistics import spread_weights
from samediff.ops.primitives.arithmetic import (
    ceil,
    chain_over,
    chain_product,
    floor,
    maximum,
    minimum,
    rint,
    where,
)
from samediff.ops.primitives.elementwise import require_real
from samediff.ops.primitives.indexing import Gather, Scatter, checked
from samediff.ops.primitives.movement import filled, reshaped
from samediff.ops.primitives.reduction import shifted
from samediff.ops.sizes import size_value

# The place of quantile q among n sorted elements.
Placing = Callable[[SDVariable, SDVariable], SDVariable]

_CHOOSING: dict[str, Placing] = {
    "lower": lambda q, n: floor((n - 1) * q),
    "higher": lambda q, n: ceil((n - 1) * q),
    "nearest": lambda q, n: rint((n - 1) * q),
    "inverted_cdf": lambda q, n: ceil(n * q - 1),
    "closest_observation": lambda q, n: rint(n * q) - 1,
}
_INTERPOLATING: dict[str, Placing] = {
    "linear": lambda q, n: (n - 1) * q,
    "midpoint": lambda q, n: (floor((n - 1) * q) + ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda q, n: (floor(n * q) + ceil(n * q) - 1) / 2,
    "interpolated_inverted_cdf": lambda q, n: n * q - 1,
    "hazen": lambda q, n: n * q - 1 / 2,
    "weibull": lambda q, n: (n + 1) * q - 1,
    "median_unbiased": lambda q, n: (n + 1 / 3) * q - 2 / 3,
    "normal_unbiased": lambda q, n: (n + 1 / 4) * q - 5 / 8,
}
METHODS = _CHOOSING | _INTERPOLATING
_OUT_OF_RANGE = "quantiles must be from 0 to 1, and percentiles from 0 to 100"
_BAD_WEIGHTS = "weights must be finite, not negative, and not all 0"


@reduction
def quantile(
    x: SDVariable,
    q: SDVariable,
    axis: Axes,
    method: str,
    keepdims: bool,
    skip_nan: bool,
    weights: SDVariable | None = None,
) -> SDVariable:
    """The quantiles `q` of the elements along `axis`. The axes of `q` come first."""
    one_of(method, METHODS, "method")
    require_real(x.dtype)
    axes = normalize_axes(axis, x.ndim)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.sizes) if keepdims or i not in axes)
    length = size_along(x, axes)

    def as_rows(a: SDVariable) -> SDVariable:
        return reshaped(moveaxis(a, axes, range(len(axes))), (length, *kept))

    rows = as_rows(x)
    if is_inexact(x.dtype) and weights is None:  # No elements give NaN.
        rows = concat([rows, filled(math.nan, (positive(1 - length), *kept), x.dtype)])
    require_at_least(rows.sizes[0], 1, "there are no elements to take a quantile of")
    ordered = _sharing_ties(sort(rows, 0))
    count = (ordered == ordered).sum(0) if skip_nan else size_value(length)
    levels = checked(q, ((q >= 0) & (q <= 1)).all(), ArgumentError, _OUT_OF_RANGE)
    levels = reshaped(as_type(levels, FLOAT64), q.sizes + (1,) * len(kept))
    if weights is None:
        place = METHODS[method](levels, count)
    else:
        one_of(method, ["inverted_cdf"], "with weights, method")
        place = _weighted_place(levels, rows, as_rows(spread_weights(weights, x, axes)), q.dtype)
    below, last = floor(place), maximum(count - 1, 0)

    def element(at: SDVariable) -> SDVariable:
        index = minimum(maximum(at.astype(INT64), 0), last)
        return Gather().apply(ordered, index, *[positions(kept, i) for i in range(len(kept))])[0]

    y = element(below)
    if method in _INTERPOLATING:
        dtype = promote(x.dtype if is_inexact(x.dtype) else FLOAT64, q.type.promotes_as)
        operands = [as_type(a, widened(dtype)) for a in (y, element(below + 1), place - below)]
        y = as_type(_between(*operands), dtype)
    # NaN sorts last.
    return y if skip_nan else where(ordered[-1] != ordered[-1], ordered[-1], y)


def _weighted_place(
    levels: SDVariable, rows: SDVariable, weights: SDVariable, precision: DataType
) -> SDVariable:
    """The first place in the sorted `rows` up to which the weights make up each level."""
    valid = ((weights >= 0) & (weights < math.inf)).all() & weights.any(0).all()
    weights = checked(weights, valid, ArgumentError, _BAD_WEIGHTS)
    weights = reordered(where(rows == rows, weights, 0), argsort(rows, 0), 0)
    totals = moveaxis(weights.cumsum(0, FLOAT64), 0, -1)
    shares = as_type(totals / totals[..., -1:], precision if is_inexact(precision) else FLOAT64)
    return ((shares < levels[..., None]) | (shares == 0)).sum(-1).astype(FLOAT64)


@composite
def _sharing_ties(ordered: SDVariable) -> SDVariable:
    return ordered


@_sharing_ties.gradient
def _(g: SDVariable, y: SDVariable, ordered: SDVariable) -> SDVariable:
    """Each run of equal elements along axis 0 shares its gradient, as tied maxima do."""
    run = (ordered != shifted(ordered, 0, 0)).cumsum(0)
    places = [run, *(positions(g.sizes, i) for i in range(1, g.ndim))]
    zeros = filled(0, (g.sizes[0] + 1, *g.sizes[1:]), g.dtype)
    total, count = (
        Scatter(mode="add")(zeros, a, *places) for a in (g, filled(1, g.sizes, g.dtype))
    )
    return Gather().apply(chain_over(total, count), *places)[0]


def _between(low: SDVariable, high: SDVariable, t: SDVariable) -> SDVariable:
    """Linear interpolation that is exact for equal ends, and keeps infinite ones."""
    weighted = chain_product(1 - t, low) + chain_product(t, high)
    return where(abs(high - low) < math.inf, low + t * (high - low), weighted)


def _quantile_function(whole: int, skip_nan: bool) -> Callable[..., SDVariable]:
    def function(
        x: Any,
        q: Any,
        axis: Axes = None,
        *,
        method: str = "linear",
        keepdims: bool = False,
        weights: Any = None,
    ) -> SDVariable:
        _, (x, q) = as_variables([x, q])
        return quantile(
            x, q if whole == 1 else q / whole, axis, method, keepdims, skip_nan, weights
        )

    return function


def _median_function(skip_nan: bool) -> Callable[..., SDVariable]:
    return lambda x, axis=None, keepdims=False: quantile(x, 0.5, axis, "linear", keepdims, skip_nan)


implements(np.quantile)(_quantile_function(1, skip_nan=False))
implements(np.nanquantile)(_quantile_function(1, skip_nan=True))
implements(np.percentile)(_quantile_function(100, skip_nan=False))
implements(np.nanpercentile)(_quantile_function(100, skip_nan=True))
implements(np.median)(_median_function(skip_nan=False))
implements(np.nanmedian)(_median_function(skip_nan=True))
