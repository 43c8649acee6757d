"""NumPy's indexing, `x[index]`, and the checks on indices that all ops share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, DTypeError, OutOfRangeError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, INT64, UINT64, is_integer
from samediff.graph.scope import require_zero, scope_of
from samediff.graph.shapes import as_int, normalize_axis, replace_axis
from samediff.graph.sizes import (
    Dim,
    Size,
    ceil_divide,
    max_size,
    min_size,
    never_negative,
    positive,
)
from samediff.graph.variable import SDVariable, as_variable, constant
from samediff.ops.base.shaping import along, as_type, moveaxis, ravel
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import maximum, minimum, where
from samediff.ops.primitives.indexing import Gather, Nonzero, checked, iota
from samediff.ops.primitives.movement import narrowed, reshaped
from samediff.ops.sizes import as_size, revealed_size, size_value

__all__ = ["gather", "nonzero", "take_along_axis"]

_INT64 = np.iinfo(INT64)


def as_int64(x: SDVariable, role: str) -> SDVariable:
    if not is_integer(x.dtype):
        raise DTypeError(f"{role} must be integers, not {x.dtype}")
    return as_type(x, INT64)


def checked_indices(
    indices: SDVariable, length: Dim, axis: int, *, wrap: bool = True
) -> SDVariable:
    """`indices` as int64 places on an axis. With `wrap`, negative ones count from the end."""
    if not is_integer(indices.dtype):
        raise OutOfRangeError(f"indices must be integers, not {indices.dtype}")
    reason = f"index {{0}} is out of range for axis {axis} of size {{1}}"
    known = indices.constant_value
    if known is not None and isinstance(length, int):
        for extreme in (int(known.min()), int(known.max())) if known.size else ():
            if not -length * wrap <= extreme < length:
                raise OutOfRangeError(reason.format(extreme, length))
        return constant(np.where(known < 0, known.astype(INT64) + length, known), INT64)
    if indices.dtype == UINT64:
        indices = minimum(indices, _INT64.max)
    indices, count = as_type(indices, INT64), size_value(length)
    low, high = (
        (indices.min(initial=_INT64.max), indices.max(initial=_INT64.min))
        if indices.ndim
        else (indices,) * 2
    )
    holds = (low >= (-count if wrap else 0)) & (high < count)
    safe = checked(indices, holds, OutOfRangeError, reason, where(high < count, low, high), count)
    return where(safe < 0, safe + count, safe) if wrap else safe


@implements(np.take)
@composite(op_name="take")
def take(
    x: SDVariable, indices: SDVariable, axis: int | None = None, mode: str = "raise"
) -> SDVariable:
    """`np.take`: `gather`, from the flattened array by default; `mode` may be "wrap" or "clip"."""
    x, axis = along(x, axis)
    # NumPy takes any empty list for indices, and truth values as 0 and 1.
    indices = as_type(indices, INT64) if indices.size == 0 or indices.dtype == BOOL else indices
    return gather(x, brought_in_range(indices, x.sizes[axis], mode), axis)


def brought_in_range(indices: SDVariable, length: Dim, mode: str) -> SDVariable:
    """By NumPy's `mode`: "wrap", "clip", or "raise", which leaves that to `checked_indices`."""
    if one_of(mode, ("raise", "wrap", "clip"), "mode") == "raise":
        return indices
    indices, count = as_int64(indices, "indices"), size_value(length)
    return indices % count if mode == "wrap" else minimum(maximum(indices, 0), count - 1)


@composite
def gather(x: SDVariable, indices: SDVariable, axis: int = 0) -> SDVariable:
    """The slices of `x` at `indices` along `axis`, which the shape of `indices` replaces."""
    axis = normalize_axis(axis, x.ndim)
    taken = Gather()(moveaxis(x, axis, 0), checked_indices(indices, x.sizes[axis], axis))
    return moveaxis(taken, range(indices.ndim), range(axis, axis + indices.ndim))


@implements(np.take_along_axis)
@composite
def take_along_axis(x: SDVariable, indices: SDVariable, axis: int | None = -1) -> SDVariable:
    """For each position of `indices`, the element of `x` that it names along `axis`."""
    x, axis = along(x, axis)
    if indices.ndim != x.ndim:
        raise OutOfRangeError(f"indices must have {x.ndim} axes, not {indices.ndim}")
    places = [positions(x.sizes, i) for i in range(x.ndim)]
    places[axis] = checked_indices(indices, x.sizes[axis], axis)
    return Gather().apply(x, *places)[0]


def positions(shape: Sequence[Dim], axis: int) -> SDVariable:
    """The index along `axis`, shaped to broadcast against `shape`."""
    return reshaped(iota(shape[axis]), replace_axis((1,) * len(shape), axis, shape[axis]))


@implements(np.nonzero)
@composite
def nonzero(x: SDVariable) -> tuple[SDVariable, ...]:
    """The int64 indices of the non-zero elements: one vector for each axis, in C order."""
    if not x.ndim:
        raise ArgumentError("a scalar has no indices")
    mask = ravel(as_type(x, BOOL))
    flat, indices = Nonzero(count=revealed_size(mask.sum()))(mask), []
    for size in x.sizes[:0:-1]:
        indices.append(flat % size_value(size))
        flat = flat // size_value(size)
    return (flat, *indices[::-1])


def index_into(x: SDVariable, index: Any, *, name: str | None = None) -> SDVariable:
    return getitem(x, index_operands(x, index), name=name)


