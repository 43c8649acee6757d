"""NumPy's functions that sort and find, and its sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, INT64, Array
from samediff.graph.shapes import require_rank, require_same_shape
from samediff.graph.sizes import min_size, positive, product
from samediff.graph.variable import (
    SDVariable,
    ShapeLike,
    as_variables,
    constant,
)
from samediff.ops.base.indexing import brought_in_range, checked_indices, gather, nonzero
from samediff.ops.base.shaping import along, concat, moveaxis, ravel, stack
from samediff.ops.base.sorting import argsort, reordered, searchsorted, sort
from samediff.ops.control_flow import scan
from samediff.ops.dispatch import implements
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import filled, narrowed, reshaped
from samediff.ops.sizes import as_shape, size_value

# Every sort here is stable and complete, which satisfies each `kind`, `stable` and `kth`.
implements(np.sort)(lambda x, axis=-1, kind=None, stable=None: sort(x, axis))
implements(np.argsort)(lambda x, axis=-1, kind=None, stable=None: argsort(x, axis))
implements(np.partition)(lambda x, kth, axis=-1, kind=None: sort(x, axis))
implements(np.argpartition)(lambda x, kth, axis=-1, kind=None: argsort(x, axis))
implements(np.searchsorted)(searchsorted)
implements(np.flatnonzero)(lambda x: nonzero(ravel(x))[0])
implements(np.argwhere)(lambda x: stack(nonzero(x), 1) if x.ndim else np.argwhere(x[None])[:, :0])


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


@implements(np.ravel_multi_index)
@composite
def ravel_multi_index(
    indices: Sequence[SDVariable], dims: ShapeLike, mode: str = "raise", order: str = "C"
) -> SDVariable:
    """The inverse of `unravel_index`. `mode` is as for `np.take`."""
    sizes = as_shape(dims)
    if len(indices) != len(sizes):
        raise ArgumentError(f"there are {len(indices)} indices for {len(sizes)} axes")
    flat = constant(0, INT64)
    for axis in range(len(sizes))[:: -1 if one_of(order, ("C", "F"), "order") == "F" else 1]:
        place = brought_in_range(indices[axis], sizes[axis], mode)
        flat = flat * size_value(sizes[axis]) + checked_indices(
            place, sizes[axis], axis, wrap=False
        )
    return flat


@implements(np.ix_)
def _ix(*vectors: Any) -> tuple[SDVariable, ...]:
    places = [nonzero(x)[0] if x.dtype == BOOL else x for x in as_variables(vectors)[1]]
    return np.meshgrid(*places, indexing="ij", sparse=True)  # type: ignore[return-value]


# These give arrays, so the sizes must be declared.
implements(np.tril_indices_from)(lambda x, k=0: np.tril_indices_from(_stand_in(x), k))
implements(np.triu_indices_from)(lambda x, k=0: np.triu_indices_from(_stand_in(x), k))
implements(np.diag_indices_from)(lambda x: np.diag_indices_from(_stand_in(x)))


def _stand_in(x: SDVariable) -> Array:
    return np.broadcast_to(False, [int(n) for n in x.sizes])


@implements(np.trim_zeros)
@composite
def trim_zeros(x: SDVariable, trim: str = "fb") -> SDVariable:
    """The vector `x` without the zeros at its front ("f"), at its back ("b") or at both."""
    require_rank(x.sizes, 1, "x")
    kept = filled(True, x.sizes, BOOL)
    for end in one_of(trim.lower(), ("f", "b", "fb", "bf"), "trim"):
        kept = kept & ((x != 0).cumsum(reverse=end == "b") > 0)
    return x[kept]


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
def unique_all(x: SDVariable, equal_nan: bool = False, axis: int | None = None) -> UniqueAll:
    """The sorted distinct values, where each is first, which each element is, and their counts.

    With `axis`, the values are slices along it. A value's gradient goes to its first occurrence.
    """
    values = ravel(x) if axis is None else moveaxis(x, axis, 0)
    length = values.sizes[0]
    order = argsort(values) if values.ndim == 1 else _order_of_rows(values)
    ordered = Gather()(values, order)
    before, after = (narrowed(ordered, 0, start, positive(length - 1)) for start in (0, 1))
    differs = (before != after).any(range(1, values.ndim))
    differs = differs & (before == before) if equal_nan and values.ndim == 1 else differs
    is_first = concat([filled(True, (min_size(length, 1),), BOOL), differs])
    (starts,) = nonzero(is_first)
    ends = narrowed(concat([starts, ravel(size_value(length))]), 0, 1, starts.size)
    inverse = Scatter(mode="set")(filled(0, (length,), INT64), is_first.cumsum() - 1, order)
    firsts = Gather()(order, starts)
    distinct = moveaxis(Gather()(values, firsts), 0, axis or 0)
    inverse = reshaped(inverse, x.sizes) if axis is None else inverse
    return UniqueAll(distinct, firsts, inverse, ends - starts)


def _order_of_rows(rows: SDVariable) -> SDVariable:
    """As in a dictionary. A stable sort by each column, from the last, leaves them so."""

    def refine(order: SDVariable, column: SDVariable) -> tuple[SDVariable, None]:
        return Gather()(order, argsort(Gather()(column, order))), None

    columns = reshaped(rows, (rows.sizes[0], product(rows.sizes[1:]))).T
    order: SDVariable = scan(refine, iota(rows.sizes[0]), columns, reverse=True)[0]
    return order


@implements(np.unique)
def _unique(
    x: SDVariable,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The values are sorted even if that is not asked for."""
    values, *extras = unique_all(x, equal_nan, axis)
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
def _intersect1d(a: Any, b: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    values: SDVariable = _union1d(a, b)
    common = values[isin(values, a) & isin(values, b)]
    if not return_indices:
        return common
    distinct = map(unique_all, as_variables([a, b])[1])
    return common, *(own.indices[searchsorted(own.values, common)] for own in distinct)


@implements(np.setxor1d)
def _setxor1d(a: Any, b: Any, assume_unique: bool = False) -> SDVariable:
    values: SDVariable = _union1d(a, b)
    return values[~(isin(values, a) & isin(values, b))]


@implements(np.setdiff1d)
def _setdiff1d(a: Any, b: Any, assume_unique: bool = False) -> SDVariable:
    _, (a, b) = as_variables([a, b])
    values: SDVariable = ravel(a) if assume_unique else _unique(a)
    return values[~isin(values, b)]
