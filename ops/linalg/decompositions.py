"""Eigenvalues, singular values and QR. A matrix that is not finite gives NaN.

The vectors' gradients are right for every function that does not depend on their phases, or on
the basis chosen where values repeat or where `full_matrices` or "complete" adds columns.
"""

from typing import Any, NamedTuple

import numpy as np

from samediff.errors import one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.variable import SDVariable
from samediff.ops.base.triangles import matrix_shape
from samediff.ops.dispatch import implements
from samediff.ops.linalg.matrices import adjoint_of, hermitian_from_lower, square
from samediff.ops.linalg.spectral import Eig, Eigh, Qr, Svd

__all__ = ["eig", "eigh", "eigvals", "eigvalsh", "qr", "svd", "svdvals"]


class EigResult(NamedTuple):
    eigenvalues: SDVariable
    eigenvectors: SDVariable


class EighResult(NamedTuple):
    eigenvalues: SDVariable
    eigenvectors: SDVariable


class QRResult(NamedTuple):
    Q: SDVariable
    R: SDVariable


class SVDResult(NamedTuple):
    U: SDVariable
    S: SDVariable
    Vh: SDVariable


@implements(np.linalg.eigh)
@composite
def eigh(a: Floating, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues (..., n) and eigenvectors, as columns, of Hermitian a (..., n, n).

    Only the lower ("L") or upper ("U") triangle is read, so only that gets a gradient.
    """
    a, lower = square(a), one_of(str(UPLO).upper(), ("L", "U"), "UPLO") == "L"
    return EighResult(*Eigh()(a if lower else adjoint_of(a)))


@implements(np.linalg.eigvalsh)
@composite
def eigvalsh(a: Floating, UPLO: str = "L") -> SDVariable:
    """The eigenvalues (..., n) that `eigh` gives."""
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.eig)
@composite
def eig(a: Floating) -> EigResult:
    """The eigenvalues (..., n) and unit eigenvectors, as columns, of a (..., n, n).

    Both are always complex, because a dtype cannot depend on data. If `a` is defective, a gradient
    through the vectors is NaN.
    """
    return EigResult(*Eig()(square(a)))


@implements(np.linalg.eigvals)
@composite
def eigvals(a: Floating) -> SDVariable:
    """The complex eigenvalues (..., n) that `eig` gives."""
    return eig(a).eigenvalues


@implements(np.linalg.svd)
@composite
def svd(
    a: Floating, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """U (..., m, k), the falling S (..., k) and Vh (..., k, n) with a = U * S @ Vh.

    Here k is min(m, n), but with `full_matrices` U and Vh are square. Without `compute_uv` the
    result is S alone. With `hermitian`, only the lower triangle is read.
    """
    matrix_shape(a)
    a = hermitian_from_lower(square(a)) if hermitian else a
    s, u, vh = Svd(full=bool(full_matrices and compute_uv))(a)
    return SVDResult(u, s, vh) if compute_uv else s


@implements(np.linalg.svdvals)
@composite
def svdvals(a: Floating) -> SDVariable:
    """The falling singular values (..., min(m, n)) of a (..., m, n)."""
    values: SDVariable = svd(a, compute_uv=False)
    return values


@implements(np.linalg.qr)
@composite
def qr(a: Floating, mode: str = "reduced") -> Any:
    """Orthonormal columns Q (..., m, k) and upper triangular R (..., k, n) with a = Q @ R.

    Here k is min(m, n), or m if `mode` is "complete". With "r" the result is R alone. The gradient
    needs the first min(m, n) columns of `a` to be independent.
    """
    one_of(mode, ("reduced", "complete", "r"), "mode")
    matrix_shape(a)
    q, r = Qr(full=mode == "complete")(a)
    return r if mode == "r" else QRResult(q, r)
