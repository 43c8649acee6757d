import numpy as np

from samediff.ops import math
from tests.ops.cases.base import row
from tests.ops.table import Case, normal

X, M = normal(3, 4, 6), normal(4, 5)


def with_diagonal(x, diagonal):
    x, places = x.copy(), np.arange(diagonal.shape[-1])
    x[..., places, places] = diagonal
    return x


CASES = [
    row(math.eye, lambda: np.float32([np.eye(2, 3)] * 4), rows=2, columns=3, batch_shape=4),
    Case(math.diag, np.diag, [normal(4)]),
    Case(math.diag, lambda x: np.diag(x.ravel()).reshape(2, 3, 2, 3), [normal(2, 3)]),
    Case(math.diag_part, lambda x: np.einsum("ijij->ij", x), [normal(2, 3, 2, 3)]),
    Case(math.set_diag, with_diagonal, [X, normal(3, 4)]),
    Case(math.set_diag, with_diagonal, [normal(5, 2), normal(2)]),
    Case(math.trace, np.linalg.trace, [X]),
    Case(math.cross, np.cross, [normal(4, 3), normal(3)]),
]
