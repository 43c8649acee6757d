"""Many variables in one vector, which is sent as a whole."""

import math
from collections.abc import Sequence

import numpy as np

from samediff.graph.dtypes import COMPLEX64, is_complex, promote, real_dtype, widened
from samediff.graph.graph import Graph
from samediff.graph.variable import SDVariable
from samediff.training.state import unlisted_variable


class Packed:
    """A real `vector` of zeros. `whole` is stored in it, and `parts`, shaped `like` others, too.

    One function may use either `whole` or `parts`, as it does not know that they overlap.
    """

    def __init__(self, graph: Graph, like: Sequence[SDVariable]) -> None:
        real = promote(*(real_dtype(widened(x.dtype)) for x in like))
        shapes = [tuple(map(int, x.sizes)) for x in like]
        dtypes = [promote(real, COMPLEX64) if is_complex(x.dtype) else real for x in like]
        ends = np.cumsum([math.prod(s) * (1 + is_complex(d)) for s, d in zip(shapes, dtypes)])
        self.vector = np.zeros(ends[-1], real)
        pieces = np.split(self.vector, ends[:-1])
        self.arrays = [x.view(d).reshape(s) for x, d, s in zip(pieces, dtypes, shapes)]
        self.whole = unlisted_variable(graph, self.vector)
        self.parts = [unlisted_variable(graph, array) for array in self.arrays]
