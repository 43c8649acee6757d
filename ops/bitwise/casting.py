"""The bits of one dtype, read as another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samediff.errors import DTypeError, ShapeError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL, Array, DataType, as_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.shapes import require_equal
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.movement import reshaped

__all__ = ["bitcast"]


class _Reinterpret(DifferentialFunction):
    """A vector's bytes as a vector of `dtype`."""

    op_name = "_reinterpret"
    dtype: DataType

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(self.dtype, (self.args[0].nbytes // self.dtype.itemsize,))]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.array(arrays[0], order="C").view(self.dtype)]


@composite
def bitcast(x: SDVariable, dtype: DTypeLike) -> SDVariable:
    """The bytes of `x` read as `dtype`, in the machine's byte order.

    A narrower dtype adds a last axis for the parts of each element; a wider one takes it away.

    >>> bitcast(SameDiff().constant(np.float32(1)), "uint32").eval().item() == 0x3F800000
    True
    """
    target, shape = as_dtype(dtype), x.sizes
    if target == BOOL:
        raise DTypeError("not every byte is a bool", "Use the dtype uint8, and compare with 0.")
    if target.itemsize < x.itemsize:
        shape = (*shape, x.itemsize // target.itemsize)
    elif target.itemsize > x.itemsize:
        parts = target.itemsize // x.itemsize
        reason = f"one {target} needs a last axis of {parts} {x.dtype} values"
        if not shape:
            raise ShapeError(reason)
        require_equal(shape[-1], parts, reason + ", not {0}")
        shape, x = shape[:-1], reshaped(x, (*shape[:-1], parts))
    return reshaped(_Reinterpret(dtype=target)(reshaped(x, (x.size,))), shape)
