"""Resizing, sampling at computed places, and boxes."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product as combinations
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import ArgumentError, FileFormatError, UnsupportedError
from samediff.formats.importing.idioms import choice, in_dtype, keys_weight, per_channel, scalar
from samediff.formats.importing.known import known_array, size, sizes
from samediff.formats.onnx.rules.convolution import Ints, margins
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import FLOAT64, INT64, is_integer, widened
from samediff.graph.shapes import normalize_axes, require_equal
from samediff.graph.sizes import Dim, product
from samediff.graph.variable import SDVariable, as_variable, constant
from samediff.ops import base
from samediff.ops.control_flow import scan
from samediff.ops.primitives.arithmetic import where

_METHODS = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic"}
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
)
_POLICIES = {"stretch": None, "not_larger": np.min, "not_smaller": np.max}


@RULES("Resize", "Upsample", op=ops.image.resize)
def resize(
    x: SDVariable,
    *given: SDVariable | None,
    node: Node,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> SDVariable:

    if node.opset < 11:
        given, coordinate_transformation_mode, nearest_mode = (None, *given), "asymmetric", "floor"
    choice(coordinate_transformation_mode, dict.fromkeys(_COORDINATES), "the coordinates")
    region, scales, shape = (
        None if v is None or v.size == 0 else v for v in (*given, None, None, None)[:3]
    )
    axes = normalize_axes(axes, x.ndim)
    old = [x.sizes[axis] for axis in axes]
    new, factors = _targets(old, scales, shape, keep_aspect_ratio_policy)
    if coordinate_transformation_mode == "tf_crop_and_resize":
        if mode != "linear" or antialias or region is None or shape is None:
            raise UnsupportedError("a crop must be linear, have a roi and sizes, and no antialias")
        return _in_own_dtype(_cropped(x, axes, new, region, extrapolation_value), x)
    if coordinate_transformation_mode == "align_corners" and not antialias:
        factors = None  # The corners match whatever the scales were before rounding.
    changed = [
        i
        for i in range(len(axes))
        if new[i] != old[i] or (factors and (isinstance(factors[i], SDVariable) or factors[i] != 1))
    ]
    y = ops.image.resize(
        x,
        [new[i] for i in changed],
        [axes[i] for i in changed],
        choice(mode, _METHODS, "mode"),
        coordinates=coordinate_transformation_mode,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        rounding=nearest_mode,
        cubic_coefficient=cubic_coeff_a,
        scales=factors and [factors[i] for i in changed],
    )
    return _in_own_dtype(y, x)


def _in_own_dtype(y: SDVariable, x: SDVariable) -> SDVariable:
    return in_dtype(np.rint(y) if is_integer(x.dtype) and y.dtype != x.dtype else y, x)


def _cropped(
    x: SDVariable, axes: Ints, lengths: Sequence[Dim], region: SDVariable, outside: float
) -> SDVariable:
    """`region` lists where each axis starts, then where each ends, as shares of its length."""
    inside = constant(True)
    for axis, length, start, end in zip(axes, lengths, *region.reshape(2, -1)):
        steps, last = as_variable(length - 1), as_variable(x.sizes[axis] - 1)
        shares = where(steps > 0, base.range(length, dtype=FLOAT64) / steps, 0.5)
        places = (start + shares * (end - start)) * last
        inside = inside & per_channel((places >= 0) & (places <= last), x, axis)
        below, above = (
            per_channel(weight, x, axis) * base.gather(x, p.clip(0, last).astype(INT64), axis)
            for p, weight in _taps(places, "linear")
        )
        x = below + above
    return where(inside, x, outside)


def _targets(
    old: Sequence[Dim], scales: SDVariable | None, shape: SDVariable | None, policy: str
) -> tuple[Sequence[Dim], list[Any] | None]:
    """The new lengths, and the scales unless they are the ratios of the lengths."""
    if (scales is None) == (shape is None):
        raise FileFormatError("it needs either scales or sizes")
    given: Any = shape if scales is None else scales
    require_equal(given.size, len(old), "there are {0} scales or sizes for {1} axes")
    pick = choice(policy, _POLICIES, "keep_aspect_ratio_policy")
    if scales is None and pick is None:
        return sizes(given), None
    if scales is not None and (known := known_array(scales)) is not None:
        if not (np.isfinite(known) & (known > 0)).all():
            raise ArgumentError(f"scales must be positive, not {known}")
        ratios = [float(scale).as_integer_ratio() for scale in known]
        return [n * a // b for n, (a, b) in zip(old, ratios)], known.tolist()
    lengths = as_variable(list(old)).astype(FLOAT64)
    if scales is None and pick is not None:
        scale = pick(given / lengths)
        return sizes(np.floor(lengths * scale + 0.5)), [scale] * len(old)
    return sizes(np.floor(lengths * given)), list(given)


def _taps(place: SDVariable, mode: str) -> list[tuple[Any, Any]]:
    """The pixels along one axis that a sample at `place` blends, with their weights."""
    if mode == "nearest":
        return [(np.rint(place), 1)]
    below = np.floor(place)
    if mode == "linear":
        return [(below, 1 - (place - below)), (below + 1, place - below)]
    return [(below + i, keys_weight(place - below - i, -0.75)) for i in range(-1, 3)]


def _sampled(
    x: SDVariable,
    examples: SDVariable,
    places: Sequence[SDVariable],
    mode: str = "linear",
    outside: Callable[[SDVariable, Dim], SDVariable] | None = None,
    combine: Any = np.add,
) -> Any:
    """`x` (batch, channels, *space) at `places` in pixels, with the channels last.

    Pixels beyond the border are 0, unless `outside` moves them into the image.
    """
    pixels, space, terms = base.moveaxis(x, 1, -1), x.sizes[2:], []
    for corner in combinations(*(_taps(place, mode) for place in places)):
        spots = [p if outside is None else outside(p, n) for (p, _), n in zip(corner, space)]
        indices = [p.astype(INT64).clip(0, as_variable(n - 1)) for p, n in zip(spots, space)]
        inside = reduce(ops.math.and_, [i == p for i, p in zip(indices, spots)])
        weight = as_variable(math.prod(w for _, w in corner)).astype(widened(x.dtype))
        terms.append(where(inside[..., None], weight[..., None] * pixels[examples, *indices], 0))
    return in_dtype(reduce(combine, terms), x)


@RULES("GridSample")
def grid_sample(
    x: SDVariable,
    grid: SDVariable,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> SDVariable:
    modes = {name: ours for ours, theirs in _METHODS.items() for name in (ours, theirs)}
    margin = 0.0 if align_corners else 0.5
    grid = in_dtype(grid, widened(grid.dtype))

    def span(n: Dim) -> SDVariable:
        return as_variable(n) - 1 + 2 * margin

    def clamped(place: SDVariable, n: Dim) -> SDVariable:
        return place.clip(0, as_variable(n - 1))

    def reflected(place: SDVariable, n: Dim) -> SDVariable:
        folded = span(n) - abs((place + margin) % np.maximum(2 * span(n), 1) - span(n))
        return clamped(folded - margin, n)

    outside = choice(
        padding_mode, {"zeros": None, "border": clamped, "reflection": reflected}, "padding_mode"
    )
    # The grid lists the coordinates from the last axis to the first.
    places = [(grid[..., -1 - i] + 1) / 2 * span(n) - margin for i, n in enumerate(x.sizes[2:])]
    if mode == "nearest" and outside is not None:
        places = list(map(outside, places, x.sizes[2:]))
    examples = per_channel(base.range(x.sizes[0]), places[0], 0)
    y = _sampled(x, examples, places, choice(mode, modes, "mode"), outside)
    return base.moveaxis(y, -1, 1)


@RULES("AffineGrid")
def affine_grid(theta: SDVariable, size: SDVariable, *, align_corners: int = 0) -> SDVariable:
    space, grid = sizes(size)[2:], theta[..., -1]
    for i, n in enumerate(space):
        steps, count = base.range(n, dtype=widened(theta.dtype)), as_variable(n)
        place = 2 * steps / np.maximum(count - 1, 1) if align_corners else (2 * steps + 1) / count
        column = theta[:, *[None] * (i + 1), :, len(space) - 1 - i]
        grid = grid[..., None, :] + (place[:, None] - 1) * column
    return in_dtype(grid, theta)


@RULES("DeformConv")
def deformable_conv(
    x: SDVariable,
    weights: SDVariable,
    offsets: SDVariable,
    bias: SDVariable | None = None,
    mask: SDVariable | None = None,
    *,
    dilations: Ints = (),
    group: int = 1,
    kernel_shape: Ints = (),
    offset_group: int = 1,
    pads: Ints = (),
    strides: Ints = (),
) -> SDVariable:
    rank, (batch, channels, *space) = x.ndim - 2, x.sizes
    kernel, out = tuple(map(int, kernel_shape or weights.sizes[2:])), offsets.sizes[2:]
    taps, images = math.prod(kernel), batch * offset_group
    offsets = offsets.reshape(images, taps, rank, *out)
    places = []
    for i, (before, _) in enumerate(margins(pads, rank)):
        within = constant(
            np.indices(kernel)[i].ravel() * (dilations[i] if dilations else 1) - before
        )
        starts = base.range(out[i]) * (strides[i] if strides else 1)
        moved = offsets[:, :, i]
        regular = per_channel(within, moved) + per_channel(starts, moved, 2 + i)
        places.append(moved + regular.astype(widened(x.dtype)))
    x = x.reshape(images, channels // offset_group, *space)
    samples = base.moveaxis(
        _sampled(x, per_channel(base.range(images), places[0], 0), places), -1, 1
    )
    samples = samples if mask is None else samples * mask.reshape(images, 1, taps, *out)
    filters, depth = weights.sizes[0], channels // group * taps
    y = weights.reshape(group, filters // group, depth) @ samples.reshape(
        batch, group, depth, product(out)
    )
    y = y.reshape(batch, filters, *out)
    return y if bias is None else y + per_channel(bias, y)


@RULES("RoiAlign")
def roi_align(
    x: SDVariable,
    regions: SDVariable,
    examples: SDVariable,
    *,
    node: Node,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> SDVariable:
    """Samples are (region, row, its sample, column, its sample). Unneeded ones get no weight."""
    coordinates = (
        coordinate_transformation_mode or ("output_half_pixel", "half_pixel")[node.opset >= 16]
    )
    shift = choice(
        coordinates, {"half_pixel": 0.5, "output_half_pixel": 0.0}, "coordinate_transformation_mode"
    )
    corners = (regions * spatial_scale - shift)[:, :, None, None]
    places, used, inside = [], [], []
    for i, bins, length in ((1, output_height, x.sizes[2]), (0, output_width, x.sizes[3])):
        extent = corners[:, i + 2] - corners[:, i]
        width = (extent if shift else np.maximum(extent, 1)) / bins
        counts = sampling_ratio or np.maximum(np.ceil(width), 0)
        steps = base.range(sampling_ratio or size(np.max(counts, initial=1)), dtype=regions.dtype)
        place = corners[:, i] + width * (
            base.range(bins, dtype=regions.dtype)[:, None] + (steps + 0.5) / counts
        )
        spread = (..., None, None) if i else (slice(None), None, None)
        used.append(base.broadcast_to(steps < counts, place.sizes)[spread])
        inside.append(((place >= -1) & (place <= length))[spread])
        places.append(where(steps < counts, place, 0).clip(0, as_variable(length - 1))[spread])
    combine = choice(mode, {"avg": np.add, "max": np.maximum}, "mode")
    samples = _sampled(x, per_channel(examples, places[0], 0), places, combine=combine)
    samples, taken = (
        where((inside[0] & inside[1])[..., None], samples, 0),
        (used[0] & used[1])[..., None],
    )
    if mode == "avg":
        y = samples.sum((2, 4), where=taken) / np.maximum(taken.sum((2, 4)), 1).astype(x.dtype)
    else:
        y = where(taken.any((2, 4)), samples.max((2, 4), where=taken, initial=-math.inf), 0)
    return base.moveaxis(y, -1, 1)


@RULES("NonMaxSuppression", op=ops.image.non_max_suppression)
def non_max_suppression(
    boxes: SDVariable,
    scores: SDVariable,
    most: SDVariable | None = None,
    iou_threshold: SDVariable | None = None,
    score_threshold: SDVariable | None = None,
    *,
    center_point_box: int = 0,
) -> SDVariable:
    batch, classes, count = scores.sizes
    if center_point_box:
        centres, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = base.concat([centres - halves, centres + halves], -1)
    limit = 0 if most is None else size(most.clip(0, as_variable(count)))
    overlap = 0.0 if iou_threshold is None else scalar(iou_threshold)
    least = -math.inf if score_threshold is None else scalar(score_threshold)

    def choose(_: None, row: SDVariable) -> tuple[None, SDVariable]:
        example, kind = row // classes, row % classes
        chosen = ops.image.non_max_suppression(
            boxes[example], scores[example, kind], limit, overlap, least
        )
        return None, base.fill(limit, -1, INT64).at[base.range(chosen.size)].set(chosen)

    chosen = scan(choose, None, base.range(batch * classes))[1]
    rows, turns = base.nonzero(chosen >= 0)
    return base.stack([rows // classes, rows % classes, chosen[rows, turns]], 1)
