"""Reductions over sliding windows: (batch, *space, channels) gives (batch, *positions, channels).

`stride` is the kernel's size unless it is given, and `padding` is as for convolutions. With
`ceil_mode` a last window may hang over the end, provided that it does not start in the padding.
"""

import math
from typing import Any

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT64, DataType, is_inexact, widened
from samediff.graph.function import Gradients
from samediff.graph.shapes import require_equal, require_rank
from samediff.graph.sizes import ceil_divide, min_size, positive, product
from samediff.graph.variable import SDVariable
from samediff.ops.cnn.sliding import Layout, Padding, PerAxis, Sliding, per_axis
from samediff.ops.primitives.arithmetic import chain_over, where
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import filled, reshaped
from samediff.ops.primitives.reduction import identity_of

__all__ = [
    "avg_pooling", "avg_pooling2d", "avg_pooling3d", "dilation2d", "local_response_normalization",
    "max_pool_with_argmax", "max_pooling", "max_pooling2d", "max_pooling3d",
]  # fmt: skip


def _pool_path(
    x: SDVariable,
    kernel: PerAxis,
    stride: PerAxis | None,
    dilation: PerAxis,
    padding: Padding,
    ceil_mode: bool,
) -> Sliding:
    space = x.sizes[1:-1]
    window = per_axis(kernel, len(space), "kernel")
    sliding = Sliding.over(space, window, window if stride is None else stride, dilation, padding)
    if not ceil_mode:
        return sliding
    counts = [
        min_size(ceil_divide(before + n + after - span, s) + 1, ceil_divide(before + n, s))
        for n, (before, after), span, s in zip(
            space, sliding.margins, sliding.spans, sliding.strides
        )
    ]
    pieces = zip(space, sliding.margins, sliding.covered(counts))
    return sliding._replace(margins=tuple((m[0], reach - n - m[0]) for n, m, reach in pieces))


def _kernel_axes(sliding: Sliding) -> range:
    return range(-len(sliding.kernel), 0)


def _lowest(dtype: DataType) -> Any:
    return identity_of("maximum", widened(dtype))


def _window_maxima(windows: SDVariable, x: SDVariable, sliding: Sliding) -> SDVariable:
    """Of the windows of `x`. Where all is -inf the padding ties too, so its share is given back."""
    y, axes = windows.max(_kernel_axes(sliding)), _kernel_axes(sliding)
    if not is_inexact(y.dtype) or all(positive(n) == 0 for pair in sliding.margins for n in pair):
        return y
    inside = sliding.windows(filled(1, (1, *x.sizes[1:-1], 1), y.dtype)).mean(axes)
    return _with_gradient_over(y, where(y == -math.inf, inside, 1))


@composite
def _with_gradient_over(y: SDVariable, divisor: SDVariable) -> SDVariable:
    return y


@_with_gradient_over.gradient
def _(g: SDVariable, _: SDVariable, y: SDVariable, divisor: SDVariable) -> Gradients:
    return [chain_over(g, divisor), None]


@composite
def max_pooling(
    x: SDVariable,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
    ceil_mode: bool = False,
) -> SDVariable:
    """The largest element of each window, over any number of axes. Ties share the gradient."""
    layout = Layout.named(data_format, x.ndim - 2)
    x = layout.inward(x)
    sliding = _pool_path(x, kernel, stride, dilation, padding, ceil_mode)
    return layout.outward(_window_maxima(sliding.windows(x, _lowest(x.dtype)), x, sliding))


