from functools import partial

import numpy as np

from samediff.ops import base
from tests.ops.table import Case, complex_normal, integers, normal


def row(subscripts, *inputs):
    op, reference = partial(base.einsum, subscripts), partial(np.einsum, subscripts)
    return Case(op, reference, inputs, label=subscripts)


def shaped(subscripts, *shapes):
    return row(subscripts, *(normal(*shape, seed=i) for i, shape in enumerate(shapes)))


CASES = [
    shaped("ij,jk", (3, 4), (4, 5)),
    shaped("bA", (3, 4)),
    shaped("iij->ji", (3, 3, 2)),
    shaped("ii", (3, 3)),
    shaped("i,j,->ji", (3,), (4,), ()),
    shaped("...ij,...jk->...ik", (2, 1, 3, 4), (5, 4, 2)),
    shaped("ij,jk->k", (3, 1), (4, 2)),
    shaped("bi,ij,bj->b", (5, 3), (3, 4), (5, 4)),
    shaped("ab,bc,cd,de,ef,fa", *[(3, 3)] * 6),
    row("ij,kj->ik", complex_normal(2, 3), normal(4, 3)),
    row("ij->i", integers(50, 100, 2, 5, dtype="int8")),
]
