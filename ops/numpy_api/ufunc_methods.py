"""`reduce`, `accumulate` and `outer` for every ufunc of two operands, and `reduceat` for some."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import BOOL, DataType, as_dtype, is_inexact, resolve_ufunc
from samediff.graph.shapes import normalize_axes, normalize_axis, require_at_least, require_rank
from samediff.graph.sizes import product
from samediff.graph.variable import Axes, Operand, SDVariable, as_variables
from samediff.ops.base import reductions, segments
from samediff.ops.base.indexing import checked_indices
from samediff.ops.base.repeating import repeat
from samediff.ops.base.shaping import as_type, concat, moveaxis
from samediff.ops.control_flow import scan
from samediff.ops.dispatch import call_ufunc, implements
from samediff.ops.math.reductions import log_sum_exp
from samediff.ops.numpy_api.ufuncs import logaddexp
from samediff.ops.primitives import arithmetic
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import broadcast, filled, flipped, narrowed, reshaped
from samediff.ops.primitives.reduction import Recurrence, shifted
from samediff.ops.sizes import size_value


def _from_first_axis(function: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    """The methods of a ufunc work on axis 0 by default."""
    return partial(function, axis=0)


implements("add.reduce")(_from_first_axis(reductions.sum))
implements("multiply.reduce")(_from_first_axis(reductions.prod))
implements("maximum.reduce")(_from_first_axis(reductions.max))
implements("minimum.reduce")(_from_first_axis(reductions.min))
implements("logical_or.reduce")(_from_first_axis(reductions.any))
implements("logical_and.reduce")(_from_first_axis(reductions.all))
implements("add.accumulate")(_from_first_axis(reductions.cumsum))
implements("multiply.accumulate")(_from_first_axis(reductions.cumprod))


@implements(".outer")
def _outer(ufunc: np.ufunc, a: Operand, b: Operand, **keywords: Any) -> Any:
    _, (a, b) = as_variables([a, b])
    spread = as_type(a, a.dtype)[(..., *[None] * b.ndim)]
    return call_ufunc(ufunc, "__call__", (spread, as_type(b, b.dtype)), keywords)


@implements(".reduce")
def _reduce(
    ufunc: np.ufunc,
    x: SDVariable,
    axis: Axes = 0,
    dtype: DTypeLike | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Operand | None = None,
) -> SDVariable:
    return ufunc_reduce(x, ufunc.__name__, axis, dtype, keepdims, initial, where)


@implements(".accumulate")
def _accumulate(
    ufunc: np.ufunc, x: SDVariable, axis: int = 0, dtype: DTypeLike | None = None
) -> SDVariable:
    return ufunc_accumulate(x, ufunc.__name__, axis, dtype)


_BY_SEGMENT = {
    "add": segments.unsorted_segment_sum,
    "multiply": segments.unsorted_segment_prod,
    "maximum": segments.unsorted_segment_max,
    "minimum": segments.unsorted_segment_min,
}


@composite
def ufunc_reduceat(
    x: SDVariable, starts: SDVariable, ufunc: str, axis: int = 0, dtype: DTypeLike | None = None
) -> SDVariable:
    """The named ufunc over each run from one of `starts` to the next, or at least one element."""
    require_rank(starts.sizes, 1, "the indices")
    result = _numpy_ufunc(ufunc).reduce(np.ones(1, x.dtype)).dtype if dtype is None else dtype
    rows = moveaxis(as_type(x, as_dtype(result)), axis, 0)
    starts = checked_indices(starts, rows.sizes[0], axis, wrap=False)
    ends = narrowed(concat([starts, size_value(rows.sizes[0])], None), 0, 1, starts.size)
    counts = arithmetic.maximum(ends - starts, 1)
    run = repeat(iota(starts.size), counts)
    sources = iota(run.size) + (starts - counts.cumsum(exclusive=True))[run]
    return moveaxis(_BY_SEGMENT[ufunc](rows[sources], run, starts.size), 0, axis)


for _name in _BY_SEGMENT:
    implements(f"{_name}.reduceat")(partial(ufunc_reduceat, ufunc=_name))


def _numpy_ufunc(name: str) -> np.ufunc:
    ufunc = getattr(np, name, None)
    if not isinstance(ufunc, np.ufunc):
        raise ArgumentError(f"{name} is not one of NumPy's own ufuncs")
    return ufunc


def _folded_dtype(ufunc: np.ufunc, x: SDVariable, dtype: DTypeLike | None) -> DataType:
    return resolve_ufunc(ufunc, (x.dtype, x.dtype))[-1] if dtype is None else as_dtype(dtype)


@composite
def ufunc_reduce(
    x: SDVariable,
    ufunc: str,
    axis: Axes,
    dtype: DTypeLike | None,
    keepdims: bool,
    initial: SDVariable | None,
    where: SDVariable | None,
) -> SDVariable:
    """The elements along `axis` that `where` selects, combined in order by the named ufunc."""
    combine, axes = _numpy_ufunc(ufunc), normalize_axes(axis, x.ndim)
    x = as_type(x, _folded_dtype(combine, x, dtype))
    selected = filled(True, x.sizes, BOOL) if where is None else broadcast(where, x.sizes)
    if combine is np.logaddexp:
        y = log_sum_exp(arithmetic.where(selected, x, -math.inf), axes, keepdims=keepdims)
        return y if initial is None else logaddexp(y, initial.astype(y.dtype))
    kept = [1 if i in axes else n for i, n in enumerate(x.sizes)]
    shape = (product(x.sizes[i] for i in axes), *kept)
    rows, counts = (reshaped(moveaxis(a, axes, range(len(axes))), shape) for a in (x, selected))
    if initial is not None:
        start = broadcast(initial.astype(x.dtype), kept)
    elif combine.identity is not None:
        start = filled(np.array(combine.identity).astype(x.dtype), kept, x.dtype)
    elif where is None:
        require_at_least(shape[0], 1, f"there are no elements, and {ufunc} has no identity")
        start, rows, counts = rows[0], rows[1:], counts[1:]
    else:
        raise ArgumentError(f"`where` needs `initial`, because {ufunc} has no identity")

    def step(total: SDVariable, row: tuple[SDVariable, SDVariable]) -> tuple[SDVariable, None]:
        return arithmetic.where(row[1], as_type(combine(total, row[0]), x.dtype), total), None

    return reductions.without_axes(scan(step, start, (rows, counts))[0], axes, keepdims)


@composite
def ufunc_accumulate(x: SDVariable, ufunc: str, axis: int, dtype: DTypeLike | None) -> SDVariable:
    """The running results of the named ufunc along `axis`, with the shape of `x`."""
    combine, axis = _numpy_ufunc(ufunc), normalize_axis(axis, x.ndim)
    rows = moveaxis(as_type(x, _folded_dtype(combine, x, dtype)), axis, 0)
    shares_ties = combine in (np.maximum, np.minimum) and is_inexact(rows.dtype)
    running = _running_extreme(rows, ufunc) if shares_ties else _running(rows, combine)
    return moveaxis(running, 0, axis)


def _running(rows: SDVariable, combine: np.ufunc) -> SDVariable:
    def step(total: SDVariable, item: Any) -> tuple[SDVariable, SDVariable]:
        i, row = item
        total = arithmetic.where(i == 0, row, as_type(combine(total, row), rows.dtype))
        return total, total

    unused = filled(1, rows.sizes[1:], rows.dtype)
    totals: SDVariable = scan(step, unused, (iota(rows.sizes[0]), rows))[1]
    return totals


@composite
def _running_extreme(rows: Floating, ufunc: str) -> SDVariable:
    return _running(rows, _numpy_ufunc(ufunc))


@_running_extreme.gradient
def _(g: SDVariable, y: SDVariable, rows: SDVariable, ufunc: str) -> SDVariable:
    """Each result's gradient is shared equally by the elements so far that attain it."""
    attains = (rows == y) | (rows != rows)
    before = shifted(y, 0, 0)
    same_run = ((y == before) | (before != before)).astype(y.dtype)
    ties = Recurrence(axis=0)(same_run, attains.astype(y.dtype))
    backward = Recurrence(axis=0)(shifted(flipped(same_run, 0), 0, 0), flipped(g / ties, 0))
    return arithmetic.where(attains, flipped(backward, 0), 0)
