"""The transforms. Single precision stays single, and integers become double.

`n`, or `s` for several axes, is the length of the signal: the input is cut or padded with zeros
to fit. `norm` says which way divides by that length: "backward" (the default) or "forward"; with
"ortho" both divide by its root.
"""

from collections.abc import Sequence

import numpy as np

from samediff.errors import AxisError, one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import normalize_axes, require_at_least
from samediff.graph.sizes import Dim
from samediff.graph.variable import Axes, SDVariable, ShapeLike, SizeLike
from samediff.ops.base.padding import fitted
from samediff.ops.dispatch import implements
from samediff.ops.fft.fourier import OPPOSITE_NORM, Fourier, InverseRealFourier, RealFourier
from samediff.ops.primitives.elementwise import require_real
from samediff.ops.sizes import as_count, as_sizes

__all__ = [
    "fft", "fft2", "fftn", "hfft", "ifft", "ifft2", "ifftn", "ihfft", "irfft", "irfft2", "irfftn",
    "rfft", "rfft2", "rfftn",
]  # fmt: skip


@implements(np.fft.fftn)
@composite
def fftn(
    x: Floating, s: ShapeLike | None = None, axes: Axes = None, norm: str | None = None
) -> SDVariable:
    """The complex spectrum along `axes`: by default all, or the last len(s)."""
    return _complex_transform(x, s, axes, norm, inverse=False)


@implements(np.fft.ifftn)
@composite
def ifftn(
    x: Floating, s: ShapeLike | None = None, axes: Axes = None, norm: str | None = None
) -> SDVariable:
    """The inverse of `fftn`."""
    return _complex_transform(x, s, axes, norm, inverse=True)


@implements(np.fft.rfftn)
@composite
def rfftn(
    x: Floating, s: ShapeLike | None = None, axes: Axes = None, norm: str | None = None
) -> SDVariable:
    """`fftn` of real x, where the last of `axes` goes from n samples to n // 2 + 1 frequencies."""
    require_real(x.dtype)
    lengths = _lengths(x, s, axes, real=True)
    return RealFourier(axes=tuple(lengths), norm=_norm(norm)).apply(_fitted(x, lengths))[0]


@implements(np.fft.irfftn)
@composite
def irfftn(
    x: Floating, s: ShapeLike | None = None, axes: Axes = None, norm: str | None = None
) -> SDVariable:
    """The inverse of `rfftn`. By default m frequencies on the last axis give 2 * (m - 1) reals."""
    lengths = _lengths(x, s, axes, real=True)
    last, length = list(lengths.items())[-1]
    length = 2 * (length - 1) if s is None else length
    require_at_least(length, 1, _TOO_SHORT)
    op = InverseRealFourier(axes=tuple(lengths), norm=_norm(norm), length=length)
    return op.apply(_fitted(x, lengths | {last: length // 2 + 1}))[0]


@implements(np.fft.fft)
@composite
def fft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The complex spectrum along `axis`, with n frequencies.

    >>> np.fft.fft(SameDiff().constant([1.0, 1.0, 0.0, 0.0])).eval().real.tolist()
    [2.0, 1.0, 0.0, 1.0]
    """
    return fftn(x, _one_length(n), axis, norm)


@implements(np.fft.ifft)
@composite
def ifft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The inverse of `fft`."""
    return ifftn(x, _one_length(n), axis, norm)


@implements(np.fft.rfft)
@composite
def rfft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The first n // 2 + 1 frequencies of real x along `axis`; the others are their conjugates."""
    return rfftn(x, _one_length(n), axis, norm)


@implements(np.fft.irfft)
@composite
def irfft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The inverse of `rfft`. By default m frequencies give n = 2 * (m - 1) reals."""
    return irfftn(x, _one_length(n), axis, norm)


@implements(np.fft.hfft)
@composite
def hfft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The real spectrum of the Hermitian signal whose first half is x. Shapes are as in `irfft`."""
    return irfft(x.conj(), n, axis, OPPOSITE_NORM[_norm(norm)])


@implements(np.fft.ihfft)
@composite
def ihfft(
    x: Floating, n: SizeLike | None = None, axis: int = -1, norm: str | None = None
) -> SDVariable:
    """The inverse of `hfft`. Shapes are as in `rfft`."""
    return rfft(x, n, axis, OPPOSITE_NORM[_norm(norm)]).conj()


@implements(np.fft.fft2)
@composite
def fft2(
    x: Floating, s: ShapeLike | None = None, axes: Axes = (-2, -1), norm: str | None = None
) -> SDVariable:
    """`fftn`, by default along the last two axes."""
    return fftn(x, s, axes, norm)


@implements(np.fft.ifft2)
@composite
def ifft2(
    x: Floating, s: ShapeLike | None = None, axes: Axes = (-2, -1), norm: str | None = None
) -> SDVariable:
    """`ifftn`, by default along the last two axes."""
    return ifftn(x, s, axes, norm)


@implements(np.fft.rfft2)
@composite
def rfft2(
    x: Floating, s: ShapeLike | None = None, axes: Axes = (-2, -1), norm: str | None = None
) -> SDVariable:
    """`rfftn`, by default along the last two axes."""
    return rfftn(x, s, axes, norm)


@implements(np.fft.irfft2)
@composite
def irfft2(
    x: Floating, s: ShapeLike | None = None, axes: Axes = (-2, -1), norm: str | None = None
) -> SDVariable:
    """`irfftn`, by default along the last two axes."""
    return irfftn(x, s, axes, norm)


_TOO_SHORT = "a transform needs at least 1 point, not {0}"


def _complex_transform(
    x: SDVariable, s: ShapeLike | None, axes: Axes, norm: str | None, inverse: bool
) -> SDVariable:
    lengths = _lengths(x, s, axes, real=False)
    op = Fourier(axes=tuple(lengths), norm=_norm(norm), inverse=inverse)
    return op.apply(_fitted(x, lengths))[0] if lengths else x


def _one_length(n: SizeLike | None) -> Sequence[Dim] | None:
    return None if n is None else [as_count(n)]


def _norm(norm: str | None) -> str:
    return "backward" if norm is None else one_of(norm, OPPOSITE_NORM, "norm")


def _lengths(x: SDVariable, s: ShapeLike | None, axes: Axes, real: bool) -> dict[int, Dim]:
    """The length that is asked for along each transformed axis. -1 is that of `x`."""
    asked = None if s is None else as_sizes(s)
    axes = normalize_axes(range(-len(asked), 0) if asked and axes is None else axes, x.ndim)
    asked = (-1,) * len(axes) if asked is None else asked
    if len(asked) != len(axes):
        raise AxisError(f"there are {len(asked)} lengths for {len(axes)} axes")
    if real and not axes:
        raise AxisError("a real transform needs at least one axis")
    return {axis: x.sizes[axis] if n == -1 else n for axis, n in zip(axes, asked)}


def _fitted(x: SDVariable, lengths: dict[int, Dim]) -> SDVariable:
    """`x` cut, or padded with zeros, to these lengths."""
    for axis, n in lengths.items():
        require_at_least(n, 1, _TOO_SHORT)
        x = fitted(x, axis, n)
    return x
