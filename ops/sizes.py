"""Sizes as users give them: numbers, axis names, symbolic sizes and integer variables."""

from collections.abc import Sequence

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import INT64, UINT64, is_integer
from samediff.graph.scope import current_scope
from samediff.graph.shapes import as_int, require_at_least
from samediff.graph.sizes import Dim, Shape, Size, named_size, rewrite_size
from samediff.graph.variable import SDVariable, ShapeLike, SizeLike, constant
from samediff.ops.primitives.arithmetic import add, maximum, minimum, multiply, subtract
from samediff.ops.primitives.indexing import Extent, SizeValue, checked
from samediff.ops.primitives.movement import Concat, Reshape, Slice

# Sums of a few of the largest sizes do not overflow, nor do byte offsets in the longest array.
_LARGEST, _LONGEST = 2**59, 2**48
_OUT_OF_RANGE = "{0} is out of range for a size"


def size_value(size: Dim | str) -> SDVariable:
    """A size as a scalar variable that promotes as a Python integer does."""
    size = as_size(size)
    return constant(size) if isinstance(size, int) else SizeValue(size=size).apply()[0]


def as_size(size: SizeLike, *, clamp: bool = False) -> Dim:
    """`size` as a number or a symbolic size, which may be negative.

    A variable too large to compute with is refused, or with `clamp` cut to the longest length.
    """
    if isinstance(size, Size):
        return size
    if isinstance(size, str):
        return rewrite_size(named_size(size), current_scope().root.resolve)
    if size is None:
        raise ShapeError(
            "None is not a size", "Use x.sizes, not x.shape, to compute with open axes."
        )
    if not isinstance(size, SDVariable):
        return as_int(size, "a size")
    if not is_integer(size.dtype) or size.sizes != ():
        raise DTypeError(f"a size must be an integer scalar, not {size.type}")
    known = known_sizes(size)
    if known is not None:
        return known[0]
    size = (minimum(size, 2**63 - 1) if size.dtype == UINT64 else size).astype(INT64)
    if clamp:
        held = minimum(maximum(size, -_LONGEST), _LONGEST)
    else:  # One that is too large asks for memory that cannot be had.
        held = checked(size, size >= -_LARGEST, ShapeError, _OUT_OF_RANGE, size)
    return revealed_size(maximum(held, 0)) - revealed_size(maximum(-held, 0))


def revealed_size(count: SDVariable) -> Dim:
    """The value of an integer scalar that is never negative, as a size."""
    known = known_sizes(count)
    return Extent().apply(count.astype(INT64))[0].sizes[0] if known is None else known[0]


def as_sizes(shape: ShapeLike) -> Shape:
    """One size or a sequence of them, or an integer vector, as sizes that may be negative."""
    if isinstance(shape, SDVariable) and shape.ndim == 1 and is_integer(shape.dtype):
        known = known_sizes(shape)
        return tuple(map(as_size, shape)) if known is None else tuple(known)
    if isinstance(shape, Sequence) and not isinstance(shape, str):
        return tuple(map(as_size, shape))
    return (as_size(shape),)


def as_shape(shape: ShapeLike) -> Shape:
    sizes = as_sizes(shape)
    for size in sizes:
        require_at_least(size, 0, "a size cannot be negative, but one is {0}")
    return sizes


def as_count(size: SizeLike) -> Dim:
    """One size that must not be negative."""
    return as_shape([size])[0]


_ARITHMETIC = {
    add.op_class: lambda a, b: a + b,
    subtract.op_class: lambda a, b: a - b,
    multiply.op_class: lambda a, b: a * b,
}


def known_sizes(x: SDVariable, depth: int = 12) -> list[Dim] | None:
    """The elements of `x`, if they follow from constants and sizes by simple steps."""
    op = x.creator
    if x.constant_value is not None:
        return list(x.constant_value.ravel().tolist())
    if isinstance(op, SizeValue):
        return [op.size]
    if op is None or not depth or x.ndim > 1 or x.dtype != INT64:
        return None
    parts = [known_sizes(arg, depth - 1) if arg.dtype == INT64 else None for arg in op.args]
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    if isinstance(op, Reshape | Concat) or op.op_name == "cast":
        return [size for part in known for size in part]
    if isinstance(op, Slice) and all(isinstance(n, int) for n in op.starts + op.shape):
        return known[0][op.region([int(n) for n in op.shape])[0]]
    if type(op) in _ARITHMETIC and len(known[0]) == len(known[1]):
        return list(map(_ARITHMETIC[type(op)], *known))  # type: ignore[index]
    return None
