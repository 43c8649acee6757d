"""Distributions. Parameters may be variables, and gradients flow to those of continuous ones.

`shape` is by default that of the parameters, which broadcast to it. `dtype` is by default that of
the parameters that are float arrays, and float32 if there are none.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import ArgumentError, DTypeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    UINT64,
    DataType,
    as_dtype,
    is_integer,
    kind,
    promote,
    widened,
)
from samediff.graph.shapes import as_int, broadcast_shapes, require_rank
from samediff.graph.sizes import Shape
from samediff.graph.variable import Operand, SDVariable, ShapeLike
from samediff.ops.base.sorting import searchsorted
from samediff.ops.execution_state import random_key
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.math.special import lgamma
from samediff.ops.primitives.arithmetic import chain_product, floor, stop_gradient, where
from samediff.ops.primitives.elementary import exp, log, log1p
from samediff.ops.primitives.indexing import checked, iota
from samediff.ops.primitives.movement import broadcast
from samediff.ops.random import sources
from samediff.ops.random.sources import probability, required
from samediff.ops.sizes import as_shape

__all__ = [
    "bernoulli", "binomial", "exponential", "log_normal", "normal", "normal_truncated", "uniform",
]  # fmt: skip


def uniform(
    low: Operand = 0.0,
    high: Operand = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """Floats, or integers if `dtype` says so, spread evenly over [low, high).

    >>> uniform(SameDiff().constant(1), 7, (2, 3), "int32")
    SDVariable('random_uniform', int32[2, 3])
    """
    return _uniform(random_key(low, high, shape), low, high, shape, dtype, name=name)


def normal(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """Normally distributed floats."""
    return _normal(random_key(mean, stddev, shape), mean, stddev, shape, dtype, name=name)


def normal_truncated(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """Those values of a normal distribution that lie within 2 * stddev of its mean."""
    return _truncated(random_key(mean, stddev, shape), mean, stddev, shape, dtype, name=name)


def log_normal(
    mean: Operand = 0.0,
    stddev: Operand = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """Floats whose logarithms are normal, with this mean and standard deviation."""
    return _log_normal(random_key(mean, stddev, shape), mean, stddev, shape, dtype, name=name)


def exponential(
    rate: Operand = 1.0,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """Exponentially distributed floats, whose mean is 1 / rate."""
    return _exponential(random_key(rate, shape), rate, shape, dtype, name=name)


def bernoulli(
    p: Operand = 0.5,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """1 with probability `p` and otherwise 0, in any dtype."""
    return _bernoulli(random_key(p, shape), p, shape, dtype, name=name)


def binomial(
    n_trials: int,
    p: Operand,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    name: str | None = None,
) -> SDVariable:
    """How many of `n_trials` succeed, each with the scalar probability `p`, in any dtype."""
    return _binomial(random_key(p, shape), n_trials, p, shape, dtype, name=name)


def _result_type(
    shape: ShapeLike | None, dtype: DTypeLike | None, *parameters: SDVariable
) -> tuple[Shape, DataType]:
    sizes = broadcast_shapes(*(x.sizes for x in parameters)) if shape is None else as_shape(shape)
    for x in parameters:
        broadcast(x, sizes)  # Raises unless it fits.
    if dtype is not None:
        return sizes, as_dtype(dtype)
    floats = [x.dtype for x in parameters if kind(x.dtype) == "f" and not x.type.weak]
    return sizes, promote(*floats) if floats else FLOAT32


def _working_dtype(dtype: DataType) -> DataType:
    if kind(dtype) != "f":
        raise DTypeError(f"this distribution gives real floats, not {dtype}")
    return widened(dtype)


@composite(op_name="random_uniform")
def _uniform(
    key: SDVariable,
    low: SDVariable,
    high: SDVariable,
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, low, high)
    if is_integer(dtype):
        if not is_integer(low.dtype) or not is_integer(high.dtype):
            raise DTypeError(f"the bounds of {dtype} values must be integers")
        limits, reason = np.iinfo(dtype), f"low must be below high, in the range of {dtype}"
        fit = (limits.min <= low) & (low < high) & (high - 1 <= limits.max)
        start = checked(low, fit.all(), ArgumentError, reason).astype(UINT64)
        end = high.astype(UINT64)
        return (start + sources.integers_below(key, sizes, end - start)).astype(dtype)
    low, high = (x.astype(_working_dtype(dtype)) for x in (low, high))
    y = (low + (high - low) * sources.unit_uniform(key, sizes, dtype)).astype(dtype)
    return where(y == high.astype(dtype), low.astype(dtype), y)  # Rounding may reach the bound.


def _placed(standard: SDVariable, mean: SDVariable, stddev: SDVariable) -> SDVariable:
    stddev = required(stddev, lambda s: ~(s < 0), "stddev cannot be negative")
    return mean.astype(standard.dtype) + stddev.astype(standard.dtype) * standard


@composite(op_name="random_normal")
def _normal(
    key: SDVariable,
    mean: SDVariable,
    stddev: SDVariable,
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, mean, stddev)
    standard = sources.unit_normal(key, sizes, _working_dtype(dtype))
    return _placed(standard, mean, stddev).astype(dtype)


@composite(op_name="random_normal_truncated")
def _truncated(
    key: SDVariable,
    mean: SDVariable,
    stddev: SDVariable,
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, mean, stddev)
    standard = sources.unit_truncated_normal(key, sizes, _working_dtype(dtype))
    return _placed(standard, mean, stddev).astype(dtype)


@composite(op_name="random_log_normal")
def _log_normal(
    key: SDVariable,
    mean: SDVariable,
    stddev: SDVariable,
    shape: ShapeLike | None,
    dtype: DTypeLike | None,
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, mean, stddev)
    return exp(_normal(key, mean, stddev, sizes, _working_dtype(dtype))).astype(dtype)


@composite(op_name="random_exponential")
def _exponential(
    key: SDVariable, rate: SDVariable, shape: ShapeLike | None, dtype: DTypeLike | None
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, rate)
    standard = sources.unit_exponential(key, sizes, _working_dtype(dtype))
    rate = required(rate, lambda r: ~(r <= 0), "rate must be positive")
    return (standard / rate.astype(standard.dtype)).astype(dtype)


@composite(op_name="random_bernoulli")
def _bernoulli(
    key: SDVariable, p: SDVariable, shape: ShapeLike | None, dtype: DTypeLike | None
) -> SDVariable:
    sizes, dtype = _result_type(shape, dtype, p)
    return (sources.unit_uniform(key, sizes, FLOAT64) < probability(p, "p")).astype(dtype)


@composite(op_name="random_binomial")
def _binomial(
    key: SDVariable, n_trials: int, p: SDVariable, shape: ShapeLike | None, dtype: DTypeLike | None
) -> SDVariable:
    """Each value is looked up in a table of the distribution function."""
    require_rank(p.sizes, 0, "p")
    sizes, dtype = _result_type(shape, dtype, p)
    n = as_int(n_trials, "n_trials")
    if n < 0:
        raise ArgumentError(f"n_trials cannot be negative, but is {n}")
    p = stop_gradient(probability(p, "p")).astype(FLOAT64)
    # By Hoeffding's bound, counts further from the mean are rarer than 2**-53 all together.
    reach = math.ceil(4.5 * math.sqrt(n)) + 1
    width = min(2 * reach, n) + 1
    first = clip_by_value(floor(n * p) - reach, 0, n + 1 - width)
    k = first + iota(width, FLOAT64)
    log_chances = chain_product(k, log(p)) + chain_product(n - k, log1p(-p))
    log_chances = log_chances - lgamma(k + 1) - lgamma(n - k + 1)
    totals = exp(log_chances - log_chances.max()).cumsum()
    draws = sources.unit_uniform(key, sizes, FLOAT64)
    return (first + searchsorted(totals / totals[-1], draws, "right")).astype(dtype)
