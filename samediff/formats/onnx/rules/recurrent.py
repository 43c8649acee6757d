"""RNN, GRU and LSTM, whose gate orders and activations are ONNX's own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from samediff import ops
from samediff.errors import FileFormatError
from samediff.formats.importing.idioms import choice
from samediff.formats.onnx.rules.elementwise import hard_sigmoid
from samediff.formats.onnx.rules.table import RULES
from samediff.graph.shapes import require_equal
from samediff.graph.variable import SDVariable
from samediff.ops import base, nn
from samediff.ops.control_flow import scan
from samediff.ops.primitives.arithmetic import where

Activation = Callable[[SDVariable], SDVariable]
State = tuple[SDVariable, ...]

# Each activation, and the defaults of the alpha and the beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "affine": (lambda x, a, b: a * x + b, (1.0, 0.0)),
    "elu": (nn.elu, (1.0,)),
    "hardsigmoid": (lambda x, a, b: hard_sigmoid(x, alpha=a, beta=b), (0.2, 0.5)),
    "leakyrelu": (nn.leaky_relu, (0.01,)),
    "relu": (nn.relu, ()),
    "scaledtanh": (lambda x, a, b: a * np.tanh(b * x), (1.0, 1.0)),
    "sigmoid": (nn.sigmoid, ()),
    "softplus": (nn.softplus, ()),
    "softsign": (nn.softsign, ()),
    "tanh": (np.tanh, ()),
    "thresholdedrelu": (lambda x, a: where(x > a, x, 0), (1.0,)),
}
_BACKWARD = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class Direction:
    """What a cell needs of one direction. `recurrent` is (units, gates * units)."""

    index: int
    recurrent: SDVariable
    bias: SDVariable
    activations: Sequence[Activation]
    clipped: Activation


def _activations(names: Sequence[str], *parameters: Sequence[float]) -> list[Activation]:
    """The alphas and betas go, in order, to the functions that take one."""
    supplies, found = list(map(iter, parameters)), []
    for name in names:
        function, defaults = choice(name.lower(), _ACTIVATIONS, "activations")
        values = [next(supply, default) for supply, default in zip(supplies, defaults)]
        found.append(lambda x, function=function, values=values: function(x, *values))
    return found  # type: ignore[return-value]


def _layer(
    cell: Callable[[Direction, State, SDVariable], State],
    defaults: Sequence[str],
    inputs: Sequence[Any],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> list[SDVariable]:
    """Every h, then the last of each state. `inputs` end with the initial states."""
    x, weights, recurrent, biases, lengths, *initial = inputs
    directions, units = choice(direction, _BACKWARD, "direction"), recurrent.sizes[-1]
    require_equal(hidden_size or units, units, "hidden_size is {0} but the weights have {1} units")
    functions = _activations(activations or [*defaults] * 2, activation_alpha, activation_beta)
    if len(functions) < len(directions) * len(defaults):
        raise FileFormatError(f"each direction needs {len(defaults)} activations")
    x = x.swapaxes(0, 1) if layout else x
    biases = (
        base.zeros((len(directions), 2 * weights.sizes[1]), x.dtype) if biases is None else biases
    )
    results = []
    for i, backward in enumerate(directions):
        input_bias, bias = base.split(biases[i], 2)
        own = functions[i * len(defaults) : (i + 1) * len(defaults)]
        side = Direction(
            i, recurrent[i].T, bias, own, lambda v: v if clip is None else v.clip(-clip, clip)
        )
        state = tuple(
            base.zeros((x.sizes[1], units), x.dtype) if s is None else s[:, i] if layout else s[i]
            for s in initial
        )
        results.append(
            _over_time(partial(cell, side), state, x @ weights[i].T + input_bias, lengths, backward)
        )
    outputs, *states = zip(*results)
    y = base.stack(outputs, 1)
    return [
        y.transpose(2, 0, 1, 3) if layout else y,
        *(base.stack(s, int(bool(layout))) for s in states),
    ]


def _over_time(
    cell: Callable[[State, SDVariable], State],
    state: State,
    inputs: SDVariable,
    lengths: SDVariable | None,
    backward: bool,
) -> State:
    def step(old: State, row: State) -> tuple[Any, Any]:
        new = cell(old, row[1])
        if lengths is None:
            return new, new[0]
        going = row[0] < lengths[:, None]
        return tuple(map(partial(where, going), new, old)), where(going, new[0], 0)

    last, outputs = scan(step, state, (base.range(inputs.sizes[0]), inputs), reverse=backward)
    return (outputs, *last)


def _filled(inputs: Sequence[Any], count: int) -> list[Any]:
    return [*inputs, *[None] * count][:count]


@RULES("RNN", passes_to=_layer)
def rnn(*inputs: SDVariable | None, **settings: Any) -> list[SDVariable]:
    def cell(side: Direction, state: State, x: SDVariable) -> State:
        return (side.activations[0](side.clipped(x + state[0] @ side.recurrent + side.bias)),)

    return _layer(cell, ["Tanh"], _filled(inputs, 6), **settings)


@RULES("GRU", op=ops.rnn.gru, passes_to=_layer)
def gru(
    *inputs: SDVariable | None, linear_before_reset: int = 0, **settings: Any
) -> list[SDVariable]:
    def cell(side: Direction, state: State, x: SDVariable) -> State:
        (h,), (f, g), gated = state, side.activations, 2 * state[0].sizes[1]
        gates = x[:, :gated] + h @ side.recurrent[:, :gated] + side.bias[:gated]
        update, reset = base.split(f(side.clipped(gates)), 2, 1)
        weights, bias = side.recurrent[:, gated:], side.bias[gated:]
        past = reset * (h @ weights + bias) if linear_before_reset else (reset * h) @ weights + bias
        return ((1 - update) * g(side.clipped(x[:, gated:] + past)) + update * h,)

    return _layer(cell, ["Sigmoid", "Tanh"], _filled(inputs, 6), **settings)


@RULES("LSTM", op=ops.rnn.lstm_layer, passes_to=_layer)
def lstm(*inputs: SDVariable | None, input_forget: int = 0, **settings: Any) -> list[SDVariable]:
    *others, peepholes = _filled(inputs, 8)

    def cell(side: Direction, state: State, x: SDVariable) -> State:
        (h, c), (f, g, squash) = state, side.activations
        *gates, candidate = base.split(x + h @ side.recurrent + side.bias, 4, 1)

        def gate(i: int, c: SDVariable) -> SDVariable:
            """The order is input, output, forget."""
            peeped = 0 if peepholes is None else peepholes[side.index].reshape(3, -1)[i] * c
            return f(side.clipped(gates[i] + peeped))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(side.clipped(candidate))
        return gate(1, c) * squash(c), c

    return _layer(cell, ["Sigmoid", "Tanh", "Tanh"], others, **settings)
