"""Ranks, pseudo-inverses and least squares."""

from typing import Any

import numpy as np

from samediff.errors import ArgumentError, MatrixShapeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT32, INT64, finfo
from samediff.graph.sizes import max_size, never_negative
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.base.length import factor_for_squaring
from samediff.ops.base.norms import squared_norm
from samediff.ops.base.shaping import concat
from samediff.ops.base.triangles import matrix_shape
from samediff.ops.dispatch import implements
from samediff.ops.linalg.decompositions import svd, svdvals
from samediff.ops.linalg.matrices import (
    adjoint_of,
    chain_between,
    chain_left,
    chain_right,
    for_columns,
    hermitian_from_lower,
    identity_matrix,
    square,
)
from samediff.ops.linalg.systems import cholesky, triangular_solve
from samediff.ops.primitives.arithmetic import minimum, where
from samediff.ops.primitives.movement import broadcast, narrowed
from samediff.ops.sizes import revealed_size, size_value

__all__ = ["lstsq", "matrix_rank", "pinv"]

_NUMPYS_RCOND: Any = 1e-15


def _rounding_error(a: SDVariable) -> SDVariable:
    """The share of the largest singular value up to which others count as 0."""
    return size_value(max_size(*matrix_shape(a))) * float(finfo(a.dtype).eps)


def _cutoff(s: SDVariable, share: SDVariable) -> SDVariable:
    return (s.max(-1, initial=0) * share)[..., None]


@implements(np.linalg.matrix_rank)
@composite
def matrix_rank(
    a: Floating,
    tol: SDVariable | None = None,
    hermitian: bool = False,
    *,
    rtol: SDVariable | None = None,
) -> SDVariable:
    """How many singular values of a (..., m, n) exceed `tol`, or `rtol` times the largest.

    The result is int64 (...). By default `rtol` is max(m, n) times the dtype's epsilon.
    """
    if tol is not None and rtol is not None:
        raise ArgumentError("give tol or rtol, not both")
    if a.ndim < 2:
        return a.any().astype(INT64)
    s = svd(a, compute_uv=False, hermitian=hermitian)
    share = _rounding_error(a) if rtol is None else rtol
    counted: SDVariable = s > (_cutoff(s, share) if tol is None else tol[..., None])
    return counted.sum(-1)


@implements(np.linalg.pinv)
@composite
def pinv(
    a: Floating,
    rcond: SDVariable | None = None,
    hermitian: bool = False,
    *,
    rtol: SDVariable | None = _NUMPYS_RCOND,
) -> SDVariable:
    """The pseudo-inverses (..., n, m) of a (..., m, n). The gradient keeps the rank constant.

    Singular values up to `rcond` or `rtol` (two names for one setting) times the largest count as
    0. With `rtol=None` that share is max(m, n) times the dtype's epsilon.
    """
    if rcond is not None and rtol is not None and np.any(rtol.constant_value != _NUMPYS_RCOND):
        raise ArgumentError("give rcond or rtol, not both")
    a = hermitian_from_lower(square(a)) if hermitian else a
    share = rcond if rcond is not None else rtol if rtol is not None else _rounding_error(a)
    known = share.constant_value
    negligible = (rcond is rtol is None) or (known is not None and (known <= _NUMPYS_RCOND).all())
    return _pseudo_inverse(a, share) if negligible else _truncated_inverse(a, share)


def _truncated_inverse(a: SDVariable, share: SDVariable) -> SDVariable:
    u, s, vh = svd(a, full_matrices=False)
    return (adjoint_of(vh) * where(s <= _cutoff(s, share), 0, 1 / s)[..., None, :]) @ adjoint_of(u)


@composite
def _pseudo_inverse(a: SDVariable, share: SDVariable) -> SDVariable:
    """If only rounding error is cut off, the gradient has a form that needs no singular vectors."""
    return _truncated_inverse(a, share)


@_pseudo_inverse.gradient
def _(g: SDVariable, y: SDVariable, a: SDVariable, share: SDVariable) -> tuple[SDVariable, None]:
    back = adjoint_of(y)
    # Projecting first leaves no cube of y, which would leave the range long before the result does.
    rows, columns = chain_left(y, adjoint_of(g)), chain_right(adjoint_of(g), y)
    off_rows = chain_left(back, rows - chain_right(chain_right(rows, y), a))
    off_columns = chain_right(columns - chain_left(a, chain_left(y, columns)), back)
    return off_rows + off_columns - chain_between(back, g, back), None


@composite
def lstsq(a: Floating, b: Floating, l2_regularizer: float = 0.0, fast: bool = True) -> SDVariable:
    """The shortest x (..., n, k) that minimises |a @ x - b|**2 + l2_regularizer * |x|**2.

    Here a is (..., m, n), and b is (..., m, k) or (m,). `fast` solves the normal equations, which
    needs full rank or a regulariser and loses twice the digits. Otherwise, and if the declared
    sizes do not tell which of m and n is larger, the pseudo-inverse is used.
    """
    if not l2_regularizer >= 0:
        raise ArgumentError(f"l2_regularizer cannot be negative, but is {l2_regularizer}")
    m, n = matrix_shape(a)
    # The normal equations square the matrix. A regulariser outweighs one too small for that.
    factor = factor_for_squaring(a, (-2, -1))
    factor = minimum(factor, 1) if l2_regularizer else factor
    scaled, back = a * factor, adjoint_of(a * factor)

    def regularised(gram: SDVariable, b: SDVariable) -> SDVariable:
        penalty = l2_regularizer * factor * factor * identity_matrix(gram.sizes[-1], a.dtype)
        low = cholesky(gram + penalty)
        return triangular_solve(low, triangular_solve(low, b), adjoint=True)

    def solution(b: SDVariable) -> SDVariable:
        if fast and never_negative(m - n):
            return factor * regularised(back @ scaled, back @ b)
        if fast and never_negative(n - m):
            return factor * (back @ regularised(scaled @ back, b))
        if not l2_regularizer:
            return pinv(a, rtol=None) @ b
        penalty = broadcast(
            l2_regularizer**0.5 * identity_matrix(n, a.dtype), (*a.sizes[:-2], n, n)
        )
        return narrowed(pinv(concat([a, penalty], -2), rtol=None), a.ndim - 1, 0, m) @ b

    return for_columns(a, b, solution)


@implements(np.linalg.lstsq)
@composite
def numpy_lstsq(a: Floating, b: Floating, rcond: float | None = None) -> tuple[SDVariable, ...]:
    """`np.linalg.lstsq`: the solution, the squared residuals, the rank and the singular values.

    The residuals are empty unless a (m, n) has rank n and m > n.
    """
    return least_squares(a, b, float(finfo(a.dtype).eps) if rcond and rcond < 0 else rcond)


def least_squares(a: SDVariable, b: SDVariable, share: Operand | None) -> tuple[SDVariable, ...]:
    m, n = matrix_shape(a)
    if a.ndim > 2 or b.ndim > 2:
        raise MatrixShapeError("np.linalg.lstsq takes no batch", "Use sd.linalg.lstsq.")
    x = for_columns(a, b, lambda b: pinv(a, rtol=share) @ b)
    rank = matrix_rank(a, rtol=share)
    squares = squared_norm(a @ x - b, 0).ravel()
    overdetermined = (rank == size_value(n)) & (size_value(m) > size_value(n))
    count = revealed_size(where(overdetermined, size_value(squares.size), 0))
    return x, narrowed(squares, 0, 0, count), rank.astype(INT32), svdvals(a)