def index_operands(x: SDVariable, index: Any) -> tuple[Any, ...]:
    """The entries of an index, with constants for its arrays and lists."""

    def operand(entry: Any) -> Any:
        if isinstance(entry, tuple | list | range | np.ndarray | bool | np.bool_):
            empty = isinstance(entry, tuple | list) and not entry
            return as_variable(np.zeros(0, INT64) if empty else entry, scope_of([x]))
        return entry

    return tuple(map(operand, index if isinstance(index, tuple) else (index,)))


@composite
def getitem(x: SDVariable, index: tuple[Any, ...]) -> SDVariable:
    """`x[index]`, with NumPy's rules for slices, integers, arrays, masks, None and `...`."""
    entries = index_entries(x, index)
    has_arrays = any(isinstance(entry, SDVariable) for entry in entries)
    shape: list[Dim] = []
    arrays: dict[int, SDVariable] = {}
    axis = 0
    for entry in entries:
        if entry is None or _is_flag(entry):
            if entry is not None:
                arrays[len(shape)] = nonzero(reshaped(entry, (1,)))[0]
            shape.append(1)
            continue
        length = x.sizes[axis]
        if isinstance(entry, slice):
            x = narrowed(x, axis, *_range_of(entry, length))
            shape.append(x.sizes[axis])
        elif has_arrays:
            arrays[len(shape)] = checked_indices(as_variable(entry), length, axis)
            shape.append(length)
        else:
            x = narrowed(x, axis, _place_of(entry, length, axis), 1)
        axis += 1
    x = reshaped(x, shape)
    if not arrays:
        return x
    taken = Gather()(moveaxis(x, tuple(arrays), range(len(arrays))), *arrays.values())
    rank, first = taken.ndim - x.ndim + len(arrays), min(arrays)
    return moveaxis(taken, range(rank), range(first, first + rank)) if _adjacent(index) else taken


def _is_flag(entry: Any) -> bool:
    return isinstance(entry, SDVariable) and entry.dtype == BOOL and not entry.ndim


def _adjacent(index: tuple[Any, ...]) -> bool:
    """Whether the array indices stand together, in which case their axes stay in place."""
    places = [i for i, e in enumerate(index) if not (e is None or e is ... or isinstance(e, slice))]
    return places[-1] - places[0] < len(places)


def index_entries(x: SDVariable, index: tuple[Any, ...]) -> list[Any]:
    """The index with one entry for each axis of `x`, besides those that add an axis."""

    def width(entry: Any) -> int:
        if isinstance(entry, SDVariable) and entry.dtype == BOOL:
            return entry.ndim
        return int(entry is not None and entry is not ...)

    spare, ellipses = x.ndim - sum(map(width, index)), sum(entry is ... for entry in index)
    if spare < 0:
        raise OutOfRangeError(f"{x.ndim - spare} indices are too many for {x.ndim} axes")
    if ellipses > 1:
        raise OutOfRangeError("an index can have only one `...`")
    entries: list[Any] = []
    axis = 0
    for entry in index if ellipses else (*index, ...):
        if entry is ...:
            entries += [slice(None)] * spare
        elif isinstance(entry, SDVariable) and entry.dtype == BOOL and entry.ndim:
            for i, size in enumerate(entry.sizes, axis):
                reason = f"the mask's shape {entry.type} does not match axis {i} of {x.type}"
                require_zero(size - x.sizes[i], OutOfRangeError(reason))
            entries += _mask_indices(entry)
        else:
            entries.append(entry)
        axis += spare if entry is ... else width(entry)
    return entries


def _mask_indices(mask: SDVariable) -> Sequence[SDVariable]:
    known = mask.constant_value
    return nonzero(mask) if known is None else [constant(i) for i in np.nonzero(known)]


def _place_of(entry: Any, length: Dim, axis: int) -> Dim:
    if not isinstance(entry, int | Size):
        raise OutOfRangeError(f"{entry!r} is not an index: use integers, slices, arrays or masks")
    place = _from_start(entry, length)
    error = OutOfRangeError(f"index {entry} is out of range for axis {axis} of size {length}")
    require_zero(positive(-place), error)
    require_zero(positive(place + 1 - length), error)
    return place


def _from_start(place: Dim, length: Dim) -> Dim:
    """A negative place counts from the end."""
    is_negative = positive(-place) - positive(-place - 1)
    return place + is_negative * length


def _range_of(entry: slice, length: Dim) -> tuple[Dim, Dim, int]:
    """The start, count and step of a slice. The start of an empty one may be anywhere."""
    step = 1 if entry.step is None else as_int(entry.step, "a slice's step")
    if step == 0:
        raise ArgumentError("a slice's step cannot be 0")
    start, stop = (None if n is None else as_size(n, clamp=True) for n in (entry.start, entry.stop))
    if isinstance(length, int) and not isinstance(start, Size) and not isinstance(stop, Size):
        places = range(length)[start:stop:step]
        return places.start, len(places), step
    if step > 0:
        first = 0 if start is None else _at_least(start, length, 0)
        end = length if stop is None else _at_most(stop, length, length)
        span = end - first
    else:
        first = length - 1 if start is None else _at_most(start, length, length - 1)
        end = -1 if stop is None else _at_least(stop, length, -1)
        span = first - end
    covered = (
        span
        if first == 0 and (stop is None or never_negative(stop)) and step > 0
        else positive(span)
    )
    return first, ceil_divide(covered, abs(step)), step


def _at_least(place: Dim, length: Dim, bound: Dim) -> Dim:
    return place if never_negative(place) else max_size(_from_start(place, length), bound)


def _at_most(place: Dim, length: Dim, bound: Dim) -> Dim:
    counted = _from_start(place, length)
    return counted if never_negative(-place - 1) else min_size(bound, counted)
