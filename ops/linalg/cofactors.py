"""The derivatives of the determinant, to any order and at any rank."""

from collections.abc import Sequence
from itertools import combinations, permutations
from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOAT64, Array, DataType, promote
from samediff.graph.function import Gradients, OutputShapes
from samediff.graph.sizes import Shape
from samediff.graph.variable import SDVariable
from samediff.ops.linalg.matrices import keeping_zeros
from samediff.ops.linalg.spectral import Decomposition, on_finite_matrices
from samediff.ops.primitives.arithmetic import conjugated
from samediff.ops.primitives.base import LibraryCall


class Cofactors(LibraryCall):
    """The signed minors of its first argument, differentiated along each of the others.

    In the bases of the singular vectors the matrix is diagonal. There a derivative of order m is
    a sum over m rows: a minor of the directions, times the singular values of the other rows.
    """

    op_name = "_cofactors"
    threaded_from = Decomposition.threaded_from

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return dtypes[:1]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return shapes[:1]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        a, *directions = arrays
        u, s, vh = on_finite_matrices(np.linalg.svd, a.astype(promote(a.dtype, FLOAT64)))
        turned = [u.conj().mT @ direction @ vh.conj().mT for direction in directions]
        phase = np.linalg.det(u) * np.linalg.det(vh)
        return [phase[..., None, None] * (u.conj() @ _at_diagonal(s, turned) @ vh.conj())]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (a, *directions), (g,) = self.args, grads
        others = [directions[:i] + directions[i + 1 :] for i in range(len(directions))]
        return [cofactor_gradient(g, a, *along) for along in (directions, *others)]


def cofactor_gradient(g: SDVariable, a: SDVariable, *directions: SDVariable) -> SDVariable:
    """Derivatives are symmetric in their directions, so the gradient `g` is one more of them."""
    return keeping_zeros(g, conjugated(Cofactors()(a, *directions, conjugated(g))), (-2, -1))


def _at_diagonal(s: Array, directions: Sequence[Array]) -> Array:
    rows = range(len(directions) + 1)
    weights, total = _products_without(s, len(rows)), np.zeros(())
    for columns in permutations(rows):
        operands: list[Any] = [weights, [..., *rows]]
        for row, direction in enumerate(directions, 1):
            operands += [direction, [..., row, columns[row]]]
        if columns[0]:
            term = np.einsum(*operands, [..., 0, columns[0]])
        else:
            term = np.einsum(*operands, [..., 0])[..., None] * np.eye(s.shape[-1])
        total = total + (-1) ** sum(i > j for i, j in combinations(columns, 2)) * term
    return total


def _products_without(s: Array, count: int) -> Array:
    """For each choice of `count` places the product of the other values; 0 if a place repeats."""
    places: Sequence[Any] = np.indices((s.shape[-1],) * count, sparse=True)

    def sum_of_others(x: Array) -> Any:
        return x.sum(-1).reshape(x.shape[:-1] + (1,) * count) - sum(x[..., i] for i in places)

    vanishes = sum_of_others(s == 0) > 0
    for i, j in combinations(places, 2):
        vanishes |= i == j
    logs = sum_of_others(np.log(np.where(s == 0, 1, s)))
    return np.asarray(np.where(vanishes, 0, np.exp(logs)))
