"""Reductions along axes and over segments, running totals, counts and order statistics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from samediff.formats.importing.idioms import (
    along,
    distinct,
    divide,
    extreme,
    in_dtype,
    other_axes,
    reduced,
)
from samediff.formats.importing.known import known_ints, number, size
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import FLOAT64, INT32, INT64, DataType, is_integer
from samediff.graph.variable import SDVariable, as_variable, constant
from samediff.ops import base, math, nn
from samediff.ops.control_flow import scan
from samediff.ops.numpy_api.searching import unique_all
from samediff.ops.numpy_api.ufuncs import logaddexp

Rule = Callable[..., Any]


def _mean(x: SDVariable, axis: tuple[int, ...], keepdims: bool) -> SDVariable:
    if not is_integer(x.dtype):
        return base.mean(x, axis, keepdims=keepdims)
    total, count = (base.sum(y, axis, keepdims=keepdims) for y in (x, base.ones_like(x)))
    return divide(total, count)


def _reduction(reduce: Rule) -> Rule:
    return lambda x, axes, *, keep_dims=False: reduced(reduce, x, axes, keep_dims)


RULES("Sum", op=base.sum)(_reduction(base.sum))
RULES("Prod", op=base.prod)(_reduction(base.prod))
RULES("All", op=base.all)(_reduction(base.all))
RULES("Any", op=base.any)(_reduction(base.any))
RULES("Mean", op=base.mean)(_reduction(_mean))
RULES("Max", op=base.max)(_reduction(extreme(base.max, "maximum")))
RULES("Min", op=base.min)(_reduction(extreme(base.min, "minimum")))
RULES("EuclideanNorm", op=base.norm2)(_reduction(base.norm2))


def _position(find: Rule) -> Rule:
    def rule(x: SDVariable, axis: SDVariable, *, output_type: DataType = INT64) -> SDVariable:
        if known_ints(axis) is not None:
            return in_dtype(find(x, number(axis)), output_type)
        places = along(x, axis, partial(find, keepdims=True))
        return in_dtype(places.reshape(base.shape(x)[other_axes(axis, x.ndim)]), output_type)

    return rule


RULES("ArgMax", op=base.argmax)(_position(base.argmax))
RULES("ArgMin", op=base.argmin)(_position(base.argmin))


def _running(accumulate: Rule) -> Rule:
    def rule(
        x: SDVariable, axis: SDVariable, *, exclusive: bool = False, reverse: bool = False
    ) -> SDVariable:
        return in_dtype(
            along(x, axis, partial(accumulate, exclusive=exclusive, reverse=reverse)), x
        )

    return rule


def _running_log_sum_exp(x: SDVariable, axis: int, exclusive: bool, reverse: bool) -> SDVariable:
    def step(before: SDVariable, row: SDVariable) -> tuple[SDVariable, SDVariable]:
        total = logaddexp(before, row)
        return total, before if exclusive else total

    rows = base.moveaxis(x, axis, 0)
    start = base.fill(rows.sizes[1:], -np.inf, x.dtype)
    return base.moveaxis(scan(step, start, rows, reverse=reverse)[1], 0, axis)


RULES("Cumsum", op=base.cumsum)(_running(base.cumsum))
RULES("Cumprod", op=base.cumprod)(_running(base.cumprod))
RULES("CumulativeLogsumexp")(_running(_running_log_sum_exp))


# Segments.


def _segment_mean(x: SDVariable, ids: SDVariable) -> SDVariable:
    if not is_integer(x.dtype):
        return base.segment_mean(x, ids)
    counts = base.segment_sum(base.ones_like(x), ids)
    return divide(base.segment_sum(x, ids), base.scalar_max(counts, 1))


def _sorted_segments(reduce: Rule) -> Rule:
    return lambda x, ids: in_dtype(reduce(x, ids), x.dtype)


def _unsorted_segments(reduce: Rule) -> Rule:
    def rule(x: SDVariable, ids: SDVariable, count: SDVariable) -> SDVariable:
        # Rows with a negative id are dropped, by way of an extra segment in front.
        shifted = base.scalar_max(ids.astype(INT64) + 1, 0)
        return in_dtype(reduce(x, shifted, size(count) + 1)[1:], x.dtype)

    return rule


def _sparse_segments(reduce: Rule) -> Rule:
    def rule(
        x: SDVariable, rows: SDVariable, ids: SDVariable, count: SDVariable | None = None
    ) -> SDVariable:
        segments = base.max(ids, initial=-1) + 1 if count is None else size(count)
        return in_dtype(reduce(base.gather(x, rows), ids, segments), x.dtype)

    return rule


RULES("SegmentMean", op=base.segment_mean)(_sorted_segments(_segment_mean))
for _name, _sorted, _unsorted in [
    ("Sum", base.segment_sum, base.unsorted_segment_sum),
    ("Prod", base.segment_prod, base.unsorted_segment_prod),
    ("Max", base.segment_max, base.unsorted_segment_max),
    ("Min", base.segment_min, base.unsorted_segment_min),
]:
    RULES(f"Segment{_name}", op=_sorted)(_sorted_segments(_sorted))
    RULES(f"UnsortedSegment{_name}", op=_unsorted)(_unsorted_segments(_unsorted))
for _name, _unsorted in [
    ("Sum", base.unsorted_segment_sum),
    ("Mean", base.unsorted_segment_mean),
    ("SqrtN", base.unsorted_segment_sqrt_n),
]:
    RULES(f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments")(
        _sparse_segments(_unsorted)
    )


# Counts.


@RULES("Bincount", op="bincount")
def _bincount(x: SDVariable, count: SDVariable, weights: SDVariable) -> SDVariable:
    amounts = base.ones_like(x, weights.dtype) if weights.size == 0 else weights
    bins = size(count)
    # Values from `count` on are dropped, by way of one more bin.
    places = base.scalar_min(x, count).ravel()
    return base.unsorted_segment_sum(amounts.ravel(), places, bins + 1)[:bins]


@RULES("DenseBincount")
def _dense_bincount(
    x: SDVariable, count: SDVariable, weights: SDVariable, *, binary_output: bool = False
) -> SDVariable:
    if x.ndim < 2:
        totals = _bincount(x, count, weights)
    else:
        rows = base.range(x.sizes[0], dtype=x.dtype)[:, None]
        every = count * as_variable(x.sizes[0])
        flat = _bincount(base.where(x < count, rows * count + x, every), every, weights)
        totals = base.reshape(flat, (x.sizes[0], size(count)))
    return (totals != 0).astype(weights.dtype) if binary_output else totals


@RULES("HistogramFixedWidth", op="histogram")
def _histogram(
    x: SDVariable, limits: SDVariable, count: SDVariable, *, dtype: DataType = INT32
) -> SDVariable:
    step = (limits[1] - limits[0]).astype(FLOAT64) / count
    above = (base.scalar_max(x, limits[0]) - limits[0]).astype(FLOAT64).ravel()
    bins = base.scalar_min(above / step, count - 1).astype(INT64)
    return base.unsorted_segment_sum(base.ones_like(bins, dtype), bins, size(count))


# Order.


@RULES("TopK", "TopKV2", op=nn.top_k)
def _top_k(
    x: SDVariable,
    count: SDVariable | None = None,
    *,
    k: int = 1,
    sorted: bool = True,
    index_type: DataType = INT32,
    Tk: object = None,
) -> list[SDVariable]:
    """The values are sorted even where TensorFlow leaves their order open."""
    values, indices = nn.top_k(x, k if count is None else size(count))
    return [values, indices.astype(index_type)]


@RULES("InTopK", "InTopKV2")
def _in_top_k(
    scores: SDVariable, targets: SDVariable, count: SDVariable | None = None, *, k: int = 1
) -> SDVariable:
    exists = (targets >= 0) & (targets < as_variable(scores.sizes[1]))
    own = base.take_along_axis(scores, base.where(exists, targets, 0)[:, None], 1)
    is_high = (scores > own).sum(1) < (k if count is None else count)
    return exists & is_high & math.is_finite(scores).all(1)


@RULES("NthElement")
def _nth_element(x: SDVariable, n: SDVariable, *, reverse: bool = False) -> SDVariable:
    return base.gather(base.sort(x, descending=reverse), n, -1)


def _bound(side: str) -> Rule:
    def rule(rows: SDVariable, values: SDVariable, *, out_type: DataType = INT32) -> SDVariable:
        places = scan(lambda _, row: (None, base.searchsorted(*row, side)), None, (rows, values))
        return in_dtype(places[1], out_type)

    return rule


RULES("LowerBound")(_bound("left"))
RULES("UpperBound")(_bound("right"))


@RULES("UniqueWithCounts", "UniqueWithCountsV2")
def _unique_with_counts(
    x: SDVariable, axis: SDVariable | None = None, *, out_idx: DataType = INT32
) -> list[SDVariable]:
    chosen = None if axis is None or axis.size == 0 else number(axis)
    values, _, places, counts = distinct(x, chosen, ordered=False, equal_nan=False)
    return [values, places.astype(out_idx), counts.astype(out_idx)]


@RULES("Unique", "UniqueV2", op=unique_all)
def _unique(*inputs: SDVariable, out_idx: DataType = INT32) -> list[SDVariable]:
    return _unique_with_counts(*inputs, out_idx=out_idx)[:2]


@RULES("ListDiff", op=math.list_diff)
def _list_diff(x: SDVariable, y: SDVariable, *, out_idx: DataType = INT32) -> list[SDVariable]:
    listed, removed = known_ints(x), known_ints(y)
    if is_integer(x.dtype) and listed is not None and removed is not None:
        kept = np.flatnonzero(~np.isin(listed, removed))  # These are often axes, so must be known.
        return [x[kept], constant(kept, out_idx)]
    values, places = math.list_diff(x, y)
    return [values, places.astype(out_idx)]
