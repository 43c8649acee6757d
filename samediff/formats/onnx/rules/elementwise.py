"""Arithmetic, logic, casts and activations."""

from functools import reduce
from typing import Any

import numpy as np

from samediff.errors import FileFormatError
from samediff.formats.importing.idioms import choice, divide, in_dtype, scalar
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.table import RULES
from samediff.graph.dtypes import BOOL
from samediff.graph.variable import SDVariable
from samediff.ops import base, bitwise, math, nn
from samediff.ops.dispatch import UFUNCS
from samediff.ops.primitives.arithmetic import where

_UFUNCS = {
    "Abs": "absolute", "Acos": "arccos", "Acosh": "arccosh", "Add": "add", "And": "logical_and",
    "Asin": "arcsin", "Asinh": "arcsinh", "Atan": "arctan", "Atanh": "arctanh",
    "BitwiseAnd": "bitwise_and", "BitwiseNot": "invert", "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor", "Ceil": "ceil", "Cos": "cos", "Cosh": "cosh", "Equal": "equal",
    "Erf": "erf", "Exp": "exp", "Expm1": "expm1", "Floor": "floor", "Greater": "greater",
    "GreaterOrEqual": "greater_equal", "IsNaN": "isnan", "Less": "less",
    "LessOrEqual": "less_equal", "Log1p": "log1p", "Mul": "multiply",
    "Neg": "negative", "Not": "logical_not", "Or": "logical_or", "Reciprocal": "reciprocal",
    "Round": "rint", "Sign": "sign", "Sin": "sin", "Sinh": "sinh", "Sqrt": "sqrt",
    "Sub": "subtract", "Tan": "tan", "Tanh": "tanh", "Xor": "logical_xor",
}  # fmt: skip
RULES.direct({name: UFUNCS[ufunc] for name, ufunc in _UFUNCS.items()})
RULES.direct(
    {
        "Relu": nn.relu,
        "Sigmoid": nn.sigmoid,
        "Softplus": nn.softplus,
        "Softsign": nn.softsign,
        "Where": base.where,
    }
)
RULES("Sum", op="add")(lambda *xs: reduce(np.add, xs))
RULES("Max", op="maximum")(lambda *xs: reduce(np.maximum, xs))
RULES("Min", op="minimum")(lambda *xs: reduce(np.minimum, xs))
RULES("Mean")(lambda *xs: reduce(np.add, xs) / len(xs))


RULES("Div", op="divide")(divide)


@RULES("Log", op=UFUNCS["log"])
def logarithm(x: SDVariable) -> SDVariable:
    """That of a sum of exponentials is taken as one op, which keeps what the sum rounds away."""
    total = x.creator
    power = total.args[0].creator if isinstance(total, base.sum.op_class) else None
    if total is None or power is None or power.op_name != "exp":
        return math.log(x)
    settings = total.properties
    return math.log_sum_exp(power.args[0], settings["axis"], keepdims=settings["keepdims"])


@RULES("Mod", op="remainder")
def modulo(a: SDVariable, b: SDVariable, *, fmod: int = 0) -> Any:
    kinds: dict[int, np.ufunc] = {0: np.remainder, 1: np.fmod}
    return choice(fmod, kinds, "fmod")(a, b)


@RULES("Pow", op="power")
def power(x: SDVariable, y: SDVariable) -> SDVariable:
    return in_dtype(x**y, x)


@RULES("BitShift")
def shift(x: SDVariable, y: SDVariable, *, direction: str) -> Any:
    return choice(direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift}, "direction")(x, y)


@RULES("IsInf", op=UFUNCS["isinf"])
def is_infinite(x: SDVariable, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & where(x > 0, bool(detect_positive), bool(detect_negative))


@RULES("Clip", op=base.clip_by_value)
def clip(
    x: SDVariable,
    low: SDVariable | None = None,
    high: SDVariable | None = None,
    *,
    min: float | None = None,
    max: float | None = None,
) -> SDVariable:
    bounds = (min if low is None else scalar(low), max if high is None else scalar(high))
    return x if all(bound is None for bound in bounds) else base.clip_by_value(x, *bounds)


# `saturate` and `round_mode` apply only to 8-bit floats, which are refused as dtypes.


@RULES("Cast", op="cast")
def cast(x: SDVariable, *, to: int, saturate: int = 1, round_mode: str = "up") -> SDVariable:
    return x.astype(dtype_of(to))


@RULES("CastLike", op="cast")
def cast_like(x: SDVariable, like: SDVariable, *, saturate: int = 1, round_mode: str = "up") -> Any:
    return x.astype(like.dtype)


@RULES("BitCast")
def bit_cast(x: SDVariable, *, to: int) -> SDVariable:
    dtype = dtype_of(to)
    if dtype.itemsize != x.itemsize:
        raise FileFormatError(f"{x.dtype} and {dtype} differ in width")
    return x.astype(BOOL) if dtype == BOOL else bitwise.bitcast(x, dtype)


@RULES("LeakyRelu", op=nn.leaky_relu)
def leaky_relu(x: SDVariable, *, alpha: float = 0.01) -> SDVariable:
    return nn.leaky_relu(x, alpha)


@RULES("PRelu", op=nn.prelu)
def prelu(x: SDVariable, slope: SDVariable) -> Any:
    return where(x < 0, slope * x, x)


@RULES("Elu", op=nn.elu)
def elu(x: SDVariable, *, alpha: float = 1.0) -> SDVariable:
    return nn.elu(x, alpha)


@RULES("Selu", op=nn.selu)
def selu(x: SDVariable, *, alpha: float = 1.67326319, gamma: float = 1.05070102) -> SDVariable:
    return gamma * nn.elu(x, alpha)


@RULES("HardSigmoid", op=nn.hard_sigmoid)
def hard_sigmoid(x: SDVariable, *, alpha: float = 0.2, beta: float = 0.5) -> SDVariable:
    return base.clip_by_value(alpha * x + beta, 0, 1)


@RULES("Gelu", op=nn.exact_gelu)
def gelu(x: SDVariable, *, approximate: str = "none") -> SDVariable:
    return choice(approximate, {"none": nn.exact_gelu, "tanh": nn.precise_gelu}, "approximate")(x)
