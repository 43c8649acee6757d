"""TensorArray: a list of arrays that loops can read, write and differentiate through."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import DTypeLike

from samediff.errors import (
    ArgumentError,
    DTypeError,
    OutOfRangeError,
    ShapeError,
    UnwrittenSlotError,
)
from samediff.graph.composite import composite
from samediff.graph.conversion import convert
from samediff.graph.dtypes import INT32, INT64, as_dtype, is_integer, promote
from samediff.graph.scope import current_scope
from samediff.graph.shapes import require_equal, require_rank
from samediff.graph.sizes import Dim, Shape
from samediff.graph.types import UNEVEN, TensorType, element_type, joined_element
from samediff.graph.variable import Operand, SDVariable, ShapeLike
from samediff.ops.base.shaping import as_type
from samediff.ops.packing import is_plain
from samediff.ops.primitives.arithmetic import maximum, where
from samediff.ops.primitives.control import branch, loop
from samediff.ops.primitives.indexing import Gather, Scatter, checked, iota
from samediff.ops.primitives.lists import EmptyList, ListGet, ListPut, ListRows, ListSize, flow_type
from samediff.ops.primitives.movement import filled, reshaped
from samediff.ops.sizes import as_shape, revealed_size, size_value

# `size` is an int32.
_MOST_SLOTS = 2**31 - 1
_WRONG_TOTAL = "the lengths of the slots sum to {0}, but the value has {1} rows"


@dataclass(frozen=True, eq=False)
class TensorArray:
    """One state of a list of arrays of one dtype, which may differ in their first axis.

    Methods that change it return the next state and leave this one as it is. `flow` is the float32
    scalar that orders its ops; its value means nothing.
    """

    flow: SDVariable
    dynamic_size: bool

    def with_flow(self, flow: SDVariable) -> TensorArray:
        return replace(self, flow=flow)

    def write(self, index: Operand, value: Operand, *, name: str | None = None) -> TensorArray:
        """The array with `value` in slot `index`."""
        return self.with_flow(
            tensor_array_write(self.flow, index, self._typed(value), self.dynamic_size, name=name)
        )

    def scatter(self, indices: Operand, value: Operand, *, name: str | None = None) -> TensorArray:
        """The array with `value[j]` in slot `indices[j]`."""
        return self.with_flow(
            tensor_array_scatter(
                self.flow, indices, self._typed(value), self.dynamic_size, name=name
            )
        )

    def unstack(self, value: Operand, *, name: str | None = None) -> TensorArray:
        """The array with `value[t]` in slot t."""
        return self.with_flow(
            tensor_array_unstack(self.flow, self._typed(value), self.dynamic_size, name=name)
        )

    def split(self, value: Operand, lengths: Operand, *, name: str | None = None) -> TensorArray:
        """The array with the next `lengths[t]` rows of `value` in slot t."""
        return self.with_flow(
            tensor_array_split(self.flow, self._typed(value), lengths, self.dynamic_size, name=name)
        )

    def read(self, index: Operand, *, name: str | None = None) -> SDVariable:
        """The value in slot `index`."""
        return tensor_array_read(self.flow, index, name=name)

    def gather(self, indices: Operand, *, name: str | None = None) -> SDVariable:
        """The slots `indices`, which must have one shape, along a new first axis."""
        return tensor_array_gather(self.flow, indices, name=name)

    def stack(self, *, name: str | None = None) -> SDVariable:
        """All slots, which must have one shape, along a new first axis."""
        return tensor_array_stack(self.flow, name=name)

    def concat(self, *, name: str | None = None) -> SDVariable:
        """All slots joined along their first axis."""
        return tensor_array_concat(self.flow, name=name)

    def size(self, *, name: str | None = None) -> SDVariable:
        """The number of slots, as an int32 scalar."""
        return tensor_array_size(self.flow, name=name)

    def _typed(self, value: Operand) -> Operand:
        """A list of Python numbers has no dtype of its own, so it is read as a feed would be."""
        if isinstance(value, list | tuple) and is_plain(value):
            return convert(value, _element(self.flow).dtype, "the value for the TensorArray")
        return value


def tensor_array(
    dtype: DTypeLike,
    size: Operand = 0,
    dynamic_size: bool = True,
    *,
    element_shape: ShapeLike | None = None,
    name: str | None = None,
) -> TensorArray:
    """A TensorArray of `size` unwritten slots, which grows on writing if `dynamic_size` is set.

    `element_shape` is needed only if nothing that is written gives it away. Its first size is None
    for slots of uneven length.

    >>> sd = SameDiff()
    >>> sd.tensor_array("int64").write(0, [1, 2]).write(1, [3]).concat().eval().tolist()
    [1, 2, 3]
    """
    flow = tensor_array_create(size, as_dtype(dtype), element_shape, name=name)
    return TensorArray(flow, dynamic_size)


@composite(op_name="tensor_array")
def tensor_array_create(
    size: SDVariable, dtype: Any, element_shape: ShapeLike | None
) -> SDVariable:
    size = _integers(size, 0, "size")
    holds, reason = (size >= 0) & (size <= _MOST_SLOTS), "there cannot be {0} slots"
    size = checked(size, holds, ArgumentError, reason, size)
    shape = None if element_shape is None else _slot_shape(element_shape)
    # Clearing the last slot gives the list its size.
    return ListPut().apply(EmptyList(dtype=dtype, shape=shape)(), size - 1)[0]


@composite
def tensor_array_write(
    flow: SDVariable, index: SDVariable, value: SDVariable, dynamic_size: bool
) -> SDVariable:
    dtype = _element(flow).dtype
    if (promote(value.type.promotes_as, dtype) if value.type.weak else value.dtype) != dtype:
        slot = "a slot" if index.constant_value is None else f"slot {index.constant_value}"
        raise DTypeError(f"{slot} of a {dtype} TensorArray cannot take a {value.dtype} value")
    return ListPut().apply(flow, _slot(flow, index, dynamic_size), as_type(value, dtype))[0]


@composite
def tensor_array_read(flow: SDVariable, index: SDVariable) -> SDVariable:
    index, rows = _written_slot(flow, index)
    if _shape_is_pending(flow):
        return _stand_in(flow)
    return _get(flow, index, rows)


@composite
def tensor_array_size(flow: SDVariable) -> SDVariable:
    return ListSize().apply(flow)[0].astype(INT32)


@composite
def tensor_array_scatter(
    flow: SDVariable, indices: SDVariable, value: SDVariable, dynamic_size: bool
) -> SDVariable:
    indices = _integers(indices, 1, "indices")
    count = require_equal(indices.sizes[0], _rows_of(value), "there are {0} indices for {1} rows")

    def write(flow: SDVariable, j: SDVariable) -> SDVariable:
        return tensor_array_write(flow, Gather()(indices, j), Gather()(value, j), dynamic_size)

    return _write_each(flow, count, write, TensorType(value.dtype, value.sizes[1:]))


@composite
def tensor_array_unstack(flow: SDVariable, value: SDVariable, dynamic_size: bool) -> SDVariable:
    return tensor_array_scatter(flow, iota(_rows_of(value)), value, dynamic_size)


@composite
def tensor_array_split(
    flow: SDVariable, value: SDVariable, lengths: SDVariable, dynamic_size: bool
) -> SDVariable:
    lengths = _split_lengths(flow, value, lengths, dynamic_size)
    starts = lengths.cumsum(exclusive=True)

    def write(flow: SDVariable, t: SDVariable) -> SDVariable:
        start, length = (revealed_size(Gather()(x, t)) for x in (starts, lengths))
        return tensor_array_write(
            flow, t, Gather()(value, iota(length) + size_value(start)), dynamic_size
        )

    element = TensorType(value.dtype, (UNEVEN, *value.sizes[1:]))
    return _write_each(flow, lengths.sizes[0], write, element)


def _split_lengths(
    flow: SDVariable, value: SDVariable, lengths: SDVariable, dynamic_size: bool
) -> SDVariable:
    """`lengths`, checked against the rows of `value` and the number of slots."""
    known = lengths.constant_value
    lengths, rows = _integers(lengths, 1, "lengths"), size_value(_rows_of(value))
    if known is not None:
        require_equal(int(known.sum()), _rows_of(value), _WRONG_TOTAL)
    count, size = lengths.sizes[0], ListSize()(flow)
    shortest = lengths.min(initial=0)
    slot = where(lengths == shortest, iota(count), size_value(count)).min(initial=size_value(count))
    lengths = checked(
        lengths, shortest >= 0, ShapeError, "slot {0} would have {1} rows", slot, shortest
    )
    lengths = checked(lengths, lengths.sum() == rows, ShapeError, _WRONG_TOTAL, lengths.sum(), rows)
    fits = size <= size_value(count) if dynamic_size else size == size_value(count)
    reason = "there are {0} lengths for {1} slots"
    return checked(lengths, fits, ShapeError, reason, size_value(count), size)


@composite
def tensor_array_gather(flow: SDVariable, indices: SDVariable) -> SDVariable:
    indices, shape = _integers(indices, 1, "indices"), _element(flow).sizes or ()
    if _shape_is_pending(flow):
        return _stand_in(flow)
    if shape[:1] == (UNEVEN,):
        lengths = _lengths(flow, indices)
        rows = lengths.max(initial=0)
        odd = where(lengths != rows, indices, -1).max(initial=-1)
        reason = "slot {0} has fewer than the {1} rows of another, so they cannot be stacked"
        shape = (revealed_size(checked(rows, odd < 0, ShapeError, reason, odd, rows)), *shape[1:])

    def read(j: SDVariable) -> Sequence[SDVariable]:
        index, _ = _written_slot(flow, Gather()(indices, j))
        return ListGet(dtype=_element(flow).dtype, shape=shape).apply(flow, index)

    return loop(read, [], indices.sizes[0]).stacks[0]


@composite
def tensor_array_stack(flow: SDVariable) -> SDVariable:
    return tensor_array_gather(flow, iota(revealed_size(ListSize()(flow))))


@composite
def tensor_array_concat(flow: SDVariable) -> SDVariable:
    dtype, shape = _element(flow).dtype, _element(flow).sizes
    if _shape_is_pending(flow):
        return _stand_in(flow)
    if shape == ():
        raise ShapeError("the slots are scalars, which have no axis to join", "Use stack().")
    if shape and shape[0] != UNEVEN:
        stacked = tensor_array_stack(flow)
        return reshaped(stacked, (stacked.sizes[0] * shape[0], *shape[1:]))
    count = revealed_size(ListSize()(flow))
    lengths = _lengths(flow, iota(count))
    starts = lengths.cumsum(exclusive=True)

    def place(t: SDVariable, joined: SDVariable) -> Sequence[SDVariable]:
        piece = _get(flow, t, Gather()(lengths, t), shape or (UNEVEN,))
        return Scatter(mode="add").apply(joined, piece, iota(piece.sizes[0]) + Gather()(starts, t))

    empty = filled(0, (revealed_size(lengths.sum()), *(shape or ())[1:]), dtype)
    return loop(place, [empty], count).final[0]


def added_lists(a: SDVariable, b: SDVariable) -> SDVariable:
    """The slotwise sum of two gradients of one list."""

    def add(total: SDVariable, t: SDVariable) -> SDVariable:
        rows = ListRows()(b, t)
        return branch(
            rows >= 0, lambda: [added_to_slot(total, t, _get(b, t, rows))], lambda: [total]
        )[0]

    return _write_each(a, revealed_size(ListSize()(b)), add, _element(b))


def added_to_slot(flow: SDVariable, index: SDVariable, value: SDVariable) -> SDVariable:
    """The gradient of a list, with `value` added to one slot."""
    current = ListGet(dtype=value.dtype, shape=value.sizes)(flow, index)
    return ListPut().apply(flow, index, current + value)[0]


def _element(flow: SDVariable) -> TensorType:
    if flow.type.element is None:
        raise DTypeError(f"{flow.label} is not the flow of a TensorArray")
    return flow.type.element


def _slot_shape(shape: Any) -> Shape:
    if isinstance(shape, tuple) and shape and shape[0] is None:
        return (UNEVEN, *as_shape(shape[1:]))
    return as_shape(shape)


def _shape_is_pending(flow: SDVariable) -> bool:
    """Whether a later write in the same loop, or the rank of a feed, may yet give it away."""
    return _element(flow).sizes is None and not flow.scope.root.expands


def _stand_in(flow: SDVariable) -> SDVariable:
    """A result of unknown rank, for inference to go on with while the shape is pending."""
    return SDVariable(current_scope(), _element(flow))


def _integers(x: SDVariable, rank: int, role: str) -> SDVariable:
    if not is_integer(x.dtype) and x.size != 0:
        raise DTypeError(f"{role} must be of an integer dtype, not {x.dtype}")
    require_rank(x.sizes, rank, role)
    return as_type(x, INT64)


def _rows_of(value: SDVariable) -> Dim:
    if not value.ndim:
        raise ShapeError("the value is a scalar, which has no rows")
    return value.sizes[0]


def _slot(flow: SDVariable, index: SDVariable, may_grow: bool) -> SDVariable:
    index, size = _integers(index, 0, "the index"), ListSize()(flow)
    holds = (index >= 0) & (index < (_MOST_SLOTS if may_grow else size))
    reason = "slot {0} is out of range for a TensorArray of size {1}"
    return checked(index, holds, OutOfRangeError, reason, index, size)


def _written_slot(flow: SDVariable, index: SDVariable) -> tuple[SDVariable, SDVariable]:
    """The checked index of a slot that holds a value, and the rows of that value."""
    index = _slot(flow, index, may_grow=False)
    rows = ListRows()(flow, index)
    index = checked(index, rows >= 0, UnwrittenSlotError, "slot {0} has not been written", index)
    return index, rows


def _lengths(flow: SDVariable, indices: SDVariable) -> SDVariable:
    def length(j: SDVariable) -> Sequence[SDVariable]:
        return ListRows().apply(flow, _written_slot(flow, Gather()(indices, j))[0])

    return loop(length, [], indices.sizes[0]).stacks[0]


def _get(
    flow: SDVariable, index: SDVariable, rows: SDVariable, shape: Shape | None = None
) -> SDVariable:
    shape = shape or _element(flow).sizes or ()
    if shape[:1] == (UNEVEN,):
        shape = (revealed_size(maximum(rows, 0)), *shape[1:])
    return ListGet(dtype=_element(flow).dtype, shape=shape).apply(flow, index)[0]


def _write_each(
    flow: SDVariable,
    count: Dim,
    write: Callable[[SDVariable, SDVariable], SDVariable],
    element: TensorType,
) -> SDVariable:
    if element.dtype != _element(flow).dtype:
        raise DTypeError(
            f"the slots of a {_element(flow).dtype} TensorArray cannot take {element.dtype} values"
        )
    state = flow_type(joined_element(_element(flow), element_type(element)))
    return loop(lambda t, flow: [write(flow, t)], [flow], count, types=[state]).final[0]
