"""Vector norms. `axis=None` means all axes, and integers become float64.

Every norm is 0 for an empty vector, and has a gradient of 0 where it is 0.
"""

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.length import euclidean_length, unit_vectors
from samediff.ops.base.reductions import reduction, without_axes
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.squares import squared_magnitude

__all__ = ["clip_by_norm", "norm1", "norm2", "normmax", "squared_norm"]


@reduction
def norm1(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The sum of |x| along `axis`."""
    return abs(x).sum(axis, keepdims=keepdims)


@reduction
def norm2(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The Euclidean length along `axis`, also where the squares would overflow or underflow.

    >>> norm2(SameDiff().constant([3e-200, 4e-200])).eval().item()
    5e-200
    """
    return without_axes(euclidean_length(x, axis), axis, keepdims)


@reduction
def normmax(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The largest |x| along `axis`. Tied elements share the gradient equally."""
    return abs(x).max(axis, keepdims=keepdims, initial=0)


@reduction
def squared_norm(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The sum of |x|**2 along `axis`."""
    return squared_magnitude(x).sum(axis, keepdims=keepdims)


@composite
def clip_by_norm(x: Floating, clip_value: Floating, axis: Axes = None) -> SDVariable:
    """`x`, with each vector along `axis` that is longer than `clip_value` scaled to that length."""
    length, limit = euclidean_length(x, axis), clip_value.real
    return where(length <= limit, x, unit_vectors(x, axis) * limit)
