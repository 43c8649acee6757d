"""Factors and substitution for tiny matrices, as arithmetic on their entries.

An entry keeps the batch axes and two axes of size 1, so all of it fuses into a loop over the batch.
"""

from collections.abc import Sequence
from functools import reduce

from samediff.graph.dtypes import INT64, is_complex
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives.arithmetic import (
    bitwise_and,
    chain_quotient,
    conjugated,
    maximum,
    where,
)
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.movement import Concat, Slice, broadcast, narrowed, reshaped

Entries = list[list[SDVariable]]


def pivot_size(x: SDVariable) -> SDVariable:
    """What LAPACK chooses pivots by."""
    return abs(x.real) + abs(x.imag) if is_complex(x.dtype) else abs(x)


def root_of_pivot(x: SDVariable) -> SDVariable:
    """A diagonal entry of a Cholesky factor: 0 if the matrix is not positive definite."""
    return sqrt(maximum(x.real if is_complex(x.dtype) else x, 0))


def cholesky(a: SDVariable) -> SDVariable:
    low = _entries(a)
    for j, row in enumerate(low):
        for below in low[j:]:
            for k in range(j):
                below[j] = below[j] - below[k] * conjugated(row[k])
        root = root_of_pivot(row[j])
        row[j:] = [root.astype(a.dtype), *[constant(0, a.dtype)] * (len(row) - j - 1)]
        for below in low[j + 1 :]:
            below[j] = below[j] / root
    return _matrix(low, a)


def lu(a: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
    # Each row carries its number as one more entry.
    rows = [[*row, constant(i, INT64)] for i, row in enumerate(_entries(a))]
    parity, n = constant(1, a.dtype), len(rows)
    for j in range(n - 1):
        parity = where(_raise_pivot(rows, j), -parity, parity)
        for below in rows[j + 1 :]:
            # Below a zero pivot there are only zeros.
            below[j] = chain_quotient(below[j], rows[j][j])
            for k in range(j + 1, n):
                below[k] = below[k] - below[j] * rows[j][k]
    batch = a.sizes[:-2]
    return (
        _matrix([row[:n] for row in rows], a),
        reshaped(_matrix([row[n:] for row in rows], a), (*batch, n)),
        reshaped(_matrix([[parity]], a), batch),
    )


def _raise_pivot(rows: Entries, j: int) -> SDVariable:
    """Exchange row j with the first below that is largest in column j; tell whether one was."""
    top = best = rows[j]
    place = constant(j, INT64)
    for i in range(j + 1, len(rows)):
        larger = pivot_size(rows[i][j]) > pivot_size(best[j])
        best, place = _chosen(larger, rows[i], best), where(larger, i, place)
    rows[j:] = [best, *(_chosen(place == i, top, rows[i]) for i in range(j + 1, len(rows)))]
    return place != j


def _chosen(
    condition: SDVariable, first: Sequence[SDVariable], second: Sequence[SDVariable]
) -> list[SDVariable]:
    return [where(condition, x, y) for x, y in zip(first, second)]


def substitute(
    a: SDVariable, b: SDVariable, lower: bool, adjoint: bool, unit_diagonal: bool
) -> SDVariable:
    def coefficient(i: int, j: int) -> SDVariable:
        return conjugated(_entry(a, j, i)) if adjoint else _entry(a, i, j)

    n = int(a.sizes[-1])
    b = broadcast(b, broadcast_shapes(a.sizes[:-2], b.sizes[:-2]) + b.sizes[-2:])
    solved: dict[int, SDVariable] = {}
    for i in range(n)[:: 1 if lower != adjoint else -1]:
        row = narrowed(b, b.ndim - 2, i, 1)
        for j, x in solved.items():
            row = row - coefficient(i, j) * x
        solved[i] = row if unit_diagonal else row / coefficient(i, i)
    return Concat(axis=b.ndim - 2).apply(*(solved[i] for i in range(n)))[0]


def reorder(b: SDVariable, order: SDVariable, inverse: bool) -> SDVariable:
    n = int(order.sizes[-1])
    batch = broadcast_shapes(order.sizes[:-1], b.sizes[:-2])
    sources = reshaped(order, (*order.sizes, 1))
    rows = []
    for i in range(n):
        row = narrowed(b, b.ndim - 2, 0, 1)
        for j in range(1, n):
            chosen = _entry(sources, j, 0) == i if inverse else _entry(sources, i, 0) == j
            row = where(chosen, narrowed(b, b.ndim - 2, j, 1), row)
        rows.append(broadcast(row, (*batch, 1, b.sizes[-1])))
    return Concat(axis=len(batch)).apply(*rows)[0]


def diagonal(a: SDVariable) -> SDVariable:
    entries = [_entry(a, i, i) for i in range(a.sizes[-1])]
    return reshaped(_matrix([entries], a), a.sizes[:-1])


def has_pivots(a: SDVariable) -> SDVariable:
    return reduce(bitwise_and, [_entry(a, i, i) != 0 for i in range(a.sizes[-1])]).all()


def cofactors(a: SDVariable) -> SDVariable:
    """The signed minors as polynomials, which hold at singular matrices to any order."""

    def cofactor(entries: Entries, i: int, j: int) -> SDVariable:
        rest = [row[:j] + row[j + 1 :] for row in entries[:i] + entries[i + 1 :]]
        if len(rest) < 2:
            minor = rest[0][0] if rest else constant(1, a.dtype)
        else:
            first, *others = (x * cofactor(rest, 0, k) for k, x in enumerate(rest[0]))
            minor = sum(others, first)
        return -minor if (i + j) % 2 else minor

    entries, places = _entries(a), range(a.sizes[-1])
    return _matrix([[cofactor(entries, i, j) for j in places] for i in places], a)


def _entry(a: SDVariable, i: int, j: int) -> SDVariable:
    starts = (*(0,) * (a.ndim - 2), i, j)
    return Slice(starts=starts, steps=(1,) * a.ndim, shape=(*a.sizes[:-2], 1, 1)).apply(a)[0]


def _entries(a: SDVariable) -> Entries:
    places = range(a.sizes[-1])
    return [[_entry(a, i, j) for j in places] for i in places]


def _matrix(entries: Entries, like: SDVariable) -> SDVariable:
    """The entries joined, with the batch axes of `like`."""
    shape = (*like.sizes[:-2], 1, 1)
    rows = [Concat(axis=like.ndim - 1)(*(broadcast(x, shape) for x in row)) for row in entries]
    return Concat(axis=like.ndim - 2).apply(*rows)[0]
