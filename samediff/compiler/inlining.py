"""The lowering of each primitive that is a function from an index to an expression."""

import math
import operator
from collections.abc import Sequence
from functools import reduce, singledispatchmethod
from typing import Any

from samediff.compiler.expressions import (
    Apply,
    Axis,
    Constant,
    Expr,
    Load,
    Position,
    as_index,
    position,
)
from samediff.compiler.homes import Homes, stored_shape
from samediff.graph.dtypes import BOOL, FLOAT32, INT64, is_complex, kind, real_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Dim, Shape, never_negative, terms_of
from samediff.graph.variable import SDVariable
from samediff.ops.meta_op import Fused
from samediff.ops.primitives.arithmetic import multiply
from samediff.ops.primitives.control import Barrier
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Iota, SizeValue
from samediff.ops.primitives.lists import EmptyList
from samediff.ops.primitives.movement import (
    Broadcast,
    Concat,
    Pad,
    Permute,
    Reshape,
    Slice,
    Windows,
)
from samediff.passes.fuse import INDEX_ARITHMETIC, PARTS, reshape_groups
from samediff.passes.rewrites.registry import made_by

# Where the index is valid. Nothing may be loaded elsewhere.
Guard = Expr | None

_ON_INDICES: dict[str, Any] = dict(
    zip(INDEX_ARITHMETIC, (operator.add, operator.sub, operator.mul, operator.neg))
)


def split_index(index: Sequence[Dim], shape: Shape, coarse: Shape) -> Shape:
    """The index into `coarse`, each of whose axes is a run of those of `shape`."""
    found: list[Dim] = [0] * len(coarse)
    for merged, run in reshape_groups(coarse, shape):
        for axis in run if merged else ():
            found[merged[0]] = found[merged[0]] * shape[axis] + index[axis]
    return tuple(found)


def broadcast_index(index: Sequence[Dim], shape: Shape) -> Shape:
    return tuple(0 if n == 1 else i for i, n in zip(index[len(index) - len(shape) :], shape))


