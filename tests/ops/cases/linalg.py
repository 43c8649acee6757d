import numpy as np
import scipy.linalg

from samediff.ops import linalg
from tests.ops.table import Case, complex_normal, normal, same

# Declared sizes choose the form: unrolled, looped or LAPACK. Open sizes always go to LAPACK.
TINY, SMALL, LARGE = 3, 6, 21


def adjoint(a):
    return a.conj().mT


def invertible(*batch, n, make=normal):
    """Well conditioned, with large entries off the diagonal so that rows must be exchanged."""
    return make(*batch, n, n) / n**0.5 + 3 * np.roll(np.eye(n), 1, 0)


def dominant(*batch, n, make=normal):
    """Either triangle is well conditioned, and is that of a positive definite matrix."""
    return make(*batch, n, n) / n**0.5 + 4 * np.eye(n)


def triangular_reference(a, b, lower=True, adjoint=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a) if unit_diagonal else a
    return solve_reference(a, b, adjoint)


def solve_reference(a, b, adjoint=False):
    return np.linalg.solve(a.conj().mT if adjoint else a, b)


def lu_reference(a):
    places, lower, upper = scipy.linalg.lu(a, p_indices=True)
    return np.tril(lower, -1) + upper, np.argsort(places)


def triangular(a, b, **keywords):
    return Case(linalg.triangular_solve, triangular_reference, [a, b], keywords)


def spectral_parts(decompose):
    """The values, and the moduli of the vectors, which do not depend on their phases."""

    def parts(a, **keywords):
        return [x if x.ndim < a.ndim else abs(x) ** 2 for x in decompose(a, **keywords)]

    parts.__name__ = decompose.__name__
    return parts


def complement_projector(a):
    u = np.linalg.svd(a).U[..., a.shape[-1] :]
    q = np.linalg.qr(a, mode="complete").Q[..., a.shape[-1] :]
    return u @ adjoint(u), q @ adjoint(q)


def lstsq_reference(a, b, l2_regularizer=0.0, fast=True):
    n = a.shape[1]
    stacked = np.vstack([a, l2_regularizer**0.5 * np.eye(n)]).astype(a.dtype)
    return np.linalg.lstsq(stacked, np.concatenate([b, np.zeros_like(b, shape=(n, *b.shape[1:]))]))[
        0
    ]


def logdet_reference(a):
    return np.linalg.slogdet(np.tril(a) + adjoint(np.tril(a, -1)))[1]


MATRICES = normal(2, 4, 3)