@composite
def avg_pooling(
    x: Floating,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> SDVariable:
    """The mean of each window, over any number of axes.

    Padding counts as zeros with `count_include_pad`, and otherwise not at all.
    """
    layout = Layout.named(data_format, x.ndim - 2)
    x = layout.inward(x)
    space = x.sizes[1:-1]
    padded = _pool_path(x, kernel, stride, dilation, padding, ceil_mode=False)
    sliding = _pool_path(x, kernel, stride, dilation, padding, ceil_mode)
    counted = padded.margins if count_include_pad else ((0, 0),) * layout.rank
    ones = [before + n + after for n, (before, after) in zip(space, counted)]
    uncounted = tuple((a - c, b - d) for (a, b), (c, d) in zip(sliding.margins, counted))
    windows, axes = sliding.windows(x), _kernel_axes(sliding)
    if all(positive(width) == 0 for pair in uncounted for width in pair):
        return layout.outward(windows.mean(axes))
    counts = sliding._replace(margins=uncounted).windows(filled(1, (1, *ones, 1), x.real.dtype))
    return layout.outward(windows.sum(axes) / counts.sum(axes))


@composite
def max_pooling2d(
    x: SDVariable,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """`max_pooling` of (batch, height, width, channels).

    >>> max_pooling2d(SameDiff().placeholder("x", "float32", ("batch", 28, 28, 8))).shape
    ('batch', 14, 14, 8)
    """
    require_rank(x.sizes, 4, "x")
    return max_pooling(x, kernel, stride, padding, dilation, data_format)


@composite
def max_pooling3d(
    x: SDVariable,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "NDHWC",
) -> SDVariable:
    """`max_pooling` of (batch, depth, height, width, channels)."""
    require_rank(x.sizes, 5, "x")
    return max_pooling(x, kernel, stride, padding, dilation, data_format)


@composite
def avg_pooling2d(
    x: Floating,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """`avg_pooling` of (batch, height, width, channels). Padding does not count."""
    require_rank(x.sizes, 4, "x")
    return avg_pooling(x, kernel, stride, padding, dilation, data_format)


@composite
def avg_pooling3d(
    x: Floating,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "NDHWC",
) -> SDVariable:
    """`avg_pooling` of (batch, depth, height, width, channels). Padding does not count."""
    require_rank(x.sizes, 5, "x")
    return avg_pooling(x, kernel, stride, padding, dilation, data_format)


@composite
def max_pool_with_argmax(
    x: SDVariable,
    kernel: PerAxis = 2,
    stride: PerAxis | None = None,
    *,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
    ceil_mode: bool = False,
) -> tuple[SDVariable, SDVariable]:
    """`max_pooling`, and the int64 place of each first maximum in its flattened example."""
    layout = Layout.named(data_format, x.ndim - 2)
    places = layout.inward(reshaped(iota(product(x.sizes[1:])), (1, *x.sizes[1:])))
    x, nowhere = layout.inward(x), identity_of("minimum", INT64)
    sliding = _pool_path(x, kernel, stride, dilation, padding, ceil_mode)
    windows, axes = sliding.windows(x, _lowest(x.dtype)), _kernel_axes(sliding)
    attains = (windows == windows.max(axes, keepdims=True)) | (windows != windows)
    first = where(attains, sliding.windows(places, nowhere), nowhere).min(axes)
    return layout.outward(_window_maxima(windows, x, sliding)), layout.outward(first)


@composite
def dilation2d(
    x: Floating,
    weights: Floating,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """Grey-scale dilation: the maximum of each window plus `weights` (kh, kw, channels)."""
    layout = Layout.named(data_format, 2)
    x = layout.inward(x)
    require_rank(weights.sizes, 3, "the weights")
    require_equal(x.sizes[-1], weights.sizes[-1], "x has {0} channels but the weights have {1}")
    sliding = Sliding.over(x.sizes[1:-1], weights.sizes[:2], stride, dilation, padding)
    raised = sliding.windows(x, _lowest(x.dtype)) + weights.transpose(2, 0, 1)
    return layout.outward(_window_maxima(raised, x, sliding))


@composite
def local_response_normalization(
    x: Floating,
    depth: int = 5,
    *,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    axis: int = -1,
) -> SDVariable:
    """x / (bias + alpha * s) ** beta, where s sums the squares within `depth` places on `axis`."""
    squares = (x * x).swapaxes(0, axis)
    sliding = Sliding.over(squares.sizes[:1], (2 * depth + 1,), 1, 1, depth)
    energy = sliding.windows(squares[None])[0].sum(-1).swapaxes(0, axis)
    # If the squares overflow, NaN shows it and 0 would not.
    return x * (bias + alpha * where(energy < math.inf, energy, math.nan)) ** -beta
