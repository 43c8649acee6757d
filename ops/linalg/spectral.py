"""The primitives for eigenvalues, singular values and QR, with their gradients.

Vectors are defined only up to a phase, and up to a rotation where values repeat or a basis is
completed. The gradients are those of functions that do not depend on these choices.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import LinAlgError
from samediff.graph.dtypes import COMPLEX64, Array, DataType, promote, real_dtype
from samediff.graph.function import Gradients, OutputShapes
from samediff.graph.replay import Replayer
from samediff.graph.sizes import Dim, Shape, min_size
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import concat
from samediff.ops.base.triangles import triangle
from samediff.ops.linalg import kernels, lapack
from samediff.ops.linalg.defective import mended_where_defective
from samediff.ops.linalg.gaps import Gaps, by_column, differences, over_gaps, sums
from samediff.ops.linalg.matrices import (
    adjoint_of,
    by_triangle,
    chain_between,
    chain_left,
    chain_right,
    hermitian_from_lower,
    is_unused,
)
from samediff.ops.linalg.systems import divide_by_upper, inverse_by_lu
from samediff.ops.primitives.arithmetic import chain, conjugated
from samediff.ops.primitives.base import LibraryCall
from samediff.ops.primitives.movement import narrowed

# NumPy loops over a batch in C, but always works in double precision. SciPy does neither.
_SCIPY_FROM = 64 * 64


def _is_finite(a: Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(a)) == a.size)  # `all` costs more for small arrays.


def on_finite_matrices(function: Callable[[Array], Sequence[Array]], a: Array) -> Sequence[Array]:
    """The results of `function`, with NaN for matrices that are not finite, where LAPACK hangs."""
    try:
        if _is_finite(a):
            return function(a)
        finite = np.asarray(np.isfinite(a).all((-2, -1)))
        results = function(np.where(finite[..., None, None], a, 0))
    except np.linalg.LinAlgError as error:
        raise LinAlgError(f"LAPACK failed: {error}") from None
    for result in results:
        result[~finite] = np.nan
    return results


class Decomposition(LibraryCall):
    # Its threads meet several times for each column, not once for each block of them.
    threaded_from = 4096 * 4096

    def by_numpy(self, a: Array) -> Sequence[Array]:
        raise NotImplementedError

    def by_scipy(self, linalg: Any, a: Array) -> Sequence[Array]:
        return self.by_numpy(a)

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (a,) = arrays
        if a.ndim > 2 or a.size < _SCIPY_FROM:
            return on_finite_matrices(self.by_numpy, a)
        import scipy.linalg

        return on_finite_matrices(lambda a: self.by_scipy(scipy.linalg, a), a)


class Spectrum(Decomposition):
    """Values, then vectors. Gradients need the vectors; they are dropped if nothing else does."""

    vectors: bool = True

    def replay(self, replayer: Replayer) -> Sequence[SDVariable | None]:
        needed = any(map(replayer.is_needed, self.outputs[1:]))
        op = self.with_properties(self.properties | {"vectors": needed})
        return op.apply(replayer.variable(self.args[0]))

    def kept(self, outputs: Sequence[Any]) -> Sequence[Any]:
        return outputs if self.vectors else outputs[:1]


class Eigh(Spectrum):
    """Of the Hermitian matrix that has this lower triangle."""

    op_name = "_eigh"

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return self.kept([real_dtype(dtypes[0]), dtypes[0]])

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return self.kept([shapes[0][:-1], shapes[0]])

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (a,) = arrays
        return super().compute(a if _is_finite(a) else np.tril(a))

    def by_numpy(self, a: Array) -> Sequence[Array]:
        return np.linalg.eigh(a) if self.vectors else [np.linalg.eigvalsh(a)]

    def by_scipy(self, linalg: Any, a: Array) -> Sequence[Array]:
        return lapack.hermitian_spectrum(a, self.vectors)

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (w, v), (gw, gv) = self.outputs, grads
        if is_unused(gv):
            ga = _from_values(v, gw, adjoint_of(v))
        else:
            (turns,) = over_gaps(w, gw, [(_skew_part(v, gv), differences)])
            ga = chain_between(v, _with_diagonal(turns, gw), adjoint_of(v))
        return [by_triangle(2 * ga, ga.real)]


class Eig(Spectrum):
    op_name = "_eig"

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return self.kept([promote(dtypes[0], COMPLEX64)] * 2)

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return self.kept([shapes[0][:-1], shapes[0]])

    def by_numpy(self, a: Array) -> Sequence[Array]:
        return np.linalg.eig(a) if self.vectors else [np.linalg.eigvals(a)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (w, v), (gw, gv) = self.outputs, grads
        dual = adjoint_of(inverse_by_lu(v, *kernels.lu(v)[:2]))
        if is_unused(gv):
            ga = _from_values(dual, gw, adjoint_of(v))
        else:
            # The vectors have length 1, so they cannot move along themselves.
            across = gv - chain(chain(gv, v).real.sum(-2, keepdims=True), conjugated(v))
            (turns,) = over_gaps(w, gw, [(chain_left(adjoint_of(v), across), differences)])
            ga = chain_between(dual, _with_diagonal(turns, gw), adjoint_of(v))
        return [mended_where_defective(ga, self.args[0], (w, v, dual), grads)]


class Svd(Spectrum):
    """s, u and vh, in that order."""

    op_name = "_svd"
    full: bool

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return self.kept([real_dtype(dtypes[0]), dtypes[0], dtypes[0]])

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        *batch, m, n = shapes[0]
        k = min_size(m, n)
        left, right = (m, n) if self.full else (k, k)
        return self.kept([(*batch, k), (*batch, m, left), (*batch, right, n)])

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (a,) = arrays
        if self.vectors or a.ndim > 2 or not 0 < a.size < _SCIPY_FROM:
            return super().compute(a)
        return on_finite_matrices(lapack.singular_values, a)

    def by_numpy(self, a: Array) -> Sequence[Array]:
        return self._values_first(np.linalg.svd(a, self.full, self.vectors))  # type: ignore[call-overload]

    def by_scipy(self, linalg: Any, a: Array) -> Sequence[Array]:
        return self._values_first(linalg.svd(a, self.full, self.vectors, check_finite=False))

    def _values_first(self, found: Any) -> Sequence[Array]:
        return [found[1], found[0], found[2]] if self.vectors else [found]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (s, u, vh), (gs, gu, gvh) = self.outputs, grads
        k = s.sizes[-1]
        only_values = is_unused(gu) and is_unused(gvh)
        (u, gu), (v, gv) = _thin(u, gu, k), _thin(adjoint_of(vh), adjoint_of(gvh), k)
        if only_values:
            return [_from_values(u, gs, adjoint_of(v))]
        # Turning u and v apart does not depend on gaps, which keeps the polar factor smooth.
        left, right = _skew_part(u, gu), _skew_part(v, gv)
        terms: list[tuple[SDVariable, Gaps]] = [(left + right, differences), (left - right, sums)]
        tall, wide = u.sizes[-2] != k, v.sizes[-2] != k
        terms += [(_outside(u, gu), by_column)] if tall else []
        terms += [(_outside(v, gv), by_column)] if wide else []
        together, apart, *outside = over_gaps(s, gs, terms)
        ga = chain_between(u, _with_diagonal(together, gs) + apart, adjoint_of(v))
        ga = ga + chain_right(outside[0], adjoint_of(v)) if tall else ga
        return [ga + chain_left(u, adjoint_of(outside[-1])) if wide else ga]


class Qr(Decomposition):
    op_name = "_qr"
    full: bool

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return dtypes * 2

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        *batch, m, n = shapes[0]
        k = m if self.full else min_size(m, n)
        return [(*batch, m, k), (*batch, k, n)]

    def by_numpy(self, a: Array) -> Sequence[Array]:
        return np.linalg.qr(a, "complete" if self.full else "reduced")

    def by_scipy(self, linalg: Any, a: Array) -> Sequence[Array]:
        return [*linalg.qr(a, mode="full" if self.full else "economic", check_finite=False)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (a,), k = self.args, min_size(*self.args[0].sizes[-2:])
        q, gq = _thin(self.outputs[0], grads[0], k)
        r, gr = (narrowed(x, a.ndim - 2, 0, k) for x in (self.outputs[1], grads[1]))
        # The columns of a wide matrix beyond the first k only get multiplied by the adjoint of q.
        (r, _), (gr, gr_beyond) = _split(r, k), _split(triangle(gr, lower=False), k)
        if wide := a.sizes[-1] != k:
            gq = gq + chain_left(_split(a, k)[1], adjoint_of(gr_beyond))
        inner = chain_left(r, adjoint_of(gr)) - chain_right(adjoint_of(gq), q)
        used = gq.any(-2) | gr.any(-2)
        ga = divide_by_upper(r, gq + chain_left(q, hermitian_from_lower(inner)), used)
        return [concat([ga, chain_left(q, gr_beyond)], -1) if wide else ga]


def _from_values(left: SDVariable, g: SDVariable, right: SDVariable) -> SDVariable:
    """left @ diag(g) @ right"""
    return chain_right(chain(by_column(g), conjugated(left)), right)


def _with_diagonal(a: SDVariable, values: SDVariable) -> SDVariable:
    return by_triangle(a, by_column(values), a)


def _skew_part(basis: SDVariable, g: SDVariable) -> SDVariable:
    """The gradient for turning orthonormal columns among themselves."""
    inner = chain_left(adjoint_of(basis), g)
    return 0.5 * (inner - adjoint_of(inner))


def _outside(basis: SDVariable, g: SDVariable) -> SDVariable:
    """The part of `g` that is orthogonal to the columns of `basis`."""
    return g - chain_left(basis, chain_left(adjoint_of(basis), g))


def _split(a: SDVariable, k: Dim) -> tuple[SDVariable, SDVariable]:
    return narrowed(a, a.ndim - 1, 0, k), narrowed(a, a.ndim - 1, k, a.sizes[-1] - k)


def _thin(basis: SDVariable, g: SDVariable, k: Dim) -> tuple[SDVariable, SDVariable]:
    """The first k columns and their gradient. The others move only to stay orthogonal to them."""
    if basis.sizes[-1] == k:
        return basis, g
    (first, others), (g_first, g_others) = _split(basis, k), _split(g, k)
    return first, g_first - chain_between(others, adjoint_of(g_others), first)
