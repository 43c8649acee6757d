"""Branches and loops, and the sequences and optional values whose structure is known at import."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.errors import ArgumentError, UnsupportedError
from samediff.formats.onnx.node import Node, rule, scalar
from samediff.graph.dtypes import (
    INT64,
)
from samediff.graph.replay import Body
from samediff.graph.shapes import (
    normalize_axis,
)
from samediff.graph.sizes import (
    positive,
)
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base
from samediff.ops.control_flow import if_cond, scan, while_loop
from samediff.ops.tensor_array import tensor_array


@rule("If", op="if_cond")
def branch(condition: SDVariable, *, node: Node, then_branch: Any, else_branch: Any) -> Any:
    """A known condition picks its branch now, so the other may have any shapes."""
    known = node.ints(condition)
    if known is not None:
        return then_branch() if known[0] else else_branch()
    sides = (then_branch, else_branch)
    pairs = list(zip(*(_sketch(side, []) for side in sides)))
    if all(a.type.sizes == b.type.sizes for a, b in pairs):
        return if_cond(condition, *sides)
    if any(a.ndim != b.ndim for a, b in pairs):
        raise UnsupportedError("the results of its branches differ in rank")

    def through(finish: Callable[[list[SDVariable]], Any]) -> Any:
        return if_cond(condition, lambda: finish(then_branch()), lambda: finish(else_branch()))

    # Our branches agree in shape, so a first one finds the shapes that the second then gives.
    shapes = list(map(node.sizes, through(lambda ys: list(map(base.shape, ys)))))
    return through(lambda ys: list(map(base.reshape, ys, shapes)))


def _sketch(body: Callable[..., Any], like: Sequence[SDVariable]) -> Sequence[SDVariable]:
    """The results of a body that is recorded only for their types."""
    return Body.trace(lambda *xs: _tensors(body(*xs)), [x.type for x in like]).results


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


@rule("Loop", op="while_loop")
def loop(
    limit: SDVariable | None = None,
    condition: SDVariable | None = None,
    *initial: SDVariable,
    node: Node,
    body: Any,
) -> list[SDVariable]:
    state, true = _tensors(initial), constant(True)

    def step(i: SDVariable, state: Sequence[SDVariable]) -> tuple[SDVariable, Any, Any]:
        going, *results = _tensors(body(i, true, *state))
        return scalar(going), results[: len(state)], results[len(state) :]

    counted = condition is None or (
        node.ints(condition) == (1,) and _passes_on_condition(body.proto)
    )
    if limit is not None and counted:
        steps = base.range(positive(node.sizes(limit, signed=True)[0]))
        final, stacks = scan(lambda state, i: step(i, state)[1:], state, steps)
        return [*final, *stacks]
    if condition is None:
        raise UnsupportedError("a loop with neither a limit nor a condition never ends")
    items = _sketch(lambda i, *state: step(i, state)[2], [constant(0, INT64), *state])
    lists = [tensor_array(y.dtype) for y in items]

    def advance(i: SDVariable, _: SDVariable, state: Any, lists: Any) -> list[Any]:
        going, state, items = step(i, state)
        return [i + 1, going, state, [written.write(i, y) for written, y in zip(lists, items)]]

    *_, final, lists = while_loop(
        [constant(0, INT64), scalar(condition), state, lists],
        lambda i, going, *_: going if limit is None else going & (i < scalar(limit)),
        advance,
    )
    return [*final, *(written.stack() for written in lists)]


@rule("Scan", op="scan")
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

    def place(self, position: SDVariable, node: Node, spare: int = 0) -> int:
        place, count = int(node.constant(position, "the position").item()), len(self.items)
        if not -count <= place < count + spare:
            raise ArgumentError(f"position {place} is out of range for {count} tensors")
        return place + count if place < 0 else place


rule("SequenceConstruct")(lambda *xs: Tensors(xs))
rule("SequenceEmpty")(lambda *, dtype=1: Tensors(()))
rule("SequenceLength")(lambda xs: np.array(len(xs.items), INT64))
rule("SequenceAt")(lambda xs, position, *, node: xs.items[xs.place(position, node)])


@rule("SequenceInsert")
def insert(
    xs: Tensors, x: SDVariable, position: SDVariable | None = None, *, node: Node
) -> Tensors:
    place = len(xs.items) if position is None else xs.place(position, node, spare=1)
    return Tensors((*xs.items[:place], x, *xs.items[place:]))


@rule("SequenceErase")
def erase(xs: Tensors, position: SDVariable | None = None, *, node: Node) -> Tensors:
    place = xs.place(constant(-1) if position is None else position, node)
    return Tensors(xs.items[:place] + xs.items[place + 1 :])


@rule("SplitToSequence")
def split_to_sequence(
    x: SDVariable, split: SDVariable | None = None, *, node: Node, axis: int = 0, keepdims: int = 1
) -> Tensors:
    if split is not None and split.ndim:
        return Tensors(base.split_v(x, node.sizes(split), axis))
    if split is None and not keepdims:
        return Tensors(base.unstack(x, axis))
    each = 1 if split is None else int(node.constant(split, "split"))
    length = int(x.sizes[normalize_axis(axis, x.ndim)])
    return Tensors(base.split_v(x, [min(each, length - i) for i in range(0, length, each)], axis))


@rule("ConcatFromSequence")
def concat_from_sequence(xs: Tensors, *, axis: int, new_axis: int = 0) -> SDVariable:
    return base.stack(xs.items, axis) if new_axis else base.concat(xs.items, axis)


# An optional value is the value itself, or None.
rule("Optional")(lambda x=None, *, type=None: [x])
rule("OptionalHasElement")(lambda x=None: np.array(x is not None))
rule("OptionalGetElement")(lambda x: x)
