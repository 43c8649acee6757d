"""Convolution and pooling, with channels first and any number of axes."""

import math
from collections.abc import Sequence
from typing import Any

from samediff.errors import FileFormatError, UnsupportedError
from samediff.formats.importing.idioms import choice, per_channel
from samediff.formats.importing.known import sizes
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.shapes import require_equal
from samediff.graph.sizes import Dim, positive, product
from samediff.graph.variable import SDVariable
from samediff.ops import base, cnn
from samediff.ops.primitives.arithmetic import where

Ints = Sequence[int]
_LAYOUT = "channels_first"
_PADDINGS = {"NOTSET": None, "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def margins(pads: Ints, rank: int) -> list[tuple[int, int]]:
    """ONNX lists the widths before each axis, then those after."""
    require_equal(len(pads) or 2 * rank, 2 * rank, "pads has {0} widths, not {1}")
    return list(zip(pads, pads[rank:])) or [(0, 0)] * rank


def _padding(auto_pad: str, pads: Ints, x: SDVariable) -> Any:
    if auto_pad != "NOTSET" and any(pads):
        raise FileFormatError("pads and auto_pad exclude each other")
    return choice(auto_pad, _PADDINGS, "auto_pad") or margins(pads, x.ndim - 2)


def _kernel_first(weights: SDVariable, kernel_shape: Ints) -> SDVariable:
    for have, declared in zip(weights.sizes[2:], kernel_shape):
        require_equal(have, declared, "the weights have an axis of {0} but kernel_shape says {1}")
    return weights.transpose(*range(2, weights.ndim), 1, 0)


@RULES("Conv", op=cnn.conv)
def conv(
    x: SDVariable,
    weights: SDVariable,
    bias: SDVariable | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> SDVariable:
    weights, padding = _kernel_first(weights, kernel_shape), _padding(auto_pad, pads, x)
    return cnn.conv(x, weights, bias, strides or 1, padding, dilations or 1, group, _LAYOUT)


@RULES("ConvTranspose", op=cnn.deconv)
def conv_transpose(
    x: SDVariable,
    weights: SDVariable,
    bias: SDVariable | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> SDVariable:
    rank, space = x.ndim - 2, x.sizes[2:]
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    padding, extras = _padding(auto_pad, pads, x), list[Dim](output_padding or (0,) * rank)
    if output_shape or auto_pad.startswith("SAME"):
        wanted: Sequence[Dim] = output_shape[-rank:] or [
            n * stride for n, stride in zip(space, strides)
        ]
        padding = []
        for i, (n, k) in enumerate(zip(space, weights.sizes[2:])):
            surplus = (n - 1) * strides[i] + (k - 1) * dilations[i] + 1 + extras[i] - wanted[i]
            before = (positive(surplus) + (auto_pad != "SAME_UPPER")) // 2
            padding.append((before, positive(surplus) - before))
            extras[i] += positive(-surplus)
    weights = _kernel_first(weights, kernel_shape)
    return cnn.deconv(x, weights, bias, strides, padding, dilations, group, _LAYOUT, extras)


def _pooling(
    x: SDVariable,
    *,
    kernel_shape: Ints,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> dict[str, Any]:
    """The attributes that all pooling ops have, as the keywords of ours."""
    ones = (1,) * len(kernel_shape)
    return {
        "kernel": kernel_shape,
        "stride": strides or ones,
        "padding": _padding(auto_pad, pads, x),
        "dilation": dilations or ones,
        "data_format": _LAYOUT,
        "ceil_mode": bool(ceil_mode) and auto_pad == "NOTSET",
    }


@RULES("MaxPool", op=cnn.max_pooling, passes_to=_pooling)
def max_pool(x: SDVariable, *, node: Node, storage_order: int = 0, **window: Any) -> Any:
    settings = _pooling(x, **window)
    if node.output_count == 1:
        return cnn.max_pooling(x, **settings)
    y, places = cnn.max_pool_with_argmax(x, **settings)
    each = product(x.sizes[1:])
    if storage_order:  # The axes of space are counted in Fortran order.
        counted = base.range(each).reshape(x.sizes[1], *x.sizes[:1:-1])
        places = counted.transpose(0, *range(x.ndim - 2, 0, -1)).take(places)
    return y, places + per_channel(base.range(x.sizes[0]), x, 0) * each


@RULES("AveragePool", op=cnn.avg_pooling, passes_to=_pooling)
def average_pool(x: SDVariable, *, count_include_pad: int = 0, **window: Any) -> SDVariable:
    """Is what `ceil_mode` adds padding? Not in PyTorch, to which the standard refers.

    PyTorch has no dilated form, and there ONNX's reference and onnxruntime disagree.
    """
    settings = _pooling(x, **window)
    y = cnn.avg_pooling(x, count_include_pad=bool(count_include_pad), **settings)
    is_open = count_include_pad and settings["ceil_mode"] and max(settings["dilation"]) > 1
    if is_open and y.sizes != average_pool(x, **window | {"ceil_mode": 0}).sizes:
        raise UnsupportedError(
            "the standard does not say whether count_include_pad counts the part of a dilated"
            " window that ceil_mode lets hang over"
        )
    return y


@RULES("LpPool", passes_to=_pooling)
def lp_pool(x: SDVariable, *, p: int = 2, **window: Any) -> SDVariable:
    settings = _pooling(x, **window)
    if settings["ceil_mode"]:  # The last windows must find zeros where they overhang.
        counts = cnn.max_pooling(x, **settings).sizes[2:]
        axes = zip(
            x.sizes[2:], counts, *(settings[key] for key in ("kernel", "stride", "dilation"))
        )
        lacking = [(count - 1) * s + (k - 1) * d + 1 - n for n, count, k, s, d in axes]
        padding = [(a, positive(n - a)) for n, (a, _) in zip(lacking, settings["padding"])]
        settings |= {"padding": padding, "ceil_mode": False}
    means = cnn.avg_pooling(abs(x) ** p, count_include_pad=True, **settings)
    return (means * math.prod(settings["kernel"])) ** (1 / p)


RULES("GlobalAveragePool")(lambda x: x.mean(range(2, x.ndim), keepdims=True))
RULES("GlobalMaxPool")(lambda x: x.max(range(2, x.ndim), keepdims=True))


@RULES("GlobalLpPool")
def global_lp_pool(x: SDVariable, *, p: int = 2) -> SDVariable:
    return (abs(x) ** p).sum(range(2, x.ndim), keepdims=True) ** (1 / p)


@RULES("MaxUnpool")
def max_unpool(
    x: SDVariable,
    places: SDVariable,
    output_shape: SDVariable | None = None,
    *,
    kernel_shape: Ints,
    pads: Ints = (),
    strides: Ints = (),
) -> SDVariable:
    rank = x.ndim - 2
    axes = zip(x.sizes[2:], kernel_shape, strides or (1,) * rank, margins(pads, rank))
    shape = (*x.sizes[:2], *((n - 1) * stride + k - sum(pair) for n, k, stride, pair in axes))
    shape = shape if output_shape is None else sizes(output_shape)
    return base.scatter_update(base.zeros(product(shape), x.dtype), places, x).reshape(shape)


@RULES("Col2Im", op=cnn.col2im)
def col2im(
    columns: SDVariable,
    image_shape: SDVariable,
    block_shape: SDVariable,
    *,
    dilations: Ints = (),
    pads: Ints = (),
    strides: Ints = (),
) -> SDVariable:
    """Our op takes two axes and a declared block, and ONNX's any."""
    space, block = sizes(image_shape), sizes(block_shape)
    rank, (batch, rows, _) = len(space), columns.sizes
    strides, dilations = strides or (1,) * rank, dilations or (1,) * rank
    # The place in the flattened image of each (element of a block, block), or the spare last one.
    places, inside = base.zeros((1, 1), INT64), base.ones((1, 1), BOOL)
    for n, k, stride, dilation, pair in zip(space, block, strides, dilations, margins(pads, rank)):
        count = (n + sum(pair) - (k - 1) * dilation - 1) // stride + 1
        along = (dilation * base.range(k)[:, None] + stride * base.range(count) - pair[0])[:, None]
        shape = (places.sizes[0] * along.sizes[0], places.sizes[1] * along.sizes[2])
        places = (places[:, None, :, None] * n + along).reshape(shape)
        inside = (inside[:, None, :, None] & (along >= 0) & (along < n)).reshape(shape)
    channels, pixels = rows // product(block), product(space)
    updates = columns.reshape(batch * channels, *places.sizes).transpose(1, 2, 0)
    empty = base.zeros((pixels + 1, batch * channels), columns.dtype)
    image = base.scatter_add(empty, where(inside, places, -1), updates)
    return base.slice(image, (0, 0), (pixels, -1)).T.reshape(batch, channels, *space)
