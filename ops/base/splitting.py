"""Ops that cut an array into parts, or cut one part out."""

import builtins
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, OutOfRangeError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.scope import require_zero
from samediff.graph.shapes import as_int, normalize_axis, require_equal
from samediff.graph.sizes import Dim, positive
from samediff.graph.variable import SDVariable, ShapeLike
from samediff.ops.base.indexing import getitem
from samediff.ops.base.shaping import concat, squeeze
from samediff.ops.dispatch import implements
from samediff.ops.primitives.movement import narrowed
from samediff.ops.sizes import as_shape, as_sizes

__all__ = ["slice", "split", "split_v", "strided_slice", "unstack"]

_MOST_PARTS = 100_000


def part_count(count: int) -> int:
    """Each part is a variable, so a mistaken count would take hours and all memory."""
    if count > _MOST_PARTS:
        raise ArgumentError(f"there can be at most {_MOST_PARTS:,} parts, not {count:,}")
    return count


@composite
def split(x: SDVariable, num: int, axis: int = 0) -> tuple[SDVariable, ...]:
    """`x` cut into `num` equal parts along `axis`."""
    if part_count(as_int(num, "num")) < 1:
        raise ArgumentError(f"there must be at least one part, not {num}")
    length = x.sizes[normalize_axis(axis, x.ndim)]
    reason = f"an axis of size {length} cannot be cut into {num} equal parts"
    require_zero(length % num, ShapeError(reason, "Use split_v for parts of different sizes."))
    return split_v(x, [length // num] * num, axis)


@composite
def split_v(x: SDVariable, sizes: ShapeLike, axis: int = 0) -> tuple[SDVariable, ...]:
    """`x` cut along `axis` into parts of the given `sizes`, of which one may be -1 for the rest."""
    axis, counts = normalize_axis(axis, x.ndim), list(as_sizes(sizes))
    if not counts:
        raise ArgumentError("there must be at least one part")
    if counts.count(-1) == 1:
        counts[counts.index(-1)] = x.sizes[axis] - sum(n for n in counts if n != -1)
    starts: list[Dim] = list(accumulate(as_shape(counts), initial=0))
    require_equal(starts[-1], x.sizes[axis], "the sizes add up to {0}, but the axis has {1}")
    return tuple(narrowed(x, axis, start, count) for start, count in zip(starts, counts))


@split_v.gradient
def _(g: Sequence[SDVariable], y: Any, x: SDVariable, sizes: Any, axis: int) -> SDVariable:
    # Padding each part to the full size and adding them up would take quadratic time.
    return concat(g, axis)


@implements(np.unstack)
@composite
def unstack(x: SDVariable, axis: int = 0, num: int | None = None) -> tuple[SDVariable, ...]:
    """The slices of `x` along `axis`, without that axis. If it is open, `num` gives its size."""
    length = x.sizes[normalize_axis(axis, x.ndim)]
    if num is not None:
        length = require_equal(length, num, "the axis has size {0}, but num is {1}")
    return tuple(squeeze(part, axis) for part in split_v(x, [1] * part_count(int(length)), axis))


@composite
def slice(x: SDVariable, begin: ShapeLike, size: ShapeLike) -> SDVariable:
    """The block of shape `size` that starts at `begin`. A size of -1 reaches the end."""
    starts, counts = as_sizes(begin), as_sizes(size)
    if not len(starts) == len(counts) == x.ndim:
        raise ShapeError(f"begin and size must each have one entry for each of {x.ndim} axes")
    for axis, (start, wanted, length) in enumerate(zip(starts, counts, x.sizes)):
        # Plain arithmetic picks out the -1, which may be known only at run time.
        is_rest = positive(-wanted) - positive(-wanted - 1)
        count = wanted + is_rest * (length - start + 1)
        error = OutOfRangeError(f"the block does not fit in axis {axis} of size {length}")
        for excess in (-start, -count, -wanted - 1, start + count - length):
            require_zero(positive(excess), error)
        x = narrowed(x, axis, start, count)
    return x


@composite
def strided_slice(
    x: SDVariable,
    begin: ShapeLike,
    end: ShapeLike,
    strides: ShapeLike | None = None,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> SDVariable:
    """`x[begin[0]:end[0]:strides[0], ...]`, with TensorFlow's masks.

    Bit i of a mask changes entry i of the index: it leaves out the begin or the end, or makes the
    entry `...`, None, or the integer `begin[i]`.
    """
    starts, stops = as_sizes(begin), as_sizes(end)
    steps = (1,) * len(starts) if strides is None else as_sizes(strides)
    if not len(starts) == len(stops) == len(steps):
        raise ShapeError("begin, end and strides must be equally long")

    def entry(i: int) -> Any:
        bit = 1 << i
        if ellipsis_mask & bit:
            return ...
        if new_axis_mask & bit:
            return None
        if shrink_axis_mask & bit:
            return starts[i]
        return builtins.slice(
            None if begin_mask & bit else starts[i], None if end_mask & bit else stops[i], steps[i]
        )

    return getitem(x, tuple(map(entry, range(len(starts)))))
