"""Branches and loops, and the sequences and optional values whose structure is known at import."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, UnsupportedError
from samediff.formats.importing.control_flow import (
    SizesChange,
    branch,
    changed_axes,
    known_truth,
    loop,
)
from samediff.formats.importing.guard import few
from samediff.formats.importing.idioms import scalar
from samediff.formats.importing.known import number, size, sizes
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import INT64
from samediff.graph.replay import Body
from samediff.graph.shapes import normalize_axis
from samediff.graph.sizes import positive
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base
from samediff.ops.control_flow import scan
from samediff.ops.tensor_array import tensor_array


@RULES("If", op="if_cond")
def if_(condition: SDVariable, *, then_branch: Any, else_branch: Any) -> Any:
    if (known := known_truth(condition)) is not None:  # Only then can sequences come out.
        return then_branch() if known else else_branch()
    return branch(
        scalar(condition), lambda: _tensors(then_branch()), lambda: _tensors(else_branch())
    )


def _tensors(values: Sequence[Any]) -> list[SDVariable]:
    if not all(isinstance(x, SDVariable) for x in values):
        raise UnsupportedError("only tensors can pass through a loop or a branch")
    return list(values)


def _passes_on_condition(body: Any) -> bool:
    """Whether the condition that a loop's body gives is the one that it got."""
    copies = {n.output[0]: n.input[0] for n in body.node if n.op_type == "Identity"}
    name = body.output[0].name
    while name in copies:
        name = copies.pop(name)
    return bool(name == body.input[1].name)


@RULES("Loop", op="while_loop")
def loop_(
    limit: SDVariable | None = None,
    condition: SDVariable | None = None,
    *initial: SDVariable,
    body: Any,
) -> list[SDVariable]:
    state, true = _tensors(initial), constant(True)

    def step(i: SDVariable, state: Sequence[SDVariable]) -> tuple[SDVariable, Any, Any]:
        going, *results = _tensors(body(i, true, *state))
        return scalar(going), results[: len(state)], results[len(state) :]

    def steady_step(state: Sequence[SDVariable], i: SDVariable) -> tuple[Any, Any]:
        _, following, items = step(i, state)
        if changed_axes(state, following):
            raise SizesChange
        return following, items

    counted = condition is None or (known_truth(condition) and _passes_on_condition(body.proto))
    if limit is None and condition is None:
        raise UnsupportedError("a loop with neither a limit nor a condition never ends")
    if limit is not None and counted:
        steps = base.range(positive(size(limit, signed=True)))
        with suppress(SizesChange):  # Only a while loop allows that.
            final, stacks = scan(steady_step, state, steps)
            return [*final, *stacks]

    def advance(i: SDVariable, _: SDVariable, *carried: Any) -> list[Any]:
        going, following, items = step(i, carried[: len(state)])
        lists = [written.write(i, y) for written, y in zip(carried[len(state) :], items)]
        return [i + 1, true if counted else going, *following, *lists]

    zero = constant(0, INT64)
    codes = [y.type.tensor_type.elem_type for y in body.proto.output[1 + len(state) :]]
    if all(codes):
        dtypes = list(map(dtype_of, codes))
    else:
        sketch = Body.trace(lambda i, *xs: step(i, xs)[2], [x.type for x in (zero, *state)])
        dtypes = [y.dtype for y in sketch.results]
    _, _, *results = loop(
        [
            zero,
            true if condition is None else scalar(condition),
            *state,
            *map(tensor_array, dtypes),
        ],
        lambda i, going, *_: going if limit is None else going & (i < scalar(limit)),
        advance,
    )
    return [*results[: len(state)], *(written.stack() for written in results[len(state) :])]


@RULES("Scan", op="scan")
def scan_(
    *inputs: SDVariable,
    node: Node,
    body: Any,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[SDVariable]:
    if node.opset < 9:
        raise UnsupportedError("Scan is supported from opset 9")
    count = len(inputs) - num_scan_inputs
    xs = _tensors(inputs[count:])
    for i, axis in enumerate(scan_input_axes):
        xs[i] = base.moveaxis(xs[i], axis, 0)

    def step(state: Any, rows: Any) -> tuple[Any, Any]:
        results = _tensors(body(*state, *rows))
        return results[:count], results[count:]

    final, ys = scan(step, _tensors(inputs[:count]), _directed(xs, scan_input_directions))
    ys = _directed(ys, scan_output_directions)
    for i, axis in enumerate(scan_output_axes):
        ys[i] = base.moveaxis(ys[i], 0, axis)
    return [*final, *ys]


def _directed(xs: Sequence[SDVariable], backward: Sequence[int]) -> list[SDVariable]:
    return [x[::-1] if any(backward[i : i + 1]) else x for i, x in enumerate(xs)]


@dataclass(frozen=True)
class Tensors:
    """A sequence whose length is known at import."""

    items: tuple[SDVariable, ...]

    def place(self, position: SDVariable, spare: int = 0) -> int:
        place, count = int(number(position)), len(self.items)
        if not -count <= place < count + spare:
            raise ArgumentError(f"position {place} is out of range for {count} tensors")
        return place + count if place < 0 else place


RULES("SequenceConstruct")(lambda *xs: Tensors(xs))
RULES("SequenceEmpty")(lambda *, dtype=1: Tensors(()))
RULES("SequenceLength")(lambda xs: np.array(len(xs.items), INT64))
RULES("SequenceAt")(lambda xs, position: xs.items[xs.place(position)])


@RULES("SequenceInsert")
def insert(xs: Tensors, x: SDVariable, position: SDVariable | None = None) -> Tensors:
    place = len(xs.items) if position is None else xs.place(position, spare=1)
    return Tensors((*xs.items[:place], x, *xs.items[place:]))


@RULES("SequenceErase")
def erase(xs: Tensors, position: SDVariable | None = None) -> Tensors:
    place = xs.place(constant(-1) if position is None else position)
    return Tensors(xs.items[:place] + xs.items[place + 1 :])


@RULES("SplitToSequence")
def split_to_sequence(
    x: SDVariable, split: SDVariable | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensors:
    if split is not None and split.ndim:
        return Tensors(base.split_v(x, sizes(split), axis))
    each = 1 if split is None else number(split)
    length = int(x.sizes[normalize_axis(axis, x.ndim)])
    count = few(-(-length // each))
    if split is None and not keepdims:
        return Tensors(base.unstack(x, axis))
    return Tensors(base.split_v(x, [min(each, length - i * each) for i in range(count)], axis))


@RULES("ConcatFromSequence")
def concat_from_sequence(xs: Tensors, *, axis: int, new_axis: int = 0) -> SDVariable:
    return base.stack(xs.items, axis) if new_axis else base.concat(xs.items, axis)


# An optional value is the value itself, or None.
RULES("Optional")(lambda x=None, *, type=None: [x])
RULES("OptionalHasElement")(lambda x=None: np.array(x is not None))
RULES("OptionalGetElement")(lambda x: x)
