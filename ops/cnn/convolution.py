"""Convolutions, which as in all neural network libraries do not flip their weights.

`stride` and `dilation` are one number or one for each axis of space. `padding` is "valid" (none),
"same" or "causal" (both give ceil(size / stride) positions), a width, or for each axis a width or
a (before, after) pair. Shapes are given channels last; the weights do not follow `data_format`.
"""

from samediff.errors import one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_at_least, require_equal, require_rank
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, SizeLike
from samediff.ops.cnn.correlation import correlate, spread
from samediff.ops.cnn.sliding import Layout, Padding, PerAxis, Sliding, explicit_margins
from samediff.ops.primitives.movement import broadcast, permuted, reshaped
from samediff.ops.sizes import as_size

__all__ = [
    "conv", "conv1d", "conv2d", "conv3d", "deconv", "deconv2d", "deconv3d", "depth_wise_conv2d",
    "separable_conv2d",
]  # fmt: skip


@composite
def conv(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    groups: SizeLike = 1,
    data_format: str = "channels_last",
) -> SDVariable:
    """Convolution over any number of axes.

    `x` (batch, *space, in), `weights` (*kernel, in / groups, out) and `bias` (out,) give
    (batch, *positions, out).
    """
    layout, count = Layout.named(data_format, x.ndim - 2), as_size(groups)
    x, weights = layout.inward(x), _grouped_weights(weights, layout, count)
    inputs = weights.sizes[layout.rank]
    require_equal(x.sizes[-1], count * inputs, "x has {0} channels but the weights take {1}")
    sliding = Sliding.over(x.sizes[1:-1], weights.sizes[: layout.rank], stride, dilation, padding)
    return _finished(correlate(_grouped(x, count, inputs), weights, sliding), bias, layout)


@composite
def deconv(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    groups: SizeLike = 1,
    data_format: str = "channels_last",
    output_padding: Padding = 0,
) -> SDVariable:
    """Transposed convolution: the adjoint of `conv` with the same weights and settings.

    `x` (batch, *space, in), `weights` (*kernel, out / groups, in) and `bias` (out,) give
    (batch, *larger, out). With "same" padding an axis of n grows to n * stride, and otherwise to
    (n - 1) * stride + (kernel - 1) * dilation + 1 less the padding. `output_padding` adds to that.
    """
    layout, count = Layout.named(data_format, x.ndim - 2), as_size(groups)
    x, weights = layout.inward(x), _grouped_weights(weights, layout, count)
    inputs, counts, kernel = weights.sizes[-1], x.sizes[1:-1], weights.sizes[: layout.rank]
    require_equal(x.sizes[-1], count * inputs, "x has {0} channels but the weights take {1}")
    for size in counts:
        require_at_least(size, 1, "x has a spatial axis of size {0}")
    sliding = Sliding.over(counts, kernel, stride, dilation, padding)
    if isinstance(padding, str) and padding.lower() != "valid":
        space = tuple(n * s for n, s in zip(counts, sliding.strides))
        sliding = Sliding.over(space, kernel, stride, dilation, padding)
    else:
        space = tuple(n - a - b for n, (a, b) in zip(sliding.covered(counts), sliding.margins))
    extras = explicit_margins(output_padding, layout.rank)
    space = tuple(n + extra for n, (_, extra) in zip(space, extras))
    for size in space:
        require_at_least(size, 1, "the padding leaves an axis of size {0}")
    return _finished(spread(_grouped(x, count, inputs), weights, sliding, space), bias, layout)


