"""The gradient of eigenvalues where the eigenvectors are too few to be a basis.

For a sum of f over the eigenvalues, the gradient is the adjoint of f'(a). On the invariant subspace
of a repeated value w that is f'(w) + f''(w) * (a - w) + ..., which needs no eigenvectors. The first
two terms are found here. Where more are needed, or the vectors are used, or there is no
derivative, the gradient is NaN.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from samediff.graph.dtypes import COMPLEX128, Array, DataType, finfo
from samediff.graph.function import Gradients, OutputShapes
from samediff.graph.replay import Replayer
from samediff.graph.sizes import Shape
from samediff.graph.traversal import ancestors, older_than
from samediff.graph.variable import SDVariable
from samediff.ops.linalg import gaps
from samediff.ops.linalg.matrices import by_triangle, is_unused
from samediff.ops.linalg.unrolled import pivot_size
from samediff.ops.primitives.arithmetic import chain, minimum, stop_gradient, where
from samediff.ops.primitives.base import LibraryCall
from samediff.ops.primitives.control import branch


def mended_where_defective(
    ga: SDVariable, a: SDVariable, found: Sequence[SDVariable], grads: Sequence[SDVariable]
) -> SDVariable:
    """`ga`, for the matrices that have a basis. `found` are values, vectors and dual vectors."""
    if gaps.is_finding_limit():
        return ga
    (w, v, dual), (gw, gv) = found, grads
    linked = _unresolved(*map(stop_gradient, found))
    parallel = ~(pivot_size(dual) < float(finfo(w.dtype).eps) ** -0.25).all(-2)
    defective = (linked.any(-1) & parallel).any(-1)[..., None, None]
    if not is_unused(gv):
        used = gw.any(-1) | gv.any((-2, -1))
        return where(defective & used[..., None, None], math.nan, ga)

    def mended() -> list[SDVariable]:
        apart = gaps.moving_apart(w)
        rates = [gaps.rates([gw], w, direction)[0] for direction in (apart, 1j * apart)]
        nudge = _cube_root_of_eps(w.dtype) * abs(a).max((-2, -1), initial=0)[..., None]
        grads = [gw, *rates, _recomputed(gw, w, w + nudge * apart)]
        found = _ByInvariantSubspaces()(a, linked & defective, v, w, apart, *grads)
        return [where(defective, found, ga)]

    return branch(defective.any(), mended, lambda: [ga])[0]


def _cube_root_of_eps(dtype: DataType) -> float:
    return float(finfo(dtype).eps ** (1 / 3))


def _recomputed(y: SDVariable, x: SDVariable, other: SDVariable) -> SDVariable:
    """What `y` would be if `x` were `other`."""
    replayer = Replayer({x: other})
    replayer.run(ancestors([y], older_than([x]))[0])
    return replayer.variable(y)


def _unresolved(w: SDVariable, v: SDVariable, dual: SDVariable) -> SDVariable:
    """Which pairs (..., n, n) of eigenvalues may differ only by rounding."""
    distances = pivot_size(gaps.differences(w))
    distances = by_triangle(distances, math.inf, distances)
    # Taken entry by entry, this does not grow with bad scaling, which LAPACK removes.
    sensitivity = (pivot_size(dual) * pivot_size(v)).sum(-2)
    least = gaps.resolution(pivot_size(w))
    # Rounding spreads a repeated value around a circle, so an error reaches only its neighbours.
    reach = minimum(least * sensitivity, 4 * distances.min(-1, initial=math.inf))
    return distances <= gaps.by_column(where(reach > least, reach, least))


class _ByInvariantSubspaces(LibraryCall):
    """The gradient of a matrix from that of its eigenvalues, of which the linked ones are equal.

    After that gradient come its rates as the values move apart in a direction and in i times that,
    and what it is a little way along.
    """

    op_name = "_by_invariant_subspaces"

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return dtypes[-1:]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return shapes[:1]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        _, linked, v, *_ = arrays
        ga = np.zeros(v.shape, v.dtype)
        for index in np.ndindex(v.shape[:-2]):
            if linked[index].any() and any(g[index].any() for g in arrays[-4:]):
                try:
                    ga[index] = self._of_matrix(*(x[index] for x in arrays))
                except np.linalg.LinAlgError:
                    ga[index] = np.nan
        return [ga]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        unknown = chain(grads[0], math.nan)
        return [unknown, None, None, None, None, unknown.sum(-1), None, None, None]

    def _of_matrix(self, a: Array, linked: Array, v: Array, *vectors: Array) -> Array:
        from scipy.sparse.csgraph import connected_components

        w, apart, *grads = vectors
        eps, size = float(finfo(w.dtype).eps), np.linalg.norm(a.astype(COMPLEX128))
        slopes = np.conj(grads).astype(COMPLEX128)
        basis, inner = v.astype(COMPLEX128), np.diag(slopes[0])
        labels = connected_components(linked, directed=False)[1]
        for label in np.flatnonzero(np.bincount(labels) > 1):
            members = labels == label
            basis[:, members], excess = _invariant_subspace(a, w, members)
            moves = np.array([w, apart, 1j * apart])[:, members]
            curvature = _common_ratio(slopes[:3, members], moves, _cube_root_of_eps(w.dtype))
            is_linear = (slopes[0] == slopes[3])[members].all()
            if not is_linear and np.linalg.norm(excess @ excess) > gaps.ROUNDING * eps * size**2:
                raise np.linalg.LinAlgError("the series needs more terms")
            slope = slopes[0, members].mean() * np.eye(len(excess))
            inner[np.ix_(members, members)] = slope + curvature * excess
        return np.linalg.solve(basis.conj().T, (basis @ inner).conj().T)


def _invariant_subspace(a: Array, w: Array, members: Array) -> tuple[Array, Array]:
    """An orthonormal basis for some of the eigenvalues, and in it `a` less their mean."""
    import scipy.linalg

    def is_member(value: complex) -> bool:
        return bool(members[abs(w - value).argmin()])

    triangle, basis, count = scipy.linalg.schur(a.astype(COMPLEX128), sort=is_member)
    if count != members.sum():
        raise np.linalg.LinAlgError("the eigenvalues cannot be told from the others")
    block = triangle[:count, :count]
    return basis[:, :count], block - block.trace() / count * np.eye(count)


def _common_ratio(slopes: Array, moves: Array, tolerance: float) -> Any:
    """f'', by which all differences in a row of `slopes` exceed those in the row of `moves`."""
    rises, runs = slopes - slopes[:, :1], moves - moves[:, :1]
    ratio = rises[1, -1] / runs[1, -1]
    scale = (abs(slopes) + abs(ratio * moves)).max(-1, keepdims=True)
    if not (abs(rises - ratio * runs) <= tolerance * scale).all():
        raise np.linalg.LinAlgError("the function is not analytic and symmetric in these values")
    return ratio
