"""Triangular factors, substitution and spectra by LAPACK and BLAS.

A C-ordered matrix is its own transpose to Fortran, so each routine is given the transposed
problem, which needs no copy. None of them fails: a bad pivot is left on the diagonal as a zero.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOAT64, INT64, Array, DataType, is_complex, promote, real_dtype
from samediff.graph.function import OutputShapes
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.sizes import Shape
from samediff.ops.primitives.base import LibraryCall, Primitive

# Elements of workspace for each row, which cover a block of columns and a few vectors.
_BLOCK_ROOM = 72


@cache
def _routine(library: str, name: str, dtype: DataType) -> Any:
    import scipy.linalg

    return getattr(scipy.linalg, f"get_{library}_funcs")(name, dtype=dtype)


def _for_each_matrix(
    function: Callable[..., Sequence[Any]], arrays: Sequence[Array], like: Sequence[Array]
) -> Sequence[Array]:
    """The results of `function` over a batch, in the new arrays `like` if they are stacked."""
    if not like[0].size:
        return like
    if arrays[0].ndim == 2:
        return function(*arrays)
    for index in np.ndindex(arrays[0].shape[:-2]):
        for stack, result in zip(like, function(*(x[index] for x in arrays))):
            stack[index] = result
    return like


def singular_values(a: Array) -> list[Array]:
    """Of one matrix, in double precision. NumPy's wrapper takes longer than a small one does."""
    gesvd, dtype = _double_gesvd(a.dtype)
    _, values, _, failed = gesvd(a.T, False)
    if failed:
        raise np.linalg.LinAlgError("SVD did not converge")
    return [values.astype(dtype)]


@cache
def _double_gesvd(dtype: DataType) -> tuple[Any, DataType]:
    return _routine("lapack", "gesvd", promote(dtype, FLOAT64)), real_dtype(dtype)


def hermitian_spectrum(a: Array, vectors: bool) -> list[Array]:
    """Of one matrix, whose lower triangle is read. To Fortran it is the conjugate."""
    n, name = len(a), "heevd" if is_complex(a.dtype) else "syevd"
    room = (2 * n * vectors + _BLOCK_ROOM) * n
    w, v, failed = _routine("lapack", name, a.dtype)(a.T, vectors, lower=False, lwork=room)
    if failed:
        raise np.linalg.LinAlgError("the eigenvalues did not converge")
    return [w, v.conj()] if vectors else [w]


class SquareKernel(LibraryCall, Primitive):
    """An op on square matrices that the compiler has code of its own for, if they are real."""


class CholeskyFactor(SquareKernel):
    """The upper factor, from the upper triangle."""

    op_name = "_cholesky_factor"

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return _for_each_matrix(self._factor, arrays, [np.empty(arrays[0].shape, arrays[0].dtype)])

    @staticmethod
    def _factor(a: Array) -> list[Array]:
        lower, failed_at = _routine("lapack", "potrf", a.dtype)(a.T, lower=True)
        if failed_at:
            lower[...] = np.nan if np.isnan(lower[failed_at - 1, failed_at - 1]) else 0
        return [lower.T]


class SymmetricSubstitution(SquareKernel):
    """The symmetric s for which u @ s has the upper triangle of g, for real, upper triangular u."""

    op_name = "_symmetric_substitution"

    def compute(self, *arrays: Any) -> Sequence[Array]:
        u, g = arrays
        s = np.empty(g.shape, g.dtype)
        for i in reversed(range(g.shape[-1])):
            pivot, factors, later = u[..., i, i], u[..., i, i + 1 :], slice(i + 1, None)
            rest = g[..., i, later] - np.vecmat(factors, s[..., later, later])
            s[..., i, later] = s[..., later, i] = row = rest / pivot[..., None]
            s[..., i, i] = (g[..., i, i] - np.vecdot(factors, row)) / pivot
        return [s]


class LuFactors(SquareKernel):
    """L and U in one matrix, the order of the rows, and the sign of that permutation."""

    op_name = "_lu_factors"

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return [dtypes[0], INT64, dtypes[0]]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [shapes[0], shapes[0][:-1], shapes[0][:-2]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        shape, dtype = arrays[0].shape, arrays[0].dtype
        like = [np.empty(shape, dtype), np.empty(shape[:-1], INT64), np.ones(shape[:-2], dtype)]
        return _for_each_matrix(self._factor, arrays, like)

    @staticmethod
    def _factor(a: Array) -> list[Any]:
        packed, swaps, _ = _routine("lapack", "getrf", a.dtype)(a)
        order, parity = list(range(len(a))), 1
        for i, j in enumerate(swaps.tolist()):
            if i != j:
                order[i], order[j], parity = order[j], order[i], -parity
        return [packed, np.array(order, INT64), a.dtype.type(parity)]


class Substitution(LibraryCall, Primitive):
    """The x with a @ x = b for one triangle of a, or with its adjoint. Batches broadcast."""

    op_name = "_substitution"
    lower: bool
    adjoint: bool
    unit_diagonal: bool

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        a, b = shapes
        return [broadcast_shapes(a[:-2], b[:-2]) + b[-2:]]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        a, b = arrays
        if a.ndim == 2 < b.ndim and b.size:
            columns = np.moveaxis(b, -2, 0)
            (x,) = self._solve(a, columns.reshape(len(a), -1))
            return [np.moveaxis(x.reshape(columns.shape), 0, -2)]
        if a.shape[:-2] != b.shape[:-2]:
            batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
            a, b = (np.broadcast_to(x, batch + x.shape[-2:]) for x in arrays)
        return _for_each_matrix(self._solve, [a, b], [np.empty(b.shape, b.dtype)])

    def _solve(self, a: Array, b: Array) -> list[Array]:
        shape = {"lower": not self.lower, "diag": self.unit_diagonal}
        if b.shape[1] == 1 and a.dtype.kind == "f":
            trsv = _routine("blas", "trsv", a.dtype)
            return [trsv(a.T, b[:, 0], trans=not self.adjoint, **shape)[:, None]]
        trsm = _routine("blas", "trsm", a.dtype)
        return [trsm(1, a.T, b.T, side=1, trans_a=2 * self.adjoint, **shape).T]
