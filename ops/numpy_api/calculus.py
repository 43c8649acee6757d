"""NumPy's grids, differences, integrals and interpolation."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import BOOL, FLOAT64, is_inexact, promote
from samediff.graph.shapes import (
    normalize_axes,
    normalize_axis,
    replace_axis,
    require_at_least,
    require_order,
    require_rank,
    require_same_shape,
)
from samediff.graph.sizes import positive
from samediff.graph.variable import Axes, SDVariable, SizeLike
from samediff.ops.base import ranges
from samediff.ops.base.indexing import positions
from samediff.ops.base.padding import pad
from samediff.ops.base.shaping import as_type, concat, moveaxis
from samediff.ops.base.sorting import argsort, searchsorted
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import (
    chain_product,
    maximum,
    minimum,
    sign,
    stop_gradient,
    where,
)
from samediff.ops.primitives.indexing import Gather, checked
from samediff.ops.primitives.movement import broadcast, narrowed, reshaped
from samediff.ops.sizes import as_count, size_value


@implements(np.linspace)
@composite
def numpy_linspace(
    start: SDVariable,
    stop: SDVariable,
    num: SizeLike = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> SDVariable | tuple[SDVariable, SDVariable]:
    """`num` evenly spaced values along a new `axis`, and with `retstep` their spacing."""
    common = promote(start.type.promotes_as, stop.type.promotes_as, float)
    values = ranges.linspace(
        start, stop, num, common if dtype is None else dtype, endpoint=endpoint
    )
    values = moveaxis(values, 0, axis)
    if not retstep:
        return values
    gaps = size_value(as_count(num) - endpoint)
    return values, where(gaps > 0, (stop.astype(common) - start) / gaps, math.nan)


@implements(np.logspace)
@composite
def logspace(
    start: SDVariable,
    stop: SDVariable,
    num: SizeLike = 50,
    endpoint: bool = True,
    base: SDVariable | None = None,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> SDVariable:
    """`base` (10) raised to `num` evenly spaced powers, along a new `axis`."""
    if base is not None and base.ndim > start.ndim:
        start = start[(None,) * (base.ndim - start.ndim)]
    exponents: Any = numpy_linspace(start, stop, num, endpoint)
    values = (10.0 if base is None else base) ** exponents
    return moveaxis(values if dtype is None else values.astype(dtype), 0, axis)


@implements(np.geomspace)
@composite
def geomspace(
    start: SDVariable,
    stop: SDVariable,
    num: SizeLike = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> SDVariable:
    """`num` values in even ratios from `start` to `stop`, along a new `axis`."""
    common = promote(start.dtype, stop.dtype, FLOAT64)
    is_valid = ((start != 0) & (stop != 0)).all()
    start = as_type(checked(start, is_valid, ArgumentError, "neither end can be 0"), common)
    stop, direction = as_type(stop, common), sign(start)
    values = direction * logspace(np.log10(abs(start)), np.log10(stop / direction), num, endpoint)
    place = positions(values.sizes, 0)
    last = size_value(values.sizes[0] - endpoint)
    values = where(place == 0, start, where(place == last, stop, values))
    return moveaxis(values if dtype is None else values.astype(dtype), 0, axis)


def _neighbours(x: SDVariable, axis: int, apart: int = 1) -> tuple[SDVariable, SDVariable]:
    """The first and the second element of each pair along `axis`."""
    count = positive(x.sizes[axis] - apart)
    return narrowed(x, axis, 0, count), narrowed(x, axis, apart, count)


@implements(np.diff)
@composite
def diff(
    x: SDVariable,
    n: int = 1,
    axis: int = -1,
    prepend: SDVariable | None = None,
    append: SDVariable | None = None,
) -> SDVariable:
    """The n-th differences along `axis`, which gets n shorter, once the ends have been added."""
    require_order(n, "n")
    axis = normalize_axis(axis, x.ndim)
    parts = [part for part in (prepend, x, append) if part is not None]
    if n and len(parts) > 1:
        one_slice = replace_axis(x.sizes, axis, 1)
        x = concat([part if part.ndim else broadcast(part, one_slice) for part in parts], axis)
    for _ in range(n):
        before, after = _neighbours(x, axis)
        x = after != before if x.dtype == BOOL else after - before
    return x


@implements(np.ediff1d)
def _ediff1d(x: SDVariable, to_end: Any = None, to_begin: Any = None) -> SDVariable:
    parts = [part for part in (to_begin, diff(x.ravel()), to_end) if part is not None]
    return concat(parts, None, dtype=x.dtype)


def _on_axis(vector: SDVariable, axis: int, rank: int) -> SDVariable:
    return reshaped(vector, replace_axis((1,) * rank, axis, vector.size))


@implements(np.trapezoid)
@composite
def trapezoid(
    y: SDVariable, x: SDVariable | None = None, dx: SDVariable | None = None, axis: int = -1
) -> SDVariable:
    """The integral along `axis` by the trapezoidal rule, over places `x` or steps `dx` (1)."""
    along = normalize_axis(axis, y.ndim)
    widths: SDVariable | float = 1.0 if dx is None else dx
    if x is not None:
        widths = _on_axis(diff(x), along, y.ndim) if x.ndim == 1 else diff(x, axis=axis)
    before, after = _neighbours(y, along)
    return (widths * (before + after) / 2.0).sum(axis)


@implements(np.gradient)
def _gradient(f: SDVariable, *spacings: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    slopes = finite_differences(f, spacings or (1.0,), axis, edge_order)
    return slopes[0] if len(slopes) == 1 else slopes


@composite
def finite_differences(
    f: SDVariable, spacings: Sequence[SDVariable], axis: Axes, edge_order: int
) -> tuple[SDVariable, ...]:
    """`np.gradient`: the slope along each of `axis`, with the shape of `f`.

    Each spacing is a step, or a vector of places. A single step serves all axes.
    """
    axes = normalize_axes(axis, f.ndim)
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings = [spacings[0]] * len(axes)
    if len(spacings) != len(axes):
        raise ArgumentError(f"there are {len(spacings)} spacings for {len(axes)} axes")
    if edge_order not in (1, 2):
        raise ArgumentError(f"edge_order must be 1 or 2, not {edge_order}")
    f = f if is_inexact(f.dtype) else f.astype(FLOAT64)
    slopes = (_slope(moveaxis(f, i, -1), h, edge_order) for i, h in zip(axes, spacings))
    return tuple(moveaxis(as_type(slope, f.dtype), -1, i) for i, slope in zip(axes, slopes))


def _slope(f: SDVariable, spacing: SDVariable, edge_order: int) -> SDVariable:
    """Along the last axis: that of the parabola through each three neighbours."""
    length, last = f.sizes[-1], f.ndim - 1
    require_at_least(length, edge_order + 1, "an axis of size {0} is too short: it needs {1}")
    if spacing.ndim:
        require_same_shape(spacing.sizes, (length,), "the places", "their axis")
        steps = diff(spacing * 1.0)
        secants = diff(f) / steps
        (left, right), (h0, h1) = _neighbours(secants, last), _neighbours(steps, 0)
        inside = (h1 * left + h0 * right) / (h0 + h1)
    else:
        secants = diff(f) / spacing
        before, after = _neighbours(f, last, 2)
        inside = (after - before) / (2 * spacing)
    first, final = (narrowed(secants, last, start, 1) for start in (0, length - 2))
    if edge_order == 2:
        # A parabola's secant is the mean of its slopes at the two ends.
        first = 2 * first - narrowed(inside, last, 0, 1)
        final = 2 * final - narrowed(inside, last, length - 3, 1)
    return concat([first, inside, final], -1)


@implements(np.unwrap)
@composite
def unwrap(
    x: Floating, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi
) -> SDVariable:
    """`x` with whole periods added so that no step along `axis` is longer than `discont`."""
    axis, half = normalize_axis(axis, x.ndim), period / 2
    steps = diff(stop_gradient(x), axis=axis, prepend=x[(*[slice(None)] * axis, slice(1))])
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    is_smooth = abs(steps) < (half if discont is None else discont)
    jumps = where(is_smooth, 0, wrapped - steps).cumsum(axis)
    return x + stop_gradient(jumps)


@implements(np.interp)
@composite
def interp(
    x: SDVariable,
    xp: SDVariable,
    fp: SDVariable,
    left: SDVariable | None = None,
    right: SDVariable | None = None,
    period: SDVariable | None = None,
) -> SDVariable:
    """The broken line through the points (xp, fp) at `x`, in double precision.

    `xp` rises. At one of its points the slope is that of the segment after it, if there is one.
    """
    require_rank(xp.sizes, 1, "xp")
    require_same_shape(xp.sizes, fp.sizes, "xp", "fp")
    require_at_least(xp.size, 1, "there must be at least one point")
    x, xp, fp = (as_type(a, promote(a.dtype, FLOAT64)) for a in (x, xp, fp))
    if period is not None:
        period = abs(checked(period, period != 0, ArgumentError, "the period cannot be 0"))
        x, order = x % period, argsort(xp % period)
        xp, fp = Gather()(xp % period, order), pad(Gather()(fp, order), 1, "wrap")
        xp = concat([xp[-1:] - period, xp, xp[:1] + period])
    last = size_value(xp.size - 1)
    point = maximum(searchsorted(xp, x, "right") - 1, 0)
    end = minimum(point + 1, last)
    rise, run = (Gather()(a, end) - Gather()(a, maximum(end - 1, 0)) for a in (fp, xp))
    here, offset = Gather()(fp, point), x - Gather()(xp, point)
    y = here + chain_product(offset, where(run == 0, 0, rise / run))
    # From an infinite point the line stays infinite, unless the next is its opposite.
    y = where((abs(here) == math.inf) & (offset > 0), here + Gather()(fp, end), y)
    y = where(x < xp[0], fp[0] if left is None else left, y)
    return where(x > xp[-1], fp[-1] if right is None else right, y)
