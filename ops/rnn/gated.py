"""Gated recurrent units and simple recurrent units."""

from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_rank
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import concat
from samediff.ops.control_flow import scan
from samediff.ops.nn.activations import sigmoid
from samediff.ops.primitives.elementary import tanh
from samediff.ops.rnn.sequences import (
    State,
    gates_of,
    initial,
    over_time,
    projected,
    shaped,
    units_of,
)

__all__ = ["gru", "gru_cell", "sru", "sru_cell"]


def _mixed(share: SDVariable, a: SDVariable, b: SDVariable) -> SDVariable:
    return share * a + (1 - share) * b


@composite
def gru(
    x: Floating,
    h_last: Floating | None,
    wx: Floating,
    wh: Floating,
    bias: Floating | None = None,
    *,
    lengths: SDVariable | None = None,
) -> SDVariable:
    """Every state (time, batch, n) of a GRU over `x` (time, batch, in), from `h_last` (batch, n).

    `wx` (in, 3n), `wh` (n, 3n) and `bias` (3n,) hold the reset gate, the update gate and the
    candidate. The reset applies after the product with `wh`. Beyond `lengths` (batch,) it gives 0.
    """
    require_rank(x.sizes, 3, "x")
    n = units_of(wx, 3)

    def cell(state: State, inputs: SDVariable) -> State:
        (h,) = state
        xr, xu, xc = gates_of(inputs, 3, n)
        hr, hu, hc = gates_of(projected(h, wh, None, 3 * n), 3, n)
        return (_mixed(sigmoid(xu + hu), h, tanh(xc + sigmoid(xr + hr) * hc)),)

    start = initial(h_last, x, x.sizes[1], n)
    return over_time(cell, (start,), projected(x, wx, bias, 3 * n), lengths)[0]


@composite
def gru_cell(
    x: Floating,
    h_last: Floating | None,
    w_ru: Floating,
    w_c: Floating,
    bias_ru: Floating | None = None,
    bias_c: Floating | None = None,
) -> tuple[SDVariable, SDVariable, SDVariable, SDVariable]:
    """One step: the reset gate, the update gate, the candidate and the next h, each (batch, n).

    `w_ru` (in + n, 2n) and `w_c` (in + n, n) act on `x` (batch, in) joined with `h_last`. Unlike in
    `gru`, the reset applies before the product.
    """
    require_rank(x.sizes, 2, "x")
    n = units_of(w_c, 1)
    h = initial(h_last, x, x.sizes[0], n)
    reset, update = gates_of(sigmoid(projected(concat([x, h], 1), w_ru, bias_ru, 2 * n)), 2, n)
    candidate = tanh(projected(concat([x, reset * h], 1), w_c, bias_c, n))
    return reset, update, candidate, _mixed(update, h, candidate)


def _sru_step(x: SDVariable, c: SDVariable, product: SDVariable, bias: SDVariable | None) -> State:
    n = x.sizes[-1]
    z, f, r = gates_of(product, 3, n)
    if bias is not None:
        bias_f, bias_r = gates_of(shaped(bias, (2 * n,), "the bias"), 2, n)
        f, r = f + bias_f, r + bias_r
    c = _mixed(sigmoid(f), c, z)
    return _mixed(sigmoid(r), tanh(c), x), c


@composite
def sru_cell(
    x: Floating, c_last: Floating | None, weights: Floating, bias: Floating | None = None
) -> tuple[SDVariable, SDVariable]:
    """One step of a simple recurrent unit: h and the next c, each (batch, n) like `x`.

    `weights` (n, 3n) hold the candidate, then the forget and reset gates; `bias` (2n,) the gates.
    """
    require_rank(x.sizes, 2, "x")
    batch, n = x.sizes
    h, c = _sru_step(x, initial(c_last, x, batch, n), projected(x, weights, None, 3 * n), bias)
    return h, c


@composite
def sru(
    x: Floating,
    c_last: Floating | None,
    weights: Floating,
    bias: Floating | None = None,
    mask: SDVariable | None = None,
) -> SDVariable:
    """Every h of `sru_cell` over `x` (batch, n, time), in that shape.

    Here `weights` are transposed, (3n, n). `mask` (batch, n) multiplies the input at every step.
    """
    require_rank(x.sizes, 3, "x")
    batch, n, _ = x.sizes
    x = x.transpose(2, 0, 1)
    x = x if mask is None else x * shaped(mask, (batch, n), "the mask").astype(x.dtype)

    def step(c: SDVariable, row: tuple[SDVariable, SDVariable]) -> tuple[SDVariable, SDVariable]:
        h, c = _sru_step(row[0], c, row[1], bias)
        return c, h

    outputs: SDVariable = scan(
        step, initial(c_last, x, batch, n), (x, projected(x, weights.T, None, 3 * n))
    )[1]
    return outputs.transpose(1, 2, 0)
