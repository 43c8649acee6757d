"""Every elementwise op and two derivatives, from subnormals to infinities, against mpmath."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, product

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp

from samediff import SameDiff
from samediff.ops import math, nn

STEP = mp.mpf(2) ** -130
# An argument's own rounding may be magnified this much, as it is by exp(-x * x) before underflow.
WORST_CONDITION = 200


@dataclass(frozen=True)
class Row:
    """`op` takes variables or arrays, and `exact` takes mpmath's numbers."""

    name: str
    op: Callable
    exact: Callable
    low: float = -np.inf
    high: float = np.inf
    kinks: tuple = ()
    # `derivative(n, x)`, for functions that are too slow to difference at this precision.
    derivative: Callable | None = None
    # Whether `op` also works on arrays, which then says what it gives at 0, inf and NaN.
    is_numpy: bool = True
    order: int = 2
    ulps: int = 40
    # Whether derivatives count where the value itself has overflowed.
    past_overflow: bool = True


def of(op, exact, *domain, **options):
    return Row(op.__name__, op, exact, *domain, **options)


def ours(op, exact, *domain, **options):
    return of(op, exact, *domain, is_numpy=False, **options)


def by_first(op, exact, others, *domain, **options):
    return [
        Row(
            f"{op.__name__}(x, {c})",
            lambda x, c=c: op(x, x.dtype.type(c)),
            lambda x, c=c: exact(x, mp.mpf(c)),
            *domain,
            **options,
        )
        for c in others
    ]


def by_second(op, exact, others, *domain, **options):
    return [
        Row(
            f"{op.__name__}({c}, x)",
            lambda x, c=c: op(x.dtype.type(c), x),
            lambda x, c=c: exact(mp.mpf(c), x),
            *domain,
            **options,
        )
        for c in others
    ]


def by_each(*arguments, **options):
    return by_first(*arguments, **options) + by_second(*arguments, **options)


def erfc(x):
    """mpmath's overflows for huge arguments."""
    if abs(x) < 1e6:
        return mp.erfc(x)
    tail = mp.exp(-x * x) / (x * mp.sqrt(mp.pi)) * (1 - 1 / (2 * x * x) + 3 / (4 * x**4))
    return tail if x > 0 else 2 + tail


def log_ndtr(x):
    tail = erfc(abs(x) / mp.sqrt(2)) / 2
    return mp.log(tail) if x < 0 else mp.log1p(-tail)


def softplus(x):
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def lgamma_derivative(n, x):
    return mp.psi(n - 1, x) if n else mp.loggamma(x).real


def gamma_derivative(n, x):
    a, b, c = (mp.psi(k, x) for k in range(3))
    return mp.gamma(x) * [1, a, a * a + b, a**3 + 3 * a * b + c][n]


def betaln_derivative(n, x):
    with mp.extradps(max(int(mp.log10(x)), 0)):
        own = lgamma_derivative(n, x) - lgamma_derivative(n, x + 2.5)
        return own if n else own + mp.loggamma(2.5)


# Each order of a derivative needs the same few, and each x has one precision.
besseli = cache(mp.besseli)


def bessel(order, scaled=False):
    def derivative(n, x):
        """Each derivative of I(k) is the mean of I(k - 1) and I(k + 1)."""
        weights = {order: mp.mpf(1)}
        for _ in range(n):
            own = -mp.sign(x) * scaled
            weights = {
                k: (weights.get(k - 1, 0) + weights.get(k + 1, 0)) / 2 + own * weights.get(k, 0)
                for k in range(order - n, order + n + 1)
            }
        with mp.workdps(60 + 4 * max(int(mp.log10(abs(x))), 0)):
            total = mp.fsum(w * besseli(abs(k), x) for k, w in weights.items())
            return total * mp.exp(-abs(x)) if scaled else total

    return derivative


def inverse_normal(scale, probability):
    """The derivatives of scale * ndtri(probability(x)), for a linear `probability`."""

    def derivative(n, x):
        with mp.workdps(400):
            p = probability(x)
            rate, target = probability(x + 1) - p, mp.log(min(p, 1 - p))
            y = mp.sqrt(2 * mp.pi) * (p - 0.5)
        if abs(y) > 1e-15:
            y = -mp.sign(y) * mp.findroot(lambda t: log_ndtr(t) - target, -mp.sqrt(-target))
        return scale * (rate / mp.npdf(y)) ** n * [y, 1, y, 1 + 2 * y * y][n]

    return derivative


