"""SDVariable: a value in a graph, with a dtype and a shape but no data."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from html import escape
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from samediff.errors import DTypeError, ShapeError, UnsupportedError
from samediff.graph.dtypes import Array, DataType, as_dtype
from samediff.graph.methods import ArrayMethods
from samediff.graph.scope import Scope, current_scope, scope_of
from samediff.graph.seams import operators
from samediff.graph.sizes import Dim, Shape, Size, product
from samediff.graph.trees import leaves
from samediff.graph.types import AxisName, TensorType, axis_name

if TYPE_CHECKING:
    from samediff.graph.function import DifferentialFunction
    from samediff.graph.graph import Graph


class VariableType(Enum):
    VARIABLE = "variable"
    CONSTANT = "constant"
    PLACEHOLDER = "placeholder"
    ARRAY = "array"


class SDVariable(ArrayMethods):
    """A placeholder, a stored array, or the result of an op.

    Operators, methods and NumPy functions on it record further ops.
    """

    __slots__ = ("creator", "name", "reads", "scope", "type", "value", "variable_type", "watched")

    def __init__(
        self,
        scope: Scope,
        type: TensorType,
        variable_type: VariableType = VariableType.ARRAY,
        creator: DifferentialFunction | None = None,
        value: Array | None = None,
    ) -> None:
        self.scope = scope
        self.type = type
        self.variable_type = variable_type
        self.creator = creator
        self.value = value
        self.name = ""
        # Whether a gradient is taken with respect to it, so it must not merge with an equal value.
        self.watched = False
        # How often `constant_value` was read, which tells whether an inference depends on it.
        self.reads = 0

    @property
    def dtype(self) -> DataType:
        return self.type.dtype

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """For each axis its size, its name, or None. None as a whole if the rank is unknown."""
        if self.type.sizes is None:
            return None
        named = [n if isinstance(n, int) else axis_name(n) for n in self.type.sizes]
        return tuple(AxisName(n) if isinstance(n, str) else n for n in named)

    @property
    def sizes(self) -> Shape:
        """The shape with each open axis as a symbolic size, which can be computed with."""
        if self.type.sizes is None:
            raise ShapeError(
                f"the rank of {self.label} is unknown", "Give its placeholder a shape."
            )
        return self.type.sizes

    @property
    def ndim(self) -> int:
        return len(self.sizes)

    @property
    def size(self) -> Dim:
        return product(self.sizes)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> Dim:
        return self.size * self.itemsize

    @property
    def constant_value(self) -> Array | None:
        """The array, if this is a constant."""
        if self.variable_type is not VariableType.CONSTANT:
            return None
        self.reads += 1
        return self.value

    @property
    def label(self) -> str:
        """How messages refer to it."""
        if self.name:
            return repr(self.name)
        if self.value is not None:
            return "an array" if self.value.ndim else str(self.value)
        return "an argument of the body" if self.creator is None else "a value"

    @property
    def graph(self) -> Graph:
        return self.scope.root  # type: ignore[return-value]

    def eval(self, feeds: Feeds | None = None, *, training: bool = False) -> Array:
        """Compute this variable."""
        return self.graph.evaluate(self, feeds, training)

    def get_arr(self) -> Array:
        """A copy of the stored array, or the computed one if it needs no feeds."""
        return self.eval() if self.value is None else self.value.copy()

    def set_array(self, array: ArrayLike) -> None:
        """Replace the values of a variable or constant with a copy of `array`."""
        self.graph.store(self, array)

    def rename(self, name: str) -> SDVariable:
        self.graph.rename(self, name)
        return self

    def mark_as_loss(self) -> SDVariable:
        self.graph.set_loss_variables([*self.graph.losses, self])
        return self

    def __len__(self) -> int:
        if not self.sizes:
            raise UnsupportedError(f"{self.label} is a scalar, which has no length")
        if not isinstance(self.sizes[0], int):
            raise ShapeError(
                f"{self.label} is {self.type}, whose length is known only at run time",
                "Compute with x.sizes[0], and go through its rows with sd.scan or sd.vmap.",
            )
        return self.sizes[0]

    def __iter__(self) -> Iterator[SDVariable]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            f"{self.label} has no value yet, so Python cannot branch on it",
            "Use np.where or sd.if_cond, and & or | to combine conditions.",
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        if self.value is None:
            reason, call = "has no value yet", ".eval(feeds)"
        else:
            reason, call = "belongs to a graph", ".get_arr()"
        raise UnsupportedError(
            f"{self.label} {reason}, so it cannot become an array or a number",
            f"Call {call} for its value. Join variables with np.stack, and wrap an array"
            " in sd.constant before indexing it with a variable.\n  Of SciPy, only the ufuncs"
            " in scipy.special take variables; sd.math, sd.nn and sd.linalg have much of the rest.",
        )

    __float__ = __int__ = __complex__ = item = tolist = __array__

    def __format__(self, specification: str) -> str:
        return format(float(self), specification) if specification else repr(self)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError(
            f"{self.label} cannot be assigned to, because variables are values",
            "Write x = x.at[index].set(value) or x = x.at[index].add(value).",
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled or deep-copied along with its SameDiff, it is a variable of the copy."""
        if self.graph.variables.get(self.name) is not self:
            raise UnsupportedError(f"{self.label} cannot be copied: its graph does not list it")
        return operator.getitem, (self.graph.front, self.name)

    def __repr__(self) -> str:
        return f"SDVariable({self.name!r}, {self.type})"

    def _repr_html_(self) -> str:
        op = self.creator
        origin = op.op_name if op else self.variable_type.value
        origin += f" at {op.site}" if op and op.site else ""
        return f"<b>{escape(self.label)}</b> <code>{escape(str(self.type))}</code> {escape(origin)}"


