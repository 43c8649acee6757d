"""NumPy's functions that sort, find and count."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, FLOAT64, INT64, promote
from samediff.graph.shapes import require_rank, require_same_shape
from samediff.graph.sizes import min_size, positive, product
from samediff.graph.variable import SDVariable, ShapeLike, SizeLike, as_variable, as_variables
from samediff.ops.base.indexing import as_int64, checked_indices, gather, nonzero
from samediff.ops.base.ranges import linspace
from samediff.ops.base.shaping import as_type, concat, ravel, reverse, stack
from samediff.ops.base.sorting import along, argsort, reordered, searchsorted, sort
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import maximum, where
from samediff.ops.primitives.indexing import Gather, Scatter, checked
from samediff.ops.primitives.movement import filled, narrowed, reshaped
from samediff.ops.sizes import as_count, as_shape, revealed_size, size_value

# Every sort here is stable and complete, which satisfies each `kind`, `stable` and `kth`.
implements(np.sort)(lambda x, axis=-1, kind=None, stable=None: sort(x, axis))
implements(np.argsort)(lambda x, axis=-1, kind=None, stable=None: argsort(x, axis))
implements(np.partition)(lambda x, kth, axis=-1, kind=None: sort(x, axis))
implements(np.argpartition)(lambda x, kth, axis=-1, kind=None: argsort(x, axis))
implements(np.searchsorted)(searchsorted)
implements(np.flatnonzero)(lambda x: nonzero(ravel(x))[0])
implements(np.argwhere)(lambda x: stack(nonzero(x), 1))


@implements(np.lexsort)
@composite
def lexsort(keys: Sequence[SDVariable], axis: int = -1) -> SDVariable:
    """The indices that sort by the last of `keys` along `axis`, with ties left to earlier keys."""
    if not keys:
        raise ArgumentError("there must be at least one key")
    first, axis = along(keys[0], axis)
    order = argsort(first, axis)
    for key in keys[1:]:
        require_same_shape(key.sizes, first.sizes, "one key", "another")
        order = reordered(order, argsort(reordered(key, order, axis), axis), axis)
    return order


@implements(np.compress)
@composite
def compress(condition: SDVariable, x: SDVariable, axis: int | None = None) -> SDVariable:
    """The slices of `x` along `axis`, or its elements, for which the vector `condition` holds."""
    require_rank(condition.sizes, 1, "the condition")
    x, axis = along(x, axis)
    known = condition.constant_value
    return gather(x, nonzero(condition)[0] if known is None else np.flatnonzero(known), axis)


implements(np.extract)(lambda condition, x: compress(np.ravel(condition), x))


@implements(np.unravel_index)
@composite
def unravel_index(flat: SDVariable, shape: ShapeLike, order: str = "C") -> tuple[SDVariable, ...]:
    """For each axis of `shape`, the index of the elements whose places in `order` are `flat`."""
    sizes = as_shape(shape)
    if one_of(order, ("C", "F"), "order") == "F":
        return unravel_index(flat, sizes[::-1])[::-1]
    flat = checked_indices(flat, product(sizes), 0, wrap=False)
    strides = [size_value(product(sizes[axis + 1 :])) for axis in range(len(sizes))]
    return tuple(flat // stride % size_value(n) for stride, n in zip(strides, sizes))


class UniqueAll(NamedTuple):
    values: SDVariable
    indices: SDVariable
    inverse_indices: SDVariable
    counts: SDVariable


class UniqueCounts(NamedTuple):
    values: SDVariable
    counts: SDVariable


class UniqueInverse(NamedTuple):
    values: SDVariable
    inverse_indices: SDVariable


@implements(np.unique_all)
@composite
def unique_all(x: SDVariable, equal_nan: bool = False) -> UniqueAll:
    """The sorted distinct values, where each is first, which each element is, and their counts.

    A value's gradient goes to its first occurrence.
    """
    flat, length = ravel(x), x.size
    order = argsort(flat)
    ordered = Gather()(flat, order)
    before, after = (narrowed(ordered, 0, start, positive(length - 1)) for start in (0, 1))
    differs = (before != after) & (before == before) if equal_nan else before != after
    is_first = concat([filled(True, (min_size(length, 1),), BOOL), differs])
    (starts,) = nonzero(is_first)
    ends = narrowed(concat([starts, ravel(size_value(length))]), 0, 1, starts.size)
    inverse = Scatter(mode="set")(filled(0, (length,), INT64), is_first.cumsum() - 1, order)
    firsts = Gather()(order, starts)
    return UniqueAll(Gather()(flat, firsts), firsts, reshaped(inverse, x.sizes), ends - starts)


@implements(np.unique)
def _unique(
    x: SDVariable,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The values are sorted even if that is not asked for."""
    values, *extras = unique_all(x, equal_nan)
    wanted = [y for y, asked in zip(extras, (return_index, return_inverse, return_counts)) if asked]
    return (values, *wanted) if wanted else values


