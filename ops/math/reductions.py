"""Mathematical reductions. `axis=None` means all axes."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base import reductions
from samediff.ops.base.moments import mean, size_along
from samediff.ops.base.norms import clip_by_norm, norm1, norm2, normmax, squared_norm
from samediff.ops.base.reductions import prod, reduction, sum, without_axes
from samediff.ops.primitives.arithmetic import chain, chain_over, stop_gradient, where
from samediff.ops.primitives.elementary import exp, log1p
from samediff.ops.primitives.movement import reshaped
from samediff.ops.sizes import size_value

__all__ = [
    "amax", "amean", "amin", "asum", "clip_by_avg_norm", "clip_by_norm", "log_sum_exp", "mean",
    "norm1", "norm2", "norm_max", "prod", "reduce_amax", "reduce_amean", "reduce_amin",
    "reduce_max", "reduce_min", "squared_norm", "sum",
]  # fmt: skip


def _below_peak(x: SDVariable, axis: Axes) -> tuple[SDVariable, SDVariable, SDVariable]:
    """The maximum, exp(x - maximum), and the sum of those less 1. Equal infinities tie."""
    peak = stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    below = where((x == peak) & (abs(peak) == math.inf), 0, x - peak)
    return peak, exp(below), weight_beside_peak(below, axis)


def weight_beside_peak(below: SDVariable, axis: Axes) -> SDVariable:
    """sum(exp(below)) - 1, for values whose maximum is 0, without rounding small terms away."""
    ones = (below == 0).astype(below.dtype)
    return (exp(below) - ones).sum(axis, keepdims=True) + (ones.sum(axis, keepdims=True) - 1)


@reduction
def log_sum_exp(x: Floating, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """log(sum(exp(x))) along `axis`, without overflow.

    >>> log_sum_exp(SameDiff().constant([1000.0, -math.inf])).eval().item()
    1000.0
    """
    peak, _, excess = _below_peak(x, axis)
    return without_axes(peak + log1p(excess), axis, keepdims)


@log_sum_exp.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes, keepdims: bool) -> SDVariable:
    _, weights, excess = _below_peak(x, axis)
    return chain(chain_over(reshaped(g, excess.sizes), 1 + excess), weights)


@reduction
def amin(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The smallest |x| along `axis`."""
    return abs(x).min(axis, keepdims=keepdims)


@reduction
def amean(x: Floating, axis: Axes = None, keepdims: bool = False) -> SDVariable:
    """The mean of |x| along `axis`."""
    return abs(x).mean(axis, keepdims=keepdims)


amax = reduce_amax = norm_max = normmax
asum, reduce_amean, reduce_amin = norm1, amean, amin
reduce_max, reduce_min = reductions.max, reductions.min


@composite
def clip_by_avg_norm(x: Floating, clip_value: Floating, axis: Axes = None) -> SDVariable:
    """`x`, scaled down where a vector's length over its number of elements passes `clip_value`."""
    return clip_by_norm(x, clip_value * size_value(size_along(x, axis)), axis)
