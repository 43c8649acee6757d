"""The lowering of each elementwise primitive, with NumPy's meaning at the edges."""

import operator
from collections.abc import Callable
from functools import partial

from samediff.compiler.llvm import elementary, halves
from samediff.compiler.llvm.values import Value, is_float
from samediff.graph.dtypes import BOOL, INT32, INT64, UINT64, DataType, is_half


def cast(x: Value, dtype: DataType) -> Value:
    if is_half(x.dtype):
        return cast(halves.widen(x), dtype)
    if is_half(dtype):
        return halves.narrow(x, dtype)
    if not is_float(x.dtype) or dtype.kind not in "iu":
        return x.astype(dtype)
    if dtype == UINT64:
        return (x < 0).select(x.astype(INT64).view(UINT64), x.astype(UINT64))
    # Out of range, NumPy wraps around, as a conversion to a wider signed integer does.
    return x.astype(INT32 if dtype == INT32 or dtype.itemsize < 4 else INT64).astype(dtype)


def add(a: Value, b: Value) -> Value:
    return a | b if a.dtype == BOOL else a + b


def maximum(a: Value, b: Value) -> Value:
    """In this order, the comparison is the processor's own maximum, and a NaN in `a` stays."""
    larger = (b > a).select(b, a)
    return (b != b).select(b, larger) if is_float(b.dtype) else larger


def minimum(a: Value, b: Value) -> Value:
    smaller = (b < a).select(b, a)
    return (b != b).select(b, smaller) if is_float(b.dtype) else smaller


def _compare(compare: Callable[[object, object], Value], a: Value, b: Value) -> Value:
    if a.dtype == b.dtype:
        return compare(a, b)
    # An int64 with a uint64: a negative one is below everything.
    signed, unsigned = (a, b) if a.dtype == INT64 else (b, a)
    if_negative = compare(0, 1) if signed is a else compare(1, 0)
    return (signed < 0).select(if_negative, compare(a.view(unsigned.dtype), b.view(unsigned.dtype)))


def _sign(x: Value) -> Value:
    zero = (x != x).select(x, 0) if is_float(x.dtype) else x
    return (x > 0).select(1, (x < 0).select(-1, zero) if x.dtype.kind != "u" else zero)


def _signbit(x: Value) -> Value:
    return x.view(INT32 if x.dtype.itemsize == 4 else INT64) < 0


def _rounding(name: str, x: Value) -> Value:
    return x.builder.intrinsic(name, x) if is_float(x.dtype) else x


def _divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Rounded down, as in Python. Integers give 0 for a divisor of 0, and never trap."""
    if is_float(a.dtype):
        return _float_divmod(a, b)
    negates = (b == -1) if a.dtype.kind == "i" else b != b
    divisor = ((b == 0) | negates).select(1, b)
    quotient = a / divisor
    rest = a - quotient * divisor
    adjust = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = negates.select(-a, adjust.select(quotient - 1, quotient))
    return (b == 0).select(0, quotient), adjust.select(rest + b, rest)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    builder = a.builder
    rest = builder.by_lane("fmod", a, b)
    adjust = (rest != 0) & ((rest < 0) != (b < 0))
    exact = (a - rest) / b - adjust.astype(a.dtype)
    whole = builder.intrinsic("floor", exact)
    whole = (exact - whole > 0.5).select(whole + 1, whole)
    quotient = (exact == 0).select(builder.intrinsic("copysign", exact, a / b), whole)
    rest = (rest == 0).select(builder.intrinsic("copysign", rest, b), adjust.select(rest + b, rest))
    return (b == 0).select(a / b, quotient), rest


def _power(base: Value, exponent: Value) -> Value:
    if is_float(base.dtype):
        return elementary.FUNCTIONS["power"](base, exponent)
    builder = base.builder
    base, exponent = builder.matched(base, exponent)
    result, square, bits = map(builder.variable, (base.like(1), base, exponent))
    with builder.forever() as done:
        remaining, factor = bits.get(), square.get()
        builder.leave_if(~(remaining > 0).any(), done)
        result.set(((remaining & 1) != 0).select(factor, 1) * result.get())
        square.set(factor * factor)
        bits.set(remaining >> 1)
    return result.get()


def _shift(shift: Callable[[Value, Value], Value], x: Value, count: Value) -> Value:
    """A count that is negative or too large shifts everything out."""
    bits = 8 * x.dtype.itemsize
    within = (count >= 0) & (count < bits)
    shifted = shift(x, within.select(count, bits - 1))
    fills_with_sign = shift is operator.rshift and x.dtype.kind == "i"
    return shifted if fills_with_sign else within.select(shifted, 0)


OPERATIONS: dict[str, Callable[..., Value]] = {
    **elementary.FUNCTIONS,
    "absolute": abs,
    "add": add,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "chain_product": lambda g, slope: (g != 0).select(g * slope, 0),
    "chain_quotient": lambda g, divisor: (g != 0).select(g / divisor, 0),
    "conjugate": lambda x: x,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "fma": Value.fma,
    "invert": operator.invert,
    "left_shift": partial(_shift, operator.lshift),
    "maximum": maximum,
    "minimum": minimum,
    "multiply": operator.mul,
    "mutual_product": lambda a, b: ((a != 0) & (b != 0)).select(a * b, 0),
    "negative": operator.neg,
    "power": _power,
    "remainder": lambda a, b: _divmod(a, b)[1],
    "right_shift": partial(_shift, operator.rshift),
    "sign": _sign,
    "signbit": _signbit,
    "sqrt": lambda x: x.builder.intrinsic("sqrt", x),
    "subtract": operator.sub,
    "where": Value.select,
    "equal": partial(_compare, operator.eq),
    "not_equal": partial(_compare, operator.ne),
    "less": partial(_compare, operator.lt),  # type: ignore[arg-type]
    "less_equal": partial(_compare, operator.le),  # type: ignore[arg-type]
    "greater": partial(_compare, operator.gt),  # type: ignore[arg-type]
    "greater_equal": partial(_compare, operator.ge),  # type: ignore[arg-type]
    **{name: partial(_rounding, name) for name in ("ceil", "floor", "rint", "trunc")},
}
