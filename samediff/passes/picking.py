"""Picks from a view of a loop's array, such as `x[:, i]`, as picks from the array itself.

The gradient is then a few values added in place, instead of a whole array for each step.
"""

from samediff.graph.dtypes import is_inexact
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.sizes import nominal, product
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import positions
from samediff.ops.primitives.indexing import Gather
from samediff.ops.primitives.movement import Permute, Reshape, Slice, broadcast
from samediff.passes.fuse import merges_axes

# The array must be this many times as large as what is picked.
_LEAST_RATIO = 8


def picked_directly(op: Gather) -> SDVariable | None:
    x, *indices = op.args
    if not is_inexact(x.dtype):
        return None
    picked = product(broadcast_shapes(*(i.sizes for i in indices)) + x.sizes[len(indices) :])
    views = []
    while _is_view_in_loop(x) and x.creator:
        views.append(x.creator)
        x = x.creator.args[0]
    if not views or not x.ndim or nominal(x.size) < _LEAST_RATIO * nominal(picked):
        return None

    def places(axis: int) -> SDVariable:
        seen = broadcast(positions(x.sizes, axis), x.sizes)
        for view in reversed(views):
            (seen,) = view.apply(seen)
        return op.apply(seen, *indices)[0]

    return Gather().apply(x, *map(places, range(x.ndim)))[0]


def _is_view_in_loop(x: SDVariable) -> bool:
    is_view = isinstance(x.creator, Permute | Slice | Reshape) and not merges_axes(x.creator)
    return is_view and any(scope.step is not None for scope in x.scope.lineage)
