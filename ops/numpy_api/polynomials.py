"""NumPy's convolutions, and its polynomials, whose coefficients start at the highest power."""

from __future__ import annotations

import numpy as np

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import composite
from samediff.graph.dtypes import is_complex
from samediff.graph.shapes import as_int, broadcast_shapes, require_at_least, require_rank
from samediff.graph.sizes import Dim, max_size, min_size, positive
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import as_type, concat, in_common_dtype, pad
from samediff.ops.control_flow import scan
from samediff.ops.dispatch import implements
from samediff.ops.numpy_api.joining import at_least
from samediff.ops.numpy_api.rearranging import sliding_window_view
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import broadcast, flipped, narrowed

# Up to here Horner's rule is written out, so that it fuses. Longer polynomials loop.
_MOST_TERMS_WRITTEN_OUT = 16


def _vectors(a: SDVariable, b: SDVariable) -> list[SDVariable]:
    vectors = in_common_dtype(at_least(a, 1), at_least(b, 1))
    for x in vectors:
        require_rank(x.sizes, 1, "each argument")
    return vectors


def _convolution(a: SDVariable, v: SDVariable, mode: str, late_if_swapped: bool) -> SDVariable:
    """The shorter of the two slides along the longer, whichever that turns out to be."""
    for x in (a, v):
        require_at_least(x.size, 1, "neither vector can be empty")
    swapped = positive(v.size - a.size) - positive(v.size - a.size - 1)
    width = min_size(a.size, v.size)
    if isinstance(swapped, int):
        longer, shorter = (v, a) if swapped else (a, v)
    else:
        both = concat([a, v])
        longer = narrowed(both, 0, swapped * a.size, max_size(a.size, v.size))
        shorter = narrowed(both, 0, (1 - swapped) * a.size, width)
    middle = (width - swapped * late_if_swapped) // 2
    margins: dict[str, tuple[Dim, Dim]] = {
        "full": (width - 1, width - 1),
        "same": (middle, width - 1 - middle),
        "valid": (0, 0),
    }
    one_of(mode, margins, "mode")
    return sliding_window_view(pad(longer, margins[mode]), width) @ flipped(shorter, 0)


@implements(np.convolve, np.polymul)
@composite
def convolve(a: SDVariable, v: SDVariable, mode: str = "full") -> SDVariable:
    """The convolution of vectors (m,) and (n,), for m >= n or the other way round.

    It has m + n - 1 elements in `mode` "full", m in "same", and m - n + 1 in "valid".
    """
    a, v = _vectors(a, v)
    return _convolution(a, v, mode, late_if_swapped=False)


@implements(np.correlate)
@composite
def correlate(a: SDVariable, v: SDVariable, mode: str = "valid") -> SDVariable:
    """The sums of a[i + k] * conj(v[i]) for each k, with the modes of `convolve`."""
    a, v = _vectors(a, v)
    kernel = flipped(v.conj() if is_complex(v.dtype) else v, 0)
    return _convolution(a, kernel, mode, late_if_swapped=True)


@implements(np.polyval)
@composite
def polyval(p: SDVariable, x: SDVariable) -> SDVariable:
    """The polynomial with coefficients `p` at `x`, with the shape of `x`."""
    p, x = in_common_dtype(p, as_type(x, x.dtype))
    shape, count = broadcast_shapes(p.sizes[1:], x.sizes), p.sizes[0] if p.ndim else None
    if count is None:
        raise ArgumentError("the coefficients must be a vector, not a scalar")
    # Starting from the first coefficient rather than from 0 * x keeps an infinite x meaningful.
    y = broadcast(p[:1].sum(0, p.dtype), shape)
    if isinstance(count, int) and count <= _MOST_TERMS_WRITTEN_OUT:
        for k in range(1, count):
            y = y * x + p[k]
        return y
    total: SDVariable = scan(lambda y, coefficient: (y * x + coefficient, None), y, p[1:])[0]
    return total


@implements(np.polyadd)
@composite
def polyadd(a: SDVariable, b: SDVariable) -> SDVariable:
    """The coefficients of the sum of two polynomials, as many as the longer has."""
    a, b = _vectors(a, b)
    return pad(a, (positive(b.size - a.size), 0)) + pad(b, (positive(a.size - b.size), 0))


implements(np.polysub)(lambda a, b: polyadd(a, np.negative(b)))


@implements(np.polyder)
@composite
def polyder(p: SDVariable, m: int = 1) -> SDVariable:
    """The coefficients of the m-th derivative: (n,) gives (n - m,)."""
    require_rank(p.sizes, 1, "p")
    if as_int(m, "m") < 0:
        raise ArgumentError(f"m cannot be negative, but it is {m}")
    for _ in range(m):
        count = positive(p.size - 1)
        p = narrowed(p, 0, 0, count) * flipped(iota(count) + 1, 0)
    return p
