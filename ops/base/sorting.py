"""Sorting, and searching what is sorted. NaN counts as larger than every number."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from samediff.errors import one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import INT32, INT64, Array, DataType, kind, widened
from samediff.graph.function import OutputShapes
from samediff.graph.shapes import require_rank, require_same_shape
from samediff.graph.sizes import Dim, Shape
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import gather, positions
from samediff.ops.base.shaping import along, as_type, concat, in_common_dtype, moveaxis
from samediff.ops.primitives.arithmetic import stop_gradient, where
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import broadcast, filled, flipped, narrowed, reshaped
from samediff.ops.primitives.reduction import identity_of
from samediff.ops.sizes import size_value

__all__ = ["argsort", "searchsorted", "sort"]

_MOST_PASSES = 8
# Long rows are first narrowed down to the most promising blocks of this length.
_BLOCK = 32
# So many compiled comparisons take about as long as a call to NumPy.
_MOST_COMPARISONS = 1 << 16


class Ordering(Primitive):
    """A primitive that compares elements, and gives a place for each one of its last argument."""

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return [INT64]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return shapes[-1:]


class StableOrder(Ordering):
    op_name = "_stable_order"
    axis: int

    def compute(self, *arrays: Any) -> Sequence[Array]:
        """NumPy's unstable sorts are several times faster, so ties are settled apart."""
        x = np.ascontiguousarray(np.moveaxis(arrays[0], self.axis, -1))
        if x.dtype.kind not in "fiu" or x.itemsize < 4:
            order = np.argsort(x, kind="stable")
        elif x.itemsize == 4 and x.shape[-1] < 1 << 32:
            keys = _ranks(x).astype(INT64) << 32 | np.arange(x.shape[-1])
            keys.sort()
            order = keys & 0xFFFFFFFF
        else:
            order, ordered = np.argsort(x), np.sort(x)
            tied = ~(ordered[..., 1:] > ordered[..., :-1]).all(-1)
            order[tied] = np.argsort(x[tied], kind="stable")
        return [np.moveaxis(order, -1, self.axis)]


def _ranks(x: Array) -> Array:
    """For 32-bit numbers, int32s in the same order: both zeros are equal, and NaNs come last."""
    if x.dtype.kind != "f":
        return x if x.dtype.kind == "i" else (x ^ np.uint32(1 << 31)).view(np.int32)
    bits = x.view(np.int32)
    magnitude = bits & 0x7FFFFFFF
    return np.where(x != x, 0x7FFFFFFF, np.where(bits < 0, -magnitude, magnitude))


class BinarySearch(Ordering):
    op_name = "_binary_search"
    side: Literal["left", "right"]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.asarray(np.searchsorted(arrays[0], arrays[1], self.side))]


def reordered(x: SDVariable, order: SDVariable, axis: int) -> SDVariable:
    """`take_along_axis` for places that are known to be in range."""
    places = [order if i == axis else positions(x.sizes, i) for i in range(x.ndim)]
    return Gather().apply(x, *places)[0]


def _stable_order(x: SDVariable, axis: int) -> SDVariable:
    """In a small array, an element's place is the count of those that come before it."""
    work = x.size * x.sizes[axis]
    if not isinstance(work, int) or not 0 < work <= _MOST_COMPARISONS or kind(x.dtype) not in "fi":
        return StableOrder(axis=axis).apply(x)[0]
    x, index = moveaxis(x, axis, -1), iota(x.sizes[axis]).astype(INT32)
    own, other = x[..., None, :], x[..., None]
    not_after = (other <= own) | (own != own)
    not_before = (own <= other) | (other != other)
    before = not_after & (~not_before | (index[:, None] < index))
    place = before.astype(INT32).sum(-2, dtype=INT32).astype(INT64)
    rows = [positions(x.sizes, i) for i in range(x.ndim - 1)]
    origins = broadcast(positions(x.sizes, x.ndim - 1), x.sizes)
    order = Scatter(mode="set")(filled(0, x.sizes, INT64), origins, *rows, place)
    return moveaxis(order, -1, axis)


def _comparable(x: SDVariable) -> SDVariable:
    return as_type(x, widened(x.dtype))


