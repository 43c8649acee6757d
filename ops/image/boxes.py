"""Rectangles in images. A box is (y1, x1, y2, x2), for any two opposite corners."""

import math

from samediff.errors import one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import INT64
from samediff.graph.shapes import require_at_least, require_equal, require_rank, require_same_shape
from samediff.graph.sizes import Dim, min_size
from samediff.graph.variable import Operand, SDVariable, ShapeLike, SizeLike, constant
from samediff.ops.base.indexing import checked_indices, positions
from samediff.ops.base.sorting import argsort
from samediff.ops.control_flow import while_loop
from samediff.ops.execution_state import mixed, random_key
from samediff.ops.nn.activations import relu
from samediff.ops.primitives.arithmetic import chain_product, floor, maximum, minimum, where
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import filled, narrowed
from samediff.ops.random.sources import integers_below
from samediff.ops.sizes import as_shape, revealed_size, size_value

__all__ = ["crop_and_resize", "non_max_suppression", "random_crop"]


def _box_count(boxes: SDVariable) -> Dim:
    require_rank(boxes.sizes, 2, "boxes")
    require_equal(boxes.sizes[1], 4, "a box must have 4 coordinates, not {0}")
    return boxes.sizes[0]


def random_crop(x: Operand, shape: ShapeLike, *, name: str | None = None) -> SDVariable:
    """A block of `shape`, which has a size for every axis, from a random place in `x`."""
    return _random_crop(x, random_key(x, shape), shape, name=name)


@composite
def _random_crop(x: SDVariable, key: SDVariable, shape: ShapeLike) -> SDVariable:
    sizes = as_shape(shape)
    require_equal(len(sizes), x.ndim, "the shape has {0} sizes but x has {1} axes")
    # Axes at the end that stay whole are copied as rows.
    cut = max((i + 1 for i in range(x.ndim) if sizes[i] != x.sizes[i]), default=0)
    places = []
    for axis, (have, want) in enumerate(zip(x.sizes, sizes[:cut])):
        require_at_least(have, want, "cannot crop {1} from an axis of {0}")
        start = integers_below(mixed(key, axis), (), size_value(have - want + 1))
        places.append(start.astype(INT64) + positions(sizes[:cut], axis))
    return Gather().apply(x, *places)[0] if places else x


@composite
def crop_and_resize(
    images: Floating,
    boxes: SDVariable,
    box_indices: SDVariable,
    size: ShapeLike,
    extrapolation_value: float = 0.0,
    *,
    method: str = "bilinear",
) -> SDVariable:
    """Each of `boxes` (n, 4) sampled on a grid of `size`: (n, *size, channels).

    `box_indices` (n,) say which of `images` (batch, height, width, channels) each is in.
    Coordinates run from 0 at the first pixel to 1 at the last; beyond lies `extrapolation_value`.
    `method` is "bilinear" or "nearest".
    """
    one_of(method, ("bilinear", "nearest"), "method")
    require_rank(images.sizes, 4, "images")
    require_same_shape(box_indices.sizes, (_box_count(boxes),), "box_indices", "the rows of boxes")
    grid, boxes = as_shape(size), boxes.astype(images.dtype)
    require_equal(len(grid), 2, "size must be (height, width), but has {0} elements")
    which = checked_indices(box_indices, images.sizes[0], 0, wrap=False)[:, None, None]
    y = _samples(boxes[:, 0], boxes[:, 2], grid[0], images.sizes[1])[:, :, None]
    x = _samples(boxes[:, 1], boxes[:, 3], grid[1], images.sizes[2])[:, None, :]
    y_inside, rows = _neighbours(y, images.sizes[1], method)
    x_inside, columns = _neighbours(x, images.sizes[2], method)
    first, *others = (
        chain_product((a * b)[..., None], Gather()(images, which, i, j))
        for i, a in rows
        for j, b in columns
    )
    return where((y_inside & x_inside)[..., None], sum(others, first), extrapolation_value)


def _samples(start: SDVariable, end: SDVariable, count: Dim, length: Dim) -> SDVariable:
    """`count` even places for each box, in pixels. A single one lies in the middle."""
    steps = size_value(count - 1)
    share = where(steps == 0, 0.5, iota(count, start.dtype) / steps)
    return (start[:, None] * (1 - share) + end[:, None] * share) * size_value(length - 1)


def _neighbours(
    place: SDVariable, length: Dim, method: str
) -> tuple[SDVariable, list[tuple[SDVariable, SDVariable]]]:
    """Whether `place` is in the image, and the index and weight of each pixel that it blends."""
    require_at_least(length, 1, "the images are empty")
    last = size_value(length - 1)
    inside = (place >= 0) & (place <= last)
    place = where(inside, place, 0)
    if method == "nearest":
        return inside, [(floor(place + 0.5).astype(INT64), filled(1, place.sizes, place.dtype))]
    below, fraction = floor(place).astype(INT64), place - floor(place)
    return inside, [(below, 1 - fraction), (minimum(below + 1, last), fraction)]


@composite
def non_max_suppression(
    boxes: Floating,
    scores: SDVariable,
    max_out_size: SizeLike,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
) -> SDVariable:
    """The int64 indices of at most `max_out_size` of `boxes` (n, 4), by falling `scores` (n,).

    A box is left out unless its score exceeds `score_threshold`, and also if its intersection with
    a chosen box, as a share of their union, exceeds `iou_threshold`. The data decides the length.
    """
    n = _box_count(boxes)
    require_same_shape(scores.sizes, (n,), "scores", "the rows of boxes")
    most, order = min_size(n, *as_shape([max_out_size])), argsort(scores, descending=True)
    boxes = Gather()(boxes, order)
    low, high = minimum(boxes[:, :2], boxes[:, 2:]), maximum(boxes[:, :2], boxes[:, 2:])
    areas, ranks = (high - low).prod(1), iota(n)

    def choose(count: SDVariable, chosen: SDVariable, open_: SDVariable) -> list[SDVariable]:
        best = where(open_, ranks, size_value(n - 1)).min(initial=size_value(n - 1))
        best_low, best_high, area, index = (Gather()(a, best) for a in (low, high, areas, order))
        shared = relu(minimum(high, best_high) - maximum(low, best_low)).prod(1)
        overlaps = shared / (areas + area - shared) > iou_threshold
        chosen = Scatter(mode="set")(chosen, index, count)
        return [count + 1, chosen, open_ & ~overlaps & (ranks != best)]

    count, chosen, _ = while_loop(
        [constant(0, INT64), filled(0, (most,), INT64), Gather()(scores, order) > score_threshold],
        lambda count, chosen, open_: (count < size_value(most)) & open_.any(),
        choose,
    )
    return narrowed(chosen, 0, 0, revealed_size(count))
