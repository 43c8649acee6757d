"""Rewrites a plan until each primitive has an ONNX op, in a dtype that runtimes can compute."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from samediff.graph.dtypes import (
    BOOL,
    INT64,
    UINT64,
    is_complex,
    is_half,
    is_inexact,
    is_integer,
    widened,
)
from samediff.graph.function import DifferentialFunction
from samediff.graph.shapes import broadcast_shapes
from samediff.graph.sizes import product
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import positions
from samediff.ops.base.shaping import moveaxis
from samediff.ops.control_flow import scan
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.control import branch
from samediff.ops.primitives.elementary import erf
from samediff.ops.primitives.elementwise import Cast, Elementwise
from samediff.ops.primitives.indexing import Gather, Scatter, iota
from samediff.ops.primitives.movement import (
    Broadcast,
    OverlapAdd,
    Pad,
    Windows,
    broadcast,
    filled,
    reshaped,
)
from samediff.ops.primitives.reduction import Contract, Extreme, Recurrence, Reduce, RunningSum
from samediff.ops.sizes import size_value
from samediff.passes.workbench import Outputs, Workbench


class Lowering(Workbench):
    """What a rule records is lowered in turn."""

    def improved(self, op: DifferentialFunction) -> Outputs:
        if op.op_name in _PASSING_ON:
            return op.args[: len(op.outputs)]
        with op.scope.entered():
            found = _in_wider_dtype(op)
            if found is None and op.op_name in _FORMULAS:
                found = _FORMULAS[op.op_name](*op.args)
            if found is None and type(op) in _RULES:
                found = _RULES[type(op)](op, *op.args)
        return op.outputs if found is None else (found,)


_PASSING_ON = ("_barrier", "_check", "_fused", "_no_gradient")
_LOGIC = ("bitwise_and", "bitwise_or", "bitwise_xor", "invert")
_NUMERIC = (Elementwise, Reduce, RunningSum, Contract, Scatter, Pad)


def _in_wider_dtype(op: DifferentialFunction) -> SDVariable | None:
    """Runtimes have few kernels for truth values and for narrow types."""
    if isinstance(op, Extreme) and op.output.dtype == UINT64:  # Signed, in the same order.
        return op((op.args[0] ^ 2**63).astype(INT64)).astype(UINT64) ^ 2**63  # type: ignore[no-any-return]
    if not isinstance(op, _NUMERIC) or isinstance(op, Cast) or op.op_name in _LOGIC:
        return None

    def widest(x: SDVariable) -> SDVariable:
        if is_half(x.dtype):
            return x.astype(widened(x.dtype))
        is_narrow = x.itemsize < 4 or x.dtype == np.uint32
        return x.astype(INT64) if is_narrow else x

    kept = op.args[: op.op_name == "where"]
    args = [*kept, *map(widest, op.args[len(kept) :])]
    if all(new is old for new, old in zip(args, op.args)):
        return None
    return op.apply(*args)[0].astype(op.output.dtype)


def _has_sign_bit(x: Any) -> Any:
    return (x < 0) | (1 / x < 0)


def _floor_divide(a: Any, b: Any) -> Any:
    """For integers the writer has a formula with ONNX's truncating division."""
    return where(b == 0, a / b, np.rint((a - a % b) / b)) if is_inexact(a.dtype) else None


def _log1p(x: Any) -> Any:
    """The rounding error of 1 + x cancels in the quotient."""
    u = 1 + x
    return where((u == 1) | (u == math.inf), x, np.log(u) * (x / (u - 1)))


def _expm1(x: Any) -> Any:
    half = np.tanh(x / 2)
    return where(abs(x) < 1, 2 * half / (1 - half), np.exp(x) - 1)


def _hypot(a: Any, b: Any) -> Any:
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    plain = (small == 0) | (large == math.inf)
    return where(plain, large, large * np.sqrt(1 + (small / large) ** 2))


def _arctan2(y: Any, x: Any) -> Any:
    ratio = where(abs(y) == abs(x), abs(np.sign(y)), abs(y / x))
    angle = where(_has_sign_bit(x), math.pi - np.arctan(ratio), np.arctan(ratio))
    return angle * where(_has_sign_bit(y), -1, 1).astype(angle.dtype)


def _if_real(x: SDVariable) -> SDVariable | None:
    return None if is_complex(x.dtype) else x


def _if_integer(x: SDVariable) -> SDVariable | None:
    return x if is_integer(x.dtype) else None


_FORMULAS: dict[str, Callable[..., Any]] = {
    "arctan2": _arctan2,
    "ceil": _if_integer,
    "chain_product": lambda g, slope: where(g == 0, 0, g * slope),
    "chain_quotient": lambda g, divisor: where(g == 0, 0, g / divisor),
    "conjugate": _if_real,
    "erfc": lambda x: 1 - erf(x),
    "expm1": _expm1,
    "floor": _if_integer,
    "floor_divide": _floor_divide,
    "hypot": _hypot,
    "imag": lambda x: None if is_complex(x.dtype) else filled(0, x.sizes, x.dtype),
    "log1p": _log1p,
    "mutual_product": lambda a, b: where((a == 0) | (b == 0), 0, a * b),
    "not_equal": lambda a, b: ~(a == b),
    "real": _if_real,
    "signbit": _has_sign_bit,
    "tan": lambda x: np.sin(x) / np.cos(x) if x.itemsize == 8 else None,
    "trunc": lambda x: where(x < 0, np.ceil(x), np.floor(x)),
}


