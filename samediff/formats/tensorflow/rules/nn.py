"""Normalisation, losses, recurrent cells and fake quantisation."""

from collections.abc import Sequence
from typing import Any

from samediff.formats.importing.idioms import in_dtype
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import FLOAT32
from samediff.graph.variable import SDVariable, as_variable, constant
from samediff.ops import base, cnn, loss, math, nn, rnn
from samediff.ops.control_flow import scan

RULES.direct({"LogSoftmax": nn.log_softmax, "Softmax": nn.softmax})
# These are not `loss` ops, which would be taken for the loss of the whole graph.
RULES("L2Loss", op=loss.l2_loss)(lambda x: base.squared_norm(x) / 2)


def _channel_axis(data_format: str) -> int:
    return 1 if data_format.startswith("NC") else -1


@RULES("BiasAdd", "BiasAddV1", op=nn.bias_add)
def _bias_add(x: SDVariable, bias: SDVariable, *, data_format: str = "NHWC") -> SDVariable:
    return nn.bias_add(x, bias, _channel_axis(data_format))


@RULES("LRN", op=cnn.local_response_normalization)
def _lrn(
    x: SDVariable, *, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> SDVariable:
    return cnn.local_response_normalization(x, depth_radius, bias=bias, alpha=alpha, beta=beta)


@RULES("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", op=nn.batch_norm)
def _fused_batch_norm(
    x: SDVariable,
    gain: SDVariable,
    bias: SDVariable,
    mean: SDVariable,
    variance: SDVariable,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[SDVariable]:
    """The result, the next running statistics, and the statistics that were used."""
    axis = _channel_axis(data_format)
    running = used = [mean, variance]
    if is_training:
        others = [i for i in range(x.ndim) if i != axis % x.ndim]
        used = list(math.moments(x.astype(gain.dtype), others))
        count = as_variable(x.size // x.sizes[axis]).astype(gain.dtype)
        batch = [used[0], used[1] * (count / base.scalar_max(count - 1, 1))]
        share = exponential_avg_factor
        running = batch if share == 1 else [a + share * (b - a) for a, b in zip(running, batch)]
    y = nn.batch_norm(x, used[0], used[1], gain, bias, epsilon, axis)
    return [in_dtype(y, x), *running, *used]


@RULES("BatchNormWithGlobalNormalization")
def _global_batch_norm(
    *inputs: SDVariable, variance_epsilon: float, scale_after_normalization: bool
) -> SDVariable:
    x, mean, variance, bias, gain = inputs
    scale = gain if scale_after_normalization else None
    return nn.batch_norm(x, mean, variance, scale, bias, variance_epsilon, -1)


@RULES("SoftmaxCrossEntropyWithLogits", op=loss.softmax_cross_entropy)
def _cross_entropy(logits: SDVariable, labels: SDVariable) -> list[SDVariable]:
    return [-(labels * nn.log_softmax(logits)).sum(-1), nn.softmax(logits) - labels]


@RULES("SparseSoftmaxCrossEntropyWithLogits", op=loss.sparse_softmax_cross_entropy)
def _sparse_cross_entropy(logits: SDVariable, labels: SDVariable) -> list[SDVariable]:
    hot = base.one_hot(labels, logits.sizes[-1], dtype=logits.dtype)
    chosen = base.take_along_axis(nn.log_softmax(logits), labels[:, None], -1)[:, 0]
    return [-chosen, nn.softmax(logits) - hot]


# Recurrent cells.


RULES.direct({"GRUBlockCell": rnn.gru_cell})


@RULES("LSTMBlockCell", op=rnn.lstm_cell)
def _lstm_cell(
    x: SDVariable,
    c: SDVariable,
    h: SDVariable,
    weights: SDVariable,
    to_input: SDVariable,
    to_forget: SDVariable,
    to_output: SDVariable,
    bias: SDVariable,
    *,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[SDVariable]:
    peepholes = base.concat([to_input, to_forget, to_output]) if use_peephole else None
    clip = max(cell_clip, 0.0)
    return [
        *rnn.lstm_cell(x, c, h, weights, bias, peepholes, forget_bias=forget_bias, cell_clip=clip)
    ]


@RULES("BlockLSTM", op=rnn.lstmblock)
def _block_lstm(
    steps: SDVariable,
    xs: SDVariable,
    c: SDVariable,
    h: SDVariable,
    *parameters: SDVariable,
    forget_bias: float = 1.0,
    cell_clip: float = 3.0,
    use_peephole: bool = False,
) -> list[SDVariable]:
    def step(state: Sequence[SDVariable], x: SDVariable) -> tuple[Any, Any]:
        results = _lstm_cell(
            x,
            *state,
            *parameters,
            forget_bias=forget_bias,
            cell_clip=cell_clip,
            use_peephole=use_peephole,
        )
        return (results[1], results[6]), results

    has_run = (base.range(xs.sizes[0], dtype=steps.dtype) < steps)[:, None, None]
    return [base.where(has_run, y, 0) for y in scan(step, (c, h), xs)[1]]


@RULES("BlockLSTMV2")
def _block_lstm_v2(
    *inputs: SDVariable, cell_clip: float = 0.0, use_peephole: bool = False
) -> list[SDVariable]:
    def reordered(gates: SDVariable) -> SDVariable:
        i, f, c, o = base.split(gates, 4, -1)
        return base.concat([i, c, f, o], -1)

    *state, weights, to_input, to_forget, to_output, bias = inputs
    parameters = reordered(weights), to_input, to_forget, to_output, reordered(bias)
    return _block_lstm(
        *state, *parameters, forget_bias=0.0, cell_clip=cell_clip, use_peephole=use_peephole
    )


# Fake quantisation.


@RULES("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def _fake_quant(
    x: SDVariable,
    low: SDVariable,
    high: SDVariable,
    *,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> SDVariable:
    """`x` rounded to evenly spaced levels, which are nudged so that one of them is 0."""
    first, last = int(narrow_range), 2**num_bits - 1
    step = (high - low) / (last - first)
    zero = math.round(base.clip_by_value(first - low / step, first, last))
    start = (first - zero) * step
    clipped = base.clip_by_value(x, start, (last - zero) * step)
    levels = math.floor((clipped - start) * ((last - first) / (high - low)) + 0.5)
    # The gradient passes straight through the rounding.
    y = base.stop_gradient(levels * step + start) + (clipped - base.stop_gradient(clipped))
    return base.where((low == 0) & (high == 0), 0, y)


@RULES("FakeQuantWithMinMaxArgs")
def _fake_quant_args(
    x: SDVariable, *, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False
) -> SDVariable:
    low, high = constant(min, FLOAT32), constant(max, FLOAT32)
    return _fake_quant(x, low, high, num_bits=num_bits, narrow_range=narrow_range)
