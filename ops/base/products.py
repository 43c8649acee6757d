"""Matrix and tensor products."""

from collections.abc import Sequence

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import widened
from samediff.graph.shapes import broadcast_shapes, normalize_axes, require_equal
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.reductions import reduction
from samediff.ops.base.shaping import as_type, in_common_dtype
from samediff.ops.dispatch import implements
from samediff.ops.primitives.movement import reshaped
from samediff.ops.primitives.reduction import Contract

__all__ = ["batch_mmul", "dot", "matmul", "mmul", "tensor_mmul", "tensordot"]


def contract(
    a: SDVariable, left: Sequence[int], b: SDVariable, right: Sequence[int], result: Sequence[int]
) -> SDVariable:
    """The product of two labelled arrays, summed over the labels that `result` lacks.

    An axis of size 1 broadcasts against the other array's axis with the same label.
    """
    a, b = in_common_dtype(a, b)
    a, left = _without_broadcast_axes(a, left, dict(zip(right, b.sizes)), result)
    b, right = _without_broadcast_axes(b, right, dict(zip(left, a.sizes)), result)
    return Contract(left=tuple(left), right=tuple(right), result=tuple(result)).apply(a, b)[0]


def _without_broadcast_axes(
    x: SDVariable, labels: Sequence[int], other: dict[int, object], result: Sequence[int]
) -> tuple[SDVariable, list[int]]:
    kept = [
        (label, size)
        for label, size in zip(labels, x.sizes)
        if size != 1 or other.get(label, 1) == 1 or label not in result
    ]
    return reshaped(x, [size for _, size in kept]), [label for label, _ in kept]


@implements("matmul", np.linalg.matmul)
@composite
def matmul(a: SDVariable, b: SDVariable) -> SDVariable:
    """Matrix products: (..., m, k) and (..., k, n) give (..., m, n). Vectors are as in NumPy.

    >>> sd = SameDiff()
    >>> (sd.placeholder("x", "float32", ("batch", 3)) @ np.ones((3, 2), "float32")).shape
    ('batch', 2)
    """
    if not a.ndim or not b.ndim:
        raise ShapeError("a scalar is neither a matrix nor a vector", "Use * to scale.")
    columns, rows = a.sizes[-1], b.sizes[-min(b.ndim, 2)]
    hint = "Did you mean to transpose b?" if columns == b.sizes[-1] else None
    require_equal(columns, rows, "a has {0} columns but b has {1} rows", hint)
    batch = range(3, 3 + len(broadcast_shapes(a.sizes[:-2], b.sizes[:-2])))[::-1]
    m, k, n = [0][: a.ndim - 1], [1], [2][: b.ndim - 1]
    left, right = [*batch, *m, *k][-a.ndim :], [*batch, *k, *n][-b.ndim :]
    return contract(a, left, b, right, [*batch, *m, *n])


@implements(np.tensordot, np.linalg.tensordot)
@composite
def tensordot(
    a: SDVariable, b: SDVariable, axes: int | Sequence[int | Sequence[int]] = 2
) -> SDVariable:
    """The sum of products over paired axes; the other axes of `a` come first, then those of `b`.

    `axes` is (axes of a, axes of b), or n for the last n of `a` and the first n of `b`.
    """
    ours, theirs = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    summed, paired = normalize_axes(ours, a.ndim), normalize_axes(theirs, b.ndim)
    if len(summed) != len(paired):
        raise ShapeError(f"{len(summed)} axes of a cannot pair with {len(paired)} of b")
    right = [summed[paired.index(i)] if i in paired else a.ndim + i for i in range(b.ndim)]
    result = [label for label in [*range(a.ndim), *right] if label not in summed]
    return contract(a, range(a.ndim), b, right, result)


@implements(np.dot)
@composite(op_name="numpy_dot")
def numpy_dot(a: SDVariable, b: SDVariable) -> SDVariable:
    """`np.dot`: the last axis of `a` with the second to last of `b`, or a product with a scalar."""
    return tensordot(a, b, (-1, -min(b.ndim, 2))) if a.ndim and b.ndim else a * b


@reduction
def dot(x: SDVariable, y: SDVariable, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """The sum of x * y along `axis` of their broadcast shape; by default along all."""
    x, y = in_common_dtype(x, y)
    terms = as_type(x, widened(x.dtype)) * y
    return as_type(terms.sum(axis, keepdims=keepdims), x.dtype)


def _transposed_if(wanted: bool, x: SDVariable) -> SDVariable:
    return x.mT if wanted and x.ndim > 1 else x


@composite
def mmul(
    x: SDVariable,
    y: SDVariable,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    transpose_z: bool = False,
) -> SDVariable:
    """`x @ y`: (..., m, k) and (..., k, n) give z (..., m, n). A flag transposes those matrices."""
    z = matmul(_transposed_if(transpose_x, x), _transposed_if(transpose_y, y))
    return _transposed_if(transpose_z, z)


@composite
def batch_mmul(
    a: Sequence[SDVariable],
    b: Sequence[SDVariable],
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> tuple[SDVariable, ...]:
    """`a[i] @ b[i]` for two lists of matrices. A flag transposes all those of its list."""
    if len(a) != len(b):
        raise ArgumentError(f"{len(a)} matrices cannot pair with {len(b)}")
    return tuple(mmul(x, y, transpose_x=transpose_a, transpose_y=transpose_b) for x, y in zip(a, b))


@composite
def tensor_mmul(
    x: SDVariable,
    y: SDVariable,
    axes_x: int | Sequence[int],
    axes_y: int | Sequence[int],
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    transpose_z: bool = False,
) -> SDVariable:
    """`tensordot` over paired axes. A flag reverses all the axes of x, y or the result z."""
    z = tensordot(x.T if transpose_x else x, y.T if transpose_y else y, (axes_x, axes_y))
    return z.T if transpose_z else z
