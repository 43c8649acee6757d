"""Padding, in NumPy's modes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, ShapeError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import as_dtype, is_integer
from samediff.graph.shapes import (
    replace_axis,
    require_at_least,
)
from samediff.graph.sizes import Dim, min_size
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops.base.ranges import linspace
from samediff.ops.base.shaping import as_type, moveaxis, ravel
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import maximum, minimum, where
from samediff.ops.primitives.indexing import Gather, iota
from samediff.ops.primitives.movement import (
    Concat,
    Pad,
    broadcast,
    filled,
    flipped,
    narrowed,
    uniform_value,
)
from samediff.ops.sizes import as_shape, as_sizes, size_value

__all__ = ["pad"]

_PAD_SOURCES: dict[str, Callable[[SDVariable, SDVariable], SDVariable]] = {
    "edge": lambda i, n: minimum(maximum(i, 0), n - 1),
    "wrap": lambda i, n: i % n,
    "reflect": lambda i, n: n - 1 - abs(i % maximum(2 * n - 2, 1) - (n - 1)),
    "symmetric": lambda i, n: minimum(i % (2 * n), 2 * n - 1 - i % (2 * n)),
}


_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}


@implements(np.pad)
@composite
def pad(
    x: SDVariable,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: SDVariable | None = None,
    end_values: SDVariable | None = None,
) -> SDVariable:
    """`x` with (before, after) elements added along each axis, as `np.pad` gives them.

    `mode` is "constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp" (to `end_values`),
    "maximum", "minimum", "mean" or "median".
    """
    widths = _pad_widths(pad_width, x.ndim)
    mode = one_of(mode.lower(), ("constant", *_PAD_SOURCES, "linear_ramp", *_STATISTICS), "mode")
    if constant_values is not None and mode != "constant":
        raise ArgumentError(f"constant_values has no meaning in mode {mode!r}")
    if end_values is not None and mode != "linear_ramp":
        raise ArgumentError(f"end_values has no meaning in mode {mode!r}")
    if mode == "constant":
        return pad_with(x, widths, constant_values)
    padded = [axis for axis, sides in enumerate(widths) if sides != (0, 0)]
    for axis in padded:
        require_at_least(x.sizes[axis], 1, f"axis {axis} is empty, so it has nothing to repeat")
    if mode in _PAD_SOURCES:
        return _pad_with_copies(x, widths, mode)
    ends = broadcast(as_variable(0 if end_values is None else end_values), (x.ndim, 2))
    for axis in padded:
        margins = _computed_margins(moveaxis(x, axis, 0), widths[axis], mode, ends[axis])
        before, after = (moveaxis(margin, 0, axis) for margin in margins)
        x = Concat(axis=axis)(before, x, after)
    return x


def _computed_margins(
    rows: SDVariable, widths: tuple[Dim, Dim], mode: str, ends: SDVariable
) -> list[SDVariable]:
    """The rows that go before and after."""
    if mode in _STATISTICS:
        row = _STATISTICS[mode](rows, axis=0)
        row = as_type(np.round(row) if is_integer(rows.dtype) else row, rows.dtype)
        return [broadcast(row, (width, *row.sizes)) for width in widths]
    first, last = (
        linspace(end, edge, width, rows.dtype, endpoint=False)
        for end, edge, width in zip(ends, (rows[0], rows[-1]), widths)
    )
    return [first, flipped(last, 0)]


def _pad_with_copies(x: SDVariable, widths: list[tuple[Dim, Dim]], mode: str) -> SDVariable:
    def taken(x: SDVariable, axis: int, start: Dim, count: Dim) -> SDVariable:
        places = _PAD_SOURCES[mode](iota(count) + size_value(start), size_value(x.sizes[axis]))
        return moveaxis(Gather()(moveaxis(x, axis, 0), places), 0, axis)

    def with_more_rows(x: SDVariable) -> SDVariable:
        for axis, (before, after) in enumerate(widths[:-1]):
            if (before, after) != (0, 0):
                x = taken(x, axis, -before, before + x.sizes[axis] + after)
        return x

    if not widths or widths[-1] == (0, 0):
        return with_more_rows(x)
    # Along the last axis only the margins are gathered, and the rest is copied in whole vectors.
    last, (before, after) = x.ndim - 1, widths[-1]
    pieces = [x] if before == 0 else [taken(x, last, -before, before), x]
    pieces += [] if after == 0 else [taken(x, last, x.sizes[last], after)]
    return Concat(axis=last).apply(*map(with_more_rows, pieces))[0]


def fitted(x: SDVariable, axis: int, length: Dim) -> SDVariable:
    """`x` cut, or padded with zeros at the end, to `length` along `axis`."""
    x = narrowed(x, axis, 0, min_size(length, x.sizes[axis]))
    placing = Pad(
        starts=(0,) * x.ndim, steps=(1,) * x.ndim, shape=replace_axis(x.sizes, axis, length)
    )
    return x if x.sizes[axis] == length else placing.apply(x)[0]


def _pad_widths(pad_width: Any, rank: int) -> list[tuple[Dim, Dim]]:
    if isinstance(pad_width, SDVariable) and pad_width.ndim == 2:
        flat = as_sizes(ravel(pad_width))
        pad_width = list(zip(flat[::2], flat[1::2]))
    nested = isinstance(pad_width, Sequence) and any(isinstance(w, tuple | list) for w in pad_width)
    pairs = [as_shape(pair) for pair in (pad_width if nested else [pad_width])]
    if len(pairs) not in (1, rank) or any(len(pair) not in (1, 2) for pair in pairs):
        raise ShapeError(f"pad_width must hold (before, after) for each of {rank} axes")
    return [(pair[0], pair[-1]) for pair in pairs * (rank // len(pairs))]


def pad_with(x: SDVariable, widths: list[tuple[Dim, Dim]], values: SDVariable | None) -> SDVariable:
    placing = Pad(
        starts=tuple(before for before, _ in widths),
        steps=(1,) * x.ndim,
        shape=tuple(before + n + after for n, (before, after) in zip(x.sizes, widths)),
    )
    if values is None or uniform_value(values) == 0:
        return placing.apply(x)[0]
    values = values.astype(x.dtype)
    if not values.ndim:
        return where(placing(filled(True, x.sizes, as_dtype(bool))), placing(x), values)
    values = broadcast(values, (x.ndim, 2))
    for axis, sides in enumerate(widths):
        before, after = (
            broadcast(values[axis, side], replace_axis(x.sizes, axis, sides[side]))
            for side in (0, 1)
        )
        x = Concat(axis=axis)(before, x, after)
    return x
