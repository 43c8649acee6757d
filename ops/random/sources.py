"""Standard random arrays. Each element is a pure function of the key and of its position."""

import math
from collections.abc import Callable
from typing import Any

from samediff.errors import ArgumentError
from samediff.graph.dtypes import FLOAT64, INT32, INT64, UINT64, DataType, finfo, widened
from samediff.graph.sizes import Shape, product
from samediff.graph.variable import SDVariable
from samediff.ops.execution_state import mixed
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.primitives.elementary import cos, erf, exp, log, sqrt
from samediff.ops.primitives.indexing import checked, iota
from samediff.ops.primitives.movement import reshaped


def required(x: SDVariable, holds: Callable[[Any], Any], reason: str) -> SDVariable:
    """`x`, if `holds` is true of all its elements: told now of a constant, else at run time."""
    if x.constant_value is None:
        return checked(x, holds(x).all(), ArgumentError, reason)
    if not holds(x.constant_value).all():
        raise ArgumentError(reason)
    return x


def probability(p: SDVariable, role: str) -> SDVariable:
    return required(p, lambda p: (p >= 0) & (p <= 1), f"{role} must be between 0 and 1")


def random_bits(key: SDVariable, shape: Shape) -> SDVariable:
    return mixed(key, reshaped(iota(product(shape)), shape))


def integers_below(key: SDVariable, shape: Shape, limit: SDVariable) -> SDVariable:
    """uint64 values in [0, limit), whose chances are equal to within limit / 2**64."""
    return random_bits(key, shape) % limit.astype(UINT64)


def unit_uniform(key: SDVariable, shape: Shape, dtype: DataType) -> SDVariable:
    """Values in [0, 1) on the finest even grid that `dtype` holds, in its widened dtype."""
    digits = int(finfo(dtype).nmant) + 1
    # Processors convert signed integers to floats faster, and narrow ones fastest.
    grid = (random_bits(key, shape) >> (64 - digits)).astype(INT64 if dtype == FLOAT64 else INT32)
    return grid.astype(widened(dtype)) * 2.0**-digits


def unit_exponential(key: SDVariable, shape: Shape, dtype: DataType) -> SDVariable:
    return 0 - log(1 - unit_uniform(key, shape, dtype))


def unit_normal(key: SDVariable, shape: Shape, dtype: DataType) -> SDVariable:
    """The Box-Muller transform."""
    radius = sqrt(2 * unit_exponential(mixed(key, 0), shape, dtype))
    return radius * cos(2 * math.pi * unit_uniform(mixed(key, 1), shape, dtype))


def unit_truncated_normal(key: SDVariable, shape: Shape, dtype: DataType) -> SDVariable:
    """Normal values within 2 of 0, by inverting the distribution function."""
    target = (2 * unit_uniform(key, shape, dtype) - 1) * math.erf(math.sqrt(2))
    half_root_pi = math.sqrt(math.pi) / 2
    a = half_root_pi * target
    z = a * (1 + a * a * (1 / 3 + 7 / 30 * a * a))
    for _ in range(3):  # From this series, Halley's method needs no more for float64.
        step = (erf(z) - target) * half_root_pi * exp(z * z)
        z = z - step / (1 + z * step)
    return clip_by_value(math.sqrt(2) * z, -2, 2)
