"""What is known about a variable before any data exists."""

from collections.abc import Callable
from operator import add, floordiv, index, mod, mul, sub, truediv
from typing import Any, NamedTuple

from samediff.errors import ShapeError
from samediff.graph.dtypes import DataType, WeakOrDataType
from samediff.graph.scope import require_zero
from samediff.graph.sizes import (
    Common,
    Dim,
    Shape,
    Size,
    Symbol,
    format_size,
    named_size,
    sources,
    unknowns,
)

_PYTHON_TYPES = {"i": int, "u": int, "f": float, "c": complex}

# Stands for the first axis of a TensorArray's slots when it differs from slot to slot.
UNEVEN = Symbol().size


class TensorType(NamedTuple):
    """A dtype and a shape, which is None while even the rank is unknown.

    A weak scalar promotes as a Python number does. `element` describes the slots of a TensorArray.
    """

    dtype: DataType
    sizes: Shape | None
    weak: bool = False
    element: TensorType | None = None

    @property
    def promotes_as(self) -> WeakOrDataType:
        return _PYTHON_TYPES[self.dtype.kind] if self.weak else self.dtype

    def __str__(self) -> str:
        return f"{self.dtype}{format_shape(self.sizes)}"


def element_type(value: TensorType) -> TensorType:
    """What a TensorArray knows of its slots from one value written to it."""
    sizes = value.sizes
    if sizes and sources(sizes[0]):
        sizes = (UNEVEN, *sizes[1:])
    return TensorType(value.dtype, sizes)


def joined_element(a: TensorType | None, b: TensorType | None) -> TensorType | None:
    """The type that describes the slots of both."""
    if a is None or a.sizes is None:
        return b or a
    if b is None or b.sizes is None or a == b:
        return a
    if a.dtype != b.dtype or len(a.sizes) != len(b.sizes):
        raise ShapeError(f"the slots of one TensorArray cannot be both {a} and {b}")
    reason = f"slots may differ only in their first axis, but these are {a} and {b}"
    for m, n in zip(a.sizes[1:], b.sizes[1:]):
        require_zero(m - n, ShapeError(reason))
    first = a.sizes[0] if a.sizes[0] == b.sizes[0] else UNEVEN
    return TensorType(a.dtype, (first, *a.sizes[1:]))


def _on_sizes(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(name: AxisName, other: Any) -> Any:
        size = named_size(other) if isinstance(other, AxisName) else other
        own = str(name) if isinstance(size, str) else named_size(name)
        return operation(size, own) if reflected else operation(own, size)

    return method


class AxisName(str):
    """An open axis in `shape`. It computes as its size does, where a string would be repeated.

    >>> AxisName("batch") * 3 - 1
    3*batch-1
    """

    __add__, __radd__ = _on_sizes(add), _on_sizes(add, reflected=True)
    __sub__, __rsub__ = _on_sizes(sub), _on_sizes(sub, reflected=True)
    __mul__, __rmul__ = _on_sizes(mul), _on_sizes(mul, reflected=True)
    __floordiv__, __rfloordiv__ = _on_sizes(floordiv), _on_sizes(floordiv, reflected=True)
    __truediv__, __rtruediv__ = _on_sizes(truediv), _on_sizes(truediv, reflected=True)
    __pow__ = _on_sizes(pow)
    __mod__, __rmod__ = _on_sizes(mod), _on_sizes(mod, reflected=True)

    def __index__(self) -> int:
        return index(named_size(self))


def axis_name(size: Dim) -> str | None:
    """The name of an axis whose size is exactly one named symbol."""
    atom = size.atom if isinstance(size, Size) else None
    if isinstance(atom, Common):
        return axis_name(atom.operands[0])
    return atom.name if isinstance(atom, Symbol) else None


def format_shape(shape: Shape | None) -> str:
    """A shape as errors and tables show it: `[batch, 2*time, ?, 3]`."""

    def format_axis(size: Dim) -> str:
        named = all(isinstance(atom, Symbol) and atom.name for atom in unknowns(size))
        return format_size(size, repr) if named else axis_name(size) or "?"

    return "[...]" if shape is None else f"[{', '.join(map(format_axis, shape))}]"