type Operand = SDVariable | ArrayLike | Size
type Reference = SDVariable | str
type References = Reference | Sequence[Reference]
type Feeds = dict[Any, Any]
# What a shape argument may hold for one axis: also an axis name, or an integer scalar variable.
type SizeLike = int | Size | str | SDVariable
type ShapeLike = SizeLike | Sequence[SizeLike]
type Axes = int | Sequence[int] | None


def constant(value: ArrayLike, dtype: DataType | None = None) -> SDVariable:
    """A constant in the graph being recorded. Without `dtype`, a Python number stays weak."""
    return _constant_in(current_scope(), value, dtype)


def _constant_in(scope: Scope, value: Any, dtype: DataType | None = None) -> SDVariable:
    weak = dtype is None and type(value) in (int, float, complex)
    array = to_array(float(value) if type(value) is int and value >= 2**64 else value, dtype)
    return constant_holding(array, scope, weak)


def constant_holding(array: Array, scope: Scope, weak: bool = False) -> SDVariable:
    """A constant that shares `array`, which must never change."""
    described = TensorType(array.dtype, array.shape, weak)
    leaf = SDVariable(scope.root, described, VariableType.CONSTANT, None, array)
    return scope.root.share_constant(leaf, array)


def to_array(value: Any, dtype: DataType | None = None) -> Array:
    """A C-ordered copy of `value` with a supported dtype."""
    try:
        array = np.array(value, dtype, order="C")
    except (ValueError, TypeError, OverflowError) as error:
        raise DTypeError(f"cannot make an array of {value!r:.60}: {error}") from None
    if array.dtype.kind in "OUS":
        raise DTypeError(f"{value!r:.60} is neither a variable nor an array of numbers")
    return array.astype(as_dtype(array.dtype), copy=False)


def as_variables(operands: Sequence[Any]) -> tuple[Scope, tuple[SDVariable, ...]]:
    """The scope that `operands` meet in, and the operands with constants for plain values."""
    variables = [x for x in operands if isinstance(x, SDVariable)]
    if len(variables) == len(operands):
        return scope_of(variables), tuple(variables)
    scope = scope_of(variables or variables_in(operands))
    return scope, tuple(as_variable(x, scope) for x in operands)


def as_variable(operand: Any, scope: Scope | None = None) -> SDVariable:
    """`operand` as a variable: a named one, a constant, a size's value, or a stacked list."""
    if isinstance(operand, SDVariable):
        return operand
    scope = scope or current_scope()
    if isinstance(operand, str) and not scope.scratch:
        operand = scope.root.variable_or_axis(operand)
        if isinstance(operand, SDVariable):
            return operand
    if isinstance(operand, Size | str):
        with scope.entered():
            size: SDVariable = operators["size_value"](operand)
        return size
    if isinstance(operand, list | tuple) and any(
        isinstance(leaf, SDVariable | Size) for leaf in leaves(operand)
    ):
        with scope.entered():
            stacked: SDVariable = operators["stack"](operand)
        return stacked
    return _constant_in(scope, operand)


def variables_in(tree: Any) -> list[SDVariable]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, SDVariable)]


def as_tuple(values: Any) -> tuple[Any, ...]:
    """One thing or several, as a tuple. A variable or a name is one thing."""
    if isinstance(values, Mapping):
        return tuple(values.values())
    several = isinstance(values, Iterable) and not isinstance(values, SDVariable | str)
    return tuple(values) if several else (values,)
