"""Distances between the vectors along `axis` of two arrays, which are broadcast together.

`axis=None` means all axes, and the results are floats.
"""

from samediff.graph.composite import Floating
from samediff.graph.dtypes import promote
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.length import unit_vectors
from samediff.ops.base.norms import norm1, norm2
from samediff.ops.base.reductions import reduction
from samediff.ops.math.statistics import fraction_of
from samediff.ops.primitives.arithmetic import maximum
from samediff.ops.primitives.movement import broadcast

__all__ = [
    "cosine_distance", "cosine_similarity", "euclidean_distance", "hamming_distance",
    "jaccard_distance", "manhattan_distance",
]  # fmt: skip


@reduction
def euclidean_distance(
    x: Floating, y: Floating, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """The length of x - y along `axis`. Where it is 0, so is its gradient."""
    return norm2(x - y, axis, keepdims)


@reduction
def manhattan_distance(
    x: Floating, y: Floating, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """The sum of |x - y| along `axis`."""
    return norm1(x - y, axis, keepdims)


@reduction
def hamming_distance(
    x: SDVariable, y: SDVariable, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """The fraction of the elements along `axis` in which x and y differ."""
    return fraction_of(x != y, promote(x.type.promotes_as, y.type.promotes_as), axis, keepdims)


@reduction
def jaccard_distance(
    x: Floating, y: Floating, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """1 - sum(min(x, y)) / sum(max(x, y)) along `axis`."""
    # The two sums differ by that of |x - y|, which does not cancel for close vectors.
    return norm1(x - y, axis, keepdims) / maximum(x, y).sum(axis, keepdims=keepdims)


@reduction
def cosine_similarity(
    x: Floating, y: Floating, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """The cosine of the angle between the vectors along `axis`; NaN if one of them is zero."""
    shape = broadcast_shapes(x.sizes, y.sizes)
    u, v = (unit_vectors(z, axis) for z in (broadcast(x, shape), broadcast(y, shape)))
    return (u.conj() * v).real.sum(axis, keepdims=keepdims)


@reduction
def cosine_distance(
    x: Floating, y: Floating, axis: Axes = None, *, keepdims: bool = False
) -> SDVariable:
    """1 - `cosine_similarity` along `axis`."""
    return 1 - cosine_similarity(x, y, axis, keepdims=keepdims)
