"""Primitives that rearrange elements. The compiler turns them into index arithmetic."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.dtypes import Array, DataType
from samediff.graph.function import Gradients, OutputShapes
from samediff.graph.scope import require_zero
from samediff.graph.shapes import (
    inverse_permutation,
    padded_shape,
    replace_axis,
    require_at_least,
    require_equal,
)
from samediff.graph.sizes import Dim, Shape, Size, product
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives.base import Arithmetic, Primitive, Selecting


class Movement(Selecting):
    """Each element of the result is an element of an argument, or zero."""


class Resizing(Movement):
    """A movement that is told the shape of its result."""

    shape: Shape

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [self.shape]


class Reshape(Resizing):
    op_name = "_reshape"

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        difference = product(shapes[0]) - product(self.shape)
        if difference != 0:
            reason = f"cannot reshape {format_shape(shapes[0])} to {format_shape(self.shape)}"
            require_zero(difference, ShapeError(reason))
        return [self.shape]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [arrays[0].reshape(self.shape)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [reshaped(grads[0], self.args[0].sizes)]


class Permute(Movement):
    op_name = "_permute"
    axes: tuple[int, ...]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [[shapes[0][axis] for axis in self.axes]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [arrays[0].transpose(self.axes)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [permuted(grads[0], inverse_permutation(self.axes))]


class Broadcast(Resizing):
    op_name = "_broadcast"

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        reason = f"cannot broadcast {format_shape(shapes[0])} to {format_shape(self.shape)}"
        if len(shapes[0]) > len(self.shape):
            raise ShapeError(reason)
        for have, want in zip(padded_shape(shapes[0], len(self.shape)), self.shape):
            if isinstance(have, Size):  # It may yet turn out to be 1.
                self.scope.root.assume_zero(have - want, ShapeError(reason))
            elif have != 1:
                require_zero(have - want, ShapeError(reason))
        return [self.shape]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.broadcast_to(arrays[0], self.shape)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return grads  # The engine sums over broadcast axes.


class Strided(Resizing):
    """Pairs element i of a small array with element start + step * i of a large one."""

    starts: Shape
    steps: tuple[int, ...]

    def region(self, counts: Sequence[int]) -> tuple[slice, ...]:
        starts: Any = self.starts
        ends = [start + step * n for start, step, n in zip(starts, self.steps, counts)]
        return tuple(
            slice(start, end if end >= 0 else None, step) if n else slice(0)
            for start, end, step, n in zip(starts, ends, self.steps, counts)
        )


class Slice(Strided):
    op_name = "_slice"

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [arrays[0][self.region(self.shape)]]  # type: ignore[arg-type]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return Pad(starts=self.starts, steps=self.steps, shape=self.args[0].sizes).apply(*grads)


class Pad(Strided):
    """The adjoint of Slice: its argument placed among zeros."""

    op_name = "_pad"

    def compute(self, *arrays: Any) -> Sequence[Array]:
        padded = np.zeros(self.shape, arrays[0].dtype)
        padded[self.region(arrays[0].shape)] = arrays[0]
        return [padded]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return Slice(starts=self.starts, steps=self.steps, shape=self.args[0].sizes).apply(*grads)


class Concat(Movement):
    op_name = "_concat"
    axis: int

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        sizes = list(shapes[0])
        for shape in shapes[1:]:
            if len(shape) != len(sizes):
                raise ShapeError(f"the arrays have {len(sizes)} and {len(shape)} axes")
            for axis, size in enumerate(shape):
                reason = f"axis {axis} has size {{0}} in one array and {{1}} in another"
                joined = axis == self.axis
                sizes[axis] = (
                    sizes[axis] + size if joined else require_equal(sizes[axis], size, reason)
                )
        return [sizes]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.concatenate(arrays, self.axis)]

    def offsets(self) -> list[Dim]:
        """Where each argument starts, and where the last one ends."""
        return list(accumulate((x.sizes[self.axis] for x in self.args), initial=0))

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        pieces = zip(self.offsets(), self.args)
        return [narrowed(grads[0], self.axis, start, x.sizes[self.axis]) for start, x in pieces]


class Windowed(Primitive):
    """Pairs element (i, j) of an array of windows with element step * i + dilation * j.

    Each of `axes` stands for the window's position i. The offsets j come last, in the same order.
    """

    axes: tuple[int, ...]
    steps: tuple[int, ...]
    dilations: tuple[int, ...]

    def geometry(self) -> dict[str, Any]:
        return {"axes": self.axes, "steps": self.steps, "dilations": self.dilations}

    def windows_of(self, x: Array, shape: Sequence[Any]) -> Array:
        strides = list(x.strides)
        for axis, step, dilation in zip(self.axes, self.steps, self.dilations):
            strides[axis] *= step
            strides.append(x.strides[axis] * dilation)
        return np.lib.stride_tricks.as_strided(x, shape, strides)


class Windows(Windowed, Movement):
    op_name = "_windows"
    window: Shape

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        sizes = list(shapes[0])
        for axis, window, step, dilation in zip(self.axes, self.window, self.steps, self.dilations):
            span = (window - 1) * dilation + 1
            require_at_least(sizes[axis], span, "an axis of {0} is shorter than the window of {1}")
            sizes[axis] = (sizes[axis] - span) // step + 1
        return [(*sizes, *self.window)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        x, shape = arrays[0], list(arrays[0].shape)
        for axis, window, step, dilation in zip(self.axes, self.window, self.steps, self.dilations):
            shape[axis] = (shape[axis] - (window - 1) * dilation - 1) // step + 1
        return [self.windows_of(x, (*shape, *self.window))]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return OverlapAdd(**self.geometry(), shape=self.args[0].sizes).apply(*grads)


class OverlapAdd(Windowed, Arithmetic):
    """The adjoint of Windows: each window added back at its place."""

    op_name = "_overlap_add"
    shape: Shape

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [self.shape]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (windows,) = arrays
        total = np.zeros(self.shape, windows.dtype)
        places = self.windows_of(total, windows.shape)
        for offset in np.ndindex(windows.shape[total.ndim :]):
            places[(..., *offset)] += windows[(..., *offset)]
        return [total]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        window = self.args[0].sizes[len(self.shape) :]
        return Windows(**self.geometry(), window=window).apply(*grads)


def reshaped(x: SDVariable, shape: Sequence[Dim]) -> SDVariable:
    return x if x.sizes == tuple(shape) else Reshape(shape=tuple(shape)).apply(x)[0]


def permuted(x: SDVariable, axes: Sequence[int]) -> SDVariable:
    return x if list(axes) == sorted(axes) else Permute(axes=tuple(axes)).apply(x)[0]


def broadcast(x: SDVariable, shape: Sequence[Dim]) -> SDVariable:
    return x if x.sizes == tuple(shape) else Broadcast(shape=tuple(shape)).apply(x)[0]


def narrowed(x: SDVariable, axis: int, start: Dim, count: Dim, step: int = 1) -> SDVariable:
    """`count` elements along one axis, which the caller knows to be in range."""
    if (start, count, step) == (0, x.sizes[axis], 1):
        return x
    return Slice(
        starts=replace_axis((0,) * x.ndim, axis, start),
        steps=tuple(step if i == axis else 1 for i in range(x.ndim)),
        shape=replace_axis(x.sizes, axis, count),
    ).apply(x)[0]


def flipped(x: SDVariable, axis: int) -> SDVariable:
    return narrowed(x, axis, x.sizes[axis] - 1, x.sizes[axis], -1)


def filled(value: Any, shape: Sequence[Dim], dtype: DataType) -> SDVariable:
    return broadcast(constant(value, dtype), shape)


def uniform_value(x: SDVariable) -> Array | None:
    """The one value that all elements of `x` are known to have."""
    while isinstance(x.creator, Broadcast | Reshape):
        x = x.creator.args[0]
    value = x.constant_value
    return value.reshape(()) if value is not None and value.size == 1 else None
