"""Determinants and their logarithms."""

import math
from typing import Any, NamedTuple

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import finfo, is_complex
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.linalg import kernels, unrolled
from samediff.ops.linalg.cofactors import Cofactors, cofactor_gradient
from samediff.ops.linalg.matrices import square
from samediff.ops.linalg.systems import cholesky, inverse_by_lu
from samediff.ops.primitives.arithmetic import chain, complex_, sign, where
from samediff.ops.primitives.control import branch
from samediff.ops.primitives.elementary import exp, log

__all__ = ["det", "logdet", "matrix_determinant", "slogdet"]


class SlogdetResult(NamedTuple):
    sign: SDVariable
    logabsdet: SDVariable


@implements(np.linalg.det)
@composite
def matrix_determinant(a: Floating) -> SDVariable:
    """The determinants (...) of a (..., n, n). Their derivatives hold at singular matrices too.

    >>> sd = SameDiff()
    >>> a = sd.var("a", [[2.0, 6.0], [1.0, 3.0]])
    >>> sd.gradients(np.linalg.det(a), [a])[0].eval().tolist()
    [[3.0, -1.0], [-6.0, 2.0]]
    """
    a = square(a)
    return _det_by_lu(a, *kernels.lu(a))


det = matrix_determinant


@composite
def _det_by_lu(
    a: SDVariable, packed: SDVariable, order: SDVariable, parity: SDVariable
) -> SDVariable:
    product = parity * kernels.diagonal(packed).prod(-1)
    if a.sizes[-1] in (0, 1, 2):
        return product
    # The product is more accurate than the logarithms, unless it left the range on its way.
    direction, log_size = _slogdet_by_lu(a, packed, order, parity)
    return where(_is_normal(product), product, direction * exp(log_size))


@_det_by_lu.gradient
def _(
    g: SDVariable, y: SDVariable, a: SDVariable, packed: SDVariable, order: SDVariable, **_: Any
) -> tuple[SDVariable | None, ...]:
    tiny = kernels.is_tiny(a.sizes[-1])
    cofactors = unrolled.cofactors(a) if tiny else _cofactors_by_lu(a, y, packed, order)
    return chain(g[..., None, None], cofactors), None, None, None


@composite
def _cofactors_by_lu(
    a: SDVariable, determinant: SDVariable, packed: SDVariable, order: SDVariable
) -> SDVariable:
    # This product is accurate however close to singular the matrix is, if both factors exist.
    quick = determinant[..., None, None] * inverse_by_lu(a, packed, order).mT
    exists = _is_normal(determinant).all() & (abs(quick) < math.inf).all()
    return branch(exists, lambda: [quick], lambda: Cofactors().apply(a))[0]


@_cofactors_by_lu.gradient
def _(g: SDVariable, y: SDVariable, a: SDVariable, **_: Any) -> tuple[SDVariable | None, ...]:
    return cofactor_gradient(g, a), None, None, None


def _is_normal(x: SDVariable) -> SDVariable:
    return (abs(x) >= float(finfo(x.dtype).tiny)) & (abs(x) < math.inf)


@implements(np.linalg.slogdet)
@composite
def slogdet(a: Floating) -> SlogdetResult:
    """The sign (a phase, if complex) and the log of the size of the determinants of (..., n, n).

    A singular matrix gives 0 and -inf.
    """
    a = square(a)
    return _slogdet_by_lu(a, *kernels.lu(a))


@composite
def _slogdet_by_lu(
    a: SDVariable, packed: SDVariable, order: SDVariable, parity: SDVariable
) -> SlogdetResult:
    pivots = kernels.diagonal(packed)
    # Adding 0 turns the sign -0.0 into 0.0.
    return SlogdetResult(parity * sign(pivots).prod(-1) + 0, log(abs(pivots)).sum(-1))


@_slogdet_by_lu.gradient
def _(
    g: SlogdetResult,
    y: SlogdetResult,
    a: SDVariable,
    packed: SDVariable,
    order: SDVariable,
    **_: Any,
) -> tuple[SDVariable | None, ...]:
    g_log = g.logabsdet
    if is_complex(a.dtype):
        g_log = complex_(g_log, chain(g.sign, y.sign).imag)
    return chain(g_log[..., None, None], inverse_by_lu(a, packed, order).mT), None, None, None


@composite
def logdet(a: Floating) -> SDVariable:
    """The log of the determinants (...) of positive definite a (..., n, n), by `cholesky`."""
    return 2 * log(kernels.diagonal(cholesky(a)).real).sum(-1)
