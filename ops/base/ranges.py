"""Evenly spaced values, and arrays that mark positions."""

import math
from typing import Any

from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    INT64,
    DataType,
    as_dtype,
    is_inexact,
    is_integer,
    promote,
    require_ordered,
)
from samediff.graph.shapes import broadcast_shapes, normalize_axis, replace_axis, require_rank
from samediff.graph.sizes import Dim, ceil_divide, positive
from samediff.graph.variable import SDVariable, SizeLike, as_variable
from samediff.ops.base.indexing import as_int64, positions
from samediff.ops.base.shaping import as_type, expand_dims
from samediff.ops.primitives.arithmetic import ceil, floor, maximum, where
from samediff.ops.primitives.indexing import checked, iota
from samediff.ops.sizes import as_count, as_size, revealed_size, size_value

__all__ = ["linspace", "one_hot", "range", "sequence_mask"]

_ENDLESS = "a range needs finite ends and a step other than 0"


@composite
def range(
    start: float | SizeLike,
    stop: float | SizeLike | None = None,
    step: float | SizeLike = 1,
    dtype: DTypeLike | None = None,
) -> SDVariable:
    """The vector start, start + step, ... that ends before `stop`; from 0 if only one is given.

    The dtype is by default that of the arguments, and float32 for Python floats.

    >>> SameDiff().range(7, 0, -3).eval().tolist()
    [7, 4, 1]
    """
    start, stop = (0, start) if stop is None else (start, stop)
    first, end, stride = map(as_variable, (start, stop, step))
    for x in (first, end, stride):
        require_rank(x.sizes, 0, "start, stop and step")
    common = _default_dtype(first, end, stride)
    require_ordered(common)
    wide = FLOAT64 if is_inexact(common) else INT64
    steps = iota(_range_length(start, stop, step, common), wide)
    values = first.astype(wide) + steps * stride.astype(wide)
    return as_type(values, common if dtype is None else as_dtype(dtype))


def _default_dtype(*arrays: SDVariable) -> DataType:
    dtype = promote(*(x.type.promotes_as for x in arrays))
    return FLOAT32 if dtype == FLOAT64 and all(x.type.weak for x in arrays) else dtype


def _range_length(start: Any, stop: Any, step: Any, dtype: DataType) -> Dim:
    """A number or a symbolic size where the arguments allow it."""
    if is_integer(dtype) and isinstance(step, int) and step:
        span = as_size(stop) - as_size(start)
        return ceil_divide(positive(span if step > 0 else -span), abs(step))
    if all(isinstance(x, int | float) for x in (start, stop, step)):
        if not step or not math.isfinite(steps := (stop - start) / step):
            raise ArgumentError(_ENDLESS)
        return max(math.ceil(steps), 0)
    exact = dtype if is_inexact(dtype) else INT64
    start, stop, step = (as_variable(x).astype(exact) for x in (start, stop, step))
    count = ceil((stop - start) / step) if is_inexact(dtype) else -((start - stop) // step)
    count = checked(count, (step != 0) & (abs(count) < math.inf), ArgumentError, _ENDLESS)
    return revealed_size(maximum(count, 0).astype(INT64))


@composite
def linspace(
    start: SDVariable,
    stop: SDVariable,
    num: SizeLike = 50,
    dtype: DTypeLike | None = None,
    *,
    endpoint: bool = True,
) -> SDVariable:
    """`num` evenly spaced values from `start` to `stop`, along a new first axis.

    The dtype is by default that of the ends, and float32 if they are integers or Python floats.
    """
    if dtype is None:
        common = _default_dtype(start, stop)
        dtype = common if is_inexact(common) else FLOAT32
    wide, count = promote(start.dtype, stop.dtype, FLOAT64), as_count(num)
    start, stop = as_type(start, wide), as_type(stop, wide)
    place = positions((count, *broadcast_shapes(start.sizes, stop.sizes)), 0)
    gaps = maximum(size_value(count - endpoint), 1)
    # The last value is `stop` itself, which the sum might miss by rounding.
    values = where(place == gaps, stop, start + place * ((stop - start) / gaps))
    return (floor(values) if is_integer(as_dtype(dtype)) else values).astype(dtype)


@composite
def one_hot(
    indices: SDVariable,
    depth: SizeLike,
    axis: int = -1,
    on: SDVariable | None = None,
    off: SDVariable | None = None,
    dtype: DTypeLike = "float32",
) -> SDVariable:
    """A new axis of size `depth` that holds `on` (1) at each index and `off` (0) elsewhere.

    An index outside [0, depth) gives only `off`, so -1 can stand for "no class".

    >>> SameDiff().one_hot([2, -1], 3).eval().tolist()
    [[0.0, 0.0, 1.0], [0.0, 0.0, 0.0]]
    """
    axis = normalize_axis(axis, indices.ndim + 1)
    wanted = expand_dims(as_int64(indices, "indices"), axis)
    hot = wanted == positions(replace_axis(wanted.sizes, axis, as_count(depth)), axis)
    on, off = as_variable(1 if on is None else on), as_variable(0 if off is None else off)
    return where(hot, on.astype(dtype), off.astype(dtype))


@composite
def sequence_mask(
    lengths: SDVariable, max_len: SizeLike | None = None, dtype: DTypeLike = "bool"
) -> SDVariable:
    """Lengths (...) give (..., max_len), true before each length. `max_len` is the longest."""
    lengths = as_int64(lengths, "lengths")
    width = revealed_size(lengths.max(initial=0)) if max_len is None else as_count(max_len)
    return (iota(width) < expand_dims(lengths, -1)).astype(dtype)
