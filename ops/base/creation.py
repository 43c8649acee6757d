"""Arrays made from shapes, and shapes read from arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import DTypeLike

from samediff.graph.composite import composite
from samediff.graph.dtypes import INT64, as_dtype
from samediff.graph.variable import SDVariable, ShapeLike, constant
from samediff.ops.dispatch import implements
from samediff.ops.primitives.movement import Concat, broadcast, filled, reshaped
from samediff.ops.sizes import as_shape, size_value

__all__ = ["fill", "full_like", "ones", "ones_like", "shape", "zeros", "zeros_like"]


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
def shape(x: SDVariable) -> SDVariable:
    """The shape of `x` as an int64 vector with one element for each axis."""
    if not x.sizes:
        return constant([], INT64)
    return Concat(axis=0).apply(*[reshaped(size_value(n), (1,)) for n in x.sizes])[0]
