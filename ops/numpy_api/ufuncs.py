"""NumPy's ufuncs."""

from __future__ import annotations

import numpy as np

from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import as_type
from samediff.ops.dispatch import UFUNCS, implements
from samediff.ops.primitives import arithmetic, elementary

for _function in [*vars(arithmetic).values(), *vars(elementary).values()]:
    if hasattr(_function, "op_class") and isinstance(
        getattr(_function.op_class, "function", None), np.ufunc
    ):
        UFUNCS[_function.__name__] = _function

implements("erf")(elementary.erf)
implements("erfc")(elementary.erfc)
implements(np.real)(arithmetic.real)
implements(np.imag)(arithmetic.imag)


@implements("positive")
@composite
def positive(x: SDVariable) -> SDVariable:
    """+x"""
    return x


@implements("logical_and")
@composite
def logical_and(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether both are non-zero."""
    return as_type(x, BOOL) & as_type(y, BOOL)


@implements("logical_or")
@composite
def logical_or(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether either is non-zero."""
    return as_type(x, BOOL) | as_type(y, BOOL)


@implements("logical_xor")
@composite
def logical_xor(x: SDVariable, y: SDVariable) -> SDVariable:
    """Whether exactly one is non-zero."""
    return as_type(x, BOOL) ^ as_type(y, BOOL)


@implements("logical_not")
@composite
def logical_not(x: SDVariable) -> SDVariable:
    """Whether x is zero."""
    return ~as_type(x, BOOL)
