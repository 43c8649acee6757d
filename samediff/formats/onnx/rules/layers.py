"""Softmax and normalisation."""

from collections.abc import Callable
from functools import partial

import numpy as np

from samediff import ops
from samediff.formats.importing.idioms import choice, in_dtype, per_channel
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.shaping import flatten
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import FLOAT16, FLOAT32, promote, widened
from samediff.graph.shapes import normalize_axis
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable
from samediff.ops import base, cnn, nn
from samediff.ops.primitives.arithmetic import where


def _hardmax(x: SDVariable, axis: int) -> SDVariable:
    return base.one_hot(x.argmax(axis), x.sizes[axis], axis, dtype=x.dtype)


def _softmax(x: SDVariable, axis: int) -> SDVariable:
    """In float16 the standard's own steps, whose roundings are as large as its tests allow."""
    if x.dtype != FLOAT16:
        return nn.softmax(x, axis)
    weights = ops.math.exp(x - base.stop_gradient(x.max(axis, keepdims=True, initial=-np.inf)))
    total = weights.astype(FLOAT32).sum(axis, keepdims=True)
    rounded = total.astype(FLOAT16)
    return in_dtype(weights / where(np.isinf(rounded), total, rounded), x)


def _over_axis(
    op: Callable[[SDVariable, int], SDVariable],
    x: SDVariable,
    *,
    node: Node,
    axis: int | None = None,
) -> SDVariable:
    """Before opset 13 these ops work on all the axes from `axis` on."""
    axis = normalize_axis((-1 if node.opset >= 13 else 1) if axis is None else axis, x.ndim)
    if node.opset >= 13 or axis == x.ndim - 1:
        return op(x, axis)
    return op(flatten(x, axis=axis), 1).reshape(x.sizes)


RULES("Softmax", op=nn.softmax)(partial(_over_axis, _softmax))
RULES("LogSoftmax", op=nn.log_softmax)(partial(_over_axis, nn.log_softmax))
RULES("Hardmax")(partial(_over_axis, _hardmax))


@RULES("LayerNormalization", op=nn.layer_norm)
def layer_norm(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable | None = None,
    *,
    node: Node,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[SDVariable]:
    axes, stash = range(normalize_axis(axis, x.ndim), x.ndim), dtype_of(stash_type)
    wide = in_dtype(x, promote(x.dtype, stash))
    y = in_dtype(nn.layer_norm(wide, axis=axes, epsilon=epsilon), x) * scale
    y = y if bias is None else y + bias
    if node.output_count == 1:
        return [y]
    mean, variance = ops.math.moments(wide, axes, keepdims=True)
    return [y, in_dtype(mean, stash), in_dtype(ops.math.rsqrt(variance + epsilon), stash)]


@RULES("BatchNormalization", op=nn.batch_norm)
def batch_norm(
    x: SDVariable,
    scale: SDVariable,
    bias: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[SDVariable]:
    choice(spatial, {1: None}, "spatial")
    running = []
    if training_mode:
        current = ops.math.moments(in_dtype(x, widened(x.dtype)), (0, *range(2, x.ndim)))
        running = [
            in_dtype(momentum * old + (1 - momentum) * new, old)
            for old, new in zip((mean, variance), current)
        ]
        mean, variance = current
    y = nn.batch_norm(x, mean, variance, scale, bias, epsilon, axis=min(1, x.ndim - 1))
    return [in_dtype(y, x), *running]


@RULES("InstanceNormalization")
def instance_norm(
    x: SDVariable, scale: SDVariable, bias: SDVariable, *, epsilon: float = 1e-5
) -> SDVariable:
    y = nn.layer_norm(x, axis=range(2, x.ndim), epsilon=epsilon)
    return y * per_channel(scale, x) + per_channel(bias, x)


@RULES("LpNormalization")
def lp_normalization(x: SDVariable, *, axis: int = -1, p: int = 2) -> SDVariable:
    norm = choice(p, {1: base.norm1, 2: base.norm2}, "p")(x, axis, keepdims=True)
    return x / where(norm == 0, 1, norm)


@RULES("LRN", op=cnn.local_response_normalization)
def local_response_normalization(
    x: SDVariable, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> SDVariable:
    """The window may have an even size, which our op's cannot."""
    squares = np.square(in_dtype(x, widened(x.dtype))).reshape(*x.sizes[:2], product(x.sizes[2:]))
    padding = [((size - 1) // 2, size // 2)]
    means = cnn.avg_pooling(squares, size, 1, padding, count_include_pad=True)
    return in_dtype(x * (bias + alpha * means.reshape(x.sizes)) ** -beta, x)
