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
]