implements(np.unique_values)(lambda x: unique_all(x).values)
implements(np.unique_counts)(lambda x: UniqueCounts(*unique_all(x)[::3]))
implements(np.unique_inverse)(lambda x: UniqueInverse(*unique_all(x)[::2]))


@composite
def isin(x: SDVariable, members: SDVariable) -> SDVariable:
    """Whether each element of `x` equals one of `members`, with the shape of `x`."""
    ordered = sort(members, None)
    return (searchsorted(ordered, x, "right") > searchsorted(ordered, x)) & (x == x)


@implements(np.isin)
def _isin(
    x: Any, members: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> SDVariable:
    """`assume_unique` and `kind` only choose among NumPy's algorithms."""
    return ~isin(x, members) if invert else isin(x, members)


@implements(np.union1d)
def _union1d(a: Any, b: Any) -> Any:
    return _unique(concat([a, b], None))


@implements(np.intersect1d)
def _intersect1d(a: Any, b: Any, assume_unique: bool = False) -> SDVariable:
    values: SDVariable = _union1d(a, b)
    return values[isin(values, a) & isin(values, b)]


@implements(np.setdiff1d)
def _setdiff1d(a: Any, b: Any, assume_unique: bool = False) -> SDVariable:
    _, (a, b) = as_variables([a, b])
    values: SDVariable = ravel(a) if assume_unique else _unique(a)
    return values[~isin(values, b)]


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
    edges = _even_edges(x, bins, range) if isinstance(bins, int) else _given_edges(bins)
    count, values, amounts = edges.size - 1, ravel(x), ravel(_amounts(x, weights))
    # The last bin has both of its edges. Places 0 and n + 1 take what lies outside.
    places = where(values == edges[-1], size_value(count), searchsorted(edges, values, "right"))
    totals = Scatter(mode="add")(filled(0, (count + 2,), amounts.dtype), amounts, places)
    totals = narrowed(totals, 0, 1, count)
    if density:
        totals = totals / as_type(edges[1:] - edges[:-1], FLOAT64) / totals.sum()
    return totals, edges


def _given_edges(bins: Any) -> SDVariable:
    if isinstance(bins, str):
        raise ArgumentError(f"bins={bins!r} is not supported; give a number of bins or their edges")
    edges = as_variable(bins)
    require_rank(edges.sizes, 1, "bins")
    return checked(edges, (edges[1:] >= edges[:-1]).all(), ArgumentError, "the edges must rise")


def _even_edges(x: SDVariable, count: int, ends: Sequence[SDVariable] | None) -> SDVariable:
    if count < 1:
        raise ArgumentError(f"there must be at least one bin, not {count}")
    low, high = (x.min(), x.max()) if ends is None else ends
    is_valid = (low <= high) & np.isfinite(low) & np.isfinite(high)
    low = checked(low, is_valid, ArgumentError, "the range cannot be from {0} to {1}", low, high)
    dtype = promote(x.dtype, low.type.promotes_as, high.type.promotes_as, float)
    margin = 0.5 * (low == high)
    return linspace(low - margin, high + margin, count + 1, dtype)
