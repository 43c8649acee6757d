"""What is known of a tensor at import, for the axes and shapes that the source gives as tensors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError
from samediff.graph.dtypes import Array, is_integer
from samediff.graph.function import DifferentialFunction, OpType
from samediff.graph.graph import Graph
from samediff.graph.replay import Replayer
from samediff.graph.sizes import Size, max_size, min_size, product
from samediff.graph.traversal import ancestors
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable, SizeLike, constant
from samediff.ops.execution_state import IsTraining, RandomKey
from samediff.runtime.session import Session

_OF_SHAPE: dict[str, Callable[[Any], Any]] = {"shape": list, "size": product, "rank": len}
_JOINING = ("concat", "stack")
# These only move the elements of their first argument.
_MOVING = (
    "broadcast_to", "expand_dims", "gather", "getitem", "identity", "reshape", "reverse", "slice",
    "split", "split_v", "squeeze", "strided_slice", "tile", "transpose", "unstack",
)  # fmt: skip
_ARITHMETIC = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "maximum": max_size,
    "minimum": min_size,
}
_DIVIDING = {"floor_divide": operator.floordiv, "remainder": operator.mod}


def known_value(x: SDVariable) -> Array | None:
    """The value of `x` if constants and shapes settle it: an object array if it has open sizes."""
    ops, frontier = ancestors([x], lambda y: y.creator is None or y.creator.op_name in _OF_SHAPE)
    known = {y: _at_frontier(y) for y in frontier}
    for op in ops:
        results = _results(op, [known[arg] for arg in op.args])
        known.update(zip(op.outputs, results or [None] * len(op.outputs)))
    return known[x]


def fixed(x: SDVariable) -> Array:
    """The value of `x`, which must not depend on what is fed."""
    value = known_value(x)
    if value is None or value.dtype == object:
        raise UnsupportedError(f"{x.label} must be known at import, but it depends on an input")
    return value


def number(x: SDVariable) -> Any:
    """The one element of `x` as a Python number, which must not depend on what is fed."""
    return fixed(x).item()


def numbers(x: SDVariable) -> list[Any]:
    """As `number`, for all elements."""
    return list(fixed(x).ravel().tolist())


def sizes(x: SDVariable) -> list[SizeLike]:
    """The elements of an integer tensor, each as a number or a symbolic size if it can be."""
    value, op = known_value(x), x.creator
    if value is not None:
        return list(value.ravel().tolist())
    if op is not None and op.op_name in _JOINING and vars(op)["axis"] == 0:
        return [n for part in op.args for n in sizes(part)]
    return list(x.ravel()) if x.ndim else [x]


def size(x: SDVariable) -> SizeLike:
    """As `sizes`, for a tensor of one element."""
    (only,) = sizes(x)
    return only


def size_pairs(x: SDVariable) -> list[tuple[SizeLike, SizeLike]]:
    """As `sizes`, for a tensor (n, 2)."""
    flat = sizes(x)
    return list(zip(flat[::2], flat[1::2]))


def _at_frontier(x: SDVariable) -> Array | None:
    if x.creator is None:
        return x.constant_value
    shape = x.creator.args[0].type.sizes
    return None if shape is None else _settled(_OF_SHAPE[x.creator.op_name](shape), x)


def _settled(elements: Any, y: SDVariable) -> Array:
    """`elements` in the dtype of `y`, unless some are open sizes."""
    array = np.array(elements, object)
    return array if any(isinstance(n, Size) for n in array.flat) else array.astype(y.dtype)


def _results(op: DifferentialFunction, args: list[Any]) -> Sequence[Array | None] | None:
    if op.op_name == "assert_that":
        return args[:1]
    if (
        any(value is None for value in args)
        or op.op_type is OpType.LOGIC
        or isinstance(op, RandomKey | IsTraining)
        or any(y.type.element for y in op.outputs)
        or any(isinstance(leaf, Size) for leaf in leaves(list(vars(op).values())))
    ):
        return None
    if all(value.dtype != object for value in args):
        return _computed(op, args)
    found = _with_open_sizes(op, args) if is_integer(op.outputs[0].dtype) else None
    return found and list(map(_settled, found, op.outputs))


def _with_open_sizes(op: DifferentialFunction, args: list[Array]) -> list[Any] | None:
    name, objects = op.op_name, [value.astype(object) for value in args]
    if name == "cast":
        return objects
    if name in _ARITHMETIC:
        return [np.frompyfunc(_ARITHMETIC[name], 2, 1)(*objects)]
    if name in _DIVIDING and args[1].dtype != object and (args[1] > 0).all():
        return [np.frompyfunc(_DIVIDING[name], 2, 1)(*objects)]
    if name == "prod" and op.outputs[0].size == 1:
        return [np.full(op.outputs[0].ndim * (1,), product(objects[0].flat))]
    moved = len(args) if name in _JOINING else int(name in _MOVING)
    if not moved or any(value.dtype == object for value in args[moved:]):
        return None
    # Where each element goes shows when the op is run on their numbers.
    pool = np.concatenate([value.ravel() for value in objects[:moved]])
    starts = np.cumsum([0, *(value.size for value in args)])
    places = [start + np.arange(v.size).reshape(v.shape) for start, v in zip(starts, args[:moved])]
    return [pool[chosen] for chosen in _computed(op, [*places, *args[moved:]])]


def _computed(op: DifferentialFunction, args: Sequence[Array]) -> list[Array]:
    scratch = Graph()
    with scratch.entered():
        stand_ins = [constant(v.item() if x.type.weak else v) for x, v in zip(op.args, args)]
        results = op.replay(Replayer(dict(zip(op.args, stand_ins))))
    return list(Session(scratch, "numpy").run({}, tuple(results), None, False)[1])
