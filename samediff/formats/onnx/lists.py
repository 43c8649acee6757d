"""TensorArrays as ONNX sequences.

A slot is a tensor of shape (1, rows, the rest), or of shape (0, 0, 0) while it is empty. Each op
first appends a spare empty slot, which stands for all those that are out of range.
"""

from typing import Any

import numpy as np
from onnx import helper

from samediff.formats.onnx.dtypes import CODES
from samediff.formats.onnx.emitting import Emitter, described, described_variable
from samediff.formats.onnx.primitives import writes
from samediff.graph.dtypes import BOOL, INT64
from samediff.graph.sizes import product

writes("_empty_list")(lambda emit, op: emit("SequenceEmpty", dtype=CODES[op.dtype]))
writes("_list_size")(lambda emit, op, slots: emit("SequenceLength", slots))


def _empty_slot(emit: Emitter, op: Any) -> str:
    return emit.literal(np.zeros((0, 0, 0)), op.args[0].type.element.dtype)


def _place(emit: Emitter, index: str, size: str) -> str:
    """`index`, or `size` if it is out of range."""
    return emit("Where", emit("Less", index, emit.literal(0)), size, emit("Min", index, size))


def _slot(emit: Emitter, op: Any, slots: str, index: str) -> str:
    place = _place(emit, index, emit("SequenceLength", slots))
    return emit("SequenceAt", emit("SequenceInsert", slots, _empty_slot(emit, op)), place)


@writes("_list_rows")
def _rows(emit: Emitter, op: Any, slots: str, index: str) -> str:
    present_and_rows = emit("Shape", _slot(emit, op, slots, index), end=2)
    return emit("Sub", emit("ReduceSum", present_and_rows, keepdims=0), emit.literal(1))


@writes("_list_get")
def _get(emit: Emitter, op: Any, slots: str, index: str) -> str:
    flat, count = emit.reshaped(_slot(emit, op, slots, index), [-1]), product(op.shape)
    lacking = emit("Sub", emit.size(count), emit("Shape", flat))
    zeros = emit("Expand", emit.literal(0, op.dtype), lacking)
    return emit.reshaped(emit("Concat", flat, zeros, axis=0), op.shape)


@writes("_list_put")
def _put(emit: Emitter, op: Any, slots: str, index: str, value: str | None = None) -> str:
    if value is not None:
        rows, *rest = op.args[2].sizes or (1,)
        value = emit.reshaped(value, [1, rows, product(rest)])
    one, size = emit.literal(1), emit("SequenceLength", slots)
    needed = emit("Max", size, emit("Add", index, one))
    slots = _grown(emit, op, slots, emit("Add", emit("Sub", needed, size), one))
    place = _place(emit, index, needed)
    slots = emit("SequenceInsert", slots, value or _empty_slot(emit, op), place)
    return emit("SequenceErase", emit("SequenceErase", slots, emit("Add", place, one)))


def _grown(emit: Emitter, op: Any, slots: str, count: str) -> str:
    inner = Emitter(emit.names, emit)
    step, going, before = (emit.names.claim(None, role) for role in ("step", "going", "slots"))
    goes_on, after = (
        inner("Identity", going),
        inner("SequenceInsert", before, _empty_slot(emit, op)),
    )
    body = helper.make_graph(
        inner.nodes,
        emit.names.claim(None, "grow"),
        [
            described(step, INT64, ()),
            described(going, BOOL, ()),
            described_variable(before, op.output),
        ],
        [described(goes_on, BOOL, ()), described_variable(after, op.output)],
    )
    return emit("Loop", count, emit.literal(True, BOOL), slots, body=body)