def _grouped_weights(weights: SDVariable, layout: Layout, groups: Dim) -> SDVariable:
    require_rank(weights.sizes, layout.rank + 2, "the weights")
    require_at_least(groups, 1, "groups must be at least 1, not {0}")
    channels = weights.sizes[-1]
    require_equal(channels % groups, 0, f"{channels} channels do not split into {groups} groups")
    return _grouped(weights, groups, channels // groups)


def _grouped(x: SDVariable, groups: Dim, each: Dim) -> SDVariable:
    return reshaped(x, (*x.sizes[:-1], each) if groups == 1 else (*x.sizes[:-1], groups, each))


def _finished(y: SDVariable, bias: SDVariable | None, layout: Layout) -> SDVariable:
    """`y` with its groups joined and its bias added, in the caller's layout."""
    if y.ndim > layout.rank + 2:
        y = reshaped(y, (*y.sizes[:-2], y.sizes[-2] * y.sizes[-1]))
    return layout.outward(y if bias is None else y + broadcast(bias, y.sizes[-1:]))


def _ranked(x: SDVariable, rank: int) -> SDVariable:
    require_rank(x.sizes, rank + 2, "x")
    return x


@composite
def conv1d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NWC",
) -> SDVariable:
    """`conv` of `x` (batch, width, in) with `weights` (kernel, in / groups, out)."""
    return conv(_ranked(x, 1), weights, bias, stride, padding, dilation, groups, data_format)


@composite
def conv2d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NHWC",
    weights_format: str = "YXIO",
) -> SDVariable:
    """`conv` of `x` (batch, height, width, in) with `weights` (kh, kw, in / groups, out).

    `weights_format` may also be "OIYX" or "OYXI".

    >>> x = SameDiff().placeholder("x", "float32", ("batch", 28, 28, 1))
    >>> conv2d(x, np.ones((3, 3, 1, 8), "float32"), stride=2).shape
    ('batch', 14, 14, 8)
    """
    one_of(weights_format, ("YXIO", "OIYX", "OYXI"), "weights_format")
    require_rank(weights.sizes, 4, "the weights")
    weights = permuted(weights, [weights_format.index(letter) for letter in "YXIO"])
    return conv(_ranked(x, 2), weights, bias, stride, padding, dilation, groups, data_format)


@composite
def conv3d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    groups: int = 1,
    data_format: str = "NDHWC",
) -> SDVariable:
    """`conv` of `x` (batch, depth, height, width, in) with `weights` (kd, kh, kw, in, out)."""
    return conv(_ranked(x, 3), weights, bias, stride, padding, dilation, groups, data_format)


@composite
def deconv2d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """`deconv` of `x` (batch, height, width, in) with `weights` (kh, kw, out, in)."""
    return deconv(_ranked(x, 2), weights, bias, stride, padding, dilation, 1, data_format)


@composite
def deconv3d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    data_format: str = "NDHWC",
) -> SDVariable:
    """`deconv` of `x` (batch, depth, height, width, in) with `weights` (kd, kh, kw, out, in)."""
    return deconv(_ranked(x, 3), weights, bias, stride, padding, dilation, 1, data_format)


@composite
def depth_wise_conv2d(
    x: Floating,
    weights: Floating,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """Each channel of `x` (batch, height, width, in) convolved alone.

    `weights` are (kh, kw, in, multiplier), and the result has in * multiplier channels.
    """
    require_rank(weights.sizes, 4, "the weights")
    *kernel, channels, multiplier = weights.sizes
    weights = reshaped(weights, (*kernel, 1, channels * multiplier))
    return conv(_ranked(x, 2), weights, bias, stride, padding, dilation, channels, data_format)


@composite
def separable_conv2d(
    x: Floating,
    depth_weights: Floating,
    point_weights: Floating | None = None,
    bias: Floating | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "same",
    dilation: PerAxis = 1,
    data_format: str = "NHWC",
) -> SDVariable:
    """`depth_wise_conv2d`, then `point_weights` (1, 1, in * multiplier, out) mix the channels."""
    y = depth_wise_conv2d(
        x,
        depth_weights,
        bias if point_weights is None else None,
        stride=stride,
        padding=padding,
        dilation=dilation,
        data_format=data_format,
    )
    return y if point_weights is None else conv2d(y, point_weights, bias, data_format=data_format)
