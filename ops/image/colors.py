"""Colour spaces and adjustments. Each result has its argument's shape, (..., 3) unless noted."""

import numpy as np

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import Array
from samediff.graph.shapes import require_equal
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.shaping import stack
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.primitives.arithmetic import maximum, minimum, where

__all__ = [
    "adjust_contrast", "adjust_hue", "adjust_saturation", "hsv_to_rgb", "rgb_to_hsv", "rgb_to_yiq",
    "rgb_to_yuv", "yiq_to_rgb", "yuv_to_rgb",
]  # fmt: skip

_LUMA = (0.299, 0.587, 0.114)
_YIQ = np.array(
    [_LUMA, (0.59590059, -0.27455667, -0.32134392), (0.21153661, -0.52273617, 0.31119955)]
)
_YUV = np.array(
    [_LUMA, (-0.14714119, -0.28886916, 0.43601035), (0.61497538, -0.51496512, -0.10001026)]
)


def _colored(x: SDVariable) -> SDVariable:
    require_equal(x.sizes[-1] if x.ndim else 1, 3, "the last axis must hold 3 channels, not {0}")
    return x


def _channels(x: SDVariable) -> list[SDVariable]:
    return [_colored(x)[..., i] for i in range(3)]


def _transformed(x: SDVariable, matrix: Array) -> SDVariable:
    return _colored(x) @ constant(matrix.T, x.dtype)


@composite
def rgb_to_yiq(x: Floating) -> SDVariable:
    """Red, green and blue as NTSC's luma and two chroma channels."""
    return _transformed(x, _YIQ)


@composite
def yiq_to_rgb(x: Floating) -> SDVariable:
    """The inverse of `rgb_to_yiq`."""
    return _transformed(x, np.linalg.inv(_YIQ))


@composite
def rgb_to_yuv(x: Floating) -> SDVariable:
    """Red, green and blue as PAL's luma and two chroma channels."""
    return _transformed(x, _YUV)


@composite
def yuv_to_rgb(x: Floating) -> SDVariable:
    """The inverse of `rgb_to_yuv`."""
    return _transformed(x, np.linalg.inv(_YUV))


def _hue_chroma_value(x: SDVariable) -> tuple[SDVariable, SDVariable, SDVariable]:
    """The hue is in turns, from -1/6 to 5/6."""
    r, g, b = _channels(x)
    value = x.max(-1)
    chroma = value - x.min(-1)
    sector = where(r == value, 0, where(g == value, 2, 4)).astype(x.dtype)
    offset = where(r == value, g - b, where(g == value, b - r, r - g))
    return where(chroma == 0, 0, (sector + offset / chroma) / 6), chroma, value


def _rgb(hue: SDVariable, chroma: SDVariable, value: SDVariable) -> SDVariable:
    # Each channel falls short of the value by a trapezoid around the colour wheel.
    angle = (6 * hue[..., None] + constant([5, 3, 1], hue.dtype)) % 6
    return value[..., None] - chroma[..., None] * clip_by_value(minimum(angle, 4 - angle), 0, 1)


@composite
def rgb_to_hsv(x: Floating) -> SDVariable:
    """Red, green and blue as hue (from 0 to 1), saturation and value. Grey has a hue of 0."""
    hue, chroma, value = _hue_chroma_value(x)
    return stack([hue % 1, where(value <= 0, 0, chroma / value), value], -1)


@composite
def hsv_to_rgb(x: Floating) -> SDVariable:
    """The inverse of `rgb_to_hsv`."""
    hue, saturation, value = _channels(x)
    return _rgb(hue, saturation * value, value)


@composite
def adjust_hue(x: Floating, delta: SDVariable) -> SDVariable:
    """RGB colours turned around the colour wheel by `delta`, of which 1 is a whole turn."""
    hue, chroma, value = _hue_chroma_value(x)
    return _rgb(hue + delta.astype(x.dtype), chroma, value)


@composite
def adjust_saturation(x: Floating, factor: SDVariable) -> SDVariable:
    """RGB colours with their saturation multiplied by `factor` and held between 0 and 1."""
    value = _colored(x).max(-1, keepdims=True)
    chroma, most = value - x.min(-1, keepdims=True), maximum(value, 0)
    factor = maximum(factor.astype(x.dtype), 0)
    return value - (value - x) * where(factor * chroma > most, most / chroma, factor)


@composite
def adjust_contrast(x: Floating, factor: SDVariable) -> SDVariable:
    """(..., height, width, channels) with each channel `factor` times as far from its mean."""
    mean = x.mean((-3, -2), keepdims=True)
    return mean + (x - mean) * factor.astype(x.dtype)
