"""What recurrent ops share: gates side by side, initial states, and sequences of unequal length."""

from collections.abc import Callable

from samediff.errors import ArgumentError, DTypeError
from samediff.graph.dtypes import INT64, is_integer
from samediff.graph.shapes import require_rank, require_same_shape
from samediff.graph.sizes import Dim, Shape
from samediff.graph.variable import SDVariable
from samediff.ops.control_flow import scan
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import checked, iota
from samediff.ops.primitives.movement import broadcast, filled, narrowed
from samediff.ops.sizes import size_value

# The output h comes first. Each part is (batch, units).
State = tuple[SDVariable, ...]


def shaped(x: SDVariable, shape: Shape, role: str) -> SDVariable:
    require_same_shape(x.sizes, shape, role, "what the other arguments call for")
    return x


def units_of(weights: SDVariable, gates: int) -> Dim:
    require_rank(weights.sizes, 2, "the weights")
    return weights.sizes[1] // gates


def projected(
    x: SDVariable, weights: SDVariable, bias: SDVariable | None, width: Dim
) -> SDVariable:
    """x @ weights + bias, with `width` columns."""
    y = x @ shaped(weights, (x.sizes[-1], width), "the weights")
    return y if bias is None else y + shaped(bias, (width,), "the bias")


def gates_of(x: SDVariable, count: int, units: Dim) -> list[SDVariable]:
    return [narrowed(x, x.ndim - 1, i * units, units) for i in range(count)]


def initial(state: SDVariable | None, x: SDVariable, batch: Dim, units: Dim) -> SDVariable:
    """The state, which examples may share, or zeros in the dtype of `x`."""
    return filled(0, (batch, units), x.dtype) if state is None else broadcast(state, (batch, units))


def checked_lengths(lengths: SDVariable | None, batch: Dim, most: Dim, role: str) -> SDVariable:
    """An int64 length from 0 to `most` for each example; by default `most`."""
    limit = size_value(most)
    if lengths is None:
        return broadcast(limit, (batch,))
    if not is_integer(lengths.dtype):
        raise DTypeError(f"{role} must be integers, not {lengths.dtype}")
    lengths = broadcast(lengths.astype(INT64), (batch,))
    fit = ((lengths >= 0) & (lengths <= limit)).all()
    return checked(lengths, fit, ArgumentError, f"{role} must be from 0 to {{0}}", limit)


def over_time(
    cell: Callable[[State, SDVariable], State],
    state: State,
    inputs: SDVariable,
    lengths: SDVariable | None = None,
    reverse: bool = False,
) -> tuple[SDVariable, State]:
    """Every h, and the last state, of `cell` over `inputs` (time, batch, features).

    Beyond an example's length its state rests and its outputs are 0.
    """
    time, batch, _ = inputs.sizes
    ends = None if lengths is None else checked_lengths(lengths, batch, time, "lengths")[:, None]

    def step(old: State, row: tuple[SDVariable, SDVariable]) -> tuple[State, SDVariable]:
        t, x = row
        new = cell(old, x)
        if ends is None:
            return new, new[0]
        return tuple(where(t < ends, a, b) for a, b in zip(new, old)), where(t < ends, new[0], 0)

    last, outputs = scan(step, state, (iota(time), inputs), reverse=reverse)
    return outputs, last
