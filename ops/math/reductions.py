"""Mathematical reductions. `axis=None` means all axes."""

from __future__ import annotations

import math

from samediff.graph.composite import Floating
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.reductions import mean, prod, reduction, sum, without_axes
from samediff.ops.primitives.arithmetic import stop_gradient, where
from samediff.ops.primitives.elementary import exp, log

__all__ = ["log_sum_exp", "mean", "prod", "sum"]


def finite_peak(x: SDVariable, axis: Axes) -> SDVariable:
    """A shift that keeps exp(x - shift) from overflowing. It cancels, so it needs no gradient."""
    peak = stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    return where(abs(peak) < math.inf, peak, 0)


@reduction
def log_sum_exp(x: Floating, axis: Axes = None, *, keepdims: bool = False) -> SDVariable:
    """log(sum(exp(x))) along `axis`, without overflow.

    >>> log_sum_exp(SameDiff().constant([1000.0, -math.inf])).eval().item()
    1000.0
    """
    peak = finite_peak(x, axis)
    return without_axes(peak + log(exp(x - peak).sum(axis, keepdims=True)), axis, keepdims)
