"""NumPy's diagonals and products."""

from collections.abc import Sequence
from functools import partial
from string import ascii_lowercase, ascii_uppercase
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import INT64, as_dtype, promote
from samediff.graph.shapes import (
    as_int,
    padded_shape,
    require_equal,
    require_rank,
)
from samediff.graph.sizes import min_size, positive
from samediff.graph.variable import SDVariable, SizeLike, as_variables
from samediff.ops.base.einsum import einsum
from samediff.ops.base.padding import pad
from samediff.ops.base.products import tensordot
from samediff.ops.base.shaping import as_type, moveaxis, ravel
from samediff.ops.dispatch import implements, require_castable
from samediff.ops.math import matrices
from samediff.ops.primitives.arithmetic import conjugated
from samediff.ops.primitives.indexing import Gather, iota
from samediff.ops.primitives.movement import broadcast, flipped, reshaped
from samediff.ops.sizes import as_count


@implements(np.diagonal)
@composite
def diagonal(x: SDVariable, offset: int = 0, axis1: int = 0, axis2: int = 1) -> SDVariable:
    """The elements whose index on `axis2` is that on `axis1` plus `offset`, as a new last axis."""
    x = moveaxis(x, (axis1, axis2), (0, 1))
    row, column = max(-as_int(offset, "offset"), 0), max(offset, 0)
    steps = iota(min_size(positive(x.sizes[0] - row), positive(x.sizes[1] - column)))
    return moveaxis(Gather()(x, steps + row, steps + column), 0, -1)


