"""NumPy's convolutions, and its polynomials, whose coefficients start at the highest power."""

from typing import Any

import numpy as np

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import BOOL, FLOAT64, finfo, is_complex, is_inexact
from samediff.graph.shapes import (
    as_int,
    broadcast_shapes,
    require_at_least,
    require_order,
    require_rank,
    require_same_shape,
)
from samediff.graph.sizes import Dim, max_size, min_size, positive
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.norms import norm2, squared_norm
from samediff.ops.base.padding import pad
from samediff.ops.base.shaping import as_type, concat, in_common_dtype
from samediff.ops.control_flow import scan
from samediff.ops.dispatch import implements
from samediff.ops.linalg import eigvals, inv
from samediff.ops.linalg.least_squares import least_squares
from samediff.ops.math.elementwise import is_finite
from samediff.ops.numpy_api.joining import at_least
from samediff.ops.numpy_api.matrices import vander
from samediff.ops.numpy_api.rearranging import sliding_window_view
from samediff.ops.primitives.arithmetic import conjugated, stop_gradient, where
from samediff.ops.primitives.control import branch
from samediff.ops.primitives.indexing import checked, iota
from samediff.ops.primitives.movement import broadcast, filled, flipped, narrowed
from samediff.ops.primitives.reduction import shifted
from samediff.ops.sizes import size_value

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
    windows, kernel = sliding_window_view(pad(longer, margins[mode]), width), flipped(shorter, 0)
    if mode == "valid" or not is_inexact(kernel.dtype):
        return windows @ kernel

    def without_padding() -> list[SDVariable]:
        inside = sliding_window_view(pad(filled(True, longer.sizes, BOOL), margins[mode]), width)
        return [where(inside, windows * kernel, 0).sum(-1)]

    # The zeros of the padding would make NaN of a kernel that is not finite.
    return branch(is_finite(kernel).all(), lambda: [windows @ kernel], without_padding)[0]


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
    kernel = flipped(conjugated(v), 0)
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


@implements(np.polydiv)
@composite
def polydiv(u: Floating, v: Floating) -> tuple[SDVariable, SDVariable]:
    """The quotient of two polynomials, and the remainder without its leading terms up to 1e-8."""
    u, v = _vectors(u, v)
    require_at_least(v.size, 1, "the divisor cannot be empty")
    u, degree = pad(u, (positive(v.size - u.size), 0)), v.size - 1

    def step(rest: SDVariable, coefficient: SDVariable) -> tuple[SDVariable, SDVariable]:
        terms = concat([rest, coefficient[None]])
        return narrowed(terms - terms[0] / v[0] * v, 0, 1, degree), terms[0] / v[0]

    rest, quotient = scan(step, narrowed(u, 0, 0, degree), narrowed(u, 0, degree, u.size - degree))
    rest = pad(rest, (1, 0))
    return quotient, rest[((~(abs(rest) <= 1e-8)).cumsum() > 0) | (iota(v.size) == degree)]


@implements(np.polyder)
@composite
def polyder(p: SDVariable, m: int = 1) -> SDVariable:
    """The coefficients of the m-th derivative: (n,) gives (n - m,)."""
    require_rank(p.sizes, 1, "p")
    require_order(m, "m")
    for _ in range(m):
        count = positive(p.size - 1)
        p = narrowed(p, 0, 0, count) * flipped(iota(count) + 1, 0)
    return p


@implements(np.polyint)
@composite
def polyint(p: SDVariable, m: int = 1, k: SDVariable | None = None) -> SDVariable:
    """The coefficients of the m-th integral, with the constants `k` (0): (n,) gives (n + m,)."""
    require_rank(p.sizes, 1, "p")
    require_order(m, "m")
    constants = filled(0, (1,), FLOAT64) if k is None else at_least(k, 1)
    for i in range(m):
        p = concat(
            [p / flipped(iota(p.size) + 1, 0), constants[0 if constants.size == 1 else i]], None
        )
    return p


@implements(np.poly)
@composite
def poly(zeros: Floating) -> SDVariable:
    """The monic polynomial (n + 1,) with these n zeros, or with a matrix's eigenvalues as zeros.

    Complex zeros give complex coefficients, also if they come in conjugate pairs.
    """
    if zeros.ndim == 2:
        p = poly(eigvals(zeros))
        return p if is_complex(zeros.dtype) else p.real
    require_rank(zeros.sizes, 1, "the zeros")
    one = (iota(zeros.size + 1) == 0).astype(zeros.dtype)
    product: SDVariable = scan(lambda p, z: (p - z * shifted(p, 0, 0), None), one, zeros)[0]
    return product


@implements(np.roots)
@composite
def roots(p: Floating) -> SDVariable:
    """The n - 1 zeros of `p` (n,). They are always complex, and p[0] cannot be 0."""
    require_rank(p.sizes, 1, "p")
    lead = checked(p[0], p[0] != 0, ArgumentError, "the leading coefficient cannot be 0")
    row, column = iota(p.size - 1)[:, None], iota(p.size - 1)
    return eigvals(where(row == 0, -narrowed(p, 0, 1, p.size - 1) / lead, row == column + 1))


@implements(np.polyfit)
@composite
def polyfit(
    x: SDVariable,
    y: SDVariable,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: SDVariable | None = None,
    cov: bool | str = False,
) -> Any:
    """The polynomial (deg + 1, ...) through `x` (n,) and `y` (n,) or (n, k) by least squares.

    `w` (n,) weighs the residuals. `full` and `cov` add the results that they do in NumPy.
    """
    if as_int(deg, "deg") < 0:
        raise ArgumentError(f"deg cannot be negative, but it is {deg}")
    x, y = x * 1.0, y * 1.0
    basis = vander(x, deg + 1)
    if w is not None:
        require_same_shape(w.sizes, x.sizes, "w", "x")
        basis, y = basis * w[:, None], (y.T * w).T
    # Columns of one length make the problem as well conditioned as scaling can.
    scale = norm2(stop_gradient(basis), 0)
    share = size_value(x.size) * float(finfo(x.dtype).eps) if rcond is None else constant(rcond)
    scaled, residuals, rank, singular_values = least_squares(basis / scale, y, share)
    p = (scaled.T / scale).T
    if full:
        return p, residuals, rank, singular_values, share.astype(x.real.dtype)
    if not cov:
        return p
    unscaled = inv((basis / scale).T @ (basis / scale)) / (scale[:, None] * scale)
    if cov == "unscaled":
        return p, unscaled if y.ndim == 1 else unscaled[..., None]
    require_at_least(x.size, deg + 2, "{0} points leave no freedom to scale the covariance with")
    spread = squared_norm(basis @ p - y, 0) / size_value(x.size - deg - 1)
    return p, np.multiply.outer(unscaled, spread)
