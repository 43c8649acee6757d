"""Activations. Each result has the shape of `x` unless it says otherwise."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.base.shaping import concat
from samediff.ops.dispatch import implements
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.math.reductions import weight_beside_peak
from samediff.ops.primitives.arithmetic import (
    chain,
    chain_over,
    chain_product,
    maximum,
    sign,
    stop_gradient,
    where,
)
from samediff.ops.primitives.elementary import erfc, exp, expm1, log1p, tanh
from samediff.ops.primitives.elementwise import require_real
from samediff.ops.primitives.movement import broadcast, reshaped

__all__ = [
    "crelu", "elu", "exact_gelu", "gelu", "hard_sigmoid", "hard_tanh", "leaky_relu", "log_sigmoid",
    "log_softmax", "precise_gelu", "prelu", "relu", "relu6", "selu", "sigmoid", "softmax",
    "softplus", "softsign", "swish", "tanh",
]  # fmt: skip


@composite
def relu(x: SDVariable, cutoff: float = 0) -> SDVariable:
    """max(x, cutoff), with a slope of 0 at the kink."""
    return where(x <= cutoff, cutoff, x)


@composite
def relu6(x: SDVariable, cutoff: float = 0) -> SDVariable:
    """`relu`, capped at 6."""
    return clip_by_value(x, cutoff, 6)


@composite
def crelu(x: SDVariable, axis: int = -1) -> SDVariable:
    """relu(x) and relu(-x), joined along `axis`, which doubles in size."""
    return relu(concat([x, -x], axis))


@composite
def leaky_relu(x: Floating, alpha: float = 0.01) -> SDVariable:
    """x where it is positive, and alpha * x elsewhere."""
    return where(x > 0, x, alpha * x) if alpha else relu(x)


@composite
def prelu(x: Floating, alpha: Floating, shared_axes: Axes = ()) -> SDVariable:
    """`leaky_relu` with a slope for each element of an example, to which `alpha` broadcasts.

    If `shared_axes` of `x` are given, `alpha` holds one slope for each place on the other axes.
    """
    if shared := normalize_axes(shared_axes, x.ndim):
        alpha = reshaped(alpha, [1 if i in shared else x.sizes[i] for i in range(1, x.ndim)])
    return where(x <= 0, chain_product(broadcast(alpha, x.sizes), x), x)


@composite
def elu(x: Floating, alpha: float = 1.0) -> SDVariable:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return where(x > 0, x, alpha * expm1(x))


@composite
def selu(x: Floating) -> SDVariable:
    """The multiple of `elu` that keeps a mean of 0 and a variance of 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@composite
def hard_sigmoid(x: Floating) -> SDVariable:
    """0.2 * x + 0.5, held between 0 and 1."""
    return clip_by_value(0.2 * x + 0.5, 0, 1)


@composite
def hard_tanh(x: SDVariable) -> SDVariable:
    """x, held between -1 and 1."""
    return clip_by_value(x, 0 if x.dtype.kind == "u" else -1, 1)


@implements("expit")
@composite
def sigmoid(x: Floating) -> SDVariable:
    """1 / (1 + exp(-x))"""
    require_real(x.dtype)
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) / (1 + decay)


@sigmoid.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, sigmoid_slope(x))


@composite
def sigmoid_slope(x: Floating) -> SDVariable:
    """y * (1 - y), in a form that keeps the upper tail."""
    require_real(x.dtype)
    decay = exp(-abs(x))
    return decay / (1 + decay) ** 2


@sigmoid_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -y * tanh(0.5 * x))


@composite
def softplus(x: Floating) -> SDVariable:
    """log(1 + exp(x))"""
    require_real(x.dtype)
    return maximum(x, 0) + log1p(exp(-abs(x)))


@softplus.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, sigmoid(x))


@implements("log_expit")
@composite
def log_sigmoid(x: Floating) -> SDVariable:
    """log(sigmoid(x)), accurate in both tails."""
    return -softplus(-x)


@composite
def softsign(x: Floating) -> SDVariable:
    """x / (1 + |x|)"""
    require_real(x.dtype)
    return where(abs(x) == math.inf, sign(x), x / (1 + abs(x)))


@softsign.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, softsign_derivative(x))


@composite
def softsign_derivative(x: Floating) -> SDVariable:
    """1 / (1 + |x|) ** 2"""
    return (1 / (1 + abs(x))) ** 2


def _gated(x: SDVariable, gate: SDVariable) -> SDVariable:
    """x * gate. Far out the gate is exactly 0 or 1, and its slope of 0 must not meet infinity."""
    return where(abs(x) > 1000, relu(x), x * gate)


@composite
def swish(x: Floating) -> SDVariable:
    """x * sigmoid(x), also called SiLU."""
    return _gated(x, sigmoid(x))


@composite
def exact_gelu(x: Floating) -> SDVariable:
    """x times the standard normal distribution function of x."""
    return _gated(x, 0.5 * erfc(-math.sqrt(0.5) * x))


@composite
def gelu(x: Floating) -> SDVariable:
    """x * sigmoid(1.702 * x), which is within 0.021 of `exact_gelu`."""
    return _gated(x, sigmoid(1.702 * x))


@composite
def precise_gelu(x: Floating) -> SDVariable:
    """The tanh approximation of `exact_gelu`, which is within 0.0005 of it."""
    # 1 + tanh(z) would cancel in the lower tail, and equals 2 * sigmoid(2 * z).
    return _gated(x, sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x)))


def _below_peak(x: SDVariable, axis: Axes) -> SDVariable:
    """x less its maximum, so that exp cannot overflow. Infinite maxima count as equal."""
    peak = stop_gradient(x).max(axis, keepdims=True, initial=-math.inf)
    return where(x == math.inf, 0, x - peak)


@composite
def softmax(x: Floating, axis: Axes = -1) -> SDVariable:
    """exp(x), scaled to sum to 1 along `axis`."""
    weights = exp(_below_peak(x, axis))
    return weights * (1 / weights.sum(axis, keepdims=True))


def through_softmax(g: SDVariable, y: SDVariable, axis: Axes) -> SDVariable:
    return chain(g - chain(g, y).sum(axis, keepdims=True), y)


@softmax.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes) -> SDVariable:
    return through_softmax(g, y, axis)


@composite
def log_softmax(x: Floating, axis: Axes = -1) -> SDVariable:
    """Log of the softmax along `axis`.

    >>> log_softmax(SameDiff().constant([0.0, 1000.0])).eval().tolist()
    [-1000.0, 0.0]
    """
    z = _below_peak(x, axis)
    return z - log1p(weight_beside_peak(z, axis))


@log_softmax.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes) -> SDVariable:
    # This is g - sum(g) * softmax(x). A probability near 1 is taken as 1 less the others, since
    # g would cancel its leading digits.
    z = _below_peak(x, axis)
    total, excess = g.sum(axis, keepdims=True), weight_beside_peak(z, axis)
    share, dominates = chain_over(total, 1 + excess), excess < 0.5
    whole, rest = where(dominates, total, share), where(dominates, chain(share, excess), 0)
    return g - chain(whole, exp(z)) + chain(rest, exp(z))
