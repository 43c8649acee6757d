"""Colours, resizing and boxes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError, one_of
from samediff.formats.importing.idioms import keys_weight
from samediff.formats.importing.known import known_array, number, numbers, size, sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import FLOAT32, INT32, INT64
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable, as_variable, constant
from samediff.ops import base, image, math, nn
from samediff.ops.control_flow import while_loop

RULES.direct(
    {
        "AdjustContrastv2": image.adjust_contrast,
        "AdjustHue": image.adjust_hue,
        "AdjustSaturation": image.adjust_saturation,
        "RGBToHSV": image.rgb_to_hsv,
    }
)


@RULES("HSVToRGB", op=image.hsv_to_rgb)
def _hsv_to_rgb(x: SDVariable) -> SDVariable:
    """A hue does not wrap around."""
    return image.hsv_to_rgb(base.concat([x[..., :1].clip(0, 1), x[..., 1:]], -1))


@RULES("AdjustContrast")
def _adjust_contrast(
    x: SDVariable, factor: SDVariable, low: SDVariable, high: SDVariable
) -> SDVariable:
    return base.clip_by_value(image.adjust_contrast(x.astype(FLOAT32), factor), low, high)


# Resizing. Where rounding decides which pixel is read, places are found as TensorFlow finds them.

# TensorFlow looks the weights of bicubic resizing up in a table with this many steps to a pixel.
_CUBIC_STEPS = 1024


def _places(old: Dim, new: Dim, align_corners: bool, half_pixel_centers: bool) -> SDVariable:
    """Where each new pixel lies, in old pixels from the edge or from the first centre."""
    have, want = (as_variable(n).astype(FLOAT32) for n in (old, new))
    scale = base.where((want > 1) & align_corners, (have - 1) / (want - 1), have / want)
    return (base.range(new, dtype=FLOAT32) + 0.5 * half_pixel_centers) * scale


def _clamped(places: SDVariable, length: Dim) -> SDVariable:
    return base.clip_by_value(places.astype(INT64), 0, length - 1)


@RULES("ResizeNearestNeighbor")
def _resize_nearest(
    x: SDVariable,
    shape: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    for axis, new in enumerate(sizes(shape), 1):
        places = _places(x.sizes[axis], new, align_corners, half_pixel_centers)
        nearest = math.round(places) if align_corners else places
        x = base.gather(x, _clamped(nearest, x.sizes[axis]), axis)
    return x


@RULES("ResizeBicubic", op=image.resize_bicubic)
def _resize_bicubic(
    x: SDVariable,
    shape: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    x, a = x.astype(FLOAT32), -0.5 if half_pixel_centers else -0.75
    taps = constant([-1, 0, 1, 2], FLOAT32)
    for axis, new in enumerate(sizes(shape), 1):
        places = _places(x.sizes[axis], new, align_corners, half_pixel_centers)[:, None]
        places = places - 0.5 * half_pixel_centers
        below = math.floor(places)
        shares = np.rint((places - below) * _CUBIC_STEPS) / _CUBIC_STEPS
        weights, pixels = keys_weight(taps - shares, a), _clamped(below + taps, x.sizes[axis])
        if half_pixel_centers:
            weights = base.where(pixels == below + taps, weights, 0)
            weights = weights / weights.sum(1, keepdims=True)
        weights = base.expand_dims(weights, tuple(range(2, 5 - axis)))
        x = (base.gather(x, pixels, axis) * weights).sum(axis + 1)
    return x


@RULES("ResizeBilinear", op=image.resize_bilinear)
def _resize_bilinear(
    x: SDVariable,
    shape: SDVariable,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    height, width = sizes(shape)
    return image.resize_bilinear(
        x.astype(FLOAT32), height, width, align_corners, half_pixel_centers
    )


@RULES("ResizeArea")
def _resize_area(x: SDVariable, shape: SDVariable, *, align_corners: bool = False) -> SDVariable:
    target, scales = sizes(shape), None
    if align_corners:
        pairs = [(int(new), int(old)) for new, old in zip(target, x.sizes[1:])]
        scales = [(new - 1) / (old - 1) if min(new, old) > 1 else new / old for new, old in pairs]
    x = x.astype(FLOAT32)
    return image.resize(x, target, method="area", exclude_outside=False, scales=scales)


_KERNELS = {
    "triangle": "bilinear", "keyscubic": "bicubic", "mitchellcubic": "mitchell",
    "gaussian": "gaussian", "lanczos3": "lanczos3", "lanczos5": "lanczos5",
}  # fmt: skip


@RULES("ScaleAndTranslate", op=image.resize)
def _scale(
    x: SDVariable,
    shape: SDVariable,
    scales: SDVariable,
    shifts: SDVariable,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> SDVariable:
    if any(numbers(shifts)):
        raise UnsupportedError("a translation other than 0 is not supported")
    method, x = _KERNELS[one_of(kernel_type, _KERNELS, "kernel_type")], x.astype(FLOAT32)
    fills = abs(base.shape(x)[1:3] * scales - shape) < 1e-5 * shape
    x = base.assert_that(x, fills, "only scales that make the image fill the size are supported")
    return image.resize(x, sizes(shape), method=method, antialias=antialias)


@RULES("CropAndResize", op=image.crop_and_resize)
def _crop_and_resize(
    images: SDVariable,
    boxes: SDVariable,
    which: SDVariable,
    shape: SDVariable,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> SDVariable:
    return image.crop_and_resize(
        images.astype(FLOAT32), boxes, which, sizes(shape), extrapolation_value, method=method
    )


# Boxes.

_BOX_COLOURS = [
    (1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1),
]  # fmt: skip


@RULES("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def _draw_boxes(x: SDVariable, boxes: SDVariable, colours: SDVariable | None = None) -> SDVariable:
    def along(axis: int) -> tuple[SDVariable, SDVariable]:
        """For each example, box and pixel: whether the box covers it, and whether it ends there."""
        length = x.sizes[axis + 1]
        first, last = ((boxes[..., i, None] * (length - 1)).astype(INT64) for i in (axis, axis + 2))
        pixels = base.range(length, dtype=INT64)
        masks = (pixels >= first) & (pixels <= last), (pixels == first) | (pixels == last)
        return base.expand_dims(masks[0], 3 - axis), base.expand_dims(masks[1], 3 - axis)

    if colours is None or colours.size == 0:
        colours = constant([[1]] if x.sizes[3] == 1 else _BOX_COLOURS, FLOAT32)
    (in_rows, at_row), (in_columns, at_column) = along(0), along(1)
    turns = base.range(boxes.sizes[1], dtype=INT64)[:, None, None]
    last = base.where(in_rows & in_columns & (at_row | at_column), turns, -1).max(1, initial=-1)
    drawn = colours[last % colours.sizes[0], : x.sizes[3]].astype(x.dtype)
    return base.where(last[..., None] >= 0, drawn, x)


@RULES(
    "NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", op=image.non_max_suppression
)
def _suppression(
    boxes: SDVariable,
    scores: SDVariable,
    most: SDVariable,
    overlap: SDVariable | None = None,
    least: SDVariable | None = None,
    *,
    iou_threshold: float = 0.5,
) -> SDVariable:
    limits = [iou_threshold if overlap is None else overlap, -np.inf if least is None else least]
    if any(isinstance(x, SDVariable) and known_array(x) is None for x in limits):
        overlap_with = _overlap_with(boxes)
        return _chosen(scores, most, limits[1], lambda i: overlap_with(i) > limits[0])[0]
    thresholds = [number(x) if isinstance(x, SDVariable) else x for x in limits]
    return image.non_max_suppression(boxes, scores, size(most), *thresholds).astype(INT32)


@RULES("NonMaxSuppressionV4")
def _suppression_v4(*inputs: SDVariable, pad_to_max_output_size: bool = False) -> list[SDVariable]:
    return _counted([_suppression(*inputs)], inputs[2], pad_to_max_output_size)


@RULES("NonMaxSuppressionV5")
def _soft_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    most: SDVariable,
    overlap: SDVariable,
    least: SDVariable,
    sigma: SDVariable,
    *,
    pad_to_max_output_size: bool = False,
) -> list[SDVariable]:
    overlap_with = _overlap_with(boxes)
    chosen = _chosen(
        scores,
        most,
        least,
        lambda i: (sigma <= 0) & (overlap_with(i) > overlap),
        lambda i: base.where(sigma > 0, math.exp(-0.5 / sigma * overlap_with(i) ** 2), 1),
    )
    return _counted(chosen, most, pad_to_max_output_size)


@RULES("NonMaxSuppressionWithOverlaps")
def _suppression_by_table(
    overlaps: SDVariable, scores: SDVariable, most: SDVariable, limit: SDVariable, least: SDVariable
) -> SDVariable:
    return _chosen(scores, most, least, lambda i: base.gather(overlaps, i, 1) > limit)[0]


def _overlap_with(boxes: SDVariable) -> Callable[[SDVariable], SDVariable]:
    """A function from one box to its intersection over union with each."""
    corners = boxes[:, :2], boxes[:, 2:]
    low, high = base.scalar_min(*corners), base.scalar_max(*corners)
    areas = (high - low).prod(1)

    def overlap(i: SDVariable) -> SDVariable:
        shared = nn.relu(base.scalar_min(high, high[i]) - base.scalar_max(low, low[i])).prod(1)
        return base.where(shared > 0, shared / (areas + areas[i] - shared), 0)

    return overlap


def _chosen(
    scores: SDVariable,
    most: SDVariable,
    least: Any,
    excluded_by: Callable[[SDVariable], SDVariable],
    discount_by: Callable[[SDVariable], Any] = lambda _: 1,
) -> list[SDVariable]:
    """The indices and scores of the best boxes, each of which excludes or discounts others."""

    def choose(*state: SDVariable) -> list[SDVariable]:
        count, chosen, their_scores, left = state
        best = base.argmax(left)
        gone = excluded_by(best) | (every == best) | (left <= least)
        return [
            count + 1,
            chosen.at[count].set(best.astype(INT32)),
            their_scores.at[count].set(left[best]),
            base.where(gone, -np.inf, left * discount_by(best)),
        ]

    if scores.size == 0:
        return [base.zeros(0, INT32), scores]
    every = base.range(scores.sizes[0], dtype=INT64)
    count, chosen, their_scores, _ = while_loop(
        [constant(0, INT32), base.zeros_like(scores, INT32), base.zeros_like(scores), scores],
        lambda count, _, __, left: (count < most) & (left > least).any(),
        choose,
    )
    return [base.slice(y, [0], [count]) for y in (chosen, their_scores)]


def _counted(chosen: list[SDVariable], most: SDVariable, padded: bool) -> list[SDVariable]:
    count = base.size(chosen[0]).astype(INT32)
    if padded:
        chosen = [base.pad(y, [(0, size(most) - y.size)]) for y in chosen]
    return [*chosen, count]