def _rows_of(x: SDVariable, indices: tuple[SDVariable, ...]) -> tuple[SDVariable, SDVariable]:
    """`x` with the indexed axes joined into one, and the places along that axis."""
    place = indices[0]
    for size, index in zip(x.sizes[1:], indices[1:]):
        place = place * size_value(size) + index
    return reshaped(x, (product(x.sizes[: len(indices)]), *x.sizes[len(indices) :])), place


def _gather(op: Gather, x: SDVariable, *indices: SDVariable) -> Any:
    if len(indices) == 1:
        return None
    return op(*_rows_of(x, indices)) if indices else x


def _scatter(op: Scatter, x: SDVariable, updates: SDVariable, *indices: SDVariable) -> Any:
    """To one vector of places, with a whole row of updates for each."""
    shape, row = broadcast_shapes(*(i.sizes for i in indices)), x.sizes[len(indices) :]
    if product(shape + row) == 0:
        return x
    if not indices:
        return op(x[None], updates, constant(0, INT64))[0]
    if len(indices) == len(shape) == 1 and updates.ndim == x.ndim:
        return None
    rows, places = _rows_of(x, indices)
    updates = reshaped(broadcast(updates, shape + row), (product(shape), *row))
    return reshaped(op(rows, updates, reshaped(places, (product(shape),))), x.sizes)


def _broadcast(op: Broadcast, x: SDVariable) -> Any:
    """onnxruntime drops an Expand to a constant shape if it only turns an axis of 1 into 0."""
    if 0 not in op.shape or not all(isinstance(n, int) for n in op.shape):
        return None
    return constant(np.zeros(op.output.shape), x.dtype)


def _window_places(op: Windows | OverlapAdd, windows: SDVariable, rank: int) -> list[SDVariable]:
    """For each axis of the image, the index that each element of the windows has there."""
    places = [positions(windows.sizes, axis) for axis in range(rank)]
    for i, (axis, step, dilation) in enumerate(zip(op.axes, op.steps, op.dilations)):
        places[axis] = step * places[axis] + dilation * positions(windows.sizes, rank + i)
    return places


def _windows(op: Windows, x: SDVariable) -> Any:
    for i, (axis, step, dilation) in enumerate(zip(op.axes, op.steps, op.dilations)):
        places = step * iota(op.output.sizes[axis])[:, None] + dilation * iota(op.window[i])
        x = moveaxis(Gather()(moveaxis(x, axis, 0), places), (0, 1), (axis, -1))
    return x


def _overlap_add(op: OverlapAdd, windows: SDVariable) -> Any:
    places = _window_places(op, windows, len(op.shape))
    return Scatter(mode="add")(filled(0, op.shape, windows.dtype), windows, *places)


def _pad(op: Pad, x: SDVariable) -> Any:
    if all(step == 1 for step in op.steps):
        return None
    strides = enumerate(zip(op.starts, op.steps))
    places = [size_value(start) + step * positions(x.sizes, i) for i, (start, step) in strides]
    return Scatter(mode="set")(filled(0, op.shape, x.dtype), x, *places)


def _recurrence(op: Recurrence, a: SDVariable, b: SDVariable) -> Any:
    def step(y: SDVariable, row: tuple[SDVariable, ...]) -> tuple[SDVariable, SDVariable]:
        i, factor, term = row
        y = term + where((y == 0) if op.exact_zeros else i == 0, 0, factor * y)
        return y, y

    a, b = moveaxis(a, op.axis, 0), moveaxis(b, op.axis, 0)
    start = filled(0, b.sizes[1:], b.dtype)
    return moveaxis(scan(step, start, (iota(b.sizes[0]), a, b))[1], 0, op.axis)


def _contract(op: Contract, a: SDVariable, b: SDVariable) -> Any:
    """An exact zero silences what is not finite. That costs more only if the product has a NaN."""
    if not any(op.exact):
        return None
    plain = op.with_properties(op.properties | {"exact": (False, False)})
    y = plain(a, b)
    if not is_inexact(y.dtype):
        return y

    def repaired() -> list[SDVariable]:
        wild = [~(abs(x) < math.inf) for x in (a, b)]
        live = [
            x != 0 if exact else filled(True, x.sizes, BOOL) for x, exact in zip((a, b), op.exact)
        ]
        pairs = ((wild[0], live[1]), (live[0], wild[1]))
        met = sum(plain(p.astype(y.dtype), q.astype(y.dtype)) for p, q in pairs)
        return [where(met > 0, y, plain(where(wild[0], 0, a), where(wild[1], 0, b)))]

    return branch((y != y).any(), repaired, lambda: [y])[0]


_RULES: dict[type, Callable[..., Any]] = {
    Broadcast: _broadcast,
    Contract: _contract,
    Gather: _gather,
    OverlapAdd: _overlap_add,
    Pad: _pad,
    Recurrence: _recurrence,
    Scatter: _scatter,
    Windows: _windows,
}
