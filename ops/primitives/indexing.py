"""Primitives that turn sizes into values and back, and that read or write at computed places."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from samediff.errors import SameDiffError
from samediff.graph.dtypes import INT64, Array, DataType, is_half, widened
from samediff.graph.function import DifferentialFunction, Gradients, OutputShapes
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.sizes import Dim, Shape, product
from samediff.graph.types import TensorType
from samediff.graph.variable import Operand, SDVariable, constant
from samediff.ops.primitives.arithmetic import chain_over, where
from samediff.ops.primitives.base import Primitive, Selecting
from samediff.ops.primitives.lists import zeros_of
from samediff.ops.primitives.movement import filled, reshaped


class Iota(Primitive):
    """0, 1, ..., length - 1"""

    op_name = "_iota"
    length: Dim

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(INT64, (self.length,))]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.arange(int(self.length))]


class SizeValue(Primitive):
    """A size as a scalar, which promotes as a Python integer does."""

    op_name = "size_value"
    size: Dim

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(INT64, (), weak=True)]

    def expand(self) -> Sequence[SDVariable] | None:
        return [constant(self.size)] if isinstance(self.size, int) else None

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.array(self.size)]


class Extent(Primitive):
    """An empty array whose first axis is as long as the argument says: a value used as a size."""

    op_name = "_extent"

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [(None, 0)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.empty((int(arrays[0]), 0), INT64)]


class Nonzero(Primitive):
    """The places of the true elements of a bool vector, of which there are `count`."""

    op_name = "_nonzero"
    count: Dim

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(INT64, (self.count,))]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.flatnonzero(arrays[0])]


class Check(DifferentialFunction):
    """Its first argument if the second is true. Otherwise an error that shows the others."""

    op_name = "_check"
    error: type[SameDiffError]
    reason: str

    @property
    def differentiable_args(self) -> Sequence[SDVariable]:
        return self.args[:1]

    def infer(self) -> Sequence[TensorType]:
        return [self.args[0].type]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        value, holds, *details = arrays
        if not holds:
            raise self.error(self.reason.format(*(x.tolist() for x in details)))
        return [value]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        """The gradient is checked too, since it may be wanted without the value."""
        return [self(*grads, *self.args[1:]), *[None] * (len(self.args) - 1)]


class Gather(Selecting):
    """x[i, j, ...] for int64 indices that broadcast together and are known to be in range."""

    op_name = "_gather"

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        source, *indices = shapes
        return [broadcast_shapes(*indices) + source[len(indices) :]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [arrays[0][arrays[1:]]]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        x, *indices = self.args
        spread = Scatter(mode="add")(zeros_of(x.type), *grads, *indices)
        return [spread, *[None] * len(indices)]


class Scatter(Selecting):
    """A copy of x with updates combined into x[i, j, ...], in order. Indices are as for Gather.

    `updates` has the shape of x[i, j, ...].
    """

    op_name = "_scatter"
    mode: Literal["set", "add", "maximum", "minimum"]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        source, updates, *indices = shapes
        broadcast_shapes(updates, broadcast_shapes(*indices) + source[len(indices) :])
        return [source]

    def expand(self) -> Sequence[SDVariable] | None:
        x, updates, *indices = self.args
        if not is_half(x.dtype):
            return None
        wide = widened(x.dtype)
        return [self(x.astype(wide), updates.astype(wide), *indices).astype(x.dtype)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        x, updates, *indices = arrays
        return [self.update(x.copy(), updates, tuple(indices))]

    def update(self, x: Array, updates: Array, indices: tuple[Array, ...]) -> Array:
        if self.mode == "set":
            x[indices] = np.ascontiguousarray(updates).reshape(updates.shape)
        else:
            getattr(np, self.mode).at(x, indices, updates)
        return x

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (x, updates, *indices), (g,) = self.args, grads
        if self.mode == "add":
            found = [g, Gather()(g, *indices)]
        elif self.mode == "set":
            # Reading comes first, so that in a loop `g` can then be cleared in place.
            read = _of_last_writes(Gather()(g, *indices), x.sizes, indices)
            found = [self(g, zeros_of(updates.type), *indices), read]
        else:
            kept = (x == self.output) | (x != x)
            won = (updates == Gather()(self.output, *indices)) | (updates != updates)
            ties = Scatter(mode="add")(kept.astype(g.dtype), won.astype(g.dtype), *indices)
            share = chain_over(g, ties)
            found = [where(kept, share, 0), where(won, Gather()(share, *indices), 0)]
        return [*found, *[None] * len(indices)]


def _of_last_writes(g: SDVariable, target: Shape, indices: Sequence[SDVariable]) -> SDVariable:
    """`g` with zeros for the updates that a later one to the same place overwrote."""
    shape = g.sizes[: g.ndim - len(target) + len(indices)]
    if product(shape) == 1:
        return g
    turn = reshaped(iota(product(shape)), shape)
    last = Scatter(mode="set")(filled(0, target[: len(indices)], INT64), turn, *indices)
    stayed = Gather()(last, *indices) == turn
    return where(reshaped(stayed, shape + (1,) * (g.ndim - len(shape))), g, 0)


def iota(length: Dim, dtype: DataType = INT64) -> SDVariable:
    positions = Iota(length=length).apply()[0]
    return positions if dtype == INT64 else positions.astype(dtype)


def checked(
    x: SDVariable, holds: SDVariable, error: type[SameDiffError], reason: str, *details: Operand
) -> SDVariable:
    """`x`, usable only once the scalar `holds` is true. `reason` is formatted with `details`."""
    return Check(error=error, reason=reason).apply(x, holds, *details)[0]
