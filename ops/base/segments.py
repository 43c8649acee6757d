"""Reductions over the rows that share a segment id.

`data` (n, ...) and `segment_ids` (n,) give (segments, ...); the ids may also span several leading
axes. The `segment_*` ops need sorted ids, and take the number of segments from the last one.
"""

from typing import Any, Literal

from samediff.errors import ArgumentError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT64, finite_range, real_dtype, require_ordered, widened
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, SizeLike, constant
from samediff.ops.base.indexing import checked_indices
from samediff.ops.base.scattering import rows_by_label, rows_needed, scatter_mul
from samediff.ops.primitives.arithmetic import chain_over, maximum, where
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.indexing import Gather, Scatter, checked
from samediff.ops.primitives.movement import filled, reshaped
from samediff.ops.primitives.reduction import identity_of, shifted
from samediff.ops.sizes import as_count

__all__ = [
    "segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum",
    "unsorted_segment_max", "unsorted_segment_mean", "unsorted_segment_min",
    "unsorted_segment_prod", "unsorted_segment_sqrt_n", "unsorted_segment_sum",
]  # fmt: skip

Extreme = Literal["maximum", "minimum"]


def _segmented(
    data: SDVariable, segment_ids: SDVariable, num_segments: SizeLike
) -> tuple[SDVariable, SDVariable, Dim]:
    """The rows, an id for each that is known to be in range, and the number of segments."""
    rows, ids = rows_by_label(data, segment_ids, "segment_ids")
    count = as_count(num_segments)
    return rows, checked_indices(ids, count, 0, wrap=False), count


def _segmented_in_order(
    data: SDVariable, segment_ids: SDVariable
) -> tuple[SDVariable, SDVariable, Dim]:
    rows, ids = rows_by_label(data, segment_ids, "segment_ids")
    reason = "segment_ids must be sorted and not negative; the unsorted_segment ops take any order"
    ids = checked(ids, (ids >= shifted(ids, 0, 0)).all(), ArgumentError, reason)
    return rows, ids, rows_needed(ids)


def _combined(
    mode: Extreme | Literal["add"], rows: SDVariable, ids: SDVariable, count: Dim
) -> SDVariable:
    start = filled(identity_of(mode, widened(rows.dtype)), (count, *rows.sizes[1:]), rows.dtype)
    return Scatter(mode=mode).apply(start, rows, ids)[0]


def _members(rows: SDVariable, ids: SDVariable, count: Dim) -> SDVariable:
    """How many rows each segment has, shaped to broadcast against the result."""
    members = _combined("add", filled(1, ids.sizes, INT64), ids, count)
    return reshaped(members, (count,) + (1,) * (rows.ndim - 1))


def _divisor(rows: SDVariable, ids: SDVariable, count: Dim) -> SDVariable:
    return maximum(_members(rows, ids, count), 1).astype(real_dtype(rows.dtype))


def _mean(rows: SDVariable, ids: SDVariable, count: Dim) -> SDVariable:
    return _combined("add", rows, ids, count) / _divisor(rows, ids, count)


def _product(rows: SDVariable, ids: SDVariable, count: Dim) -> SDVariable:
    return scatter_mul(filled(1, (count, *rows.sizes[1:]), rows.dtype), ids, rows)


def _extreme(
    mode: Extreme, rows: SDVariable, ids: SDVariable, count: Dim, empty: Any
) -> SDVariable:
    require_ordered(rows.dtype)
    found = _segment_extreme(rows, ids, count, mode)
    return where(_members(rows, ids, count) == 0, constant(empty, rows.dtype), found)


@composite
def _segment_extreme(rows: SDVariable, ids: SDVariable, count: Dim, mode: Extreme) -> SDVariable:
    return _combined(mode, rows, ids, count)


@_segment_extreme.gradient
def _(
    g: SDVariable, y: SDVariable, rows: SDVariable, ids: SDVariable, count: Dim, mode: Extreme
) -> tuple[SDVariable, None]:
    # Unlike in a scatter, the infinity that a segment starts from takes no share of a tie.
    attains = (rows == Gather()(y, ids)) | (rows != rows)
    ties = _combined("add", attains.astype(INT64), ids, count).astype(g.dtype)
    return where(attains, Gather()(chain_over(g, ties), ids), 0), None


@composite
def segment_sum(data: SDVariable, segment_ids: SDVariable) -> SDVariable:
    """The sum of the rows with each sorted id: (n, ...) gives (last id + 1, ...).

    >>> SameDiff().segment_sum([1, 2, 3], [0, 0, 2]).eval().tolist()
    [3, 0, 3]
    """
    return _combined("add", *_segmented_in_order(data, segment_ids))


@composite
def segment_mean(data: Floating, segment_ids: SDVariable) -> SDVariable:
    """The mean of the rows with each sorted id, or 0: (n, ...) gives (last id + 1, ...)."""
    return _mean(*_segmented_in_order(data, segment_ids))


@composite
def segment_prod(data: SDVariable, segment_ids: SDVariable) -> SDVariable:
    """The product of the rows with each sorted id, or 1: (n, ...) gives (last id + 1, ...)."""
    return _product(*_segmented_in_order(data, segment_ids))


@composite
def segment_max(data: SDVariable, segment_ids: SDVariable) -> SDVariable:
    """The maximum of the rows with each sorted id, or 0: (n, ...) gives (last id + 1, ...)."""
    return _extreme("maximum", *_segmented_in_order(data, segment_ids), empty=0)


@composite
def segment_min(data: SDVariable, segment_ids: SDVariable) -> SDVariable:
    """The minimum of the rows with each sorted id, or 0: (n, ...) gives (last id + 1, ...)."""
    return _extreme("minimum", *_segmented_in_order(data, segment_ids), empty=0)


@composite
def unsorted_segment_sum(
    data: SDVariable, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """The sum of the rows with each id: (n, ...) gives (num_segments, ...)."""
    return _combined("add", *_segmented(data, segment_ids, num_segments))


@composite
def unsorted_segment_mean(
    data: Floating, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """The mean of the rows with each id, or 0: (n, ...) gives (num_segments, ...)."""
    return _mean(*_segmented(data, segment_ids, num_segments))


@composite
def unsorted_segment_sqrt_n(
    data: Floating, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """Each segment's sum over the root of its row count: (n, ...) gives (num_segments, ...)."""
    segments = _segmented(data, segment_ids, num_segments)
    return _combined("add", *segments) / sqrt(_divisor(*segments))


@composite
def unsorted_segment_prod(
    data: SDVariable, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """The product of the rows with each id, or 1: (n, ...) gives (num_segments, ...)."""
    return _product(*_segmented(data, segment_ids, num_segments))


@composite
def unsorted_segment_max(
    data: SDVariable, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """The maximum of the rows with each id: (n, ...) gives (num_segments, ...).

    An empty segment holds the lowest finite value of the dtype.
    """
    lowest, _ = finite_range(data.dtype)
    return _extreme("maximum", *_segmented(data, segment_ids, num_segments), empty=lowest)


@composite
def unsorted_segment_min(
    data: SDVariable, segment_ids: SDVariable, num_segments: SizeLike
) -> SDVariable:
    """The minimum of the rows with each id: (n, ...) gives (num_segments, ...).

    An empty segment holds the highest finite value of the dtype.
    """
    _, highest = finite_range(data.dtype)
    return _extreme("minimum", *_segmented(data, segment_ids, num_segments), empty=highest)
