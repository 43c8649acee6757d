"""Rules on shapes and axes that ops share."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any

from samediff.errors import ArgumentError, AxisError, DTypeError, ShapeError
from samediff.graph.scope import current_scope, require_zero
from samediff.graph.sizes import (
    Common,
    Dim,
    Shape,
    Size,
    Symbol,
    common_size,
    named_size,
    never_negative,
    positive,
    unknowns,
)
from samediff.graph.types import axis_name, format_shape


def require_equal(a: Dim, b: Dim, reason: str, hint: str | None = None) -> Dim:
    """The size that `a` and `b` must both be. `reason` shows them as {0} and {1}."""
    if a != b:
        require_zero(a - b, _about_sizes(reason, a, b, hint))
    return clearer(a, b)


def clearer(a: Dim, b: Dim) -> Dim:
    """Of two sizes that are equal, the one that says more."""
    return a if _clarity(a) >= _clarity(b) else b


def require_at_least(size: Dim, least: Dim, reason: str) -> None:
    """`reason` shows the two sizes as {0} and {1}."""
    if not never_negative(size - least):
        require_zero(positive(least - size), _about_sizes(reason, size, least))


def require_rank(shape: Shape, rank: int, role: str) -> None:
    if len(shape) != rank:
        raise ShapeError(f"{role} must have {rank} axes, but its shape is {format_shape(shape)}")


def _about_sizes(reason: str, a: Dim, b: Dim, hint: str | None = None) -> ShapeError:
    error = ShapeError(reason.format(_show(a), _show(b)), hint)
    error.template = reason, (a, b)
    return error


def _show(size: Dim) -> str:
    return format_shape((size,))[1:-1]


def _clarity(size: Dim) -> int:
    return 2 if isinstance(size, int) else int(axis_name(size) is not None)


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting. Two different open sizes are taken to be equal until they are fed."""
    result = shapes[0] if shapes else ()
    for shape in shapes[1:]:
        if shape == result or not shape:
            continue
        rank = max(len(result), len(shape))
        merged = []
        for a, b in zip(padded_shape(result, rank), padded_shape(shape, rank)):
            if a == 1 or b == 1 or a == b:
                merged.append(b if a == 1 else a)
                continue
            if isinstance(a, int) and isinstance(b, int):
                listed = " and ".join(map(format_shape, shapes))
                raise ShapeError(f"shapes {listed} cannot be broadcast together: {a} is not {b}")
            current_scope().root.assume_zero(a - b, ShapeError("sizes cannot be broadcast"))
            merged.append(_broadcast_axes(a, b))
        result = tuple(merged)
    return result


def _broadcast_axes(a: Dim, b: Dim) -> Dim:
    """Either of two fed axes may turn out to be 1, so a size read off the result must name both."""
    if current_scope().root.expands or not (left := _fed_axes(a)) or not (right := _fed_axes(b)):
        return clearer(a, b)
    axes = sorted({*left, *right}, key=lambda x: (not x.name, x.serial))
    return common_size(*(x.size for x in axes))


def _fed_axes(size: Dim) -> list[Symbol]:
    atom = size.atom if isinstance(size, Size) else None
    atoms = unknowns(size) if isinstance(atom, Common) else [atom]
    return [x for x in atoms if isinstance(x, Symbol) and x.source is None]


def declared_shape(shape: Any) -> Shape:
    """A shape as a user declares it: each axis a size, a name, or None or -1 for any size."""
    sizes: list[Dim] = []
    for axis in (shape,) if isinstance(shape, str) or not isinstance(shape, Iterable) else shape:
        if isinstance(axis, str | Size):
            sizes.append(named_size(axis) if isinstance(axis, str) else axis)
        elif axis is None or as_int(axis, "a size") == -1:
            sizes.append(Symbol().size)
        elif axis < 0:
            raise ShapeError(f"a size cannot be negative, but one in {shape} is")
        else:
            sizes.append(int(axis))
    return tuple(sizes)


def padded_shape(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def replace_axis(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """`shape` with any number of `sizes` in place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def as_int(value: Any, role: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise DTypeError(f"{role} must be an integer, not {value!r}") from None


def normalize_axis(axis: int, rank: int) -> int:
    if not -rank <= as_int(axis, "an axis") < rank:
        raise AxisError(f"axis {axis} is out of range for {rank} axes")
    return int(axis) % rank


def normalize_axes(axes: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    """Axes counted from 0, in the order given. None means all."""
    if axes is None:
        return tuple(range(rank))
    listed = axes if isinstance(axes, Sequence) else (axes,)
    normalized = tuple(normalize_axis(axis, rank) for axis in listed)
    if len(set(normalized)) < len(normalized):
        raise AxisError(f"axes {axes} name one axis twice")
    return normalized


def inverse_permutation(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def require_same_shape(a: Shape, b: Shape, first: str, second: str) -> None:
    reason = f"{first} and {second} differ in shape: {format_shape(a)} and {format_shape(b)}"
    if len(a) != len(b):
        raise ShapeError(reason)
    for m, n in zip(a, b):
        require_zero(m - n, ShapeError(reason))


def require_order(order: int, role: str, most: int = 1000) -> None:
    """How often a derivative or a difference is taken. Each time records further ops."""
    if as_int(order, role) < 0:
        raise ArgumentError(f"{role} cannot be negative, but it is {order}")
    if order > most:
        raise ArgumentError(f"{role} can be at most {most:,}, but it is {order:,}")
