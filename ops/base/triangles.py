"""The lower and upper triangles of matrices."""

from __future__ import annotations

import numpy as np

from samediff.errors import ShapeError
from samediff.graph.composite import composite
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import positions
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.movement import broadcast


def _triangle(x: SDVariable, k: int, lower: bool) -> SDVariable:
    if not x.ndim:
        raise ShapeError("a scalar has no triangle")
    x = broadcast(x, x.sizes * 2) if x.ndim == 1 else x
    above = positions(x.sizes[-2:], 1) - positions(x.sizes[-2:], 0)
    return where(above <= k if lower else above >= k, x, constant(0, x.dtype))


@implements(np.tril)
@composite
def tril(x: SDVariable, k: int = 0) -> SDVariable:
    """The matrices (..., m, n) with zeros above diagonal `k`."""
    return _triangle(x, k, lower=True)


@implements(np.triu)
@composite
def triu(x: SDVariable, k: int = 0) -> SDVariable:
    """The matrices (..., m, n) with zeros below diagonal `k`."""
    return _triangle(x, k, lower=False)
