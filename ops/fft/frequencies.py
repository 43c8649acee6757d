"""The frequencies of a spectrum, and their order."""

import numpy as np
from numpy.typing import DTypeLike

from samediff.graph.composite import composite
from samediff.graph.shapes import normalize_axes
from samediff.graph.variable import Axes, SDVariable, SizeLike
from samediff.ops.base.shaping import roll
from samediff.ops.dispatch import implements
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import iota
from samediff.ops.sizes import as_count, size_value

__all__ = ["fftfreq", "fftshift", "ifftshift", "rfftfreq"]


@implements(np.fft.fftshift)
@composite
def fftshift(x: SDVariable, axes: Axes = None) -> SDVariable:
    """`x` with frequency 0 moved to the middle of `axes`; by default of all."""
    return _rolled_by_half(x, axes, 1)


@implements(np.fft.ifftshift)
@composite
def ifftshift(x: SDVariable, axes: Axes = None) -> SDVariable:
    """The inverse of `fftshift`, which differs from it for odd lengths."""
    return _rolled_by_half(x, axes, -1)


def _rolled_by_half(x: SDVariable, axes: Axes, direction: int) -> SDVariable:
    for axis in normalize_axes(axes, x.ndim):
        x = roll(x, direction * (x.sizes[axis] // 2), axis)
    return x


@composite
def fftfreq(n: SizeLike, d: float = 1.0, dtype: DTypeLike = "float64") -> SDVariable:
    """The frequencies (n,) of `fft` for n samples that are `d` apart. `n` may be an open size."""
    count = as_count(n)
    k, length = iota(count), size_value(count)
    return (where(2 * k < length, k, k - length) / (length * d)).astype(dtype)


@composite
def rfftfreq(n: SizeLike, d: float = 1.0, dtype: DTypeLike = "float64") -> SDVariable:
    """The frequencies (n // 2 + 1,) of `rfft` for n samples that are `d` apart."""
    count = as_count(n)
    return (iota(count // 2 + 1) / (size_value(count) * d)).astype(dtype)
