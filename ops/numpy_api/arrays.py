"""NumPy's functions on whole arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.variable import Operand, SDVariable, constant
from samediff.ops.base.indexing import nonzero, positions
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.elementwise import cast
from samediff.ops.primitives.movement import broadcast

implements(np.astype)(cast)
implements(np.ndim)(lambda x: x.ndim)
implements(np.shape)(lambda x: x.sizes)


@implements(np.where)
def _where(condition: Operand, *choices: Operand) -> Any:
    if len(choices) not in (0, 2):
        raise ArgumentError("np.where takes both of x and y, or neither")
    return where(condition, *choices) if choices else nonzero(condition)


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
