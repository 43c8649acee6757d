"""Long short-term memory, with n units.

`peepholes` (3n,) let the input, forget and output gates see the cell; the output gate sees the new
one. A `cell_clip` other than 0 bounds the cell's magnitude.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from samediff.errors import ArgumentError, one_of
from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_equal, require_rank
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import concat, identity, stack
from samediff.ops.math.elementwise import clip_by_value
from samediff.ops.nn import activations
from samediff.ops.primitives.movement import narrowed, permuted
from samediff.ops.rnn.sequences import (
    State,
    gates_of,
    initial,
    over_time,
    projected,
    shaped,
    units_of,
)

__all__ = ["lstm_cell", "lstm_layer", "lstmblock"]

type Activation = Callable[[SDVariable], SDVariable]

_ACTIVATIONS: dict[str, Activation] = {"identity": identity} | {
    name: getattr(activations, name)
    for name in (
        "elu",
        "hard_sigmoid",
        "leaky_relu",
        "relu",
        "sigmoid",
        "softplus",
        "softsign",
        "tanh",
    )
}
_JOINS: dict[str, Callable[[SDVariable, SDVariable], SDVariable]] = {
    "bidir_sum": lambda a, b: a + b,
    "bidir_concat": lambda a, b: concat([a, b], 2),
    "bidir_extra_dim": lambda a, b: stack([a, b], 1),
}
_DIRECTIONS = ("fwd", "bwd", *_JOINS)
_LAYOUTS = ("TNS", "NTS", "NST", "T2NS")


class LstmStep(NamedTuple):
    """Everything that one step computes. Each is (batch, n)."""

    input_gate: SDVariable
    c: SDVariable
    forget_gate: SDVariable
    output_gate: SDVariable
    candidate: SDVariable
    squashed_c: SDVariable
    h: SDVariable


@dataclass(frozen=True)
class _Cell:
    # Where the input gate, the forget gate, the candidate (c) and the output gate lie.
    order: str
    peepholes: SDVariable | None
    clip: float
    forget_bias: float = 0.0
    gate: Activation = activations.sigmoid
    candidate: Activation = activations.tanh
    output: Activation = activations.tanh

    def step(self, products: SDVariable, c: SDVariable) -> LstmStep:
        n = c.sizes[-1]
        i, f, z, o = (gates_of(products, 4, n)[self.order.index(gate)] for gate in "ifco")
        f = f + self.forget_bias if self.forget_bias else f
        if self.peepholes is not None:
            to_i, to_f, to_o = gates_of(shaped(self.peepholes, (3 * n,), "the peepholes"), 3, n)
            i, f = i + to_i * c, f + to_f * c
        i, f, z = self.gate(i), self.gate(f), self.candidate(z)
        c = f * c + i * z
        c = clip_by_value(c, -self.clip, self.clip) if self.clip else c
        o, squashed = self.gate(o if self.peepholes is None else o + to_o * c), self.output(c)
        return LstmStep(i, c, f, o, z, squashed, o * squashed)

    def run(
        self,
        x: SDVariable,
        c: SDVariable | None,
        h: SDVariable | None,
        wx: SDVariable,
        wr: SDVariable,
        bias: SDVariable | None,
        lengths: SDVariable | None,
        reverse: bool = False,
    ) -> tuple[SDVariable, State]:
        """Every h over `x` (time, batch, in), and the last h and c."""
        n = units_of(wx, 4)

        def advance(state: State, inputs: SDVariable) -> State:
            new = self.step(inputs + projected(state[0], wr, None, 4 * n), state[1])
            return new.h, new.c

        start = tuple(initial(part, x, x.sizes[1], n) for part in (h, c))
        return over_time(advance, start, projected(x, wx, bias, 4 * n), lengths, reverse)


def _activation(given: str | Activation) -> Activation:
    return (
        given
        if callable(given)
        else _ACTIVATIONS[one_of(given.lower(), _ACTIVATIONS, "an activation")]
    )


def _time_first(x: SDVariable, data_format: str) -> SDVariable:
    require_rank(x.sizes, 3, "x")
    letters = one_of(data_format, _LAYOUTS, "data_format").replace("2", "")
    return permuted(x, [letters.index(letter) for letter in "TNS"])


def _in_layout(y: SDVariable, data_format: str) -> SDVariable:
    return y if data_format[0] == "T" else permuted(y, ["TNS".index(c) for c in data_format])


@composite
def lstm_layer(
    x: Floating,
    c_last: Floating | None,
    h_last: Floating | None,
    wx: Floating,
    wr: Floating,
    bias: Floating | None = None,
    peepholes: Floating | None = None,
    *,
    lengths: SDVariable | None = None,
    direction: str = "fwd",
    data_format: str = "TNS",
    cell_clip: float = 0.0,
    gate_activation: str | Activation = "sigmoid",
    cell_activation: str | Activation = "tanh",
    output_activation: str | Activation = "tanh",
) -> tuple[SDVariable, SDVariable, SDVariable]:
    """Every h (time, batch, n) over `x` (time, batch, in), the last h and the last c (batch, n).

    `wx` (in, 4n), `wr` (n, 4n) and `bias` (4n,) hold the input gate, the forget gate, the candidate
    and the output gate. Beyond `lengths` (batch,) the state rests and the outputs are 0.
    `data_format` orders time (T), batch (N) and features (S): "TNS", "NTS" or "NST".

    `direction` is "fwd" or "bwd"; or "bidir_sum", "bidir_concat" or "bidir_extra_dim", for which
    weights and states have a leading axis of 2. The last gives (time, 2, batch, n), or "T2NS".

    >>> x = SameDiff().placeholder("x", "float64", ("time", "batch", 3))
    >>> [y.shape for y in lstm_layer(x, None, None, np.ones((3, 8)), np.ones((2, 8)))]
    [('time', 'batch', 2), ('batch', 2), ('batch', 2)]
    """
    x, direction = _time_first(x, data_format), one_of(direction.lower(), _DIRECTIONS, "direction")
    if data_format not in (("TNS", "T2NS") if direction == "bidir_extra_dim" else _LAYOUTS[:3]):
        raise ArgumentError(f"direction {direction!r} cannot give the layout {data_format!r}")
    squashes = [_activation(f) for f in (gate_activation, cell_activation, output_activation)]

    def run(pick: Activation, reverse: bool) -> tuple[SDVariable, State]:
        c, h, b, p = (None if a is None else pick(a) for a in (c_last, h_last, bias, peepholes))
        cell = _Cell("ifco", p, cell_clip, 0.0, *squashes)
        return cell.run(x, c, h, pick(wx), pick(wr), b, lengths, reverse)

    if direction not in _JOINS:
        outputs, (h, c) = run(lambda a: a, direction == "bwd")
        return _in_layout(outputs, data_format), h, c
    forward, ends = run(lambda a: _side(a, 0), reverse=False)
    backward, starts = run(lambda a: _side(a, 1), reverse=True)
    h, c = map(stack, zip(ends, starts))
    return _in_layout(_JOINS[direction](forward, backward), data_format), h, c


def _side(both: SDVariable, side: int) -> SDVariable:
    reason = "for two directions, weights and states need a leading axis of 2, not {0}"
    require_equal(both.sizes[0] if both.ndim else 1, 2, reason)
    return both[side]


@composite
def lstm_cell(
    x: Floating,
    c_last: Floating | None,
    h_last: Floating | None,
    weights: Floating,
    bias: Floating | None = None,
    peepholes: Floating | None = None,
    *,
    forget_bias: float = 0.0,
    cell_clip: float = 0.0,
) -> LstmStep:
    """One step, whose next state is the result's `c` and `h`.

    `weights` (in + n, 4n) act on `x` (batch, in) joined with `h_last`. They and `bias` (4n,) hold
    the input gate, the candidate, the forget gate and the output gate.
    """
    require_rank(x.sizes, 2, "x")
    n = units_of(weights, 4)
    c, h = (initial(part, x, x.sizes[0], n) for part in (c_last, h_last))
    products = projected(concat([x, h], 1), weights, bias, 4 * n)
    return _Cell("icfo", peepholes, cell_clip, forget_bias).step(products, c)


@composite
def lstmblock(
    x: Floating,
    c_last: Floating | None,
    h_last: Floating | None,
    weights: Floating,
    bias: Floating | None = None,
    peepholes: Floating | None = None,
    *,
    lengths: SDVariable | None = None,
    forget_bias: float = 0.0,
    cell_clip: float = 0.0,
    data_format: str = "TNS",
) -> SDVariable:
    """Every h of `lstm_cell` over `x`, with `lengths` and `data_format` as for `lstm_layer`."""
    x, n = _time_first(x, one_of(data_format, _LAYOUTS[:3], "data_format")), units_of(weights, 4)
    features = x.sizes[2]
    shaped(weights, (features + n, 4 * n), "the weights")
    wx, wr = narrowed(weights, 0, 0, features), narrowed(weights, 0, features, n)
    cell = _Cell("icfo", peepholes, cell_clip, forget_bias)
    return _in_layout(cell.run(x, c_last, h_last, wx, wr, bias, lengths)[0], data_format)
