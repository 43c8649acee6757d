"""The operators and array methods of SDVariable. Each forwards to an op through the seam."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

import numpy as np

from samediff.errors import UnsupportedError
from samediff.graph.seams import operators

if TYPE_CHECKING:
    from samediff.graph.variable import SDVariable


def _method(op: str) -> Callable[..., SDVariable]:
    def method(self: SDVariable, *args: Any, **kwargs: Any) -> SDVariable:
        result: SDVariable = operators[op](self, *args, **kwargs)
        return result

    method.__doc__ = f"`{op}` of this variable, with the arguments of the NumPy or SameDiff method."
    return method


def _reflected(op: str) -> Callable[..., SDVariable]:
    def method(self: SDVariable, other: Any, **kwargs: Any) -> SDVariable:
        result: SDVariable = operators[op](other, self, **kwargs)
        return result

    return method


def _variadic(op: str) -> Callable[..., SDVariable]:
    """A method that takes `(2, 3)` or `2, 3`."""

    def method(self: SDVariable, *values: Any, **kwargs: Any) -> SDVariable:
        packed = [values] if len(values) > 1 else values
        result: SDVariable = operators[op](self, *packed, **kwargs)
        return result

    return method


def _like_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that means what NumPy's function of the same name does."""

    def method(self: SDVariable, *args: Any, **kwargs: Any) -> Any:
        return operators["function"](function, (self, *args), kwargs)

    method.__doc__ = f"`np.{function.__name__}` of this variable."
    return method


def _in_place(name: str, instead: str) -> Callable[..., NoReturn]:
    def method(self: SDVariable, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedError(
            f"{name} would change {self.label}, but variables are values", f"Write x = {instead}."
        )

    return method


class Updater(Protocol):
    """`x.at[index]`: each method gives a copy of `x` with the indexed elements changed."""

    def set(self, value: Any, *, name: str | None = None) -> SDVariable: ...
    def add(self, value: Any, *, name: str | None = None) -> SDVariable: ...
    def max(self, value: Any, *, name: str | None = None) -> SDVariable: ...
    def min(self, value: Any, *, name: str | None = None) -> SDVariable: ...


class Indexer(Protocol):
    def __getitem__(self, index: Any) -> Updater: ...


class ArrayMethods:
    __slots__ = ()

    __add__, __radd__ = _method("add"), _reflected("add")
    __sub__, __rsub__ = _method("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _method("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _method("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _method("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _method("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _method("power"), _reflected("power")
    __matmul__, __rmatmul__ = _method("matmul"), _reflected("matmul")
    __and__, __rand__ = _method("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _method("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _method("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _method("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _method("right_shift"), _reflected("right_shift")
    __divmod__, __rdivmod__ = _method("divmod"), _reflected("divmod")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")
    __getitem__ = _method("getitem")

    # SameDiff's names for the operators; these also take `name=`.
    add, sub, mul, div, rsub, rdiv = __add__, __sub__, __mul__, __truediv__, __rsub__, __rtruediv__
    pow, mod, fdiv, neg, mmul = __pow__, __mod__, __floordiv__, __neg__, __matmul__
    lt, lte, gt, gte, eq, neq = __lt__, __le__, __gt__, __ge__, __eq__, __ne__

    squared_difference, assign = _method("squared_difference"), _method("assign")
    norm1, norm2, normmax = _method("norm1"), _method("norm2"), _method("normmax")
    rank = _method("rank")

    sum, mean, prod = _method("sum"), _method("mean"), _method("prod")
    max, min = _method("max"), _method("min")
    argmax, argmin = _method("argmax"), _method("argmin")
    any, all = _method("any"), _method("all")
    var, std = _method("var"), _method("std")
    cumsum, cumprod = _method("cumsum"), _method("cumprod")
    astype = cast_to = _method("cast")
    reshape = _variadic("reshape")
    transpose = permute = _variadic("transpose")
    ravel = flatten = _method("ravel")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")
    conj = conjugate = _method("conjugate")
    dot, clip, take = _method("dot"), _method("clip"), _method("take")
    copy, round = _like_function(np.copy), _like_function(np.round)
    repeat, choose = _like_function(np.repeat), _like_function(np.choose)
    diagonal, trace = _like_function(np.diagonal), _like_function(np.trace)
    argsort, argpartition = _like_function(np.argsort), _like_function(np.argpartition)
    nonzero, searchsorted = _like_function(np.nonzero), _like_function(np.searchsorted)
    sort, partition = _in_place("sort", "np.sort(x)"), _in_place("partition", "np.partition(x, k)")
    fill, put = _in_place("fill", "np.full_like(x, v)"), _in_place("put", "x.at[index].set(v)")

    def compress(self, condition: Any, axis: int | None = None) -> SDVariable:
        """`np.compress` of this variable."""
        result: SDVariable = operators["function"](np.compress, (condition, self, axis), {})
        return result

    @property
    def T(self) -> SDVariable:
        return self.transpose()

    @property
    def mT(self) -> SDVariable:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> SDVariable:
        return _method("real")(self)

    @property
    def imag(self) -> SDVariable:
        return _method("imag")(self)

    @property
    def at(self) -> Indexer:
        """`x.at[index].set(v)` and `x.at[index].add(v)` stand in for assignment."""
        indexer: Indexer = operators["at"](self)
        return indexer

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return operators["ufunc"](ufunc, method, inputs, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return operators["function"](function, args, kwargs)
