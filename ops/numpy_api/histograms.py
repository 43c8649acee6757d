"""NumPy's ways to count elements in bins."""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, FLOAT64, INT64, promote
from samediff.graph.shapes import require_rank, require_same_shape
from samediff.graph.sizes import positive
from samediff.graph.variable import SDVariable, SizeLike, as_variable
from samediff.ops.base.indexing import as_int64
from samediff.ops.base.ranges import linspace
from samediff.ops.base.shaping import as_type, concat, ravel, reverse
from samediff.ops.base.sorting import searchsorted
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import divide, maximum, where
from samediff.ops.primitives.indexing import Scatter, checked, iota
from samediff.ops.primitives.movement import filled, narrowed
from samediff.ops.sizes import as_count, revealed_size, size_value


@implements(np.digitize)
@composite
def digitize(x: SDVariable, bins: SDVariable, right: bool = False) -> SDVariable:
    """The int64 bin of each element of `x`, among edges that rise or that fall."""
    require_rank(bins.sizes, 1, "bins")
    rises, falls = (bins[1:] >= bins[:-1]).all(), (bins[1:] <= bins[:-1]).all()
    edges = checked(bins, rises | falls, ArgumentError, "the bins must rise or fall throughout")
    places = searchsorted(where(rises, edges, reverse(edges)), x, "left" if right else "right")
    return where(rises, places, size_value(bins.size) - places)


@implements(np.bincount)
@composite
def bincount(
    x: SDVariable, weights: SDVariable | None = None, minlength: SizeLike = 0
) -> SDVariable:
    """How often each of 0, 1, ... is in the vector `x`, or the float64 sum of its `weights`."""
    require_rank(x.sizes, 1, "x")
    bins = as_type(x, INT64) if x.dtype == BOOL else as_int64(x, "x")
    bins = checked(bins, (bins >= 0).all(), ArgumentError, "x cannot be negative")
    length = revealed_size(maximum(bins.max(initial=-1) + 1, size_value(as_count(minlength))))
    amounts = _amounts(x, weights if weights is None else as_type(weights, FLOAT64))
    return Scatter(mode="add").apply(filled(0, (length,), amounts.dtype), amounts, bins)[0]


def _amounts(x: SDVariable, weights: SDVariable | None) -> SDVariable:
    if weights is None:
        return filled(1, x.sizes, INT64)
    require_same_shape(x.sizes, weights.sizes, "x", "weights")
    return weights


@implements(np.histogram)
@composite
def histogram(
    x: SDVariable,
    bins: Any = 10,
    range: Sequence[SDVariable] | None = None,
    density: bool | None = None,
    weights: SDVariable | None = None,
) -> tuple[SDVariable, SDVariable]:
    """The counts (n,) and the edges (n + 1,). `bins` is n, for equal bins, or the edges."""
    edges = _edges(x, bins, range)
    return _binned([ravel(x)], [edges], ravel(_amounts(x, weights)), density), edges


@implements(np.histogram_bin_edges)
def _bin_edges(x: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> SDVariable:
    return histogram(x, bins, range)[1]


@composite
def histogramdd(
    coordinates: Sequence[SDVariable],
    bins: Sequence[Any],
    ends: Sequence[Any],
    density: bool | None,
    weights: SDVariable | None,
) -> tuple[SDVariable, list[SDVariable]]:
    """`histogram` of points, with a vector of coordinates, bins and ends for each dimension."""
    if not len(coordinates) == len(bins) == len(ends):
        raise ArgumentError(
            f"bins and range need an entry for each of {len(coordinates)} dimensions"
        )
    # Unlike in `histogram`, ends that are Python numbers give edges in double precision.
    ranges = [None if pair is None else as_variable(pair) for pair in ends]
    edges = list(map(_edges, coordinates, bins, ranges))
    amounts = as_type(_amounts(coordinates[0], weights), FLOAT64)
    return _binned(coordinates, edges, amounts, density), edges


@implements(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[SDVariable, list[SDVariable]]:
    coordinates = list(np.atleast_2d(sample.T) if hasattr(sample, "ndim") else sample)
    bins = [bins] * len(coordinates) if isinstance(bins, int | np.integer) else list(bins)
    return histogramdd(
        coordinates, bins, [None] * len(bins) if range is None else range, density, weights
    )


@implements(np.histogram2d)
def _histogram2d(x: Any, y: Any, bins: Any = 10, **keywords: Any) -> tuple[SDVariable, ...]:
    is_pair = isinstance(bins, int | np.integer) or len(bins) == 2
    totals, edges = _histogramdd([x, y], bins if is_pair else [bins, bins], **keywords)
    return totals, *edges


def _binned(
    coordinates: Sequence[SDVariable],
    edges: Sequence[SDVariable],
    amounts: SDVariable,
    density: bool | None,
) -> SDVariable:
    # The last bin has both of its edges. The first and the last place take what lies outside.
    places = [
        where(x == e[-1], size_value(e.size - 1), searchsorted(e, x, "right"))
        for x, e in zip(coordinates, edges)
    ]
    totals: SDVariable = Scatter(mode="add")(
        filled(0, [e.size + 1 for e in edges], amounts.dtype), amounts, *places
    )
    for axis, e in enumerate(edges):
        totals = narrowed(totals, axis, 1, e.size - 1)
    if not density:
        return totals
    widths = np.ix_(*(as_type(e[1:] - e[:-1], FLOAT64) for e in edges))
    return reduce(divide, widths, totals) / totals.sum()


def _edges(x: SDVariable, bins: Any, ends: Iterable[Any] | None) -> SDVariable:
    return _even_edges(x, bins, ends) if isinstance(bins, int) else _given_edges(bins)


def _given_edges(bins: Any) -> SDVariable:
    if isinstance(bins, str):
        raise ArgumentError(f"bins={bins!r} is not supported; give a number of bins or their edges")
    edges = as_variable(bins)
    require_rank(edges.sizes, 1, "bins")
    return checked(edges, (edges[1:] >= edges[:-1]).all(), ArgumentError, "the edges must rise")


def _even_edges(x: SDVariable, count: int, ends: Iterable[Any] | None) -> SDVariable:
    if count < 1:
        raise ArgumentError(f"there must be at least one bin, not {count}")
    if ends is None:  # No elements give the range from 0 to 1.
        x = concat([ravel(x), iota(2 * positive(1 - x.size), x.dtype)])
    low, high = (x.min(), x.max()) if ends is None else map(as_variable, ends)
    is_valid = (low <= high) & np.isfinite(low) & np.isfinite(high)
    low = checked(low, is_valid, ArgumentError, "the range cannot be from {0} to {1}", low, high)
    dtype = promote(x.dtype, low.type.promotes_as, high.type.promotes_as, float)
    margin = 0.5 * (low == high)
    return linspace(low - margin, high + margin, count + 1, dtype)
