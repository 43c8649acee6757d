"""Primitives that combine elements along axes: reductions, running sums and tensor products."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from samediff.graph.dtypes import (
    BOOL,
    COMPLEX128,
    FLOAT64,
    Array,
    DataType,
    is_complex,
    is_inexact,
    is_integer,
    promote,
)
from samediff.graph.function import Gradients, OpType, OutputShapes
from samediff.graph.shapes import clearer, inverse_permutation, replace_axis, require_equal
from samediff.graph.sizes import Dim, Shape, min_size, positive, product
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import chain, chain_over, conjugated, mutual_product, where
from samediff.ops.primitives.base import Arithmetic
from samediff.ops.primitives.movement import (
    Concat,
    broadcast,
    filled,
    flipped,
    narrowed,
    permuted,
    reshaped,
)

Labels = tuple[int, ...]


class Reduce(Arithmetic):
    """Combines the elements along `axes`, which stay in the shape with size 1."""

    op_type = OpType.REDUCE
    combine: ClassVar[np.ufunc]
    axes: tuple[int, ...]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [[1 if axis in self.axes else n for axis, n in enumerate(shapes[0])]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (x,) = arrays
        start = identity_of(self.combine.__name__, x.dtype)
        return [self.combine.reduce(x, self.axes, x.dtype, keepdims=True, initial=start)]


def identity_of(combine: str, dtype: DataType) -> Any:
    """The value that the ufunc named `combine` leaves others unchanged with."""
    if combine in ("add", "multiply"):
        return dtype.type(combine == "multiply")
    if dtype == BOOL:
        return np.bool_(combine == "minimum")
    low, high = (
        (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_integer(dtype) else (-np.inf, np.inf)
    )
    return dtype.type(high if combine == "minimum" else low)


class Sum(Reduce):
    op_name = "_sum"
    combine = np.add

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (x,) = arrays
        if not is_inexact(x.dtype):
            return super().compute(x)
        # NumPy sums pairwise only along the contiguous axis, so the summed axes go there.
        kept = [axis for axis in range(x.ndim) if axis not in self.axes]
        count = int(np.prod([x.shape[axis] for axis in self.axes]))
        rows = np.ascontiguousarray(x.transpose(*kept, *self.axes) if x.ndim else x)
        shape = [1 if axis in self.axes else n for axis, n in enumerate(x.shape)]
        wide = COMPLEX128 if is_complex(x.dtype) else FLOAT64
        return [rows.reshape(*shape, count).sum(-1, wide).astype(x.dtype)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [broadcast(grads[0], self.args[0].sizes)]


class Extreme(Reduce):
    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (x,), (g,) = self.args, grads
        attains = (x == self.output) | (x != x)
        ties = Sum(axes=self.axes)(attains.astype(x.dtype))
        return [where(attains, chain_over(g, ties), 0)]


class Max(Extreme):
    op_name = "_max"
    combine = np.maximum


class Min(Extreme):
    op_name = "_min"
    combine = np.minimum


class Prod(Reduce):
    op_name = "_prod"
    combine = np.multiply

    def expand(self) -> Sequence[SDVariable] | None:
        """In double precision, partial products may leave the range of float32 and come back."""
        (x,) = self.args
        wide = promote(x.dtype, FLOAT64) if is_inexact(x.dtype) else x.dtype
        return None if wide == x.dtype else [self(x.astype(wide)).astype(x.dtype)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        """Each slope is the product of the factors before and after, so zeros need no care."""
        (x,) = self.args
        order = [*(axis for axis in range(x.ndim) if axis not in self.axes), *self.axes]
        moved, last = permuted(x, order), x.ndim - len(self.axes)
        rows = reshaped(moved, (*moved.sizes[:last], product(moved.sizes[last:])))
        before = running_product(shifted(rows, last, 1), last)
        after = flipped(running_product(shifted(flipped(rows, last), last, 1), last), last)
        others = permuted(reshaped(before * after, moved.sizes), inverse_permutation(order))
        return [chain(grads[0], others)]


class RunningSum(Arithmetic):
    op_name = "_running_sum"
    axis: int

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return shapes

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.cumsum(arrays[0], self.axis, arrays[0].dtype)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [flipped(self(flipped(grads[0], self.axis)), self.axis)]


class Recurrence(Arithmetic):
    """y[i] = a[i] * y[i - 1] + b[i] along `axis`, from y[0] = b[0]. Both have one shape.

    With `exact_zeros`, y is a gradient: where y[i - 1] is 0 the product is 0 whatever a[i] is.
    """

    op_name = "_recurrence"
    axis: int
    exact_zeros: bool = False

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return shapes[1:]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        a, b = (np.moveaxis(x, self.axis, 0) for x in arrays)
        y = b.copy()
        for i in range(1, len(y)):
            carried = a[i] * y[i - 1]
            y[i] += np.where(y[i - 1] == 0, y[i - 1], carried) if self.exact_zeros else carried
        return [np.moveaxis(y, 0, self.axis)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (a, _), axis = self.args, self.axis
        factors = shifted(flipped(a.conj(), axis), axis, 0)
        backward = Recurrence(axis=axis, exact_zeros=True)
        db = flipped(backward(factors, flipped(grads[0], axis)), axis)
        before = shifted(self.output, axis, 0)
        return [mutual_product(db, before.conj()), db]


def shifted(x: SDVariable, axis: int, first: int) -> SDVariable:
    """`x` moved one place along `axis`, with `first` in the gap."""
    length = x.sizes[axis]
    gap = filled(first, replace_axis(x.sizes, axis, min_size(length, 1)), x.dtype)
    return Concat(axis=axis).apply(gap, narrowed(x, axis, 0, positive(length - 1)))[0]


def running_product(x: SDVariable, axis: int) -> SDVariable:
    length = x.sizes[axis]
    zeros = filled(0, replace_axis(x.sizes, axis, positive(length - 1)), x.dtype)
    start = Concat(axis=axis)(narrowed(x, axis, 0, min_size(length, 1)), zeros)
    return Recurrence(axis=axis).apply(x, start)[0]


class Contract(Arithmetic):
    """A product of two arrays, summed over the axes whose labels the result lacks.

    No label repeats within an array, and each is in at least two of the three. Where an operand
    that is `exact` holds 0, the product is 0 whatever the other holds.
    """

    op_name = "_contract"
    op_type = OpType.REDUCE
    left: Labels
    right: Labels
    result: Labels
    exact: tuple[bool, bool] = (False, False)

    def label_sizes(self, shapes: Sequence[Shape]) -> dict[int, Dim]:
        sizes = dict(zip(self.left, shapes[0]))
        for label, size in zip(self.right, shapes[1]):
            sizes[label] = clearer(sizes.get(label, size), size)
        return sizes

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        left, sizes = dict(zip(self.left, shapes[0])), self.label_sizes(shapes)
        for label, size in zip(self.right, shapes[1]):
            require_equal(left.get(label, size), size, "axes of sizes {0} and {1} are paired")
        return [[sizes[label] for label in self.result]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        sizes = dict(zip(self.left + self.right, arrays[0].shape + arrays[1].shape))
        batch = [n for n in self.result if n in self.left and n in self.right]
        rows = [n for n in self.result if n not in self.right]
        columns = [n for n in self.result if n not in self.left]
        summed = [n for n in self.left if n not in self.result]

        def as_matrices(x: Array, labels: Labels, *groups: list[int]) -> Array:
            ordered = x.transpose([labels.index(n) for group in groups for n in group])
            return ordered.reshape([int(np.prod([sizes[n] for n in group])) for group in groups])

        a = as_matrices(arrays[0], self.left, batch, rows, summed)
        b = as_matrices(arrays[1], self.right, batch, summed, columns)
        y = a @ b
        if any(self.exact):
            for i, row in zip(*np.nonzero(np.isnan(y).any(-1))):
                left, right = a[i, row, :, None], b[i]
                zero = (self.exact[0] & (left == 0)) | (self.exact[1] & (right == 0))
                y[i, row] = np.where(zero, 0, left * right).sum(0)
        order = batch + rows + columns
        y = y.reshape([sizes[n] for n in order])
        return [y.transpose([order.index(n) for n in self.result])]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (a, b), (g,) = self.args, grads
        to_a = Contract(
            left=self.result, right=self.right, result=self.left, exact=(True, self.exact[1])
        )
        to_b = Contract(
            left=self.result, right=self.left, result=self.right, exact=(True, self.exact[0])
        )
        return [to_a(g, conjugated(b)), to_b(g, conjugated(a))]
