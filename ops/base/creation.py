"""Arrays made from shapes, and shapes read from arrays."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, INT64, as_dtype, finite_range
from samediff.graph.shapes import normalize_axis
from samediff.graph.variable import SDVariable, ShapeLike, constant
from samediff.ops.dispatch import implements
from samediff.ops.primitives.movement import Concat, broadcast, filled, reshaped
from samediff.ops.sizes import as_shape, size_value

__all__ = [
    "assign", "create", "fill", "full_like", "is_numeric_tensor", "min_max", "ones", "ones_like",
    "rank", "scalar_set", "shape", "size", "size_at", "zeros", "zeros_like",
]  # fmt: skip


@composite
def fill(shape: ShapeLike, value: SDVariable, dtype: DTypeLike | None = None) -> SDVariable:
    """An array of `shape` that holds `value` everywhere, by default in the dtype of `value`."""
    return broadcast(value.astype(value.dtype if dtype is None else dtype), as_shape(shape))


@composite
def zeros(shape: ShapeLike, dtype: DTypeLike = "float32") -> SDVariable:
    """An array of `shape` full of zeros."""
    return filled(0, as_shape(shape), as_dtype(dtype))


@composite
def ones(shape: ShapeLike, dtype: DTypeLike = "float32") -> SDVariable:
    """An array of `shape` full of ones."""
    return filled(1, as_shape(shape), as_dtype(dtype))


@implements(np.full_like)
@composite
def full_like(
    x: SDVariable,
    fill_value: SDVariable,
    dtype: DTypeLike | None = None,
    *,
    shape: ShapeLike | None = None,
) -> SDVariable:
    """`fill_value` with the shape and dtype of `x`, unless others are given."""
    return fill(
        x.sizes if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )


@implements(np.zeros_like, np.empty_like)
@composite
def zeros_like(
    x: SDVariable, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> SDVariable:
    """Zeros with the shape and dtype of `x`, unless others are given."""
    return full_like(x, 0, dtype, shape=shape)


@implements(np.ones_like)
@composite
def ones_like(
    x: SDVariable, dtype: DTypeLike | None = None, *, shape: ShapeLike | None = None
) -> SDVariable:
    """Ones with the shape and dtype of `x`, unless others are given."""
    return full_like(x, 1, dtype, shape=shape)


@composite
def assign(x: SDVariable, value: SDVariable) -> SDVariable:
    """`value` broadcast to the shape and cast to the dtype of `x`, which does not change."""
    return full_like(x, value)


create, scalar_set = zeros, assign


@composite
def min_max(dtype: DTypeLike, which: Literal["min", "max"]) -> SDVariable:
    """The lowest ("min") or the highest ("max") finite value of `dtype`, as a scalar."""
    one_of(which, ("min", "max"), "which")
    lowest, highest = finite_range(as_dtype(dtype))
    return constant(lowest if which == "min" else highest, as_dtype(dtype))


@composite
def shape(x: SDVariable) -> SDVariable:
    """The shape of `x` as an int64 vector with one element for each axis."""
    if not x.sizes:
        return constant([], INT64)
    return Concat(axis=0).apply(*[reshaped(size_value(n), (1,)) for n in x.sizes])[0]


@composite
def rank(x: SDVariable) -> SDVariable:
    """The number of axes of `x`, as an int64 scalar."""
    return constant(x.ndim, INT64)


@composite
def size(x: SDVariable) -> SDVariable:
    """The number of elements of `x`, as an int64 scalar."""
    return size_value(x.size).astype(INT64)


@composite
def size_at(x: SDVariable, axis: int) -> SDVariable:
    """The size of one axis of `x`, as an int64 scalar."""
    return size_value(x.sizes[normalize_axis(axis, x.ndim)]).astype(INT64)


@composite
def is_numeric_tensor(x: SDVariable) -> SDVariable:
    """Whether `x` holds numbers rather than truth values, as a bool scalar."""
    return constant(x.dtype != BOOL)
