"""Slices, gathers and scatters, and ops that select by value."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.formats.importing.idioms import choice, distinct, in_dtype
from samediff.formats.importing.known import known_elements, known_ints, size
from samediff.formats.onnx.rules.table import RULES
from samediff.graph.dtypes import FLOAT64, INT64, is_inexact
from samediff.graph.shapes import normalize_axes, normalize_axis, replace_axis, require_rank
from samediff.graph.sizes import Dim, Shape, positive, product
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops import base, nn
from samediff.ops.numpy_api.searching import unique_all
from samediff.ops.primitives.arithmetic import where

# Exporters write "to the end" as the largest integer of 32 or 64 bits.
_FAR = 2**31 - 1
_SCATTERS = {
    "none": base.scatter_update,
    "add": base.scatter_add,
    "mul": base.scatter_mul,
    "max": base.scatter_max,
    "min": base.scatter_min,
    "mean": base.scatter_add,
}


@RULES("Slice", op="getitem")
def slice_(
    x: SDVariable,
    *given: SDVariable | None,
    starts: Any = None,
    ends: Any = None,
    axes: Any = None,
) -> SDVariable:
    starts, ends, axes, steps = (*(given or (starts, ends, axes)), None, None)[:4]
    count = len(starts)
    axes = tuple(range(count)) if axes is None else axes
    steps = (1,) * count if steps is None else steps
    if (known_axes := known_ints(axes)) is None:
        whole = zip((starts, ends, steps), (0, 2**62, 1))
        starts, ends, steps = (base.fill(x.ndim, n, INT64).at[axes].set(v) for v, n in whole)
        known_axes = tuple(range(x.ndim))
    columns = [v if isinstance(v, tuple) else known_elements(v) for v in (starts, ends, steps)]
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(normalize_axes(known_axes, x.ndim)):
        start, end, step = (column[i] for column in columns)
        if start is not None and end is not None and isinstance(step, int):
            index[axis] = _known_slice(start, end, step, x.sizes[axis])
        else:
            bounds = (in_dtype(as_variable(v[i]), INT64) for v in (starts, ends, steps))
            x = base.gather(x, _sliced_places(base.size_at(x, axis), *bounds), axis)
    return x[tuple(index)] if index != [slice(None)] * x.ndim else x


def _known_slice(start: Dim, end: Dim, step: int, length: Dim) -> slice:
    if step < 0 and isinstance(start, int) and start < -1:
        start = positive(length + start)  # Unlike in NumPy, it stops at the first element.
    to_the_end = isinstance(end, int) and end * step >= _FAR * abs(step)
    from_the_end = isinstance(start, int) and step < 0 and start >= _FAR
    return slice(None if from_the_end else start, None if to_the_end else end, step)


def _sliced_places(length: SDVariable, *bounds: SDVariable) -> SDVariable:
    start, end, step = bounds
    backward = (step < 0).astype(INT64)
    start, end = (where(n < 0, n + length, n) for n in (start, end))
    return base.range(
        start.clip(0, length - backward), end.clip(-backward, length - backward), step
    )


@RULES("Gather", op=base.gather)
def gather(x: SDVariable, indices: SDVariable, *, axis: int = 0) -> SDVariable:
    return base.gather(x, indices, axis)


def _positions(shape: Shape) -> list[SDVariable]:
    """The index along each axis, shaped to broadcast against `shape`."""
    ones = (1,) * len(shape)
    return [base.range(n).reshape(replace_axis(ones, i, n)) for i, n in enumerate(shape)]


def _element_places(x: SDVariable, indices: SDVariable, axis: int) -> tuple[SDVariable, ...]:
    require_rank(indices.sizes, x.ndim, "indices")
    places = _positions(indices.sizes)
    places[normalize_axis(axis, x.ndim)] = indices
    return tuple(places)


@RULES("GatherElements", op=base.take_along_axis)
def gather_elements(x: SDVariable, indices: SDVariable, *, axis: int = 0) -> SDVariable:
    return x[_element_places(x, indices, axis)]


def _coordinates(indices: SDVariable, batch_dims: int = 0) -> tuple[SDVariable, ...]:
    batch = _positions(indices.sizes[:-1])[:batch_dims] if batch_dims else []
    return (*batch, *(indices[..., i] for i in range(indices.sizes[-1])))


@RULES("GatherND", op=base.gather_nd)
def gather_nd(x: SDVariable, indices: SDVariable, *, batch_dims: int = 0) -> SDVariable:
    return _at(x, _coordinates(indices, batch_dims), indices.sizes[:-1])


def _at(x: SDVariable, places: tuple[SDVariable, ...], shape: Shape) -> SDVariable:
    """`x[places]`, where the places broadcast to `shape`. There may be none."""
    return base.broadcast_to(x[places], shape + x.sizes[len(places) :])


def _scattered(
    x: SDVariable, places: tuple[SDVariable, ...], updates: SDVariable, reduction: str
) -> SDVariable:
    leading, trailing = x.sizes[: len(places)], x.sizes[len(places) :]
    count, shape = product(leading), updates.sizes[: updates.ndim - len(trailing)]
    rows = _at(base.range(count).reshape(leading), places, shape)
    y = choice(reduction, _SCATTERS, "reduction")(x.reshape(count, *trailing), rows, updates)
    if reduction == "mean":
        wide = FLOAT64 if is_inexact(x.dtype) else np.dtype(f"{x.dtype.kind}8")
        totals = base.scatter_add(x.astype(wide).reshape(y.sizes), rows, updates)
        counts = base.scatter_add(base.ones((count, *[1] * len(trailing)), wide), rows, 1)
        y = (totals / counts if is_inexact(wide) else totals // counts).astype(x.dtype)
    return y.reshape(x.sizes)


@RULES("Scatter", "ScatterElements")
def scatter_elements(
    x: SDVariable,
    indices: SDVariable,
    updates: SDVariable,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> SDVariable:
    return _scattered(x, _element_places(x, indices, axis), updates, reduction)


@RULES("ScatterND", op=base.scatter_nd_update)
def scatter_nd(
    x: SDVariable, indices: SDVariable, updates: SDVariable, *, reduction: str = "none"
) -> SDVariable:
    return _scattered(x, _coordinates(indices), updates, reduction)


@RULES("TensorScatter")
def tensor_scatter(
    cache: SDVariable,
    update: SDVariable,
    starts: SDVariable | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> SDVariable:
    cache, update = (base.moveaxis(x, axis, 1) for x in (cache, update))
    examples, places = _positions(update.sizes[:2])
    places = places if starts is None else places + starts[:, None]
    if choice(mode, {"linear": False, "circular": True}, "mode"):
        places = places % cache.sizes[1]
    return base.moveaxis(cache.at[examples, places].set(update), 1, axis)


@RULES("Compress")
def compress(x: SDVariable, condition: SDVariable, *, axis: int | None = None) -> SDVariable:
    return x.take(base.nonzero(condition)[0], axis)


@RULES("NonZero", op=base.nonzero)
def nonzero(x: SDVariable) -> SDVariable:
    return base.stack(base.nonzero(x)) if x.ndim else base.stack(base.nonzero(x[None]))[:0]


@RULES("TopK", op=nn.top_k)
def top_k(
    x: SDVariable,
    count: SDVariable | None = None,
    *,
    k: int = 1,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> Sequence[SDVariable]:
    """Without `sorted` the order is left open, so the sorted one serves."""
    keys = x if largest else -x if is_inexact(x.dtype) else ~x
    indices = nn.top_k(keys, k if count is None else size(count), axis=axis)[1]
    return base.take_along_axis(x, indices, axis), indices


@RULES("Unique", op=unique_all)
def unique(x: SDVariable, *, axis: int | None = None, sorted: int = 1) -> Sequence[SDVariable]:
    return distinct(x, axis, ordered=bool(sorted), equal_nan=True)
