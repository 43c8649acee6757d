"""The filters that resizing weighs neighbouring pixels with."""

import math
from collections.abc import Callable
from typing import NamedTuple

from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import floor, where
from samediff.ops.primitives.elementary import exp, sin


class Filter(NamedTuple):
    """A weight for each distance less than `radius`, in pixels. Only their ratios matter."""

    radius: float
    weight: Callable[[SDVariable], SDVariable]


def cubic(b: float, c: float) -> Filter:
    """Mitchell and Netravali's family. With b = 0 it is Keys's, whose coefficient is -c."""

    def weight(d: SDVariable) -> SDVariable:
        near = ((12 - 9 * b - 6 * c) * d + (12 * b + 6 * c - 18)) * d * d + 6 - 2 * b
        far = (2 - d) ** 2 * (b * (2 - d) + 6 * c * (1 - d))
        return where(d < 1, near, far)

    return Filter(2, weight)


def _lanczos(radius: int) -> Filter:
    def weight(d: SDVariable) -> SDVariable:
        angle = math.pi * d
        lobes = radius * sin(angle) * sin(angle / radius) / (angle * angle)
        return where(d == floor(d), d == 0, lobes)

    return Filter(radius, weight)


FILTERS = {
    "bilinear": Filter(1, lambda d: 1 - d),
    "bicubic": cubic(0, 0.5),
    "mitchell": cubic(1 / 3, 1 / 3),
    "gaussian": Filter(1.5, lambda d: exp(-2 * d * d)),
    "lanczos3": _lanczos(3),
    "lanczos5": _lanczos(5),
}
