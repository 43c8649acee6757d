"""Linear quantisation to integers of 8 bits or more. Products are exact."""

from typing import Any

import numpy as np

from samediff.errors import UnsupportedError
from samediff.formats.importing.idioms import in_dtype, per_channel, scalar
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.convolution import conv
from samediff.formats.onnx.rules.table import RULES
from samediff.graph.dtypes import FLOAT32, FLOAT64, INT32, DataType, is_integer, widened
from samediff.graph.variable import SDVariable
from samediff.ops import base


def _spread(values: SDVariable, x: SDVariable, axis: int, block_size: int = 0) -> SDVariable:
    """Scales or zero points for all of `x`, for each place along `axis`, or for each block."""
    if block_size:
        return base.gather(values, base.range(x.sizes[axis]) // block_size, axis)
    if values.size == 1:
        return scalar(values)
    return per_channel(values, x, axis) if values.ndim == 1 else values


def _centred(
    x: SDVariable, zero: SDVariable | None, dtype: DataType, axis: int = 0, block_size: int = 0
) -> SDVariable:
    y = x.astype(dtype)
    return y if zero is None else y - _spread(zero, x, axis, block_size).astype(dtype)


def _saturated(y: SDVariable, zero: SDVariable | None, dtype: DataType) -> SDVariable:
    if not is_integer(dtype):
        raise UnsupportedError(f"quantising to {dtype} is not supported")
    limits, rounded = np.iinfo(dtype), in_dtype(np.rint(y), widened(y.dtype))
    return (rounded if zero is None else rounded + zero).clip(limits.min, limits.max).astype(dtype)


@RULES("QuantizeLinear")
def quantize(
    x: SDVariable,
    scale: SDVariable,
    zero: SDVariable | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> SDVariable:
    """`saturate` applies only to 8-bit floats, which are refused as dtypes."""
    work = dtype_of(precision) if precision else scale.dtype
    ratio = in_dtype(x, work) / in_dtype(_spread(scale, x, axis, block_size), work)
    if zero is None:
        return _saturated(ratio, None, dtype_of(output_dtype or 2))
    return _saturated(ratio, _spread(zero, x, axis, block_size), zero.dtype)


@RULES("DequantizeLinear")
def dequantize(
    x: SDVariable,
    scale: SDVariable,
    zero: SDVariable | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> SDVariable:
    y = _centred(x, zero, FLOAT32, axis, block_size) * _spread(scale, x, axis, block_size)
    return in_dtype(y, dtype_of(output_dtype) if output_dtype else scale)


@RULES("MatMulInteger")
def integer_matmul(
    a: SDVariable, b: SDVariable, a_zero: SDVariable | None = None, b_zero: SDVariable | None = None
) -> SDVariable:
    return _centred(a, a_zero, INT32, -2) @ _centred(b, b_zero, INT32, -1)


@RULES("QLinearMatMul")
def quantized_matmul(*inputs: SDVariable) -> SDVariable:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    scale = _spread(a_scale, a, -2) * _spread(b_scale, b, -1) / y_scale
    return _saturated(integer_matmul(a, b, a_zero, b_zero) * scale, y_zero, y_zero.dtype)


@RULES("ConvInteger", passes_to=conv)
def integer_conv(
    x: SDVariable,
    weights: SDVariable,
    x_zero: SDVariable | None = None,
    w_zero: SDVariable | None = None,
    **geometry: Any,
) -> SDVariable:
    """Convolution takes floats, and float64 holds these sums exactly."""
    y = conv(_centred(x, x_zero, FLOAT64), _centred(weights, w_zero, FLOAT64), **geometry)
    return y.astype(INT32)


@RULES("QLinearConv", passes_to=conv)
def quantized_conv(*inputs: SDVariable, **geometry: Any) -> SDVariable:
    x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    y = integer_conv(x, weights, x_zero, w_zero, **geometry)
    y = y + per_channel(bias[0], y) if bias else y
    return _saturated(y * (x_scale * _spread(w_scale, y, 1) / y_scale), y_zero, y_zero.dtype)
