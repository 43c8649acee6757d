"""What small arrays are known to hold before anything runs, in numbers and symbolic sizes.

Other frameworks compute shapes with ordinary ops. An importer reads such a result here and gives
it to the next op as sizes, so that the imported graph fuses like one that was built by hand.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.graph.dtypes import INT32, INT64, Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.scope import Scope
from samediff.graph.sizes import Dim, Size, max_size, min_size, never_negative, sources
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Iota, Scatter, SizeValue
from samediff.ops.primitives.movement import Movement
from samediff.ops.primitives.reduction import Prod, Reduce, RunningSum, Sum

_MOST_ELEMENTS = 64
_PURE = (Elementwise, Movement, Gather, Scatter, Iota, Reduce, RunningSum)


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


class KnownValues:
    """Works out values on demand, and remembers them. It records nothing in the graph.

    >>> sd = SameDiff()
    >>> x = sd.placeholder("x", "float32", ("batch", 6))
    >>> KnownValues().elements(2 * sd.shape(x)[::-1])
    [12, 2*batch]
    """

    def __init__(self) -> None:
        # An array of objects if any element is a symbolic size or None.
        self._found: dict[SDVariable, Array | None] = {}

    def array(self, x: SDVariable) -> Array | None:
        """The value of `x`, if it depends on neither feeds nor their sizes."""
        found = self._partial(x)
        return None if found is None or found.dtype == object else found

    def elements(self, x: SDVariable) -> list[Any]:
        """Each element of `x`, whose shape is declared, as a number, a size or None."""
        found = self._partial(x)
        return [None] * int(x.size) if found is None else list(found.ravel().tolist())

    def _partial(self, x: SDVariable) -> Array | None:
        if x.constant_value is not None:
            return x.constant_value
        if x.type.sizes is None or not _all_numbers(x.sizes) or int(x.size) > _MOST_ELEMENTS:
            return None
        if x not in self._found:
            with np.errstate(all="ignore"):
                self._found[x] = _settled(self._derive(x), x)
        return self._found[x]

    def _derive(self, x: SDVariable) -> Any:
        op = x.creator
        if op is None or not x.size:
            return None
        if isinstance(op, SizeValue):
            return None if any(y.scope.scratch for y in sources(op.size)) else op.size
        with Scope(op.scope, scratch=True).entered():
            simpler = op.expand()
        if simpler is not None:
            return self._partial(dict(zip(op.outputs, simpler))[x])
        if isinstance(op, Check):
            return self._partial(op.args[0]) if self.array(op.args[1]) else None
        if not isinstance(op, _PURE) or not _all_numbers(leaves(list(op.properties.values()))):
            return None
        arrays: list[Any] = [self._partial(arg) for arg in op.args]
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