class Inliner:
    """Builds the expressions of one stage, and notes the ops that went into them."""

    def __init__(self, homes: Homes) -> None:
        self._homes = homes
        self._built: dict[Any, Expr] = {}
        self.ops: dict[DifferentialFunction, None] = {}

    def value(self, x: SDVariable, index: Sequence[Dim], guard: Guard = None) -> Expr:
        key = (x, tuple(index), guard)
        if key not in self._built:
            self._built[key] = self._value(x, tuple(index), guard)
        return self._built[key]

    def _value(self, x: SDVariable, index: Shape, guard: Guard) -> Expr:
        homes, dtype = self._homes, real_dtype(x.dtype)
        if x in homes.indices:
            return position(homes.indices[x])
        if x.constant_value is not None and x.size == 1:
            value = x.constant_value.reshape(1).view(dtype)
            return Constant(dtype, value[int(index[-1]) if is_complex(x.dtype) else 0])
        if x in homes.buffers:
            buffer = homes.buffers[x]
            if buffer.shape != stored_shape(x):
                index = split_index(index, stored_shape(x), buffer.shape)
            return Load(dtype, buffer, index, guard)
        if x in homes.padded:
            return Load(dtype, homes.padded[x], index, guard)
        assert x.creator is not None
        return self.compute(x.creator, index, guard)

    def compute(self, op: DifferentialFunction, index: Shape, guard: Guard) -> Expr:
        self.ops[op] = None
        return self._lowered(op, index, guard)

    def operand(self, x: SDVariable, index: Shape, guard: Guard = None) -> Expr:
        return self.value(x, broadcast_index(index, x.sizes), guard)

    @singledispatchmethod
    def _lowered(self, op: DifferentialFunction, index: Shape, guard: Guard) -> Expr:
        raise AssertionError(f"{op.op_name} cannot be inlined")

    @_lowered.register
    def _(self, op: Elementwise, index: Shape, guard: Guard) -> Expr:
        name, dtype = op.op_name, op.output.dtype
        if name in PARTS:
            return self.value(op.args[0], (*index, PARTS.index(name)), guard)
        if name == "complex":
            return self.operand(op.args[int(index[-1])], index[:-1], guard)
        operands = [self.operand(x, index, guard) for x in op.args]
        if dtype == INT64 and name in _ON_INDICES and all(map(_is_index, operands)):
            return position(_ON_INDICES[name](*map(as_index, operands)))
        if name in ("add", "subtract") and kind(dtype) == "f":
            return self._sum(op, *operands)
        return Apply(dtype, name, operands)

    def _sum(self, op: Elementwise, a: Expr, b: Expr) -> Expr:
        """Only a product with no other use is fused, so that a value never has two roundings.

        Of two, it is the one that is ready later.
        """
        dtype, negate, waits = a.dtype, op.op_name == "subtract", self._homes.fusion.waits
        for side in sorted((0, 1), key=lambda side: -waits.get(op.args[side], -1)):
            x, product, other = op.args[side], (a, b)[side], (b, a)[side]
            alone = len(self._homes.fusion.users[x]) == 1 and a is not b
            if alone and isinstance(product, Apply) and made_by(x, multiply):
                terms = [*product.arguments, other]
                if negate:
                    terms[0 if side else 2] = Apply(dtype, "negative", [terms[0 if side else 2]])
                return Apply(dtype, "fma", terms)
        return Apply(dtype, op.op_name, [a, b])

    @_lowered.register
    def _(self, op: Reshape, index: Shape, guard: Guard) -> Expr:
        (x,) = op.args
        return self.value(x, split_index(index, stored_shape(op.output), stored_shape(x)), guard)

    @_lowered.register
    def _(self, op: Permute, index: Shape, guard: Guard) -> Expr:
        return self.value(op.args[0], [index[op.axes.index(i)] for i in range(len(index))], guard)

    @_lowered.register
    def _(self, op: Broadcast, index: Shape, guard: Guard) -> Expr:
        return self.operand(op.args[0], index, guard)

    @_lowered.register
    def _(self, op: Slice, index: Shape, guard: Guard) -> Expr:
        places = [start + step * i for start, step, i in zip(op.starts, op.steps, index)]
        return self.value(op.args[0], places, guard)

    @_lowered.register
    def _(self, op: Windows, index: Shape, guard: Guard) -> Expr:
        return self.value(op.args[0], window_place(op, index), guard)

    @_lowered.register
    def _(self, op: Pad, index: Shape, guard: Guard) -> Expr:
        (x,), places, conditions = op.args, [], []
        for i, start, step, count in zip(index, op.starts, op.steps, x.sizes):
            distance, stride = (i - start) * (1 if step > 0 else -1), abs(step)
            places.append(distance // stride)
            conditions += [self._negative(-1 - distance), self._negative(distance - count * stride)]
            conditions.append(self._negative(distance % stride - 1))
        zero = Constant(x.dtype, 0)
        return self._if_all(conditions, x, places, guard, zero) or zero

    @_lowered.register
    def _(self, op: Concat, index: Shape, guard: Guard) -> Expr:
        result: Expr | None = None
        i, offsets = index[op.axis], op.offsets()
        for x, start, stop in zip(op.args, offsets, offsets[1:]):
            places = (*index[: op.axis], i - start, *index[op.axis + 1 :])
            conditions = [self._negative(start - 1 - i)] if start != 0 else []
            conditions += [self._negative(i - stop)] if stop != offsets[-1] else []
            result = self._if_all(conditions, x, places, guard, result)
        return result or Constant(op.output.dtype, 0)

    def _if_all(
        self,
        conditions: Sequence[Expr],
        x: SDVariable,
        index: Sequence[Dim],
        guard: Guard,
        otherwise: Expr | None,
    ) -> Expr | None:
        """`x[index]` where all conditions hold. Elsewhere `otherwise`, or anything for None."""
        if x.size == 0 or any(isinstance(c, Constant) and not c.value for c in conditions):
            return otherwise
        undecided = [c for c in conditions if not isinstance(c, Constant)]
        index = broadcast_index(index, x.sizes)
        if not undecided:
            return self.value(x, index, guard)
        holds = reduce(self._both, undecided)
        inside = self.value(x, index, holds if guard is None else self._both(guard, holds))
        if otherwise is None or (_is_plain_zero(otherwise) and isinstance(inside, Load)):
            return inside
        return Apply(x.dtype, "where", [holds, inside, otherwise])

    def _both(self, a: Expr, b: Expr) -> Expr:
        return self._built.setdefault((a, b), Apply(BOOL, "bitwise_and", [a, b]))

    def _negative(self, index: Dim) -> Expr:
        """Whether `index` is below 0; a constant if the ranges of its axes decide that."""
        if never_negative(_extreme(index, lowest=True)):
            return Constant(BOOL, False)
        if never_negative(-1 - _extreme(index, lowest=False)):
            return Constant(BOOL, True)
        return self._built.setdefault(index, Position(BOOL, index))

    @_lowered.register
    def _(self, op: Gather, index: Shape, guard: Guard) -> Expr:
        x, *indices = op.args
        return self.value(x, self.indexed_place(x, indices, index, guard), guard)

    def indexed_place(
        self, x: SDVariable, indices: Sequence[SDVariable], index: Shape, guard: Guard = None
    ) -> Shape:
        """The place in `x` of element `index` of `x[indices]`."""
        rank = len(index) - x.ndim + len(indices)
        return (*(as_index(self.operand(i, index[:rank], guard)) for i in indices), *index[rank:])

    @_lowered.register
    def _(self, op: Check, index: Shape, guard: Guard) -> Expr:
        value = self.value(op.args[0], index, guard)
        return Apply(value.dtype, "after", [value, Load(BOOL, self._homes.tokens[op], ())])

    @_lowered.register(Barrier)
    @_lowered.register(Fused)
    def _(self, op: Barrier | Fused, index: Shape, guard: Guard) -> Expr:
        return self.value(op.args[0], index, guard)

    @_lowered.register
    def _(self, op: Iota, index: Shape, guard: Guard) -> Expr:
        return position(index[0])

    @_lowered.register
    def _(self, op: SizeValue, index: Shape, guard: Guard) -> Expr:
        return position(op.size)

    @_lowered.register
    def _(self, op: EmptyList, index: Shape, guard: Guard) -> Expr:
        return Constant(FLOAT32, 0)


def window_place(op: Any, index: Shape) -> Shape:
    """The element of the underlying array that element `index` of its windows is."""
    rank = len(index) - len(op.axes)
    places = list(index[:rank])
    for axis, step, dilation, offset in zip(op.axes, op.steps, op.dilations, index[rank:]):
        places[axis] = step * places[axis] + dilation * offset
    return tuple(places)


def _is_plain_zero(value: Expr) -> bool:
    """Whether it is what a load gives where its guard is false."""
    return isinstance(value, Constant) and value.value == 0 and math.copysign(1, value.value) > 0


def _is_index(value: Expr) -> bool:
    return isinstance(value, Position | Constant)


def _extreme(index: Dim, lowest: bool) -> Dim:
    """A bound on `index`: each axis that is a term of its own is taken at one end of its range."""
    bound = index
    for monomial, factor in terms_of(index).items():
        if len(monomial) == 1 and isinstance(axis := monomial[0], Axis):
            end = 0 if (factor > 0) == lowest else axis.extent - 1
            bound = bound + factor * (end - axis.size)
    return bound
