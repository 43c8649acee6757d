import numpy as np
import scipy.special as sp

from tests.ops.table import Case, complex_normal, integers, normal, positive, same, uniform

X, ROW, Z = normal(3, 7), normal(7), complex_normal(5)
POSITIVE, UNIT, WIDE = positive(3, 7), uniform(0.05, 0.95, 9), uniform(-25, 25, 19)
INTS, DIVISORS = integers(-40, 40, 3, 7, dtype="int32"), integers(1, 9, 7, dtype="int32")
GAPS = np.where(normal(3, 7, seed=1) > 0.5, np.nan, X)


def several(*functions, leading=()):
    """One row for functions of the same arguments, whose slopes are made of each other."""
    constants = np.float32(leading)
    label = ",".join(f.__name__ for f in functions)
    return same(lambda x: [f(*constants, x) for f in functions], UNIT, label=label, order=1)


def method(ufunc, name, *inputs, **keywords):
    return same(getattr(ufunc, name), *inputs, label=f"{ufunc.__name__}.{name}", **keywords)


NUMPY = [
    *(same(f, X) for f in (np.fabs, np.deg2rad, np.degrees, np.exp2, np.cbrt, np.reciprocal)),
    *(same(f, 3 * X) for f in (np.modf, np.frexp)),
    *(same(f, POSITIVE) for f in (np.log2, np.log10)),
    *(same(f, Z) for f in (np.log2, np.exp2, np.arccosh, np.arcsin, np.arctanh)),
    *(same(f, X, ROW) for f in (np.copysign, np.heaviside, np.fmod, np.divmod, np.nextafter)),
    *(same(f, X, ROW) for f in (np.logaddexp, np.logaddexp2)),
    *(same(f, GAPS, ROW) for f in (np.fmax, np.fmin)),
    *(same(f, INTS, DIVISORS) for f in (np.gcd, np.lcm, np.fmod, np.divmod)),
    same(np.float_power, POSITIVE, ROW),
    same(np.ldexp, X, DIVISORS),
    same(np.bitwise_count, INTS),
    same(np.spacing, X, order=0),
    same(np.add, INTS, DIVISORS, dtype="float32"),
    same(np.vecdot, complex_normal(3, 5), Z),
    same(np.vecdot, X, normal(3, 1), axis=0),
    method(np.add, "reduce", X),
    method(np.logaddexp, "reduce", X, axis=1),
    method(np.hypot, "reduce", X, axis=None, keepdims=True),
    method(np.subtract, "reduce", X, axis=1),
    method(np.bitwise_and, "reduce", INTS),
    method(np.multiply, "accumulate", X),
    method(np.maximum, "accumulate", X, axis=1),
    method(np.logaddexp, "accumulate", X),
    method(np.subtract, "outer", X, ROW),
    *(method(f, "reduceat", X, np.array([0, 4, 1, 1, 5]), axis=1) for f in (np.add, np.maximum)),
]
if hasattr(np, "matvec"):
    NUMPY += [same(np.matvec, normal(2, 3, 7), ROW), same(np.vecmat, Z, normal(2, 5, 3))]
else:
    from samediff.ops.numpy_api.matrices import matvec, vecmat

    NUMPY += [Case(matvec, np.matmul, [X, ROW]), Case(vecmat, np.matmul, [ROW, X.T])]

SCIPY = [
    *(same(f, UNIT) for f in (sp.logit, sp.ndtri, sp.erfinv, sp.erfcinv, sp.entr, sp.loggamma)),
    *(same(f, 2 * X) for f in (sp.ndtr, sp.erfcx, sp.exprel, sp.exp10, sp.gammasgn)),
    *(same(f, WIDE) for f in (sp.log_ndtr, sp.i0e, sp.i1e, sp.i0, sp.i1)),
    *(same(f, 3 * POSITIVE) for f in (sp.gamma, sp.gammaln, sp.psi)),
    *(same(f, POSITIVE, positive(7)) for f in (sp.xlogy, sp.xlog1py, sp.rel_entr, sp.kl_div)),
    *(same(f, POSITIVE, 2 * ROW) for f in (sp.boxcox, sp.boxcox1p, sp.huber, sp.pseudo_huber)),
    same(sp.betaln, 8 * POSITIVE, positive(7)),
    same(sp.beta, POSITIVE, uniform(-0.4, 0.4, 7) - 2.5),
    same(sp.wofz, Z),
    same(sp.lambertw, Z, k=-1, order=1),
    several(sp.wrightomega),
    several(sp.inv_boxcox, sp.inv_boxcox1p, leading=[0.3]),
    same(sp.voigt_profile, ROW, positive(7), positive()),
    same(sp.rgamma, 2 * ROW),
    same(sp.ndtri_exp, -9 * UNIT, order=1),
    *(same(f, 4 * POSITIVE, positive(7), order=1) for f in (sp.poch, sp.binom)),
    several(sp.j0, sp.j1, sp.y0, sp.y1, sp.k0, sp.k1, sp.k0e, sp.k1e, sp.airy),
    several(
        sp.ellipk, sp.ellipe, sp.dawsn, sp.spence, sp.erfi, sp.exp1, sp.expi, sp.sici, sp.fresnel
    ),
    several(sp.jv, sp.yv, sp.iv, sp.kv, sp.ive, sp.kve, sp.hyp0f1, leading=[2.5]),
    several(sp.gammainc, sp.gammaincc, sp.gammaincinv, sp.gammainccinv, leading=[2.5]),
    several(sp.chdtr, sp.chdtrc, sp.pdtr, sp.pdtrc, sp.stdtr, sp.stdtrit, leading=[2.5]),
    several(sp.betainc, sp.betaincc, sp.betaincinv, sp.hyp1f1, sp.hyperu, leading=[2.5, 0.5]),
    several(sp.hyp2f1, sp.eval_jacobi, leading=[3, 0.5, 1.5]),
    several(sp.eval_gegenbauer, sp.eval_genlaguerre, leading=[3, 0.5]),
    several(
        sp.eval_legendre,
        sp.eval_chebyt,
        sp.eval_chebyu,
        sp.eval_laguerre,
        sp.expn,
        sp.yn,
        sp.kn,
        leading=[3],
    ),
    Case(
        lambda x: [sp.eval_hermite(3, x), sp.eval_hermitenorm(1, x)],
        lambda x: [8 * x**3 - 12 * x, x],
        [ROW],
        label="hermite",
    ),
]

CASES = NUMPY + SCIPY
