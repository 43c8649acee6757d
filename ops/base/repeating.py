"""Ops that repeat an array, or its elements."""

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.composite import composite
from samediff.graph.dtypes import INT64
from samediff.graph.shapes import padded_shape, replace_axis, require_equal
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, ShapeLike, as_variable, constant
from samediff.ops.base.indexing import as_int64
from samediff.ops.base.shaping import along, expand_dims, moveaxis
from samediff.ops.dispatch import implements
from samediff.ops.primitives.indexing import Gather, Scatter, checked
from samediff.ops.primitives.movement import broadcast, filled, narrowed, reshaped
from samediff.ops.sizes import as_shape, revealed_size

__all__ = ["repeat", "tile"]


@implements(np.tile)
@composite
def tile(x: SDVariable, reps: ShapeLike) -> SDVariable:
    """`reps[i]` copies of `x` along each axis i. The shorter of the two shapes gains leading 1s."""
    counts = as_shape(reps)
    rank = max(x.ndim, len(counts))
    pairs = list(zip(padded_shape(counts, rank), padded_shape(x.sizes, rank)))
    spaced = reshaped(x, [n for _, size in pairs for n in (1, size)])
    copies = broadcast(spaced, [n for pair in pairs for n in pair])
    return reshaped(copies, [count * size for count, size in pairs])


@implements(np.repeat)
@composite
def repeat(x: SDVariable, repeats: ShapeLike, axis: int | None = None) -> SDVariable:
    """Each slice along `axis`, or of the flattened array, `repeats` times in a row.

    `repeats` is one count, or a vector with a count for each slice.

    >>> repeat(SameDiff().constant([1, 2, 3]), [2, 0, 1]).eval().tolist()
    [1, 1, 3]
    """
    x, axis = along(x, axis)
    length = x.sizes[axis]
    if isinstance(repeats, SDVariable) and repeats.size != 1:
        counts = broadcast(as_int64(repeats, "repeats"), (length,))
        least = counts.min(initial=0)
        counts = checked(counts, least >= 0, ArgumentError, "cannot repeat {0} times", least)
        return _repeat_unevenly(x, axis, counts, revealed_size(counts.sum()))
    sizes = as_shape(repeats)
    if len(sizes) != 1:
        counts = as_variable(sizes) if sizes else constant([], INT64)
        require_equal(len(sizes), length, "there are {0} counts for {1} slices")
        return _repeat_unevenly(x, axis, counts, sum(sizes))
    copies = broadcast(expand_dims(x, axis + 1), replace_axis(x.sizes, axis, length, *sizes))
    return reshaped(copies, replace_axis(x.sizes, axis, length * sizes[0]))


def _repeat_unevenly(x: SDVariable, axis: int, counts: SDVariable, total: Dim) -> SDVariable:
    # Each place reads the slice whose index is the number of runs that have ended by then.
    ones = filled(1, counts.sizes, INT64)
    ends = Scatter(mode="add")(filled(0, (total + 1,), INT64), ones, counts.cumsum())
    sources = narrowed(ends, 0, 0, total).cumsum()
    return moveaxis(Gather()(moveaxis(x, axis, 0), sources), 0, axis)
