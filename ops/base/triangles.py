"""The diagonals and triangles of matrices, which are the last two axes."""

import numpy as np

from samediff.errors import MatrixShapeError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.sizes import Dim
from samediff.graph.types import format_shape
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import positions
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.movement import broadcast


def matrix_shape(a: SDVariable) -> tuple[Dim, Dim]:
    if a.ndim < 2:
        raise MatrixShapeError(f"a matrix needs two axes, but the shape is {format_shape(a.sizes)}")
    return a.sizes[-2], a.sizes[-1]


def diagonal_numbers(rows: Dim, columns: Dim) -> SDVariable:
    """For each entry, the diagonal that it is on: 0 is the main one, and those above count up."""
    return positions((rows, columns), 1) - positions((rows, columns), 0)


def triangle(x: SDVariable, lower: bool, k: int = 0) -> SDVariable:
    if not x.ndim:
        raise ShapeError("a scalar has no triangle")
    x = broadcast(x, x.sizes * 2) if x.ndim == 1 else x
    above = diagonal_numbers(*x.sizes[-2:])
    return where(above <= k if lower else above >= k, x, constant(0, x.dtype))


@implements(np.tril)
@composite
def tril(x: SDVariable, k: int = 0) -> SDVariable:
    """The matrices (..., m, n) with zeros above diagonal `k`."""
    return triangle(x, lower=True, k=k)


@implements(np.triu)
@composite
def triu(x: SDVariable, k: int = 0) -> SDVariable:
    """The matrices (..., m, n) with zeros below diagonal `k`."""
    return triangle(x, lower=False, k=k)
