import numpy as np
import scipy.special

from samediff.ops import base, math
from samediff.ops.primitives.elementary import sech_squared
from tests.ops.table import Case, complex_normal, integers, normal, positive, same, uniform

X, Y, ROW = normal(3, 19), normal(3, 19, seed=1), normal(19)
Z, W = complex_normal(2, 5), complex_normal(5)
INTS, SHIFTS = integers(-40, 40, 3, 19, dtype="int32"), integers(-2, 40, 19, dtype="int32")
UNIT = uniform(-0.9, 0.9, 3, 19)

ANYWHERE = [np.exp, np.expm1, np.sin, np.cos, np.tan, np.arctan, np.sinh, np.cosh, np.tanh]
ANYWHERE += [np.arcsinh, np.negative, np.positive, np.abs, np.sign, np.square, np.conj]
ANYWHERE += [np.real, np.imag, np.angle]
ARITHMETIC = [np.add, np.subtract, np.multiply, np.divide]
COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
ORDERED = [np.maximum, np.minimum, np.floor_divide, np.remainder]
LOGICAL = [np.logical_and, np.logical_or, np.logical_xor]
BITWISE = [np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift]
SPECIAL_VALUES = np.array([0.0, -0.0, 1.5, np.inf, -np.inf, np.nan])

CASES = [
    *(same(f, x) for f in ANYWHERE for x in (X, Z)),
    *(same(f, x) for f in (np.log, np.log1p, np.sqrt) for x in (positive(3, 19), Z)),
    *(same(f, UNIT) for f in (np.arcsin, np.arccos, np.arctanh)),
    same(np.arccosh, 1 + positive(3, 19)),
    *(same(f, 3 * X) for f in (np.floor, np.ceil, np.trunc, np.rint, np.signbit)),
    *(same(f, X) for f in (scipy.special.erf, scipy.special.erfc)),
    *(same(f, X, ROW) for f in (*ARITHMETIC, *ORDERED, *COMPARISONS, np.arctan2, np.hypot)),
    *(same(f, Z, W) for f in (*ARITHMETIC, np.equal, np.not_equal, np.power)),
    *(same(f, INTS, SHIFTS) for f in (np.add, np.multiply, *ORDERED, *LOGICAL, *BITWISE, np.less)),
    *(same(f, INTS) for f in (np.invert, np.logical_not, np.abs, np.sign, np.negative)),
    *(same(f, SPECIAL_VALUES) for f in (np.isnan, np.isinf, np.isfinite)),
    same(np.multiply, Z, normal(5)),
    same(np.power, positive(3, 19), ROW),
    same(np.power, INTS, integers(0, 5, 19, dtype="int32")),
    same(lambda x: x**2 + x**3 - x**-1 + 2**x, positive(7), label="powers"),
    same(lambda x: np.where(x > 0, x, 0.1 * x * x), X, label="where"),
    same(lambda x: np.clip(x, -0.5, 0.7), X, label="clip"),
    same(lambda x: x.astype("int16"), 9 * X, label="astype"),
    same(lambda x, i: x * i.astype(x.dtype), X, INTS, label="astype"),
    same(np.angle, Z, deg=True),
    Case(math.reciprocal, np.reciprocal, [positive(5)]),
    Case(math.complex, lambda a, b: a + 1j * b, [X, ROW]),
    Case(sech_squared, lambda x: np.cosh(x) ** -2, [X]),
    Case(base.stop_gradient, lambda x: x, [X], order=0),
]
