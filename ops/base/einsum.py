"""Einstein summation, as a sequence of products of two arrays."""

import re
from collections import Counter
from collections.abc import Sequence
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from samediff.errors import ArgumentError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.shapes import broadcast_shapes, require_equal
from samediff.graph.sizes import Dim
from samediff.graph.variable import Operand, SDVariable
from samediff.ops.base.products import contract
from samediff.ops.base.shaping import in_common_dtype, moveaxis
from samediff.ops.primitives.indexing import Gather, iota
from samediff.ops.primitives.movement import permuted, reshaped

__all__ = ["einsum"]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
# What an open axis counts as while the order of the products is chosen.
_TYPICAL_SIZE = 100
_MOST_OPERANDS_SEARCHED_FULLY = 5


class _Factor(NamedTuple):
    """An array and a label for each axis: a letter's code, or -1, -2, ... under an ellipsis."""

    array: SDVariable
    labels: list[int]


def einsum(subscripts: str, *operands: Operand, name: str | None = None) -> SDVariable:
    """The product of `operands`, summed over the labels that the result lacks, as in `np.einsum`.

    A label that repeats within an operand takes a diagonal; `...` and axes of size 1 broadcast.

    >>> x = SameDiff().placeholder("x", "float32", ("batch", 3))
    >>> einsum("bi,ij,bj->b", x, np.eye(3), x).shape
    ('batch',)
    """
    return einstein_sum(subscripts, operands, name=name)


@composite(op_name="einsum")
def einstein_sum(subscripts: str, operands: Sequence[SDVariable]) -> SDVariable:
    """`einsum` of a sequence of operands."""
    terms, result = _parse(subscripts, [x.ndim for x in operands])
    factors = [_diagonal(*factor) for factor in zip(in_common_dtype(*operands), terms)]
    sizes = _label_sizes(factors)
    factors = [_without_stretched_axes(factor, sizes) for factor in factors]
    factors = [
        _summed(factor, _still_needed(factors[:i] + factors[i + 1 :], result))
        for i, factor in enumerate(factors)
    ]
    for step in _cheap_order(factors, sizes, result):
        a, *group = (factors.pop(i) for i in sorted(step, reverse=True))
        while group:
            b = group.pop()
            a = _product(b, a, _still_needed(factors + group, result))
        factors.append(a)
    ((y, labels),) = factors
    return permuted(y, [labels.index(label) for label in result])


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[int]], list[int]]:
    """The labels of each operand, and those of the result."""
    if not isinstance(subscripts, str):
        raise ArgumentError(f"the subscripts must be a string, not {subscripts!r}")
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    written = inputs.split(",")
    if len(written) != len(ranks):
        raise ArgumentError(f"{subscripts!r} has {len(written)} operands, not {len(ranks)}")
    terms = [_labels(term, rank) for term, rank in zip(written, ranks)]
    counts = Counter(label for term in terms for label in term)
    if not arrow:
        return terms, sorted(label for label, n in counts.items() if label < 0 or n == 1)
    unnamed = sum(label < 0 for label in counts)
    if unnamed and "..." not in output:
        raise ArgumentError(f"the result of {subscripts!r} needs `...` too")
    result = _labels(output, len(output.replace("...", "")) + unnamed)
    for label in result:
        if label not in counts or result.count(label) > 1:
            problem = "is there twice" if label in counts else "is in no operand"
            raise ArgumentError(f"the result's label {chr(label)!r} {problem}")
    return terms, result


def _labels(term: str, rank: int) -> list[int]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise ArgumentError(f"{term!r} may hold only letters and one `...`")
    before, ellipsis, after = match.groups()
    unnamed = rank - len(before) - len(after)
    if unnamed < 0 or (unnamed and not ellipsis):
        raise ShapeError(f"{term!r} does not fit an operand with {rank} axes")
    return [*map(ord, before), *range(-unnamed, 0), *map(ord, after)]


def _diagonal(x: SDVariable, labels: list[int]) -> _Factor:
    """The elements whose indices agree wherever their labels do."""
    for label in dict.fromkeys(labels):
        axes = [axis for axis, other in enumerate(labels) if other == label]
        if len(axes) > 1:
            length = x.sizes[axes[0]]
            for axis in axes[1:]:
                reason = f"label {chr(label)!r} has sizes {{0}} and {{1}} in one operand"
                length = require_equal(length, x.sizes[axis], reason)
            x = Gather()(moveaxis(x, axes, range(len(axes))), *[iota(length)] * len(axes))
            labels = [label, *(other for other in labels if other != label)]
    return _Factor(x, labels)


def _label_sizes(factors: Sequence[_Factor]) -> dict[int, Dim]:
    sizes: dict[int, Dim] = {}
    for x, labels in factors:
        for label, size in zip(labels, x.sizes):
            known = sizes.get(label, 1)
            try:
                (sizes[label],) = broadcast_shapes((known,), (size,))
            except ShapeError:
                role = "an axis under `...`" if label < 0 else f"label {chr(label)!r}"
                raise ShapeError(f"{role} has sizes {known} and {size}") from None
    return sizes


def _without_stretched_axes(factor: _Factor, sizes: dict[int, Dim]) -> _Factor:
    x, labels = factor
    kept = {label: n for label, n in zip(labels, x.sizes) if n != 1 or sizes[label] == 1}
    return _Factor(reshaped(x, list(kept.values())), list(kept))


def _still_needed(others: Sequence[_Factor], result: Sequence[int]) -> list[int]:
    return list(dict.fromkeys([*result, *(label for other in others for label in other.labels)]))


def _summed(factor: _Factor, needed: Sequence[int]) -> _Factor:
    x, labels = factor
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    total = x.sum(axes, x.dtype) if axes else x
    return _Factor(total, [label for label in labels if label in needed])


def _product(a: _Factor, b: _Factor, needed: Sequence[int]) -> _Factor:
    labels = [label for label in needed if label in a.labels or label in b.labels]
    return _Factor(contract(*a, *b, labels), labels)


def _cheap_order(
    factors: Sequence[_Factor], sizes: dict[int, Dim], result: Sequence[int]
) -> Sequence[Sequence[int]]:
    """The places of the factors to multiply at each step. Each product joins the end."""
    if len(factors) <= 2 or len(sizes) > len(ascii_letters):
        return [range(len(factors))]
    letters = dict(zip(sizes, ascii_letters))
    *terms, output = (
        "".join(letters[label] for label in labels)
        for labels in [*(factor.labels for factor in factors), result]
    )
    stand_ins = [
        np.broadcast_to(False, [n if isinstance(n, int) else _TYPICAL_SIZE for n in x.sizes])
        for x, _ in factors
    ]
    search = "optimal" if len(factors) <= _MOST_OPERANDS_SEARCHED_FULLY else "greedy"
    no_memory_limit = 2**62
    path, _ = np.einsum_path(
        f"{','.join(terms)}->{output}", *stand_ins, optimize=(search, no_memory_limit)
    )
    steps: Sequence[Sequence[int]] = path[1:]
    return steps
