"""float16 and bfloat16 to and from float32, with integer instructions that every processor has."""

import numpy as np

from samediff.compiler.llvm.values import Value
from samediff.graph.dtypes import FLOAT16, FLOAT32, FLOAT64, DataType

_UINT16: DataType = np.dtype("uint16")
_UINT32: DataType = np.dtype("uint32")

_INFINITY = 0x7F800000
# The difference of the two formats' exponent biases, in a float32's exponent field.
_REBIAS = (127 - 15) << 23


def widen(x: Value) -> Value:
    bits = x.view(_UINT16).astype(_UINT32)
    if x.dtype != FLOAT16:
        return (bits << 16).view(FLOAT32)
    magnitude = bits & 0x7FFF
    normal = (magnitude << 13) + (magnitude >= 0x7C00).select(bits.like(2 * _REBIAS), _REBIAS)
    subnormal = (magnitude.astype(FLOAT32) * 2.0**-24).view(_UINT32)
    return ((magnitude < 0x400).select(subnormal, normal) | ((bits & 0x8000) << 16)).view(FLOAT32)


def narrow(x: Value, dtype: DataType) -> Value:
    """Round to nearest, ties to even."""
    single = _rounded_to_odd(x) if x.dtype == FLOAT64 and dtype == FLOAT16 else x.astype(FLOAT32)
    bits = single.view(_UINT32)
    magnitude, sign = bits & 0x7FFFFFFF, (bits >> 16) & 0x8000
    if dtype != FLOAT16:
        rounded = (magnitude > _INFINITY).select(0x7FC0, _shifted_to_nearest(magnitude, 16))
    else:
        normal = _shifted_to_nearest(magnitude - _REBIAS, 13)
        # Next to 0.5 a float32's last bit is worth 2**-24, just like a subnormal float16's.
        subnormal = (abs(single) + 0.5).view(_UINT32) - 0x3F000000
        finite = (abs(single) < 2.0**-14).select(
            subnormal, (normal < 0x7C00).select(normal, 0x7C00)
        )
        rounded = (magnitude > _INFINITY).select(0x7E00, finite)
    return (rounded | sign).astype(_UINT16).view(dtype)


def _shifted_to_nearest(bits: Value, places: int) -> Value:
    return (bits + ((1 << places - 1) - 1) + ((bits >> places) & 1)) >> places


def _rounded_to_odd(x: Value) -> Value:
    """A float32 that marks inexactness in its last bit, so that rounding it again does no harm."""
    single = x.astype(FLOAT32)
    back = single.astype(FLOAT64)
    truncated = single.view(_UINT32) - (abs(back) > abs(x)).astype(_UINT32)
    return (truncated | (back != x).astype(_UINT32)).view(FLOAT32)
