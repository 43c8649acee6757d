"""Ops that change the shape or the order of an array's elements."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import DataType, as_dtype, promote
from samediff.graph.shapes import (
    normalize_axes,
    normalize_axis,
    require_equal,
)
from samediff.graph.sizes import Dim, min_size, positive, product
from samediff.graph.variable import Axes, SDVariable, ShapeLike
from samediff.ops.dispatch import implements
from samediff.ops.primitives.movement import (
    Concat,
    broadcast,
    flipped,
    narrowed,
    permuted,
    reshaped,
)
from samediff.ops.sizes import as_shape, as_sizes

__all__ = [
    "broadcast_to", "concat", "expand_dims", "flatten", "identity", "moveaxis", "permute",
    "ravel", "reshape", "reverse", "roll", "set_shape", "squeeze", "stack", "swapaxes", "transpose",
]  # fmt: skip


def in_common_dtype(*arrays: SDVariable) -> list[SDVariable]:
    dtype = promote(*(x.type.promotes_as for x in arrays))
    return [as_type(x, dtype) for x in arrays]


def as_type(x: SDVariable, dtype: DataType) -> SDVariable:
    return x if x.dtype == dtype and not x.type.weak else x.astype(dtype)


@implements(np.copy)
@composite
def identity(x: SDVariable) -> SDVariable:
    """`x` itself, as a variable of its own."""
    return x


@implements(np.reshape)
@composite
def reshape(x: SDVariable, shape: ShapeLike, order: str = "C") -> SDVariable:
    """The elements of `x` in `shape`, where one size may be -1 and open axes go by name."""
    sizes = list(as_sizes(shape))
    if order == "F":
        return transpose(reshape(transpose(x), sizes[::-1]))
    if order != "C":
        raise ArgumentError(f"order must be 'C' or 'F', not {order!r}")
    if sizes.count(-1) > 1:
        raise ShapeError("only one size can be -1")
    if -1 in sizes:
        rest = product(n for n in sizes if n != -1)
        if rest == 0:
            raise ShapeError("a size of -1 is ambiguous beside a size of 0")
        sizes[sizes.index(-1)] = x.size // rest
    return reshaped(x, as_shape(sizes))


set_shape = reshape


@implements(np.ravel)
@composite
def ravel(x: SDVariable, order: str = "C") -> SDVariable:
    """The elements of `x` as a vector."""
    return reshape(x, (x.size,), order)


def along(x: SDVariable, axis: int | None) -> tuple[SDVariable, int]:
    """`x` and an axis counted from 0. None stands for the only axis of the flattened array."""
    return (ravel(x), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


@implements(np.transpose)
@composite
def transpose(x: SDVariable, axes: Axes = None) -> SDVariable:
    """`x` with its axes in the order `axes`; by default reversed."""
    order = range(x.ndim)[::-1] if axes is None else normalize_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ShapeError(f"{axes} does not list all {x.ndim} axes")
    return permuted(x, order)


permute = transpose


@implements(np.swapaxes)
@composite
def swapaxes(x: SDVariable, axis1: int, axis2: int) -> SDVariable:
    """`x` with two axes exchanged."""
    a, b = normalize_axis(axis1, x.ndim), normalize_axis(axis2, x.ndim)
    return permuted(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


@implements(np.moveaxis)
@composite
def moveaxis(x: SDVariable, source: Axes, destination: Axes) -> SDVariable:
    """`x` with the axes `source` at the places `destination`, and the others in their order."""
    moved, places = normalize_axes(source, x.ndim), normalize_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ShapeError("source and destination must list equally many axes")
    rest = (axis for axis in range(x.ndim) if axis not in moved)
    return permuted(
        x, [moved[places.index(i)] if i in places else next(rest) for i in range(x.ndim)]
    )


@implements(np.expand_dims)
@composite
def expand_dims(x: SDVariable, axis: int | Sequence[int]) -> SDVariable:
    """`x` with a new axis of size 1 at each place in `axis`."""
    rank = x.ndim + (len(axis) if isinstance(axis, Sequence) else 1)
    added, sizes = normalize_axes(axis, rank), iter(x.sizes)
    return reshaped(x, [1 if i in added else next(sizes) for i in range(rank)])


@implements(np.squeeze)
@composite
def squeeze(x: SDVariable, axis: Axes = None) -> SDVariable:
    """`x` without the axes `axis`, which must have size 1; by default all that are declared so."""
    ones = [i for i, n in enumerate(x.sizes) if n == 1]
    dropped = normalize_axes(ones if axis is None else axis, x.ndim)
    for i in dropped:
        require_equal(x.sizes[i], 1, f"axis {i} has size {{0}}, not 1")
    return reshaped(x, [n for i, n in enumerate(x.sizes) if i not in dropped])


@implements(np.broadcast_to)
@composite
def broadcast_to(x: SDVariable, shape: ShapeLike) -> SDVariable:
    """`x` repeated along new leading axes and axes of size 1, to fill `shape`."""
    return broadcast(x, as_shape(shape))


@composite
def concat(
    arrays: Sequence[SDVariable], axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> SDVariable:
    """The arrays joined along an existing axis; flattened first if `axis` is None."""
    if not arrays:
        raise ArgumentError("there must be at least one array")
    if axis is None:
        arrays, axis = [ravel(x) for x in arrays], 0
    parts = (
        in_common_dtype(*arrays) if dtype is None else [as_type(x, as_dtype(dtype)) for x in arrays]
    )
    return Concat(axis=normalize_axis(axis, parts[0].ndim)).apply(*parts)[0]


@composite
def flatten(arrays: Sequence[SDVariable], order: str = "C") -> SDVariable:
    """The elements of all the arrays as one vector, reading each in "C" or "F" order."""
    return concat([ravel(x, order.upper()) for x in arrays])


@composite
def stack(
    arrays: Sequence[SDVariable], axis: int = 0, *, dtype: DTypeLike | None = None
) -> SDVariable:
    """Arrays of one shape, joined along a new axis."""
    if len({x.ndim for x in arrays}) > 1:
        raise ShapeError("the arrays must all have one shape")
    parts = in_common_dtype(*arrays) if arrays else []
    return concat([expand_dims(x, axis) for x in parts], axis, dtype=dtype)


@implements(np.flip)
@composite
def reverse(x: SDVariable, axis: Axes = None) -> SDVariable:
    """`x` in reverse order along `axis`; by default along all."""
    for i in normalize_axes(axis, x.ndim):
        x = flipped(x, i)
    return x


@implements(np.roll)
@composite
def roll(x: SDVariable, shift: ShapeLike, axis: Axes = None) -> SDVariable:
    """`x` moved `shift` places along `axis`; what leaves at the end comes in at the start."""
    if axis is None:
        return reshaped(roll(ravel(x), shift, 0), x.sizes)
    shifts, axes = as_sizes(shift), tuple(axis) if isinstance(axis, Sequence) else (axis,)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ShapeError(f"{len(shifts)} shifts do not pair with {len(axes)} axes")
    for i in range(max(len(shifts), len(axes))):
        moved = normalize_axis(axes[i % len(axes)], x.ndim)
        length = x.sizes[moved]
        if length != 0:
            wrapped = _wrapped(shifts[i % len(shifts)], length)
            tail = narrowed(x, moved, length - wrapped, wrapped)
            x = Concat(axis=moved)(tail, narrowed(x, moved, 0, length - wrapped))
    return x


def _wrapped(shift: Dim, length: Dim) -> Dim:
    """`shift` modulo `length`, and 0 if the axis turns out to be empty."""
    return shift % length if isinstance(length, int) else min_size(positive(shift % length), length)