@composite
def argsort(x: SDVariable, axis: int | None = -1, *, descending: bool = False) -> SDVariable:
    """The int64 indices that sort `x` along `axis`, with its shape. Ties keep their order."""
    x, axis = along(_comparable(x), axis)
    if not descending:
        return _stable_order(x, axis)
    from_the_end = flipped(_stable_order(flipped(x, axis), axis), axis)
    return size_value(x.sizes[axis] - 1) - from_the_end


@composite
def sort(x: SDVariable, axis: int | None = -1, *, descending: bool = False) -> SDVariable:
    """`x` sorted along `axis`, or flattened and sorted if that is None.

    >>> sort(SameDiff().constant([2.0, np.nan, -1.0])).eval().tolist()
    [-1.0, 2.0, nan]
    """
    x, axis = along(x, axis)
    return reordered(x, argsort(x, axis, descending=descending), axis)


def places_of_largest(x: SDVariable, axis: int, count: Dim) -> SDVariable:
    """The first `count` indices of a descending `argsort`. A few are found by a pass for each."""
    if not isinstance(count, int) or not 0 < count <= _MOST_PASSES or kind(x.dtype) not in "fi":
        return narrowed(argsort(x, axis, descending=True), axis, 0, count)
    x, length = moveaxis(_comparable(stop_gradient(x)), axis, -1), x.sizes[axis]
    places = iota(length, INT32 if isinstance(length, int) and length < 1 << 31 else INT64)
    if isinstance(length, int) and count > 1 and length >= 3 * count * _BLOCK:
        x, places = _in_best_blocks(x, places, count)
    return moveaxis(_by_passes(x, places, count, length - 1), -1, axis).astype(INT64)


def _in_best_blocks(x: SDVariable, places: SDVariable, count: int) -> tuple[SDVariable, SDVariable]:
    """The blocks of each row with the `count` largest maxima, and what is left over at its end."""
    *rows, length = x.sizes
    whole = length // _BLOCK * _BLOCK
    blocks = reshaped(x[..., :whole], (*rows, whole // _BLOCK, _BLOCK))
    best = places_of_largest(blocks.max(-1), x.ndim - 1, count)
    chosen = Gather()(blocks, *(positions(best.sizes, i) for i in range(len(rows))), best)
    origins = best.astype(places.dtype)[..., None] * _BLOCK + places[:_BLOCK]

    def with_rest(part: SDVariable, of: SDVariable) -> SDVariable:
        rest = broadcast(of[..., whole:], (*rows, length - whole))
        return concat([reshaped(part, (*rows, count * _BLOCK)), rest], -1)

    return with_rest(chosen, x), with_rest(origins, places)


def _by_passes(x: SDVariable, places: SDVariable, count: int, last: Dim) -> SDVariable:
    """The `places` of the largest elements of each row; of equal ones, the lowest."""
    remains, found = constant(True), list[SDVariable]()
    for _ in range(count):
        peak = where(remains, x, constant(identity_of("maximum", x.dtype))).max(-1, keepdims=True)
        ties = (x == peak) | ((x != x) & (peak != peak))
        found.append(where(ties & remains, places, last).min(-1, keepdims=True))
        remains = (x < peak) | ((peak != peak) & (x == x)) | (ties & (places > found[-1]))
    return concat(found, -1)


@composite
def searchsorted(
    a: SDVariable,
    v: SDVariable,
    side: Literal["left", "right"] = "left",
    sorter: SDVariable | None = None,
) -> SDVariable:
    """Where each of `v` would go in the sorted vector `a`: int64, with the shape of `v`.

    `side` says on which side of equal elements. `sorter` holds indices that sort `a`.
    """
    require_rank(a.sizes, 1, "a")
    one_of(side, ("left", "right"), "side")
    if sorter is not None:
        require_same_shape(a.sizes, sorter.sizes, "a", "sorter")
        a = gather(a, sorter)
    # NumPy makes an array of a Python number here, so the number is not weak.
    compared = in_common_dtype(a, as_type(v, v.dtype))
    return BinarySearch(side=side).apply(*map(_comparable, compared))[0]