CASES = [
    *(same(np.linalg.cholesky, dominant(2, n=n)) for n in (1, TINY, SMALL)),
    same(np.linalg.cholesky, dominant(n=LARGE)),
    same(np.linalg.cholesky, dominant(n=TINY, make=complex_normal), upper=True),
    same(np.linalg.cholesky, dominant(n=SMALL, make=complex_normal)),
    triangular(dominant(2, n=TINY), normal(3, 1, TINY, 2)),
    triangular(dominant(n=TINY, make=complex_normal), normal(TINY), adjoint=True),
    triangular(dominant(2, n=SMALL), normal(SMALL), lower=False, unit_diagonal=True),
    triangular(dominant(n=LARGE), normal(4, LARGE, 5), lower=False, adjoint=True),
    same(np.linalg.solve, invertible(5, n=4), normal(4)),
    same(np.linalg.solve, invertible(n=SMALL), normal(2, SMALL, 3)),
    same(np.linalg.solve, invertible(2, n=LARGE), normal(LARGE, 20)),
    Case(
        linalg.solve,
        solve_reference,
        [invertible(2, n=2, make=complex_normal), complex_normal(2, 2, 3)],
        {"adjoint": True},
    ),
    same(np.linalg.inv, invertible(2, n=TINY)),
    same(np.linalg.inv, invertible(2, n=SMALL, make=complex_normal)),
    Case(linalg.lu, lu_reference, [normal(5, 4, 4)]),
    Case(linalg.lu, lu_reference, [complex_normal(2, SMALL, SMALL)]),
    *(same(np.linalg.det, normal(2, n, n), order=3) for n in (1, 4, SMALL)),
    same(np.linalg.det, complex_normal(TINY, TINY)),
    same(np.linalg.slogdet, normal(3, TINY, TINY)),
    same(np.linalg.slogdet, complex_normal(SMALL, SMALL)),
    Case(linalg.logdet, logdet_reference, [dominant(2, n=TINY)]),
    same(np.linalg.eigh, normal(2, 4, 4)),
    same(spectral_parts(np.linalg.eigh), complex_normal(3, 3), UPLO="U"),
    same(np.linalg.eigvalsh, complex_normal(2, 3, 3)),
    same(spectral_parts(np.linalg.eig), normal(2, 4, 4), label="eig of real"),
    same(spectral_parts(np.linalg.eig), complex_normal(3, 3)),
    same(np.linalg.eigvals, complex_normal(2, 3, 3)),
    same(np.linalg.svd, MATRICES, full_matrices=False),
    same(spectral_parts(np.linalg.svd), complex_normal(2, 4), full_matrices=False),
    same(np.linalg.svd, normal(3, 3), compute_uv=False, hermitian=True),
    same(np.linalg.svdvals, complex_normal(2, 3, 4)),
    same(complement_projector, complex_normal(5, 2), open_sizes=False),
    same(np.linalg.qr, MATRICES),
    same(np.linalg.qr, complex_normal(2, 4)),
    same(np.linalg.qr, normal(5, 3), mode="r"),
    same(np.linalg.norm, MATRICES),
    same(np.linalg.norm, MATRICES, ord=1, axis=(2, 0), keepdims=True),
    same(np.linalg.norm, complex_normal(3, 4), ord=3, axis=0),
    *(same(np.linalg.vector_norm, MATRICES, ord=p, axis=(0, 2)) for p in (0, 0.5, -2, -np.inf)),
    *(same(np.linalg.matrix_norm, MATRICES, ord=p) for p in ("fro", "nuc", 2, -2, -np.inf)),
    same(np.linalg.cond, MATRICES),
    same(np.linalg.cond, invertible(2, n=TINY), p=1),
    same(np.linalg.matrix_rank, normal(2, 4, 2) @ normal(2, 5)),
    same(np.linalg.matrix_rank, MATRICES, tol=1.0),
    same(np.linalg.pinv, complex_normal(2, 4, 2)),
    same(np.linalg.pinv, normal(2, 4), rtol=None),
    same(np.linalg.pinv, MATRICES, rcond=0.5),
    same(np.linalg.lstsq, normal(5, 3), normal(5, 2)),
    same(np.linalg.lstsq, normal(2, 3), normal(2)),
    Case(linalg.lstsq, lstsq_reference, [normal(7, 3), normal(7, 2)], {"l2_regularizer": 0.3}),
    Case(linalg.lstsq, lstsq_reference, [complex_normal(2, 5), complex_normal(2)]),
    *(same(np.linalg.matrix_power, invertible(2, n=TINY), n=n) for n in (0, 5, -2)),
    Case(linalg.expm, scipy.linalg.expm, [normal(3, 3, 3) * np.array([0.1, 1, 4])[:, None, None]]),
    Case(linalg.expm, scipy.linalg.expm, [complex_normal(5, 5)]),
    same(
        lambda *arrays: np.linalg.multi_dot(arrays),
        *(normal(*shape) for shape in [(6, 2), (2, 5), (5, 3), (3,)]),
        label="multi_dot",
    ),
    Case(linalg.tri, lambda **_: np.tri(3, 4, 1, "float32"), [], {"rows": 3, "columns": 4, "k": 1}),
    *(
        Case(linalg.matrix_band_part, band, [normal(2, 4, 5)], {"lower": 1, "upper": upper})
        for upper, band in [
            (2, lambda x, **_: np.tril(np.triu(x, -1), 2)),
            (-1, lambda x, **_: np.triu(x, -1)),
        ]
    ),
    same(np.linalg.tensorinv, invertible(n=6).reshape(6, 2, 3), ind=1),
    same(np.linalg.tensorsolve, normal(2, 3, 2, 3), normal(3, 2), axes=(0,)),
]
