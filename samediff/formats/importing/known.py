"""What small arrays are known to hold before anything runs, in numbers and symbolic sizes.

Other frameworks compute shapes with ordinary ops. An importer reads such a result here and gives
it to the next op as sizes, so that the imported graph fuses like one that was built by hand.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from samediff.errors import UnsupportedError
from samediff.formats.importing.guard import few
from samediff.formats.importing.order import in_order
from samediff.graph.dtypes import INT32, INT64, Array
from samediff.graph.function import DifferentialFunction, OpType
from samediff.graph.scope import Scope
from samediff.graph.sizes import Dim, Shape, Size, max_size, min_size, never_negative, sources
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable
from samediff.ops import base
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Iota, Scatter, SizeValue
from samediff.ops.primitives.movement import Movement
from samediff.ops.primitives.reduction import Prod, Reduce, RunningSum, Sum

_MOST_ELEMENTS = 256
_PURE = (Elementwise, Movement, Gather, Scatter, Iota, Reduce, RunningSum, Check)


def _at_least(a: Dim, b: Dim) -> bool | None:
    return True if never_negative(a - b) else False if never_negative(b - a - 1) else None


def _equal(a: Dim, b: Dim) -> bool | None:
    return True if a == b else False if _at_least(a, b + 1) or _at_least(b, a + 1) else None


# Elementwise primitives on sizes. None stands for an element that is not known.
_ON_SIZES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "maximum": max_size,
    "minimum": min_size,
    "floor_divide": lambda a, b: a // b if never_negative(b) else None,
    "remainder": lambda a, b: a % b if never_negative(b) and b != 0 else None,
    "equal": _equal,
    "not_equal": lambda a, b: None if _equal(a, b) is None else not _equal(a, b),
    "greater_equal": _at_least,
    "greater": lambda a, b: _at_least(a, b + 1),
    "less_equal": lambda a, b: _at_least(b, a),
    "less": lambda a, b: _at_least(b, a + 1),
}


# An array of objects if any element is a symbolic size or None.
_found: ContextVar[dict[SDVariable, Array | None]] = ContextVar("samediff_known_values")


@contextmanager
def remembering() -> Iterator[None]:
    """Surrounds one import, in which nothing is worked out twice.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float32", ("batch", 6))
    >>> with remembering():
    ...     known_elements(2 * sd.shape(x)[::-1])
    [12, 2*batch]
    """
    token = _found.set({})
    try:
        yield
    finally:
        _found.reset(token)


def known_array(x: SDVariable) -> Array | None:
    """The value of `x`, if it depends on neither feeds nor their sizes."""
    found = _partial(x)
    return None if found is None or found.dtype == object else found


def known_ints(x: SDVariable | tuple[int, ...] | None) -> tuple[int, ...] | None:
    """The elements of an input if they are known, or those of an attribute that stands for it."""
    if not isinstance(x, SDVariable):
        return x
    array = known_array(x)
    return None if array is None else tuple(map(int, array.flat))


def known_elements(x: SDVariable) -> list[Any]:
    """Each element of `x`, whose shape is declared, as a number, a size or None."""
    count, found = few(int(x.size)), _partial(x)
    return [None] * count if found is None else list(found.ravel().tolist())


def holds_sizes(x: SDVariable) -> bool:
    """Whether each element of `x` is known, and is never negative."""
    return _is_small(x) and all(n is not None and never_negative(n) for n in known_elements(x))


def numbers(x: SDVariable) -> list[Any]:
    """The elements of `x`, which must not depend on what is fed."""
    array = known_array(x)
    if array is None:
        raise UnsupportedError(f"{x.label} must be known at import, but it depends on an input")
    return list(array.ravel().tolist())


def number(x: SDVariable) -> Any:
    """As `numbers`, for one element."""
    (only,) = numbers(x)
    return only


def sizes(x: SDVariable | tuple[int, ...], *, signed: bool = False) -> Shape:
    """The elements of an input as sizes. Those that data decides are negative only if `signed`."""
    if not isinstance(x, SDVariable):
        return x
    known = [int(n) if isinstance(n, float) else n for n in known_elements(x)]
    if None not in known:
        return tuple(known)
    x = x.astype(INT64).ravel()
    revealed = revealed_sizes(x) if signed else base.zeros(x).sizes
    if signed:
        revealed = tuple(map(operator.sub, revealed, revealed_sizes(-x)))
    return tuple(r if n is None else n for n, r in zip(known, revealed))


def size(x: SDVariable, *, signed: bool = False) -> Dim:
    """As `sizes`, for one element."""
    (only,) = sizes(x, signed=signed)
    return only


def revealed_sizes(x: SDVariable) -> Shape:
    """A new open size for each element of a vector, and 0 for a negative one."""
    return base.zeros(np.maximum(x, 0)).sizes


def _is_small(x: SDVariable) -> bool:
    shape = x.type.sizes
    return shape is not None and _all_numbers(shape) and int(x.size) <= _MOST_ELEMENTS


def _partial(x: SDVariable) -> Array | None:
    """It records nothing in the graph, and does not recurse."""
    found = _found.get()
    expanded: dict[SDVariable, SDVariable] = {}

    def needs(y: SDVariable) -> Sequence[SDVariable]:
        op = y.creator
        if y in found or op is None or op.op_type is OpType.LOGIC or not _is_small(y):
            return ()
        with Scope(op.scope, scratch=True).entered():
            simpler = op.expand()
        if simpler is None:
            return op.args if _is_pure(op) else ()
        expanded[y] = dict(zip(op.outputs, simpler))[y]
        return [expanded[y]]

    for y in in_order([x], needs):
        if y in found:
            continue
        if y.constant_value is not None or not _is_small(y):
            found[y] = y.constant_value
            continue
        with np.errstate(all="ignore"):
            found[y] = _settled(found[expanded[y]] if y in expanded else _derived(y, found), y)
    return found[x]


def _is_pure(op: DifferentialFunction) -> bool:
    return isinstance(op, _PURE) and _all_numbers(leaves(list(op.properties.values())))


def _derived(x: SDVariable, found: Mapping[SDVariable, Array | None]) -> Any:
    op = x.creator
    if isinstance(op, SizeValue):
        return None if any(y.scope.scratch for y in sources(op.size)) else op.size
    if op is None or not _is_pure(op):
        return None
    arrays: list[Any] = [found[arg] for arg in op.args]
    if isinstance(op, Check):
        return arrays[0] if arrays[1] is not None and arrays[1].item() else None
    if any(array is None for array in arrays):
        return None
    if all(array.dtype != object for array in arrays):
        return op.compute(*arrays)[0]
    return _on_sizes(op, arrays)


def _all_numbers(values: Sequence[Any]) -> bool:
    return not any(isinstance(value, Size) for value in values)


def _settled(found: Any, x: SDVariable) -> Array:
    """`found` with the shape of `x`, and with its dtype if all elements are numbers."""
    array = np.broadcast_to(np.asarray(found), tuple(map(int, x.sizes)))
    if array.dtype == object and any(n is None or isinstance(n, Size) for n in array.flat):
        return array
    return array.astype(x.dtype)


def _on_sizes(op: DifferentialFunction, arrays: list[Array]) -> Any:
    objects = [array.astype(object) for array in arrays]
    if isinstance(op, Movement):
        return op.compute(*objects)[0]
    if isinstance(op, Gather) and all(index.dtype != object for index in arrays[1:]):
        return op.compute(*arrays)[0]
    if op.op_name == "where":
        return np.frompyfunc(lambda c, a, b: None if c is None else a if c else b, 3, 1)(*objects)
    if op.args[0].dtype not in (INT32, INT64):
        return None
    if isinstance(op, Cast):
        return arrays[0] if op.dtype in (INT32, INT64) else None
    if isinstance(op, Sum | Prod) and all(n is not None for n in arrays[0].flat):
        return op.combine.reduce(arrays[0], op.axes, keepdims=True)
    if op.op_name not in _ON_SIZES:
        return None
    rule = _ON_SIZES[op.op_name]
    return np.frompyfunc(lambda *ns: None if None in ns else rule(*ns), len(arrays), 1)(*objects)
