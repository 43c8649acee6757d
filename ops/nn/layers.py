"""Dense layers, dropout and selection."""

from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import FLOAT32
from samediff.graph.shapes import normalize_axes, normalize_axis, require_at_least
from samediff.graph.variable import Axes, Operand, SDVariable, SizeLike
from samediff.ops.base.padding import pad
from samediff.ops.base.sorting import places_of_largest, reordered, sort
from samediff.ops.execution_state import is_training, random_key
from samediff.ops.nn.activations import relu
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.movement import broadcast, reshaped
from samediff.ops.random.sources import probability, unit_uniform
from samediff.ops.sizes import as_shape

__all__ = ["bias_add", "dropout", "linear", "pad", "relu_layer", "top_k"]


@composite
def linear(x: SDVariable, weights: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    """x @ weights + bias: (..., in), (in, out) and (out,) give (..., out)."""
    return x @ weights if bias is None else x @ weights + bias


@composite
def relu_layer(x: SDVariable, weights: SDVariable, bias: SDVariable | None = None) -> SDVariable:
    """`relu` of `linear`."""
    return relu(linear(x, weights, bias))


def along_axes(parameter: SDVariable, x: SDVariable, axis: Axes) -> SDVariable:
    """A parameter with one element for each place on `axis`, shaped to broadcast against `x`."""
    axes = sorted(normalize_axes(axis, x.ndim))
    if parameter.ndim > len(axes):
        return broadcast(parameter, x.sizes)
    spread = broadcast(parameter, [x.sizes[i] for i in axes])
    return reshaped(spread, [n if i in axes else 1 for i, n in enumerate(x.sizes)])


@composite
def bias_add(x: SDVariable, bias: SDVariable, axis: int = -1) -> SDVariable:
    """`x` plus a vector with one element for each place on `axis`."""
    return x + along_axes(bias, x, axis)


def if_training(training: SDVariable, otherwise: SDVariable) -> SDVariable:
    """One of two values of one type. A compiled function computes only the one that it takes."""
    mode = is_training()
    if mode.constant_value is None:
        return where(mode, training, otherwise)
    return training if mode.constant_value else otherwise


def dropout(x: Operand, rate: Operand = 0.1, *, name: str | None = None) -> SDVariable:
    """In training, `x` with each element zeroed with probability `rate`; otherwise `x` itself.

    The elements that stay are divided by 1 - rate, which keeps the expected value.

    >>> y = dropout(SameDiff().constant(np.ones(100)), rate=0.75)
    >>> np.unique(y.eval()).tolist(), np.unique(y.eval(training=True)).tolist()
    ([1.0], [0.0, 4.0])
    """
    return _dropout(x, random_key(x, rate), rate, name=name)


@composite
def _dropout(x: Floating, key: SDVariable, rate: SDVariable) -> SDVariable:
    return dropped(x, key, rate)


def dropped(x: SDVariable, key: SDVariable | None, rate: SDVariable) -> SDVariable:
    """The body of `dropout`. Without a key nothing is dropped."""
    if key is None:
        return x
    rate = probability(rate, "the dropout rate")
    stays = unit_uniform(key, x.sizes, FLOAT32) >= rate
    return if_training(where(stays, x * (1 / (1 - rate)).astype(x.dtype), 0), x)


@composite
def top_k(
    x: SDVariable, k: SizeLike = 1, sorted: bool = True, *, axis: int = -1
) -> tuple[SDVariable, SDVariable]:
    """The `k` largest elements along `axis` and their int64 indices; of equal ones, the first.

    They come largest first if `sorted`, and otherwise in the order that they have in `x`.
    """
    axis, (count,) = normalize_axis(axis, x.ndim), as_shape([k])
    require_at_least(x.sizes[axis], count, "an axis of {0} does not have {1} elements")
    indices = places_of_largest(x, axis, count)
    indices = indices if sorted else sort(indices, axis)
    return reordered(x, indices, axis), indices
