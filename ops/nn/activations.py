"""Activations. Each result has the shape of `x`."""

from __future__ import annotations

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.reductions import finite_peak
from samediff.ops.primitives.arithmetic import chain, maximum, where
from samediff.ops.primitives.elementary import exp, expm1, log, log1p, tanh

__all__ = [
    "elu",
    "leaky_relu",
    "log_sigmoid",
    "log_softmax",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "swish",
    "tanh",
]


@composite
def relu(x: SDVariable, cutoff: float = 0) -> SDVariable:
    """max(x, cutoff), with a slope of 0 at the kink."""
    return where(x <= cutoff, cutoff, x)


@composite
def leaky_relu(x: Floating, alpha: float = 0.01) -> SDVariable:
    """x where it is positive, and alpha * x elsewhere."""
    return where(x > 0, x, alpha * x)


@composite
def elu(x: Floating, alpha: float = 1.0) -> SDVariable:
    """x where it is positive, and alpha * (exp(x) - 1) elsewhere."""
    return where(x > 0, x, alpha * expm1(x))


@implements("expit")
@composite
def sigmoid(x: Floating) -> SDVariable:
    """1 / (1 + exp(-x))"""
    decay = exp(-abs(x))
    return where(x < 0, decay, 1) / (1 + decay)


@sigmoid.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, _sigmoid_slope(x))


@composite(op_name="sigmoid_slope")
def _sigmoid_slope(x: Floating) -> SDVariable:
    """y * (1 - y), in a form that keeps the upper tail."""
    decay = exp(-abs(x))
    return decay / (1 + decay) ** 2


@_sigmoid_slope.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    return chain(g, -y * tanh(0.5 * x))


@composite
def softplus(x: Floating) -> SDVariable:
    """log(1 + exp(x))"""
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
def swish(x: Floating) -> SDVariable:
    """x * sigmoid(x), also called SiLU."""
    return chain(sigmoid(x), x)


@composite
def softmax(x: Floating, axis: Axes = -1) -> SDVariable:
    """exp(x), scaled to sum to 1 along `axis`."""
    weights = exp(x - finite_peak(x, axis))
    return weights * (1 / weights.sum(axis, keepdims=True))


@softmax.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable, axis: Axes) -> SDVariable:
    return chain(g - chain(g, y).sum(axis, keepdims=True), y)


@composite
def log_softmax(x: Floating, axis: Axes = -1) -> SDVariable:
    """Log of the softmax along `axis`.

    >>> log_softmax(SameDiff().constant([0.0, 1000.0])).eval().tolist()
    [-1000.0, 0.0]
    """
    z = x - finite_peak(x, axis)
    return z - log(exp(z).sum(axis, keepdims=True))