@implements(np.trace)
@composite
def numpy_trace(
    x: SDVariable, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> SDVariable:
    """The sum of `diagonal`, which by default takes the first two axes."""
    return diagonal(x, offset, axis1, axis2).sum(-1, dtype)


implements(np.linalg.diagonal)(partial(diagonal, axis1=-2, axis2=-1))
implements(np.linalg.trace)(partial(numpy_trace, axis1=-2, axis2=-1))


@implements(np.diag)
@composite
def numpy_diag(x: SDVariable, k: int = 0) -> SDVariable:
    """Diagonal `k` of a matrix, or the square matrix that has a vector as that diagonal."""
    if x.ndim not in (1, 2):
        raise ShapeError(f"x must be a vector or a matrix, but it has {x.ndim} axes")
    return diagonal(x, k) if x.ndim == 2 else diagflat(x, k)


@implements(np.diagflat)
@composite
def diagflat(x: SDVariable, k: int = 0) -> SDVariable:
    """The square matrix that has the elements of `x` as diagonal `k`."""
    above, below = max(as_int(k, "k"), 0), max(-k, 0)
    matrix = matrices.diag(ravel(x))
    return pad(matrix, [(below, above), (above, below)]) if k else matrix


@implements(np.vander)
@composite
def vander(x: SDVariable, N: SizeLike | None = None, increasing: bool = False) -> SDVariable:
    """(m,) gives (m, N), whose columns are the powers N - 1, ..., 0 of `x`; square by default."""
    require_rank(x.sizes, 1, "x")
    shape = (x.size, x.size if N is None else as_count(N))
    factors = broadcast(as_type(x, promote(x.dtype, INT64))[:, None], shape)
    powers = factors.cumprod(1, exclusive=True)
    return powers if increasing else flipped(powers, 1)


@implements(np.outer, np.linalg.outer)
@composite
def outer(a: SDVariable, b: SDVariable) -> SDVariable:
    """Each element of `a` times each of `b`: (a.size, b.size)."""
    return ravel(a)[:, None] * ravel(b)


@implements(np.kron)
@composite
def kron(a: SDVariable, b: SDVariable) -> SDVariable:
    """The Kronecker product: (m, n) and (p, q) give (m * p, n * q), and alike for other ranks."""
    rank = max(a.ndim, b.ndim)
    left, right = padded_shape(a.sizes, rank), padded_shape(b.sizes, rank)
    blocks = reshaped(as_type(a, a.dtype), [n for size in left for n in (size, 1)])
    within = reshaped(as_type(b, b.dtype), [n for size in right for n in (1, size)])
    return reshaped(blocks * within, [m * n for m, n in zip(left, right)])


@implements(np.inner)
@composite
def inner(a: SDVariable, b: SDVariable) -> SDVariable:
    """The sum of products over the last axes: (..., n) and (***, n) give (..., ***)."""
    if a.ndim and b.ndim:
        return tensordot(a, b, (-1, -1))
    return as_type(a, a.dtype) * as_type(b, b.dtype)


@implements("vecdot", np.linalg.vecdot)
@composite
def numpy_vecdot(
    a: SDVariable, b: SDVariable, *, axis: int = -1, keepdims: bool = False
) -> SDVariable:
    """The sum of conj(a) * b along `axis`. The other axes broadcast."""
    a, b = moveaxis(a, axis, -1), moveaxis(b, axis, -1)
    require_equal(a.sizes[-1], b.sizes[-1], "the vectors have {0} and {1} elements")
    y = einsum("...i,...i", conjugated(a), b)
    return moveaxis(y[..., None], -1, axis) if keepdims else y


@implements(np.vdot)
@composite
def vdot(a: SDVariable, b: SDVariable) -> SDVariable:
    """A scalar: the sum of conj(a) * b over the flattened arrays."""
    return numpy_vecdot(ravel(a), ravel(b))


@implements("matvec")
@composite
def matvec(a: SDVariable, v: SDVariable) -> SDVariable:
    """Matrices (..., m, n) times vectors (..., n) give (..., m)."""
    require_equal(
        a.mT.sizes[-2], moveaxis(v, -1, 0).sizes[0], "a has {0} columns but v has {1} elements"
    )
    return einsum("...ij,...j", a, v)


@implements("vecmat")
@composite
def vecmat(v: SDVariable, a: SDVariable) -> SDVariable:
    """Conjugated vectors (..., m) times matrices (..., m, n) give (..., n)."""
    return matvec(a.mT, conjugated(v))


@implements(np.cross, np.linalg.cross)
@composite
def numpy_cross(
    a: SDVariable,
    b: SDVariable,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> SDVariable:
    """The cross products of vectors of 3 elements. Those of 2 give only the third component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if a.sizes[-1] == b.sizes[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    return moveaxis(matrices.cross(a, b), -1, axisc)


@implements(np.einsum)
def _einsum(
    *arguments: Any, optimize: Any = False, dtype: DTypeLike | None = None, casting: str = "safe"
) -> SDVariable:
    """A cheap order of products is always chosen, so `optimize` has nothing to add."""
    subscripts, *operands = arguments
    if not isinstance(subscripts, str):
        operands = list(arguments[: len(arguments) // 2 * 2 : 2])
        subscripts = ",".join(map(_letters, arguments[1::2]))
        subscripts += f"->{_letters(arguments[-1])}" if len(arguments) % 2 else ""
    _, arrays = as_variables(operands)
    common = promote(*(x.dtype for x in arrays)) if dtype is None else as_dtype(dtype)
    for x in arrays if dtype is not None or casting != "safe" else ():
        require_castable(x.dtype, common, casting)
    if dtype is not None or any(x.type.weak for x in arrays):
        arrays = tuple(as_type(x, common) for x in arrays)
    return einsum(subscripts, *arrays)


def _letters(labels: Sequence[Any]) -> str:
    """The term for a list of numbered labels."""
    alphabet = dict(enumerate(ascii_uppercase + ascii_lowercase)) | {...: "..."}
    if not all(label in alphabet for label in labels):
        raise ArgumentError(f"einsum: labels must be from 0 to 51 or `...`, not {labels}")
    return "".join(alphabet[label] for label in labels)
