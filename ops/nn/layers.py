"""Dense and normalising layers."""

from __future__ import annotations

from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.movement import broadcast, reshaped

__all__ = ["layer_norm", "linear"]


@composite
def linear(x: SDVariable, weights: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    """x @ weights + bias: (..., in), (in, out) and (out,) give (..., out)."""
    return x @ weights if bias is None else x @ weights + bias


def along_axes(parameter: SDVariable, x: SDVariable, axis: Axes) -> SDVariable:
    """A parameter with one element for each place on `axis`, shaped to broadcast against `x`."""
    axes = sorted(normalize_axes(axis, x.ndim))
    if parameter.ndim > len(axes):
        return broadcast(parameter, x.sizes)
    spread = broadcast(parameter, [x.sizes[i] for i in axes])
    return reshaped(spread, [n if i in axes else 1 for i, n in enumerate(x.sizes)])


@composite
def layer_norm(
    x: Floating,
    gain: Floating | None = None,
    bias: Floating | None = None,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> SDVariable:
    """`x` with mean 0 and variance 1 along `axis`, times `gain`, plus `bias`.

    `gain` and `bias` have the sizes of those axes. The result has the shape of `x`.
    """
    centred = x - x.mean(axis, keepdims=True)
    y = centred * (1 / sqrt((centred * centred).mean(axis, keepdims=True) + epsilon))
    y = y if gain is None else y * along_axes(gain, x, axis)
    return y if bias is None else y + along_axes(bias, x, axis)
