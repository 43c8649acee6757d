"""Arithmetic, comparisons, special functions, bits, casts and complex numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import ShapeError, UnsupportedError
from samediff.formats.importing.idioms import divide, per_channel
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import FLOAT32, INT32, UINT64, DataType, as_dtype, is_integer
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base, bitwise, math, nn
from samediff.ops.numpy_api import bessel, gamma, information, normal
from samediff.ops.primitives import arithmetic

RULES.direct(
    {
        "Abs": math.abs,
        "Acos": math.acos,
        "Acosh": math.acosh,
        "Add": math.add,
        "AddV2": math.add,
        "Asin": math.asin,
        "Asinh": math.asinh,
        "Atan": math.atan,
        "Atan2": math.atan2,
        "Atanh": math.atanh,
        "BesselI0": bessel.i0,
        "BesselI0e": bessel.i0e,
        "BesselI1": bessel.i1,
        "BesselI1e": bessel.i1e,
        "Betainc": gamma.betainc,
        "BitwiseAnd": bitwise.and_,
        "BitwiseOr": bitwise.or_,
        "BitwiseXor": bitwise.xor,
        "Ceil": math.ceil,
        "ClipByValue": base.clip_by_value,
        "Conj": math.conj,
        "Cos": math.cos,
        "Cosh": math.cosh,
        "Digamma": math.digamma,
        "Elu": nn.elu,
        "Erf": math.erf,
        "Erfc": math.erfc,
        "Erfinv": normal.erfinv,
        "Exp": math.exp,
        "Expm1": math.expm1,
        "Floor": math.floor,
        "FloorDiv": math.floor_div,
        "FloorMod": math.floor_mod,
        "Greater": base.gt,
        "GreaterEqual": base.gte,
        "Invert": np.invert,
        "IsFinite": math.is_finite,
        "IsInf": math.is_infinite,
        "IsNan": math.is_nan,
        "Less": base.lt,
        "LessEqual": base.lte,
        "Lgamma": math.lgamma,
        "Log": math.log,
        "Log1p": math.log1p,
        "LogicalAnd": math.and_,
        "LogicalNot": np.logical_not,
        "LogicalOr": math.or_,
        "Maximum": arithmetic.maximum,
        "Minimum": arithmetic.minimum,
        "Mod": base.scalar_floor_mod,
        "Mul": math.mul,
        "Ndtri": normal.ndtri,
        "Neg": math.neg,
        "Pow": math.pow,
        "Relu": nn.relu,
        "Relu6": nn.relu6,
        "Rint": np.rint,
        "Rsqrt": math.rsqrt,
        "SelectV2": base.where,
        "Selu": nn.selu,
        "Sigmoid": nn.sigmoid,
        "Sign": math.sign,
        "Sin": math.sin,
        "Sinh": math.sinh,
        "Softplus": nn.softplus,
        "Softsign": nn.softsign,
        "Sqrt": math.sqrt,
        "Square": math.square,
        "Sub": math.sub,
        "Tan": math.tan,
        "Tanh": math.tanh,
        "TruncateMod": base.scalar_floor_mod,
        "Zeta": gamma.zeta,
    }
)


RULES("Div", "RealDiv", op=math.div)(divide)


@RULES("TruncateDiv")
def truncate_divide(x: SDVariable, y: SDVariable) -> Any:
    return divide(x, y) if is_integer(x.dtype) else np.trunc(x / y)


@RULES("Reciprocal", "Inv", op=math.reciprocal)
def _reciprocal(x: SDVariable) -> SDVariable:
    return divide(base.ones_like(x), x) if is_integer(x.dtype) else math.reciprocal(x)


@RULES("DivNoNan")
def divide_no_nan(x: SDVariable, y: SDVariable) -> SDVariable:
    return base.where(y == 0, 0, x / y)


RULES("MulNoNan")(lambda x, y: base.where(y == 0, 0, x * y))
RULES("Round")(lambda x: x if is_integer(x.dtype) else np.rint(x))


def _zero_at_zero(op: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    """Even where `y` is NaN."""
    return lambda x, y: base.where((x == 0) & (y != y), 0, op(x, y))


def _incomplete_gamma(op: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    return lambda a, x: base.where((a == 0) & (x > 0), np.nan, op(a, x))


RULES("NextAfter", op="nextafter")(lambda x, toward: np.nextafter(x, toward))
RULES("Xdivy")(lambda x, y: base.where(x == 0, 0, x / y))
RULES("Xlogy", op=information.xlogy)(_zero_at_zero(information.xlogy))
RULES("Xlog1py", op=information.xlog1py)(_zero_at_zero(information.xlog1py))
RULES("Igamma", op=gamma.gammainc)(_incomplete_gamma(gamma.gammainc))
RULES("Igammac", op=gamma.gammaincc)(_incomplete_gamma(gamma.gammaincc))


@RULES("SquaredDifference", op=math.squared_difference)
def _squared_difference(x: SDVariable, y: SDVariable) -> SDVariable:
    return math.conj(x - y) * (x - y) if x.dtype.kind == "c" else math.squared_difference(x, y)


@RULES("AddN", "AccumulateNV2", op=math.merge_add)
def _add_n(*terms: SDVariable, shape: object = None) -> SDVariable:
    return math.merge_add(terms)


@RULES("LeakyRelu", op=nn.leaky_relu)
def _leaky_relu(x: SDVariable, *, alpha: float = 0.2) -> SDVariable:
    return nn.leaky_relu(x, alpha)


@RULES("Polygamma", op=math.polygamma)
def _polygamma(n: SDVariable, x: SDVariable) -> SDVariable:
    signed_factorial = (2 * (n % 2) - 1) * math.exp(math.lgamma(n + 1))
    value = base.where(n == 0, math.digamma(x), signed_factorial * gamma.zeta(n + 1, x))
    return base.where((n >= 0) & (n % 1 == 0), value, np.nan)


def _comparison(compare: Callable[..., SDVariable], if_incompatible: bool) -> Callable[..., Any]:
    def rule(x: SDVariable, y: SDVariable, *, incompatible_shape_error: bool = True) -> SDVariable:
        try:
            return compare(x, y)
        except ShapeError:
            if incompatible_shape_error:
                raise
            return constant(if_incompatible)

    return rule


RULES("Equal", op=base.eq)(_comparison(base.eq, False))
RULES("NotEqual", op=base.neq)(_comparison(base.neq, True))


@RULES("ApproximateEqual")
def _approximate_equal(x: SDVariable, y: SDVariable, *, tolerance: float = 1e-5) -> SDVariable:
    return abs(x - y) < tolerance


@RULES("Select", op=base.where)
def _select(condition: SDVariable, x: SDVariable, y: SDVariable) -> SDVariable:
    if condition.type.sizes and x.type.sizes and condition.ndim == 1 < x.ndim:
        condition = per_channel(condition, x, 0)
    return base.where(condition, x, y)


@RULES("Bucketize")
def _bucketize(x: SDVariable, *, boundaries: Sequence[float]) -> SDVariable:
    return base.searchsorted(constant(boundaries, FLOAT32), x, "right").astype(INT32)


# Dtypes and bits.


@RULES("Cast", op=base.cast_to)
def _cast(x: SDVariable, *, DstT: DataType, Truncate: bool = False) -> SDVariable:
    dtype = as_dtype(DstT)
    if Truncate and not is_integer(dtype) and not np.can_cast(x.dtype, dtype):
        raise UnsupportedError(
            "a cast that truncates floats, instead of rounding, is not supported"
        )
    return (math.real(x) if x.dtype.kind == "c" and dtype.kind not in "cb" else x).astype(dtype)


@RULES("Bitcast", op=bitwise.bitcast)
def _bitcast(x: SDVariable, *, type: DataType) -> SDVariable:
    return bitwise.bitcast(x, type)


def _shift(shift: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    return lambda x, places: shift(x, base.clip_by_value(places, 0, 8 * x.itemsize - 1))


RULES("LeftShift", op=bitwise.left_shift)(_shift(bitwise.left_shift))
RULES("RightShift", op=bitwise.right_shift)(_shift(bitwise.right_shift))


@RULES("PopulationCount")
def _population_count(x: SDVariable) -> SDVariable:
    bits = x[..., None]
    return bitwise.bits_hamming_distance(bits, base.zeros_like(bits), -1).astype("uint8")


@RULES("CompareAndBitpack")
def _compare_and_bitpack(x: SDVariable, threshold: SDVariable) -> SDVariable:
    bits = base.reshape(x > threshold, (*x.sizes[:-1], x.sizes[-1] // 8, 8))
    return (bits * constant(128 >> np.arange(8), UINT64)).sum(-1).astype("uint8")


def _complex_op(op: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    """`Tout` follows from the inputs."""
    return lambda *parts, Tout=None: op(*parts)


RULES("Angle", op=math.angle)(_complex_op(math.angle))
RULES("Complex", op=math.complex)(_complex_op(math.complex))
RULES("ComplexAbs", op=math.abs)(_complex_op(math.abs))
RULES("Imag", op=math.imag)(_complex_op(math.imag))
RULES("Real", op=math.real)(_complex_op(math.real))
