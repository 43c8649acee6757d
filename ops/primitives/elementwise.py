"""The family of elementwise ops: promotion, broadcasting, and the constructors of its members."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import DTypeError
from samediff.graph.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Array,
    DataType,
    WeakOrDataType,
    as_dtype,
    is_complex,
    is_half,
    is_inexact,
    is_integer,
    promote,
    resolve_ufunc,
    widened,
)
from samediff.graph.function import Gradients, OpType
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.types import TensorType
from samediff.graph.variable import Operand, SDVariable, constant_holding
from samediff.ops.primitives.base import Primitive

# From the operands' dtypes to those that they are cast to, followed by that of the result.
TypeRule = Callable[[tuple[WeakOrDataType, ...]], tuple[DataType, ...]]


class Elementwise(Primitive):
    """One function applied at each position of its broadcast arguments."""

    op_type = OpType.TRANSFORM
    function: ClassVar[Callable[..., Any]]
    type_rule: ClassVar[TypeRule]
    gradient: ClassVar[Callable[..., Any] | None] = None

    def signature(self) -> tuple[DataType, ...]:
        signature = type(self).type_rule(tuple([x.type.promotes_as for x in self.args]))
        for x, dtype in zip(self.args, signature):
            if x.type.weak and x.value is not None and not _fits(x.value, dtype):
                if signature[-1] == BOOL:  # NumPy compares with any Python integer.
                    return (FLOAT64 if dtype.itemsize == 8 else INT64,) * 2 + (BOOL,)
                raise DTypeError(f"the Python integer {x.value} does not fit in {dtype}")
        return signature

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        weak = [x.type.weak and x.dtype == d for x, d in zip(getattr(self, "args", ()), dtypes)]
        operands = [
            TensorType(d, (), any(weak[i : i + 1])).promotes_as for i, d in enumerate(dtypes)
        ]
        return type(self).type_rule(tuple(operands))[-1:]

    def infer(self) -> Sequence[TensorType]:
        dtype = self.signature()[-1]
        shapes: list[Any] = [x.type.sizes for x in self.args]
        if None in shapes:
            return [TensorType(dtype, None)]
        shape = broadcast_shapes(*shapes)
        weak = not shape and dtype != BOOL and all(x.type.weak for x in self.args)
        return [TensorType(dtype, shape, weak)]

    def expand(self) -> Sequence[SDVariable] | None:
        """Make promotion explicit, and do arithmetic on half precision in float32."""
        *operands, result = self.signature()
        if all(x.dtype == d and not is_half(d) for x, d in zip(self.args, operands)):
            return None
        if all(x.type.weak for x in self.args):
            return self.apply(*[Cast(dtype=d, weak=True)(x) for x, d in zip(self.args, operands)])
        y = self(*[cast(cast(x, d), widened(d)) for x, d in zip(self.args, operands)])
        return [cast(y, result)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [type(self).function(*arrays)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        rule = type(self).gradient
        if rule is None:
            return [None] * len(self.args)
        found = rule(*grads, *self.args, self.output)
        return found if isinstance(found, tuple) else [found]


def _fits(value: Array, dtype: DataType) -> bool:
    return not is_integer(dtype) or np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max


class Cast(Elementwise):
    op_name = "cast"
    dtype: DataType
    weak: bool = False

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return [self.dtype]

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(self.dtype, self.args[0].type.sizes, self.weak)]

    def expand(self) -> Sequence[SDVariable] | None:
        (x,) = self.args
        if x.constant_value is not None and not x.sizes:
            with np.errstate(all="ignore"):
                return [constant_holding(self.compute(x.value)[0], self.scope, self.weak)]
        if x.dtype == self.dtype and x.type.weak == self.weak:
            return [x]
        if is_complex(x.dtype) and not is_complex(self.dtype):
            return [x != 0 if self.dtype == BOOL else self(x.real)]
        if is_half(x.dtype) and self.dtype != FLOAT32:
            return [self(cast(x, FLOAT32))]
        return None

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (x,) = arrays
        return [(x if is_complex(self.dtype) else x.real).astype(self.dtype)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return grads


def cast(x: Operand, dtype: DTypeLike, *, name: str | None = None) -> SDVariable:
    """`x` converted to `dtype`, as `ndarray.astype` does."""
    return Cast(dtype=as_dtype(dtype)).apply(x, name=name)[0]


def same_dtype(dtypes: tuple[WeakOrDataType, ...]) -> tuple[DataType, ...]:
    """The rule of an op that works in the common dtype of its operands."""
    return (promote(*dtypes),) * (len(dtypes) + 1)


def real_floating(dtypes: tuple[WeakOrDataType, ...]) -> tuple[DataType, ...]:
    """The rule of a special function: integers become float64, and complex numbers are refused."""
    dtype = promote(*dtypes)
    require_real(dtype)
    return (dtype if is_inexact(dtype) else FLOAT64,) * (len(dtypes) + 1)


def require_real(dtype: DataType) -> None:
    if is_complex(dtype):
        raise DTypeError(f"not defined for {dtype}")


def scipy_special(name: str) -> Callable[..., Any]:
    """A function of `scipy.special`, which is slow to import, so loads when it is first called."""

    def function(*arrays: Any) -> Any:
        import scipy.special

        return getattr(scipy.special, name)(*arrays)

    return function


def elementwise(
    op_name: str,
    function: Callable[..., Any],
    gradient: Callable[..., Any] | None,
    type_rule: TypeRule | None = None,
    op_type: OpType = OpType.TRANSFORM,
) -> type[Elementwise]:
    """The class of one elementwise primitive.

    `gradient(g, *arguments, y)` gives each argument's gradient from that of the result `y`; None
    means a slope of zero. Without a `type_rule`, `function` is a ufunc whose dtypes are followed.
    """
    rules = {
        "op_name": op_name,
        "op_type": op_type,
        "function": function,
        "gradient": gradient,
        "type_rule": cache(type_rule or partial(resolve_ufunc, function)),  # type: ignore[arg-type]
    }
    return type(op_name.title().replace("_", ""), (Elementwise,), rules | {"__module__": __name__})


class Unary(Protocol):
    op_class: type[Elementwise]

    def __call__(self, x: Operand, *, name: str | None = None) -> SDVariable: ...


class Binary(Protocol):
    op_class: type[Elementwise]

    def __call__(self, x: Operand, y: Operand, *, name: str | None = None) -> SDVariable: ...


def unary(
    op_name: str,
    doc: str,
    function: Callable[..., Any] | None = None,
    *,
    grad: Callable[[SDVariable, SDVariable, SDVariable], Any] | None = None,
    types: TypeRule | None = None,
) -> Unary:
    """A function of one array. By default NumPy's ufunc of the same name computes it."""
    op = elementwise(op_name, function or getattr(np, op_name), grad, types)()

    def record(x: Operand, *, name: str | None = None) -> SDVariable:
        return op.apply(x, name=name)[0]

    described: Unary = _described(record, op, f"{doc}, elementwise, with the shape of `x`.")
    return described


def binary(
    op_name: str,
    doc: str,
    function: Callable[..., Any] | None = None,
    *,
    grad: Callable[[SDVariable, SDVariable, SDVariable, SDVariable], Any] | None = None,
    types: TypeRule | None = None,
) -> Binary:
    """A function of two arrays. By default NumPy's ufunc of the same name computes it."""
    op = elementwise(op_name, function or getattr(np, op_name), grad, types, OpType.PAIRWISE)()
    return binary_recorder(op, doc)


def binary_recorder(op: Elementwise, doc: str) -> Binary:
    """The function that records `op` on two arrays."""

    def record(x: Operand, y: Operand, *, name: str | None = None) -> SDVariable:
        return op.apply(x, y, name=name)[0]

    described: Binary = _described(record, op, f"{doc}, elementwise, with the broadcast shape.")
    return described


def _described(function: Any, op: Elementwise, doc: str) -> Any:
    function.__name__ = function.__qualname__ = op.op_name
    function.__doc__ = doc
    function.op_class = type(op)
    return function