HUGE, TINY = 2.0**70, 2.0**-70
ROWS = [
    of(np.exp, mp.exp),
    of(np.expm1, mp.expm1),
    of(np.exp2, lambda x: mp.exp(x * mp.ln2)),
    of(np.log, mp.log, 0),
    of(np.log2, lambda x: mp.log(x, 2), 0),
    of(np.log10, mp.log10, 0),
    of(np.log1p, mp.log1p, -1),
    of(np.sqrt, mp.sqrt, 0),
    of(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    of(np.square, lambda x: x * x),
    of(np.reciprocal, lambda x: 1 / x),
    of(np.abs, abs, kinks=(0,)),
    of(np.sin, mp.sin),
    of(np.cos, mp.cos),
    of(np.tan, mp.tan),
    of(np.sinc, mp.sincpi, is_numpy=False, low=-1e30, high=1e30),
    of(np.arcsin, mp.asin, -1, 1),
    of(np.arccos, mp.acos, -1, 1),
    of(np.arctan, mp.atan),
    of(np.sinh, mp.sinh),
    of(np.cosh, mp.cosh),
    of(np.tanh, mp.tanh),
    of(np.arcsinh, mp.asinh),
    of(np.arccosh, mp.acosh, 1),
    of(np.arctanh, mp.atanh, -1, 1),
    of(sp.erf, lambda x: 1 - erfc(x)),
    of(sp.erfc, erfc),
    of(sp.erfcx, lambda x: mp.exp(x * x) * erfc(x)),
    of(sp.ndtr, lambda x: erfc(-x / mp.sqrt(2)) / 2),
    of(sp.log_ndtr, log_ndtr, -1e308),
    # The slopes of these are exp(y * y), which magnifies the rounding of y.
    of(sp.ndtri, None, 0, 1, ulps=2000, derivative=inverse_normal(1, lambda x: x)),
    of(sp.erfinv, None, -1, 1, derivative=inverse_normal(0.5**0.5, lambda x: (1 + x) / 2)),
    of(
        sp.erfcinv,
        None,
        1e-320,
        2,
        ulps=2000,
        derivative=inverse_normal(-(0.5**0.5), lambda x: x / 2),
    ),
    of(sp.expit, sigmoid),
    of(sp.log_expit, lambda x: -softplus(-x)),
    of(sp.logit, lambda x: mp.log(x / (1 - x)), 0, 1),
    of(sp.entr, lambda x: -x * mp.log(x), 0),
    of(sp.exprel, lambda x: mp.expm1(x) / x, past_overflow=False),
    of(sp.gammaln, None, -45, derivative=lgamma_derivative),
    of(sp.psi, None, -45, derivative=mp.psi),
    of(sp.gamma, None, -45, derivative=gamma_derivative, past_overflow=False),
    of(sp.i0, None, derivative=bessel(0), past_overflow=False),
    of(sp.i1, None, derivative=bessel(1), past_overflow=False),
    # Differentiating a growing series times exp(-|x|) cancels about a digit at each order.
    of(sp.i0e, None, derivative=bessel(0, scaled=True), kinks=(0,), ulps=200),
    of(sp.i1e, None, derivative=bessel(1, scaled=True), kinks=(0,), ulps=200),
    ours(math.rsqrt, lambda x: 1 / mp.sqrt(x), 0),
    ours(math.cube, lambda x: x**3),
    ours(nn.softplus, softplus),
    ours(nn.swish, lambda x: x * sigmoid(x)),
    ours(nn.gelu, lambda x: x * sigmoid(mp.mpf(1.702) * x)),
    ours(nn.exact_gelu, lambda x: x * erfc(-x / mp.sqrt(2)) / 2),
    ours(nn.precise_gelu, lambda x: x * sigmoid(mp.sqrt(8 / mp.pi) * (x + 0.044715 * x**3))),
    ours(nn.softsign, lambda x: x / (1 + abs(x)), kinks=(0,)),
    ours(nn.elu, lambda x: x if x > 0 else mp.expm1(x), kinks=(0,)),
    *by_each(np.divide, lambda a, b: a / b, [TINY, -3, HUGE]),
    *by_first(np.power, mp.power, [0, 1, 2, 3, -2]),
    *by_first(np.power, mp.power, [0.5, -1.5, 2.5], 0),
    *by_second(np.power, lambda a, b: mp.exp(b * mp.log(a)), [TINY, 0.5, 1, 10]),
    *by_first(np.hypot, mp.hypot, [TINY, 3, HUGE]),
    *by_first(np.arctan2, mp.atan2, [TINY, 3, HUGE]),
    *by_second(np.arctan2, mp.atan2, [TINY, -3, HUGE]),
    *by_each(np.logaddexp, lambda a, b: b + softplus(a - b), [0, -50]),
    *by_first(np.logaddexp2, lambda a, b: b + softplus((a - b) * mp.ln2) / mp.ln2, [0]),
    *by_each(sp.xlogy, lambda a, b: a * mp.log(b), [TINY, 3], 0),
    *by_second(sp.xlogy, lambda a, b: a * mp.log(b), [0], 0),
    *by_second(sp.xlog1py, lambda a, b: a * mp.log1p(b), [0, 3], -1),
    *by_each(sp.rel_entr, lambda a, b: a * mp.log(a / b), [1, HUGE], 0, 1e305),
    *by_first(sp.betaln, None, [2.5], 0, 1e305, derivative=betaln_derivative),
    *by_second(sp.boxcox, lambda a, b: mp.expm1(b * mp.log(a)) / b, [3], past_overflow=False),
    *by_second(
        sp.pseudo_huber, lambda d, r: d * (mp.hypot(d, r) - d), [2], order=1, past_overflow=False
    ),
]


def arguments(row, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 1024, info.tiny, info.max / 4, np.inf]
    sizes += [info.max**power for power in (-0.6, -0.4, -0.2, 0.2, 0.4, 0.6)]
    sizes += [np.log(info.max) + shift for shift in (-2, 0.5, 9)]
    sizes += [1e-4, 0.3, 0.5, 1 - info.eps, 1, 1 + info.eps, 1.4616, 2, 3.25, 7.9, 9.5, 20.5, 40.5]
    x = np.array([sign * size for size in sizes for sign in (1, -1)], dtype)
    inside = (x.astype(float) >= row.low) & (x.astype(float) <= row.high)
    return x[inside & ~((x == 0) & np.signbit(x) & (row.low == 0))]


def derivatives(row, x):
    """The value and three derivatives at a finite point of the open domain."""
    if row.derivative:
        with mp.workdps(60):
            return [row.derivative(n, x) for n in range(4)]
    # Enough digits for a second difference to resolve a subnormal beside a value near 1 or x.
    with mp.workdps(420 + 3 * abs(int(mp.log10(abs(x))))):
        h = STEP * min(abs(x), 1, x - row.low, row.high - x)
        before, at, after, beyond = (row.exact(x + k * h) for k in (-1, 0, 1, 2))
        third = (beyond - 3 * after + 3 * at - before) / h**3
        return [at, (after - before) / (2 * h), (after - 2 * at + before) / h**2, third]


@cache
def expected(row, text):
    """For each order a number, and the size that its error is relative to."""
    x = float.fromhex(text)
    with mp.workdps(400):
        if x in (0, row.low, row.high):
            near, nearer = (derivatives(row, approaching(row, x, k))[:3] for k in (100, 200))
            return [(y, abs(y)) for y in map(limit, near, nearer)]
        found = derivatives(row, mp.mpf(x))
    # The error that rounding x would cause is allowed. Beside a root it is all there is.
    return [
        (
            float(y),
            float(abs(y) + min(abs(x * slope), WORST_CONDITION * abs(y) + is_root(y, slope))),
        )
        for y, slope in pairwise(found)
    ]


def is_root(y, slope):
    return abs(y) < 1e-3 * abs(slope) and abs(slope) > 1e-3


def approaching(row, x, digits):
    """A point inside the domain that is very near to 0, an end or an infinity."""
    if np.isinf(x):
        return int(np.sign(x)) * mp.mpf(10) ** digits
    inward = 1 if x == row.low else -1 if x == row.high else int(np.copysign(1, x))
    return x + inward * mp.mpf(10) ** -digits


def limit(near, nearer):
    if abs(near - nearer) <= 1e-20 * abs(near):
        return float(nearer)
    return float(nearer * mp.inf) if abs(nearer) > max(abs(near), 1e-30) else 0.0


def is_singular(row, x):
    """Whether there is no derivative at `x`, not even as a limit."""
    is_pole = row.derivative in (lgamma_derivative, gamma_derivative, mp.psi) and x < 0 == x % 1
    is_undefined = row.is_numpy and np.isinf(x) and np.isnan(row.op(x))
    return is_pole or is_undefined or x in row.kinks


def mistakes(row, sd, dtype):
    points = [x for x in arguments(row, dtype) if not is_singular(row, x)]
    x = sd.placeholder("x", dtype, (None,))
    results = [row.op(x)]
    for _ in range(row.order):
        results += sd.gradients(results[-1], [x])
    info = np.finfo(dtype)
    for point, *values in zip(points, *sd.function([x], results)(points)):
        checked = values if row.past_overflow or np.isfinite(values[0]) else values[:1]
        # -0.0 equals 0.0, so its text keeps the two apart in the cache.
        for order, (got, (want, size)) in enumerate(
            zip(checked, expected(row, float(point).hex()))
        ):
            allowed = row.ulps * float(info.eps) * min(size, float(info.max)) + float(info.tiny)
            if not (got == dtype(want) or abs(float(got) - want) <= allowed):
                yield f"order {order} at {point:.9g}: {got:.17g}, not {want:.17g}"


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_value_and_derivatives(row):
    """One test for each row, so that one process works out its exact values."""
    with np.errstate(all="ignore"):
        assert [
            f"{backend}, {dtype.__name__}: {mistake}"
            for backend, dtype in product(["numpy", "native"], [np.float32, np.float64])
            for mistake in mistakes(row, SameDiff(backend), dtype)
        ] == []


@pytest.mark.parametrize("row", [row for row in ROWS if row.is_numpy], ids=lambda row: row.name)
def test_special_values_are_numpys(sd, row):
    x = np.array([0.0, -0.0, 1.0, -1.0, -2.0, np.inf, -np.inf, np.nan])
    with np.errstate(all="ignore"):
        want = row.op(x)
    np.testing.assert_allclose(row.op(sd.constant(x)).eval(), want, 1e-13, 1e-300)
