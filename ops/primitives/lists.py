"""The persistent lists behind TensorArray.

A list is a float32 scalar, its flow, whose bits name one version in a store that lasts for a call.
So loops, branches and tapes carry lists like any scalar. A flow of 0 is the empty list. The
gradient of a list is a list, in which an empty slot counts as zeros.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from samediff.graph.dtypes import FLOAT32, INT64, Array, DataType
from samediff.graph.function import DifferentialFunction, Gradients
from samediff.graph.sizes import Shape
from samediff.graph.types import TensorType, element_type, joined_element
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.movement import broadcast, filled

# Version v has the bits of 1.0 plus v, so that no flow is a subnormal or a NaN.
FIRST_VERSION_BITS = 0x3F800000


class ListStore:
    """The versions of all lists of one call.

    One version of each list owns its slots; the others are a chain of differences leading to it.
    Using another version moves the ownership there, which is free for a loop that goes forward
    through its versions and then backward.
    """

    def __init__(self) -> None:
        # Each version: its size, and either the slots or (the next version, index, value).
        self.versions: list[list[Any]] = []

    def size(self, flow: Array) -> int:
        return int(self._version(flow)[0])

    def get(self, flow: Array, index: int) -> Array | None:
        value: Array | None = self._slots(self._version(flow)).get(index)
        return value

    def put(self, flow: Array, index: int, value: Array | None) -> Array:
        old = self._version(flow)
        slots = self._slots(old)
        new = [max(old[0], index + 1), slots]
        old[1], slots[index] = (new, index, slots.get(index)), value
        self.versions.append(new)
        return np.array(FIRST_VERSION_BITS + len(self.versions) - 1, np.uint32).view(FLOAT32)

    def _version(self, flow: Array) -> list[Any]:
        bits = int(np.asarray(flow).view(np.uint32))
        return self.versions[bits - FIRST_VERSION_BITS] if bits else [0, {}]

    def _slots(self, version: list[Any]) -> dict[int, Array | None]:
        path = [version]
        while isinstance(path[-1][1], tuple):
            path.append(path[-1][1][0])
        slots: dict[int, Array | None] = path.pop()[1]
        for heir in reversed(path):
            owner, index, value = heir[1]
            owner[1], heir[1], slots[index] = (heir, index, slots.get(index)), slots, value
        return slots


store: ContextVar[ListStore] = ContextVar("samediff_lists")


def flow_type(element: TensorType | None) -> TensorType:
    return TensorType(FLOAT32, (), element=element)


class EmptyList(Primitive):
    op_name = "_empty_list"
    dtype: DataType
    shape: Shape | None

    def infer(self) -> Sequence[TensorType]:
        return [flow_type(TensorType(self.dtype, self.shape))]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.zeros((), FLOAT32)]


class ListOp(DifferentialFunction):
    """An op on a list, its first argument. Slot numbers are int64 scalars."""


class ListSize(ListOp):
    op_name = "_list_size"

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(INT64, ())]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return [np.array(store.get().size(arrays[0]))]


class ListRows(ListOp):
    """The length of a slot's first axis: 1 for a scalar, and -1 for an empty slot."""

    op_name = "_list_rows"

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(INT64, ())]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        value = store.get().get(arrays[0], int(arrays[1]))
        return [np.array(-1 if value is None else (*value.shape, 1)[0])]


class ListGet(ListOp):
    """A slot that is known to have `shape`; zeros if it is empty."""

    op_name = "_list_get"
    dtype: DataType
    shape: Shape

    def infer(self) -> Sequence[TensorType]:
        return [TensorType(self.dtype, self.shape)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        value = store.get().get(arrays[0], int(arrays[1]))
        return [np.zeros(self.shape, self.dtype) if value is None else value]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        flow, index = self.args
        return [ListPut()(zeros_of(flow.type), index, *grads), None]


class ListPut(ListOp):
    """The list with a value in one slot, or with that slot empty if no value is given."""

    op_name = "_list_put"

    def infer(self) -> Sequence[TensorType]:
        flow, _, *values = self.args
        element = flow.type.element
        for value in values:
            element = joined_element(element, element_type(value.type))
        return [flow_type(element)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        flow, index, *values = arrays
        return [store.get().put(flow, int(index), values[0] if values else None)]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (_, index, *values), (g,) = self.args, grads
        read = [ListGet(dtype=x.dtype, shape=x.sizes)(g, index) for x in values]
        return [ListPut()(g, index), None, *read]


def zeros_of(described: TensorType) -> SDVariable:
    """The gradient that adds nothing: zeros, or empty lists."""
    element, shape = described.element, described.sizes or ()
    if element is None:
        return filled(0, shape, described.dtype)
    return broadcast(EmptyList(dtype=element.dtype, shape=element.sizes).apply()[0], shape)
