"""The slopes of activations as ops of their own. Each agrees with the activation's gradient."""

from samediff.graph.composite import Floating, composite
from samediff.graph.variable import Axes, SDVariable
from samediff.ops.nn.activations import sigmoid_slope, softmax, softsign_derivative, through_softmax
from samediff.ops.primitives.arithmetic import chain, where

__all__ = [
    "hard_tanh_derivative", "leaky_relu_derivative", "sigmoid_derivative", "softmax_derivative",
    "softsign_derivative",
]  # fmt: skip


@composite
def hard_tanh_derivative(x: Floating) -> SDVariable:
    """1 where |x| < 1, and 0 elsewhere."""
    return (abs(x) < 1).astype(x.dtype)


@composite
def leaky_relu_derivative(x: Floating, alpha: float = 0.01) -> SDVariable:
    """1 where x is positive, and alpha elsewhere."""
    return where(x > 0, 1, alpha).astype(x.dtype)


@composite
def sigmoid_derivative(x: Floating, wrt: Floating) -> SDVariable:
    """The gradient of `x`, given `wrt`, that of sigmoid(x)."""
    return chain(wrt, sigmoid_slope(x))


@composite
def softmax_derivative(x: Floating, wrt: Floating, axis: Axes = -1) -> SDVariable:
    """The gradient of `x`, given `wrt`, that of softmax(x) along `axis`."""
    return through_softmax(wrt, softmax(x, axis), axis)
