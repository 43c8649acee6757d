"""Convolutions and pools. TensorFlow lists their strides for the batch and the channels too."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from samediff.errors import UnsupportedError, one_of
from samediff.formats.importing.idioms import in_dtype, per_channel
from samediff.formats.importing.known import numbers, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import INT64, DataType
from samediff.graph.sizes import positive, product
from samediff.graph.variable import SDVariable
from samediff.ops import base, cnn
from samediff.ops.cnn.sliding import Sliding

Rule = Callable[..., Any]


class _Window(NamedTuple):
    """How a kernel moves, in the words of our ops."""

    stride: Sequence[int]
    padding: Any
    dilation: Sequence[int] | int
    data_format: str


def _is_channels_first(data_format: str) -> bool:
    return one_of(data_format, ("NHWC", "NCHW", "NDHWC", "NCDHW"), "data_format")[1] == "C"


def _spatial[T](values: Sequence[T], data_format: str) -> Sequence[T]:
    return values[2:] if _is_channels_first(data_format) else values[1:-1]


def _only_spatial[T](values: Sequence[T], data_format: str, neutral: T) -> Sequence[T]:
    if values[0] != neutral or values[1 if _is_channels_first(data_format) else -1] != neutral:
        raise UnsupportedError(f"{list(values)} reaches over the batch or the channels")
    return _spatial(values, data_format)


def _window(
    strides: Sequence[int],
    padding: str,
    data_format: str,
    dilations: Sequence[int] = (),
    explicit: Sequence[int] = (),
) -> _Window:
    margins: Any = one_of(padding, ("SAME", "VALID", "EXPLICIT"), "padding").lower()
    if padding == "EXPLICIT":
        margins = _only_spatial(list(zip(explicit[::2], explicit[1::2])), data_format, (0, 0))
    return _Window(
        _only_spatial(strides, data_format, 1),
        margins,
        _only_spatial(dilations, data_format, 1) if dilations else 1,
        "channels_first" if _is_channels_first(data_format) else "channels_last",
    )


def _with_window(record: Rule) -> Rule:
    def rule(
        *inputs: SDVariable,
        strides: Sequence[int],
        padding: str,
        data_format: str = "NHWC",
        dilations: Sequence[int] = (),
        explicit_paddings: Sequence[int] = (),
    ) -> Any:
        return record(_window(strides, padding, data_format, dilations, explicit_paddings), *inputs)

    return rule


def _channel_axis(window: _Window) -> int:
    return 1 if window.data_format == "channels_first" else -1


def _conv(window: _Window, x: SDVariable, weights: SDVariable) -> SDVariable:
    channels = x.sizes[_channel_axis(window)] if x.type.sizes else None
    groups = channels // weights.sizes[-2] if isinstance(channels, int) else 1
    return in_dtype(cnn.conv(x, weights, groups=groups, **window._asdict()), x)


def _as_groups(weights: SDVariable) -> SDVariable:
    """Depthwise weights as those of a convolution with one group for each channel."""
    return base.reshape(weights, (*weights.sizes[:-2], 1, product(weights.sizes[-2:])))


def _depthwise(window: _Window, x: SDVariable, weights: SDVariable) -> SDVariable:
    return cnn.conv(x, _as_groups(weights), groups=weights.sizes[-2], **window._asdict())


def _deconv(window: _Window, shape: SDVariable, weights: SDVariable, y: SDVariable) -> SDVariable:
    """The gradient of a convolution's input, whose `shape` may also hold only the axes of space."""
    rank, first = weights.ndim - 2, 2 if _channel_axis(window) == 1 else 1
    space, groups = sizes(shape), 1
    if len(space) > rank:
        channels, space = space[_channel_axis(window)], space[first : first + rank]
        groups = int(channels // weights.sizes[-2]) if isinstance(channels, int) else 1
    path = Sliding.over(space, weights.sizes[:rank], window.stride, window.dilation, window.padding)
    starts = [before for before, _ in path.margins]
    reached = path.covered(y.sizes[first : first + rank])
    excess = [end - start - n for end, start, n in zip(reached, starts, space)]
    cropped = window._replace(padding=list(zip(starts, map(positive, excess))))
    missing = [positive(-n) for n in excess]
    return cnn.deconv(y, weights, groups=groups, output_padding=missing, **cropped._asdict())


RULES("Conv2D", "Conv3D", op=cnn.conv)(_with_window(_conv))
RULES("DepthwiseConv2dNative", op=cnn.depth_wise_conv2d)(_with_window(_depthwise))
RULES("Conv2DBackpropInput", "Conv3DBackpropInputV2", op=cnn.deconv)(_with_window(_deconv))
RULES("Conv3DBackpropInput")(
    _with_window(lambda window, x, weights, y: _deconv(window, base.shape(x), weights, y))
)
RULES("DepthwiseConv2dNativeBackpropInput")(
    _with_window(lambda window, shape, weights, y: _deconv(window, shape, _as_groups(weights), y))
)


def _pool(pool: Rule) -> Rule:
    def rule(
        x: SDVariable,
        *,
        ksize: Sequence[int],
        strides: Sequence[int],
        padding: str,
        data_format: str = "NHWC",
        explicit_paddings: Sequence[int] = (),
    ) -> Any:
        if product(ksize) != product(_spatial(ksize, data_format)):
            # To pool over channels, they become one more axis of space.
            return pool(x[..., None], ksize[1:], strides[1:], padding.lower())[..., 0]
        window = _window(strides, padding, data_format, (), explicit_paddings)
        return pool(x, _spatial(ksize, data_format), **window._asdict())

    return rule


RULES("AvgPool", "AvgPool3D", op=cnn.avg_pooling)(_pool(cnn.avg_pooling))
_max_pool = RULES("MaxPool", "MaxPool3D", op=cnn.max_pooling)(_pool(cnn.max_pooling))


@RULES("MaxPoolV2")
def _max_pool_v2(
    x: SDVariable, ksize: SDVariable, steps: SDVariable, *, padding: str, data_format: str = "NHWC"
) -> Any:
    kernel, strides = numbers(ksize), numbers(steps)
    return _max_pool(x, ksize=kernel, strides=strides, padding=padding, data_format=data_format)


@RULES("MaxPoolWithArgmax", op=cnn.max_pool_with_argmax)
def _max_pool_with_argmax(
    x: SDVariable,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: str,
    Targmax: DataType = INT64,
    include_batch_in_index: bool = False,
) -> list[SDVariable]:
    window = _window(strides, padding, "NHWC")
    y, places = cnn.max_pool_with_argmax(x, _only_spatial(ksize, "NHWC", 1), **window._asdict())
    if include_batch_in_index:
        places += per_channel(base.range(x.sizes[0]), x, 0) * product(x.sizes[1:])
    return [y, places.astype(Targmax)]


@RULES("Dilation2D", op=cnn.dilation2d)
def _dilation(
    x: SDVariable,
    weights: SDVariable,
    *,
    strides: Sequence[int],
    rates: Sequence[int],
    padding: str,
) -> SDVariable:
    stride, margins, dilation, _ = _window(strides, padding, "NHWC", rates)
    y = cnn.dilation2d(x, weights, stride=stride, padding=margins, dilation=dilation)
    return y.astype(x.dtype)


@RULES("ExtractImagePatches", "ExtractVolumePatches", op=cnn.extract_image_patches)
def _patches(
    x: SDVariable,
    *,
    ksizes: Sequence[int],
    strides: Sequence[int],
    padding: str,
    rates: Sequence[int] = (),
) -> SDVariable:
    stride, margins, dilation, _ = _window(strides, padding, "NHWC", rates)
    kernel = _only_spatial(ksizes, "NHWC", 1)
    if len(kernel) == 2:
        return cnn.extract_image_patches(x, kernel, stride, padding=margins, dilation=dilation)
    # Each plane's patches are cut first, and then those of a stack of planes are joined.
    batch, depth = x.sizes[:2]
    planes = x.reshape(batch * depth, *x.sizes[2:])
    flat = cnn.extract_image_patches(planes, kernel[1:], stride[1:], padding=margins)
    stacks = flat.reshape(batch, depth, product(flat.sizes[1:3]), flat.sizes[3])
    y = cnn.extract_image_patches(stacks, (kernel[0], 1), (stride[0], 1), padding=margins)
    return y.reshape(*y.sizes[:2], *flat.sizes[1:3], y.sizes[3])
