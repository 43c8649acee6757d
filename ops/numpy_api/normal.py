"""SciPy's functions of the normal distribution. Each result has the shape of `x`."""

import math

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import COMPLEX64, COMPLEX128, promote
from samediff.graph.variable import SDVariable
from samediff.ops.dispatch import implements
from samediff.ops.math.series import by_precision, polynomial
from samediff.ops.numpy_api.scipy_calls import Special, by_scipy
from samediff.ops.primitives.arithmetic import chain, complex_, where
from samediff.ops.primitives.elementary import erf, erfc, exp, log, log1p
from samediff.ops.primitives.elementwise import (
    Unary,
    real_floating,
    require_real,
    same_dtype,
    scipy_special,
    unary,
)

_ROOT_HALF = math.sqrt(0.5)

# Chebyshev fits of (a + 4) erfcx(a) on 0 <= a <= inf in powers of (a - 4) / (a + 4), for float32
# and float64.
_SCALED_TAIL_FITS = (
    (
        1.09599566, -0.976548722, 0.773208932, -0.540854359, 0.330848984, -0.174004741,
        0.0763918931, -0.0263968066, 0.00609485483, -0.000228184162, -0.000445535024,
        0.000127611326,
    ),
    (
        1.095995661000491, -0.976548729080882, 0.7732087022652371, -0.5408538313132345,
        0.3308515878780107, -0.1740109372399329, 0.07638151490940508, -0.026370053340693672,
        0.0061120556534863925, -0.0002809588591883079, -0.0004550526593817673,
        0.00017681276807153315, -3.635329756508496e-06, -1.8860655851650423e-05,
        4.695056181536189e-06, 1.423544943950122e-06, -8.478822846448528e-07,
        -7.440264267692018e-08, 1.269526620028216e-07, -2.753680956835059e-10,
        -1.8208760359519016e-08, 7.051218877756988e-10, 2.3248139490706373e-09,
        -7.64653997246155e-11, -1.8622648765726154e-10,
    ),
)  # fmt: skip

implements("erf")(erf)
implements("erfc")(erfc)


def _inverse(name: str, doc: str, scale: float, exponent: float) -> Unary:
    """The inverse of a function whose slope at y is exp(-exponent * y**2) / scale."""
    op = unary(
        name,
        doc,
        scipy_special(name),
        grad=lambda g, x, y: chain(g, scale * exp(exponent * y * y)),
        types=real_floating,
    )
    return implements(name)(op)


erfinv = _inverse("erfinv", "The inverse of erf", math.sqrt(math.pi) / 2, 1)
erfcinv = _inverse("erfcinv", "The inverse of erfc", -math.sqrt(math.pi) / 2, 1)
ndtri = _inverse("ndtri", "The standard normal quantile", math.sqrt(2 * math.pi), 0.5)


def _scaled_tail(x: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The numerator and the denominator of erfcx(|x|)."""
    require_real(x.dtype)
    # Not abs, whose slope at 0 is 0.
    shifted = 4 + where(x < 0, -x, x)
    return polynomial(1 - 8 / shifted, by_precision(x, *_SCALED_TAIL_FITS)), shifted


@implements("erfcx")
@composite
def erfcx(x: Floating) -> SDVariable:
    """exp(x * x) * erfc(x), without overflow."""
    above, below = _scaled_tail(x)
    return where(x < 0, 2 * exp(x * x) - above / below, above / below)


@implements("ndtr")
@composite
def ndtr(x: Floating) -> SDVariable:
    """The standard normal distribution function."""
    return 0.5 * erfc(-_ROOT_HALF * x)


@implements("log_ndtr")
@composite
def log_ndtr(x: Floating) -> SDVariable:
    """log(ndtr(x)), accurate in both tails."""
    above, below = _scaled_tail(_ROOT_HALF * x)
    tail, exponent = 0.5 * above / below, -0.5 * x * x
    return where(x < 0, log(tail) + exponent, log1p(-tail * exp(exponent)))


@log_ndtr.gradient
def _(g: SDVariable, y: SDVariable, x: SDVariable) -> SDVariable:
    above, below = _scaled_tail(_ROOT_HALF * x)
    bell = exp(-0.5 * x * x)
    ratio = where(x < 0, below, bell) / where(x < 0, above, 2 - bell * above / below)
    return chain(g, math.sqrt(2 / math.pi) * ratio)


ndtri_exp: Special = by_scipy(
    "ndtri_exp", x=lambda x: math.sqrt(math.pi / 2) * erfcx(-_ROOT_HALF * ndtri_exp(x))
)
_faddeeva: Unary = unary(
    "_wofz",
    "exp(-x * x) * erfc(-ix)",
    scipy_special("wofz"),
    grad=lambda g, x, y: chain(g, _faddeeva_slope(x, y)),
    types=same_dtype,
)


def _faddeeva_slope(x: SDVariable, y: SDVariable) -> SDVariable:
    """Far out the two terms of 2i / sqrt(pi) - 2xy cancel, so the asymptotic series is taken."""
    w = (1 / x) ** 2
    far = -1j / math.sqrt(math.pi) * w * polynomial(w, [1, 3 / 2, 15 / 4, 105 / 8, 945 / 16])
    # Below the real axis the function also has a term 2 exp(-x * x).
    is_far = (abs(x) > 50) & ((x.imag >= 0) | ((x * x).real > 1000))
    return where(is_far, far, 2j / math.sqrt(math.pi) - 2 * x * y)


@implements("wofz")
@composite
def wofz(x: Floating) -> SDVariable:
    """The Faddeeva function exp(-x * x) * erfc(-ix), which is complex."""
    return _faddeeva(x.astype(COMPLEX128)).astype(promote(x.dtype, COMPLEX64))


@implements("voigt_profile")
@composite
def voigt_profile(x: Floating, sigma: Floating, gamma: Floating) -> SDVariable:
    """The density of the sum of a normal and a Cauchy variable with these scales."""
    width = math.sqrt(2) * sigma
    blurred = wofz(complex_(x / width, gamma / width)).real / (math.sqrt(math.pi) * width)
    return where(sigma == 0, gamma / math.pi / (x * x + gamma * gamma), blurred)
