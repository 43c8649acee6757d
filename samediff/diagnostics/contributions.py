"""For each primitive, the elements of its arguments that go into chosen elements of its result."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np

from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.ops.primitives.arithmetic import Where
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Gather, Scatter
from samediff.ops.primitives.movement import Movement, OverlapAdd
from samediff.ops.primitives.reduction import Contract, Extreme, Recurrence, Reduce, RunningSum


@singledispatch
def contributions(op: DifferentialFunction, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    """A mask for each leading argument, given the mask `chosen`. By default all elements count."""
    return [np.ones(x.shape, bool) for x in arrays]


@contributions.register
def _(op: Elementwise, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    masks = [chosen] * len(arrays)
    if isinstance(op, Where):
        masks[1:] = chosen & arrays[0], chosen & ~arrays[0]
    return [_unbroadcast(mask, x.shape) for mask, x in zip(masks, arrays)]


@contributions.register
def _(op: Reduce, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    (x,) = arrays
    if isinstance(op, Extreme):
        return [chosen & ((x == op.compute(x)[0]) | (x != x))]
    return [np.broadcast_to(chosen, x.shape)]


@contributions.register(RunningSum)
@contributions.register(Recurrence)
def _(op: RunningSum | Recurrence, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    earlier = np.flip(np.logical_or.accumulate(np.flip(chosen, op.axis), op.axis), op.axis)
    return [earlier] * len(arrays)


@contributions.register
def _(op: Contract, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    labels, masks = (op.left, op.right), []
    for own, other in ((0, 1), (1, 0)):
        counts = (arrays[other] != 0) | (not op.exact[other])
        back = Contract(left=op.result, right=labels[other], result=labels[own])
        masks.append(back.compute(chosen.astype(np.float32), counts.astype(np.float32))[0] > 0)
    return masks


@contributions.register
def _(op: OverlapAdd, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    return [op.windows_of(chosen, arrays[0].shape)]


@contributions.register
def _(op: Movement, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    return _moved(op, arrays, (), chosen)


@contributions.register
def _(op: Gather, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    return _moved(op, arrays[:1], arrays[1:], chosen)


@contributions.register
def _(op: Scatter, arrays: Sequence[Array], chosen: Array) -> list[Array]:
    if op.mode == "set":
        return _moved(op, arrays[:2], arrays[2:], chosen)
    return [chosen, _unbroadcast(np.asarray(chosen[tuple(arrays[2:])]), arrays[1].shape)]


def _moved(
    op: DifferentialFunction, sources: Sequence[Array], indices: Sequence[Array], chosen: Array
) -> list[Array]:
    """Run the op on the elements' numbers, to see where each goes. Padding gets the number 0."""
    ends = np.cumsum([1, *(x.size for x in sources)])
    numbers = [np.arange(a, b).reshape(x.shape) for a, b, x in zip(ends, ends[1:], sources)]
    taken = np.zeros(ends[-1], bool)
    taken[np.asarray(op.compute(*numbers, *indices)[0])[chosen]] = True
    return [np.asarray(taken[x]) for x in numbers]


def _unbroadcast(mask: Array, shape: tuple[int, ...]) -> Array:
    padded = (1,) * (mask.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size == 1)
    return np.asarray(mask.any(axes, keepdims=True)).reshape(shape)
