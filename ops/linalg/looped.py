"""Factors of small matrices, as a loop with one step for each row or column.

Every step has the same shapes: masks stand in for the triangles' changing lengths.
"""

from samediff.graph.shapes import broadcast_shapes
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import positions
from samediff.ops.base.shaping import moveaxis
from samediff.ops.linalg.unrolled import pivot_size, root_of_pivot
from samediff.ops.primitives.arithmetic import chain_quotient, conjugated, where
from samediff.ops.primitives.control import loop
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import broadcast, filled


def cholesky(a: SDVariable) -> SDVariable:
    n = a.sizes[-1]

    def step(j: SDVariable, columns: SDVariable) -> list[SDVariable]:
        row = conjugated(_at(columns, -1, j))
        column = _at(a, -1, j) - (columns * row[..., None]).sum(0)
        root = root_of_pivot(_at(column, -1, j))[..., None]
        column = where(iota(n) > j, column / root, where(iota(n) == j, root, 0))
        return [Scatter(mode="set")(columns, column, j)]

    (columns,) = loop(step, [filled(0, (n, *a.sizes[:-1]), a.dtype)], n).final
    return moveaxis(columns, 0, -1)


def lu(a: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
    n = a.sizes[-1]
    places = iota(n)

    def step(
        j: SDVariable, packed: SDVariable, order: SDVariable, parity: SDVariable
    ) -> list[SDVariable]:
        candidates = where(places >= j, pivot_size(_at(packed, -1, j)), -1)
        best = candidates.argmax(-1, keepdims=True)
        exchange = where(places == j, best, where(places == best, j, places))
        packed, order = rows_of(packed, exchange), rows_of(order[..., None], exchange)[..., 0]
        column, row = _at(packed, -1, j), _at(packed, -2, j)[..., None, :]
        # Below a zero pivot there are only zeros.
        factors = chain_quotient(column, _at(column, -1, j)[..., None])[..., None]
        reduced = where(places > j, packed - factors * row, where(places == j, factors, packed))
        packed = where(places[:, None] > j, reduced, packed)
        return [packed, order, where(best[..., 0] == j, parity, -parity)]

    start = [a, broadcast(places, a.sizes[:-1]), filled(1, a.sizes[:-2], a.dtype)]
    packed, order, parity = loop(step, start, n - 1).final
    return packed, order, parity


def rows_of(a: SDVariable, order: SDVariable) -> SDVariable:
    """Matrices whose row i is row `order[..., i]` of `a`."""
    a = broadcast(a, broadcast_shapes(a.sizes[:-2], order.sizes[:-1]) + a.sizes[-2:])
    return Gather().apply(a, *batch_places(a), order)[0]


def batch_places(a: SDVariable) -> list[SDVariable]:
    """The indices of the batch axes, to go before an index of rows."""
    return [positions(a.sizes[:-1], axis) for axis in range(a.ndim - 2)]


def _at(x: SDVariable, axis: int, place: SDVariable) -> SDVariable:
    return Gather().apply(moveaxis(x, axis, 0), place)[0]
