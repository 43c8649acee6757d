"""The Euclidean length, which norms, distances and standard deviations share."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT64, finfo, is_complex
from samediff.graph.function import Gradients
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, Operand, SDVariable, as_variable
from samediff.ops.base.shaping import stack
from samediff.ops.primitives.arithmetic import chain, stop_gradient, where
from samediff.ops.primitives.elementary import sqrt
from samediff.ops.primitives.squares import root_of, squared_magnitude


def euclidean_length(x: SDVariable, axis: Axes, divisor: Operand = 1) -> SDVariable:
    """sqrt(sum(|x|**2) / divisor) along `axis`, which stays in the shape with size 1."""
    axes, divisor = normalize_axes(axis, x.ndim), as_variable(divisor)
    root = sqrt(divisor.astype(FLOAT64))
    if is_complex(x.dtype):
        y = _real_length(stack([x.real, x.imag], -1), root[..., None], (*axes, x.ndim)).squeeze(-1)
    else:
        y = _real_length(x, root, axes)
    return root_of(lambda x, n: squared_magnitude(x).sum(axes, keepdims=True) / n, y, x, divisor)


def unit_vectors(x: SDVariable, axis: Axes) -> SDVariable:
    """`x` over its length along `axis`, also where that overflows."""
    length, shrunk = (euclidean_length(x, axis, divisor) for divisor in (1, 2.0**64))
    fits = length < math.inf
    return x * where(fits, 1, 2.0**-32).astype(length.dtype) / where(fits, length, shrunk)


@composite
def _real_length(x: Floating, unit: SDVariable, axes: tuple[int, ...]) -> SDVariable:
    _, length, factor = _rescaled(x, axes)
    return (length / unit / factor).astype(x.dtype)


@_real_length.gradient
def _(
    g: SDVariable, y: SDVariable, x: SDVariable, unit: SDVariable, axes: tuple[int, ...]
) -> Gradients:
    # The direction is found from the rescaled values, so it is right even where y overflowed.
    scaled, length, _ = _rescaled(x, axes)
    return [chain(g, (scaled * where(length == 0, 0, 1 / (length * unit))).astype(x.dtype)), None]


def factor_for_squaring(x: SDVariable, axes: tuple[int, ...]) -> SDVariable:
    """A power of two, which scales without rounding, that keeps squares along `axes` in range."""
    peak = abs(stop_gradient(x)).max(axes, keepdims=True, initial=0)
    large, room = (2.0 ** int(share * finfo(peak.dtype).maxexp) for share in (0.4, 0.6))
    return where(peak > large, 1 / room, where(peak < 1 / large, room, 1.0)).astype(peak.dtype)


def _rescaled(
    x: SDVariable, axes: tuple[int, ...]
) -> tuple[SDVariable, SDVariable, SDVariable | int]:
    """`x` in float64 times a factor that keeps its squares in range, its length, and the factor."""
    # The square of a narrower float always fits.
    factor = factor_for_squaring(x, axes) if x.dtype == FLOAT64 else 1
    scaled = x.astype(FLOAT64) * factor
    return scaled, sqrt((scaled * scaled).sum(axes, keepdims=True)), factor
