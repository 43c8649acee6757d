"""Reductions and running totals. `axis=None` means all axes."""

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    UINT64,
    DataType,
    as_dtype,
    is_inexact,
    promote,
    require_ordered,
    widened,
)
from samediff.graph.function import OpType
from samediff.graph.shapes import normalize_axes, normalize_axis, require_at_least
from samediff.graph.variable import Axes, SDVariable, constant
from samediff.ops.base.indexing import positions
from samediff.ops.base.shaping import along, as_type, ravel
from samediff.ops.dispatch import implements
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.movement import broadcast, flipped, reshaped
from samediff.ops.primitives.reduction import (
    Max,
    Min,
    Prod,
    Reduce,
    RunningSum,
    Sum,
    identity_of,
    running_product,
    shifted,
)

__all__ = ["all", "any", "argmax", "argmin", "cumprod", "cumsum", "prod", "sum"]

reduction = composite(op_type=OpType.REDUCE)


def without_axes(y: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    """A reduction's result without the reduced axes, unless they are to be kept."""
    axes = normalize_axes(axis, y.ndim)
    return y if keepdims else reshaped(y, [n for i, n in enumerate(y.sizes) if i not in axes])


def _reduce(
    kind: type[Reduce],
    x: SDVariable,
    axis: Axes,
    keepdims: bool,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    axes, combine = tuple(sorted(normalize_axes(axis, x.ndim))), kind.combine
    if where is not None:
        skipped = constant(identity_of(combine.__name__, widened(x.dtype)), x.dtype)
        x = arithmetic.where(broadcast(where, x.sizes), x, skipped)
    y = without_axes(kind(axes=axes)(x) if axes else as_type(x, x.dtype), axes, keepdims)
    return y if initial is None else combine(y, initial.astype(y.dtype))


def _total_dtype(x: SDVariable, dtype: DTypeLike | None) -> DataType:
    """NumPy adds and multiplies small integers in 64 bits."""
    if dtype is not None:
        return as_dtype(dtype)
    return x.dtype if is_inexact(x.dtype) else UINT64 if x.dtype.kind == "u" else INT64


@implements(np.sum)
@reduction
def sum(
    x: SDVariable,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    """The sum along `axis` of the elements that `where` selects.

    >>> SameDiff().constant([[1, 2], [3, 4]]).sum(0).eval().tolist()
    [4, 6]
    """
    return _reduce(Sum, as_type(x, _total_dtype(x, dtype)), axis, keepdims, initial, where)


@implements(np.prod)
@reduction
def prod(
    x: SDVariable,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    """The product along `axis` of the elements that `where` selects."""
    return _reduce(Prod, as_type(x, _total_dtype(x, dtype)), axis, keepdims, initial, where)


def _extreme(
    kind: type[Reduce],
    x: SDVariable,
    axis: Axes,
    keepdims: bool,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    require_ordered(x.dtype)
    if initial is None:
        if where is not None:
            raise ArgumentError("`where` needs `initial`, in case it selects nothing")
        for i in normalize_axes(axis, x.ndim):
            require_at_least(x.sizes[i], 1, f"axis {i} is empty, so it has no extreme")
    return _reduce(kind, x, axis, keepdims, initial, where)


@implements(np.max, np.amax)
@reduction
def max(
    x: SDVariable,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    """The largest element along `axis`. Tied elements share the gradient equally."""
    return _extreme(Max, x, axis, keepdims, initial, where)


@implements(np.min, np.amin)
@reduction
def min(
    x: SDVariable,
    axis: Axes = None,
    *,
    keepdims: bool = False,
    initial: SDVariable | None = None,
    where: SDVariable | None = None,
) -> SDVariable:
    """The smallest element along `axis`. Tied elements share the gradient equally."""
    return _extreme(Min, x, axis, keepdims, initial, where)


@implements(np.any)
@reduction
def any(
    x: SDVariable, axis: Axes = None, *, keepdims: bool = False, where: SDVariable | None = None
) -> SDVariable:
    """Whether some element along `axis` is non-zero."""
    return _reduce(Max, as_type(x, BOOL), axis, keepdims, where=where)


@implements(np.all)
@reduction
def all(
    x: SDVariable, axis: Axes = None, *, keepdims: bool = False, where: SDVariable | None = None
) -> SDVariable:
    """Whether every element along `axis` is non-zero."""
    return _reduce(Min, as_type(x, BOOL), axis, keepdims, where=where)


def _first_place_of(
    kind: type[Reduce], x: SDVariable, axis: int | None, keepdims: bool
) -> SDVariable:
    if axis is None:
        place = _first_place_of(kind, ravel(x), 0, keepdims=False)
        return reshaped(place, (1,) * x.ndim if keepdims else ())
    axis = normalize_axis(axis, x.ndim)
    attains = (x == _extreme(kind, x, axis, keepdims=True)) | (x != x)
    places = positions(x.sizes, axis)
    return _reduce(Min, arithmetic.where(attains, places, x.sizes[axis] - 1), axis, keepdims)


@implements(np.argmax)
@reduction
def argmax(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The int64 index of the first largest element along `axis`, or in the flattened array."""
    return _first_place_of(Max, x, axis, keepdims)


@implements(np.argmin)
@reduction
def argmin(x: SDVariable, axis: int | None = None, *, keepdims: bool = False) -> SDVariable:
    """The int64 index of the first smallest element along `axis`, or in the flattened array."""
    return _first_place_of(Min, x, axis, keepdims)


def _running(
    start: int, x: SDVariable, axis: int | None, dtype: DataType, exclusive: bool, reverse: bool
) -> SDVariable:
    """Running sums (which start from 0) or products (from 1)."""
    x, axis = along(x, axis)
    wide = promote(dtype, FLOAT64) if is_inexact(dtype) and not start else dtype
    x = as_type(as_type(x, dtype), wide)
    x = flipped(x, axis) if reverse else x
    x = shifted(x, axis, start) if exclusive else x
    y = running_product(x, axis) if start else RunningSum(axis=axis)(x)
    return as_type(flipped(y, axis) if reverse else y, dtype)


@implements(np.cumsum)
@composite
def cumsum(
    x: SDVariable,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> SDVariable:
    """Running sums along `axis`, with the shape of `x`; of the flattened array by default.

    `exclusive` leaves each element out of its own sum, and `reverse` starts from the end.
    """
    return _running(0, x, axis, _total_dtype(x, dtype), exclusive, reverse)


@implements(np.cumprod)
@composite
def cumprod(
    x: SDVariable,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> SDVariable:
    """Running products along `axis`, with the options of `cumsum`."""
    return _running(1, x, axis, _total_dtype(x, dtype), exclusive, reverse)
