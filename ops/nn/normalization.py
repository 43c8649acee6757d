"""Normalising layers. Each result has the shape of `x`."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import finfo
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.moments import root_mean_square, size_along
from samediff.ops.nn.layers import along_axes, if_training
from samediff.ops.primitives.arithmetic import chain, chain_product, maximum, stop_gradient, where
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.movement import broadcast
from samediff.ops.primitives.squares import squared_magnitude
from samediff.ops.sizes import size_value

__all__ = ["batch_norm", "layer_norm", "rms_norm", "running_batch_norm"]


@composite
def rms_norm(
    x: Floating, gain: Floating | None = None, axis: Axes = -1, epsilon: float = 1e-5
) -> SDVariable:
    """`x` over its root mean square along `axis`, times `gain`, which has those axes' sizes."""
    y = _normalized(x, axis, epsilon)
    return y if gain is None else y * along_axes(gain, x, axis)


@composite
def _normalized(x: Floating, axis: Axes, epsilon: float) -> SDVariable:
    return x * _inverse_size(x, axis, epsilon)


@_normalized.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes, epsilon: float) -> SDVariable:
    along = chain(g, y).real.mean(axis, keepdims=True)
    return chain(g - chain_product(along, y), _inverse_size(x, axis, epsilon))


@composite
def _inverse_size(x: Floating, axis: Axes, epsilon: float) -> SDVariable:
    """1 / sqrt(mean(|x|**2) + epsilon), but NaN and not 0 if even the scaled squares overflow."""
    if not epsilon:
        size = root_mean_square(x, axis, 0, keepdims=True, where=None)
        return where(size == 0, 0, 1 / size)
    # Squares that are lost beside epsilon may as well underflow, which makes room for large ones.
    limits = finfo(x.dtype)
    unit = 2.0 ** min((limits.minexp + limits.nmant - math.frexp(epsilon)[1]) // 2, 0)
    total = squared_magnitude(unit * x).mean(axis, keepdims=True) + epsilon * unit * unit
    return where(total < math.inf, unit / sqrt(total), math.nan)


@_inverse_size.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes, epsilon: float) -> SDVariable:
    # In this order no factor is the cube of y, which leaves the range long before the result does.
    return chain_product(chain(chain(g, y), y) / -size_value(size_along(x, axis)), x * y)


@composite
def layer_norm(
    x: Floating,
    gain: Floating | None = None,
    bias: Floating | None = None,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> SDVariable:
    """`x` with mean 0 and variance 1 along `axis`, times `gain`, plus `bias`.

    `gain` and `bias` have the sizes of those axes.
    """
    if not epsilon:  # Then even the rounding in the mean of equal numbers would be scaled up to 1.
        x = x - stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    y = rms_norm(x - x.mean(axis, keepdims=True), gain, axis, epsilon)
    return y if bias is None else y + along_axes(bias, x, axis)


@composite
def batch_norm(
    x: Floating,
    mean: Floating,
    variance: Floating,
    gamma: Floating | None = None,
    beta: Floating | None = None,
    epsilon: float = 1e-5,
    axis: Axes = -1,
) -> SDVariable:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, for channels along `axis`."""
    # Without an epsilon, what does not vary is scaled to 0 and not to NaN.
    scale = 1 / sqrt(variance + epsilon) if epsilon else where(variance == 0, 0, 1 / sqrt(variance))
    scale = scale if gamma is None else scale * gamma
    y = (x - along_axes(mean, x, axis)) * along_axes(scale, x, axis)
    return y if beta is None else y + along_axes(beta, x, axis)


@composite
def running_batch_norm(
    x: Floating,
    mean: Floating,
    variance: Floating,
    gamma: Floating | None = None,
    beta: Floating | None = None,
    epsilon: float = 1e-5,
    axis: Axes = -1,
    decay: float = 0.9,
) -> tuple[SDVariable, SDVariable, SDVariable]:
    """`batch_norm` that keeps its statistics: the result, the next `mean` and the next `variance`.

    In training it normalises with the batch's own statistics, and the running ones move towards
    them by 1 - decay (towards the unbiased variance). Otherwise it uses the running ones, which
    stay as they are. Pass the new ones as `updates`:

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float64", ("batch", 1))
    >>> mean, variance = sd.var("mean", [0.0]), sd.var("variance", [1.0])
    >>> y, *statistics = running_batch_norm(x, mean, variance, epsilon=0, decay=0.5)
    >>> f = sd.function([x], y, updates=dict(zip([mean, variance], statistics)))
    >>> f([[1.0], [3.0]], training=True).tolist(), mean.get_arr(), variance.get_arr()
    ([[-1.0], [1.0]], array([1.]), array([1.5]))
    """
    others = [i for i in range(x.ndim) if i not in normalize_axes(axis, x.ndim)]
    own_mean, own_variance = x.mean(others), x.var(others)
    mean, variance = (broadcast(running, own_mean.sizes) for running in (mean, variance))
    count = size_value(size_along(x, others))

    def moved(running: SDVariable, own: SDVariable) -> SDVariable:
        blend = stop_gradient(decay * running + (1 - decay) * own)
        return if_training(where(count == 0, running, blend), running)

    # An infinite variance would scale everything to 0, and hide that it overflowed.
    in_range = where(own_variance < math.inf, own_variance, math.nan)
    used = if_training(own_mean, mean), if_training(in_range, variance)
    return (
        batch_norm(x, *used, gamma, beta, epsilon, axis),
        moved(mean, own_mean),
        moved(variance, own_variance * (count / maximum(count - 1, 1))),
    )
