"""The table of rules, and what a rule can ask about its node."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from samediff.errors import UnsupportedError
from samediff.formats.folding import KnownValues
from samediff.formats.importing import Rules
from samediff.graph.dtypes import BOOL, INT64, Array, DataType
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, as_variable
from samediff.ops import base

T = TypeVar("T")

rule = Rules("ONNX")


@dataclass(frozen=True)
class Node:
    """`opset` is the version of the node's domain, and `output_count` how many results it lists."""

    opset: int
    output_count: int
    known: KnownValues

    def ints(self, x: SDVariable | tuple[int, ...]) -> tuple[int, ...] | None:
        """The elements of an input, if they are known. Older opsets give them as an attribute."""
        if not isinstance(x, SDVariable):
            return x
        array = self.known.array(x)
        return None if array is None else tuple(map(int, array.flat))

    def constant(self, x: SDVariable, role: str) -> Array:
        array = self.known.array(x)
        if array is None:
            raise UnsupportedError(f"{role} must be a constant, but {x.label} is not")
        return array

    def sizes(self, x: SDVariable | tuple[int, ...], *, signed: bool = False) -> tuple[Dim, ...]:
        """The elements of an integer input as sizes. Those that data decides are revealed."""
        if not isinstance(x, SDVariable):
            return x
        x = as_dtype_of(x, INT64)
        elements = self.known.elements(x)
        if None not in elements:
            return tuple(elements)
        x = x.ravel()
        revealed = base.zeros(np.maximum(x, 0) if signed else x).sizes
        if signed:
            revealed = tuple(a - b for a, b in zip(revealed, base.zeros(np.maximum(-x, 0)).sizes))
        return tuple(r if n is None else n for n, r in zip(elements, revealed))

    def size(self, x: SDVariable) -> Dim:
        return self.sizes(x)[0]

    def along(
        self, x: SDVariable, axis: SDVariable | int, op: Callable[[SDVariable, int], SDVariable]
    ) -> SDVariable:
        """`op(x, axis)`, also for an axis that only the feeds decide."""
        known = (axis,) if isinstance(axis, int) else self.ints(axis)
        if known is not None:
            return op(x, known[0])
        shape, axes = base.shape(x), base.range(x.ndim)
        axis = axes[axis.reshape(())]  # type: ignore[union-attr]
        groups = [
            np.where(part, shape, 1).prod() for part in (axes < axis, axes == axis, axes > axis)
        ]
        y = op(x.reshape(groups), 1)
        return y.reshape(shape.at[axis].set(base.size_at(y, 1)))


def as_dtype_of(y: Any, like: SDVariable | DataType) -> SDVariable:
    """`y` in the dtype that ONNX gives it, where NumPy's promotion has given it another."""
    dtype = like.dtype if isinstance(like, SDVariable) else like
    return as_variable(y if y.dtype == dtype else y.astype(dtype))


def scalar(x: SDVariable) -> SDVariable:
    """Exporters often give a vector of one element where a scalar is specified."""
    return x if x.type.sizes == () else x.reshape(())


def axis_flags(axes: SDVariable, rank: int) -> SDVariable:
    """For each of `rank` axes, whether it is among `axes`."""
    return base.zeros(rank, BOOL).at[axes].set(True)


def choice(value: Any, table: Mapping[Any, T], attribute: str) -> T:
    """What an attribute's value stands for."""
    if value not in table:
        raise UnsupportedError(f"{attribute}={value!r} is not supported, only {list(table)}")
    return table[value]
