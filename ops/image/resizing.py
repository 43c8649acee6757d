"""Resizing, one axis at a time: each new pixel is a weighted sum of a few old ones."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT64, INT64
from samediff.graph.shapes import normalize_axes, require_at_least, require_equal
from samediff.graph.sizes import Dim, ceil_divide, max_size, min_size
from samediff.graph.variable import Axes, SDVariable, ShapeLike, SizeLike
from samediff.ops.base.padding import pad
from samediff.ops.base.shaping import moveaxis
from samediff.ops.cnn.rearranging import extract_image_patches
from samediff.ops.image.filters import FILTERS, Filter, cubic
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.primitives.arithmetic import ceil, chain_product, floor, maximum, minimum, where
from samediff.ops.primitives.indexing import Gather, checked, iota
from samediff.ops.primitives.movement import reshaped
from samediff.ops.sizes import as_shape, revealed_size, size_value

__all__ = [
    "extract_image_patches", "image_resize", "pad", "resize", "resize_bicubic", "resize_bilinear",
]  # fmt: skip

_METHODS = ("nearest", "area", *FILTERS)
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
)
_NOT_POSITIVE = "scales must be positive numbers, but one is {0}"
_ROUNDINGS: dict[str, Callable[[SDVariable], SDVariable]] = {
    "round_prefer_ceil": lambda x: floor(x + 0.5),
    "round_prefer_floor": lambda x: ceil(x - 0.5),
    "floor": floor,
    "ceil": ceil,
}


class _Axis(NamedTuple):
    """One axis of `old` pixels that becomes `new` ones. `scale` is new / old unless it is given."""

    old: Dim
    new: Dim
    scale: float | SDVariable | None

    def in_old_pixels(self, distance: SDVariable | float) -> SDVariable:
        # The product comes first, so that a whole or half result is exact.
        old, new = (self.old, self.new) if self.scale is None else (1, self.scale)
        return (
            distance
            * size_value(old)
            / (new if isinstance(new, float | SDVariable) else size_value(new))
        )

    def centres(self, coordinates: str) -> SDVariable:
        """Where each new pixel lies among the old ones."""
        i, new = iota(self.new, FLOAT64), size_value(self.new)
        if coordinates == "asymmetric":
            return self.in_old_pixels(i)
        if coordinates == "align_corners":
            extent = new if self.scale is None else size_value(self.old) * self.scale
            return where(extent == 1, 0, i * size_value(self.old - 1) / (extent - 1))
        centres = self.in_old_pixels(i + 0.5) - 0.5
        if coordinates == "half_pixel_symmetric":
            return centres + (size_value(self.old) - self.in_old_pixels(new.astype(FLOAT64))) / 2
        return centres if coordinates == "half_pixel" else where(new == 1, 0, centres)

    def spanned(self, count: int) -> Dim:
        """The most old pixels that lie under `count` new ones."""
        if self.scale is None:
            return ceil_divide(count * self.old, max_size(self.new, 1))
        if isinstance(self.scale, SDVariable):
            return revealed_size(ceil(count / self.scale).astype(INT64))
        return math.ceil(count / self.scale)

    def clamped(self, places: SDVariable) -> SDVariable:
        return clip_by_value(places.astype(INT64), 0, size_value(self.old - 1))


def _as_scale(scale: float | SDVariable) -> float | SDVariable:
    if isinstance(scale, SDVariable):
        return checked(scale.astype(FLOAT64), scale > 0, ArgumentError, _NOT_POSITIVE, scale)
    if not scale > 0:
        raise ArgumentError(_NOT_POSITIVE.format(scale))
    return float(scale)


def _taps(centres: SDVariable, reach: SDVariable | float, count: Dim) -> tuple[SDVariable, ...]:
    """The first `count` places beyond centre - reach, and their distances: each (new, count)."""
    places = (floor(centres - reach) + 1)[:, None] + iota(count, FLOAT64)
    return places, abs(places - centres[:, None])


def _filter_taps(
    axis: _Axis, centres: SDVariable, kernel: Filter, antialias: bool
) -> tuple[SDVariable, SDVariable]:
    width = int(2 * kernel.radius)
    stretch = maximum(axis.in_old_pixels(1.0), 1) if antialias else 1.0
    count = max_size(axis.spanned(width), width) if antialias else width
    places, distances = _taps(centres, kernel.radius * stretch, count)
    distances = distances / stretch
    return places, where(distances < kernel.radius, kernel.weight(distances), 0)


def _area_taps(axis: _Axis, centres: SDVariable) -> tuple[SDVariable, SDVariable]:
    """Each old pixel counts by how much of it the new one covers."""
    width = axis.in_old_pixels(1.0)
    places, distances = _taps(centres, (width + 1) / 2, axis.spanned(1) + 1)
    return places, clip_by_value((width + 1) / 2 - distances, 0, minimum(width, 1))


@composite(op_name="_weighted_rows")
def _weighted_rows(x: Floating, places: SDVariable, weights: SDVariable) -> SDVariable:
    weights = reshaped(weights.astype(x.dtype), weights.sizes + (1,) * (x.ndim - 1))
    return chain_product(weights, Gather()(x, places)).sum(1)


@composite
def resize(
    x: SDVariable,
    size: ShapeLike,
    axis: Axes = (-3, -2),
    method: str = "bilinear",
    *,
    coordinates: str = "half_pixel",
    antialias: bool = False,
    exclude_outside: bool = True,
    rounding: str = "round_prefer_ceil",
    cubic_coefficient: float = -0.5,
    scales: Sequence[float | SDVariable] | None = None,
) -> SDVariable:
    """`x` resampled so that each of `axis` has its length in `size`.

    `method` is "nearest" (which keeps the dtype), "bilinear", "bicubic", "area", "gaussian",
    "lanczos3", "lanczos5" or "mitchell". `antialias` widens the filter where an axis shrinks.
    Pixels beyond the border get no weight if `exclude_outside`, and otherwise repeat the edge.

    With s = new / old size, or what `scales` give, new pixel i lies at (i + 0.5) / s - 0.5 for the
    `coordinates` "half_pixel", and at i / s for "asymmetric"; "align_corners" matches the first and
    last pixels. "pytorch_half_pixel" puts a lone pixel at 0, and "half_pixel_symmetric" keeps the
    middle in place. `rounding`, for "nearest", may also be "round_prefer_floor", "floor" or "ceil".

    >>> resize(SameDiff().constant([0.0, 4.0]), 4, axis=0).eval().tolist()
    [0.0, 1.0, 3.0, 4.0]
    """
    one_of(method, _METHODS, "method")
    one_of(coordinates, _COORDINATES, "coordinates")
    one_of(rounding, _ROUNDINGS, "rounding")
    axes, sizes = normalize_axes(axis, x.ndim), as_shape(size)
    require_equal(len(sizes), len(axes), "{0} sizes do not pair with {1} axes")
    if scales is not None and len(scales) != len(axes):
        raise ArgumentError(f"scales must be {len(axes)} positive numbers, not {scales}")
    for k, (i, new) in enumerate(zip(axes, sizes)):
        require_at_least(x.sizes[i], 1, f"axis {i} is empty, so it has nothing to resample")
        along = _Axis(x.sizes[i], new, None if scales is None else _as_scale(scales[k]))
        rows, centres = moveaxis(x, i, 0), along.centres(coordinates)
        if method == "nearest":
            x = moveaxis(Gather()(rows, along.clamped(_ROUNDINGS[rounding](centres))), 0, i)
            continue
        if method == "area":
            places, weights = _area_taps(along, centres)
        else:
            kernel = cubic(0, -cubic_coefficient) if method == "bicubic" else FILTERS[method]
            places, weights = _filter_taps(along, centres, kernel, antialias)
        inside = along.clamped(places)
        weights = where(inside == places, weights, 0) if exclude_outside else weights
        x = moveaxis(_weighted_rows(rows, inside, weights / weights.sum(1, keepdims=True)), 0, i)
    return x


@composite
def image_resize(
    x: SDVariable,
    size: ShapeLike,
    method: str = "bilinear",
    *,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> SDVariable:
    """`resize` of (..., height, width, channels) to `size`, a (height, width).

    With `preserve_aspect_ratio` the result is the largest of the same proportions that fits.
    """
    require_at_least(x.ndim, 3, "x must be (..., height, width, channels), but has {0} axes")
    target = as_shape(size)
    require_equal(len(target), 2, "size must be (height, width), but has {0} elements")
    if preserve_aspect_ratio:
        (h, w), (height, width) = x.sizes[-3:-1], target
        target = (
            min_size(height, (2 * h * width + w) // (2 * w)),
            min_size(width, (2 * w * height + h) // (2 * h)),
        )
    return resize(x, target, method=method, antialias=antialias)


def _coordinates(align_corners: bool, half_pixel_centers: bool) -> str:
    if align_corners and half_pixel_centers:
        raise ArgumentError("align_corners and half_pixel_centers exclude each other")
    return (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )


@composite
def resize_bilinear(
    x: Floating,
    height: SizeLike,
    width: SizeLike,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> SDVariable:
    """Bilinear `resize` to (..., height, width, channels). Coordinates default to asymmetric."""
    coordinates = _coordinates(align_corners, half_pixel_centers)
    return resize(x, (height, width), coordinates=coordinates)


@composite
def resize_bicubic(
    x: Floating, size: ShapeLike, align_corners: bool = False, half_pixel_centers: bool = False
) -> SDVariable:
    """Bicubic `resize` to `size`, a (height, width); by default with asymmetric coordinates.

    As in TensorFlow, the coefficient is -0.5 with `half_pixel_centers`. Without, it is -0.75 and
    the edge repeats.
    """
    return resize(
        x,
        size,
        method="bicubic",
        coordinates=_coordinates(align_corners, half_pixel_centers),
        exclude_outside=half_pixel_centers,
        cubic_coefficient=-0.5 if half_pixel_centers else -0.75,
    )
