"""Negative log-likelihoods. An outcome without weight costs nothing, even an impossible one."""

import math

from samediff.errors import DTypeError
from samediff.graph.composite import Floating, composite
from samediff.graph.dtypes import is_integer
from samediff.graph.shapes import require_at_least, require_same_shape
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import checked_indices, positions
from samediff.ops.loss.weighting import DEFAULT, Reduction, matched, per_example, reduced
from samediff.ops.nn.activations import log_softmax, softplus
from samediff.ops.primitives.arithmetic import chain_product, where
from samediff.ops.primitives.elementary import exp, log, log1p
from samediff.ops.primitives.movement import broadcast
from samediff.ops.sizes import size_value

__all__ = [
    "log_loss", "log_poisson", "sigmoid_cross_entropy", "softmax_cross_entropy",
    "sparse_softmax_cross_entropy", "weighted_cross_entropy_with_logits",
]  # fmt: skip


@composite
def sparse_softmax_cross_entropy(logits: Floating, labels: SDVariable) -> SDVariable:
    """Each example's loss: logits (..., classes) and integer labels (...) give (...)."""
    if not is_integer(labels.dtype):
        hint = "The logits come first. For one-hot labels use softmax_cross_entropy."
        raise DTypeError(f"labels must be integers, not {labels.dtype}", hint)
    log_probabilities = log_softmax(logits)
    require_same_shape(labels.sizes, logits.sizes[:-1], "labels", "the logits' leading axes")
    classes = checked_indices(labels, logits.sizes[-1], logits.ndim - 1, wrap=False)
    chosen = classes[..., None] == positions(logits.sizes, logits.ndim - 1)
    return -where(chosen, log_probabilities, 0).sum(-1)


@composite
def softmax_cross_entropy(
    labels: SDVariable,
    logits: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    label_smoothing: float = 0.0,
) -> SDVariable:
    """The loss of logits (..., classes) against label probabilities of the same shape.

    `weights` broadcast to the examples (...). By default the result is their mean, a scalar.
    """
    require_at_least(logits.ndim, 1, "the logits need an axis of classes")
    labels = _smoothed(matched(labels, logits), label_smoothing, size_value(logits.sizes[-1]))
    losses = -chain_product(labels, log_softmax(logits)).sum(-1)
    return reduced(losses, per_example(weights, logits, -1), reduction)


@composite
def sigmoid_cross_entropy(
    labels: SDVariable,
    logits: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    label_smoothing: float = 0.0,
) -> SDVariable:
    """The binary loss of logits against labels in [0, 1] of the same shape; by default its mean."""
    labels = _smoothed(matched(labels, logits), label_smoothing, 2)
    return reduced(_binary(labels, 1 - labels, logits), weights, reduction)


@composite
def weighted_cross_entropy_with_logits(
    labels: SDVariable, logits: Floating, weights: SDVariable
) -> SDVariable:
    """The binary loss of each logit, unreduced. `weights` scale the term of the positive class."""
    labels = matched(labels, logits)
    return _binary(
        labels * broadcast(weights.astype(logits.dtype), logits.sizes), 1 - labels, logits
    )


def _binary(positive: SDVariable, negative: SDVariable, logits: SDVariable) -> SDVariable:
    return chain_product(positive, softplus(-logits)) + chain_product(negative, softplus(logits))


def _smoothed(labels: SDVariable, smoothing: float, classes: SDVariable | int) -> SDVariable:
    return labels * (1 - smoothing) + smoothing / classes if smoothing else labels


@composite
def log_loss(
    labels: SDVariable,
    predictions: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    epsilon: float = 0.0,
) -> SDVariable:
    """The binary loss of probabilities, with `epsilon` inside both logs; by default its mean."""
    labels = matched(labels, predictions)
    positive = chain_product(labels, log(predictions + epsilon))
    rest = log(1 - predictions + epsilon) if epsilon else log1p(-predictions)
    return reduced(-positive - chain_product(1 - labels, rest), weights, reduction)


@composite
def log_poisson(
    labels: SDVariable,
    log_rates: Floating,
    weights: SDVariable | None = None,
    *,
    reduction: Reduction = DEFAULT,
    full: bool = False,
) -> SDVariable:
    """exp(log_rates) - labels * log_rates, for labels that are counts; by default its mean.

    `full` adds Stirling's approximation of log(labels!), or 0 where the count is 0.
    """
    counts, rates = matched(labels, log_rates), exp(log_rates)
    losses = rates - where(rates == math.inf, 0, chain_product(counts, log_rates))
    if full:
        stirling = counts * log(counts) - counts + 0.5 * log(2 * math.pi * counts)
        losses = losses + where(counts == 0, 0, stirling)
    return reduced(losses, weights, reduction)
