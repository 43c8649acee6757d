"""The layout of a float, and the small steps that every family uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from samediff.compiler.llvm.values import Operand, Value
from samediff.graph.dtypes import FLOAT32, FLOAT64, DataType


@dataclass(frozen=True)
class Format:
    width: int
    fraction_bits: int
    bias: int
    unsigned: DataType

    @property
    def beyond_exponents(self) -> int:
        """An n for which 2**n overflows and 2**-n rounds to 0, with room to spare."""
        return self.bias + self.fraction_bits + 8


_FORMATS = {
    FLOAT32: Format(32, 23, 127, np.dtype("uint32")),
    FLOAT64: Format(64, 52, 1023, np.dtype("uint64")),
}


def format_of(x: Value) -> Format:
    return _FORMATS[x.dtype]


def width(x: Value) -> int:
    """32 or 64: the key of every table of coefficients."""
    return format_of(x).width


def bits(x: Value) -> Value:
    return x.view(format_of(x).unsigned)


def sign_bit(x: Value) -> Value:
    return bits(x) & (1 << (width(x) - 1))


def with_sign_of(x: Value, magnitude: Value) -> Value:
    return x.builder.intrinsic("copysign", magnitude, x)


def sqrt(x: Value) -> Value:
    return x.builder.intrinsic("sqrt", x)


def at_most(x: Value, limit: float) -> Value:
    """The smaller of the two. NaN stays NaN."""
    return (x > limit).select(limit, x)


def clamp(x: Value, low: float, high: float) -> Value:
    """NaN stays NaN."""
    return at_most((x < low).select(low, x), high)


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Two or more coefficients, with the constant term first.

    The small terms go in pairs, which halves the wait for a result that a loop needs at once.
    """
    first, *rest = coefficients
    if len(rest) == 1:
        return x.fma(rest[0], first)
    if len(rest) < 4 or isinstance(first, Value) or abs(first) in (1, 0.5):
        return polynomial(x, rest).fma(x, first)
    pairs = [x.fma(b, a) for a, b in zip(coefficients[::2], coefficients[1::2])]
    return polynomial(x * x, [*pairs, *coefficients[2 * len(pairs) :]])


class Rounded(NamedTuple):
    value: Value
    # An integer whose low bits count the steps in `value`, in two's complement.
    steps: Value


def nearest(x: Value, factor: float = 1, step: float = 1) -> Rounded:
    """The multiple of `step`, a power of two, nearest to x * factor. At most 2**22 steps."""
    # Floats of this size are one step apart, so the addition does the rounding.
    shifter = 1.5 * 2 ** format_of(x).fraction_bits * step
    shifted = x + shifter if factor == 1 else x.fma(factor, shifter)
    return Rounded(shifted - shifter, bits(shifted))


def residual(x: Value, factor: Operand, addend: Operand) -> Value:
    """x * factor + addend where the terms cancel: the product is exact even without FMA."""
    if x.builder.target.has_fma:
        return x.fma(factor, addend)
    y = factor if isinstance(factor, Value) else x.like(factor)
    (x_high, x_low), (y_high, y_low), product = _halves(x), _halves(y), x * y
    lost = x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low
    return product + addend + lost


def _halves(x: Value) -> tuple[Value, Value]:
    """Dekker's split into two floats that are short enough to multiply exactly."""
    stretched = x * (2 ** (format_of(x).fraction_bits // 2 + 1) + 1)
    high = stretched - (stretched - x)
    return high, x - high
