from itertools import combinations, groupby, product

import numpy as np
import scipy.special

from samediff.ops import loss
from tests.ops.table import Case, integers, normal, positive, uniform

X = 2 * normal(4, 19)
Y = normal(4, 19, seed=1)
CHANCES = uniform(0.05, 0.95, 4, 19)
BITS = integers(0, 2, 4, 19, dtype="uint8")
WEIGHTS = np.array([1.0, 0.5, 2.0, 3.0])


def cross_entropy(labels, logits):
    return -(labels * scipy.special.log_softmax(logits, -1)).sum(-1)


def binary_cross_entropy(labels, p, weight=1, epsilon=0):
    return -weight * labels * np.log(p + epsilon) - (1 - labels) * np.log(1 - p + epsilon)


def log_poisson(counts, x, full):
    y = np.maximum(counts, 1).astype(x.dtype)
    stirling = (counts > 0) * np.log(np.sqrt(2 * np.pi * y) * (y / np.e) ** y)
    return (np.exp(x) - counts * x + stirling).mean()


def pairwise(labels, predictions, weights):
    pairs = [[(a - b) ** 2 for a, b in combinations(row, 2)] for row in predictions - labels]
    return (2 * np.mean(pairs, 1) * weights[:, 0]).mean()


def ctc(labels, logits, label_lengths=None, logit_lengths=None, blank_index=0):
    """The sum over every path that collapses to the labels."""
    losses = []
    for i, chances in enumerate(scipy.special.softmax(logits, -1)):
        wanted = list(labels[i, : None if label_lengths is None else label_lengths[i]])
        chances = chances[: None if logit_lengths is None else logit_lengths[i]]
        time, classes = chances.shape
        total = sum(
            chances[range(time), path].prod()
            for path in map(list, product(range(classes), repeat=time))
            if [c for c, _ in groupby(path) if c != blank_index % classes] == wanted
        )
        losses.append(-np.log(total))
    return np.array(losses)


CASES = [
    Case(
        loss.sparse_softmax_cross_entropy,
        lambda logits, labels: cross_entropy(np.eye(19, dtype=logits.dtype)[labels], logits),
        [X, integers(0, 19, 4)],
    ),
    Case(loss.softmax_cross_entropy, lambda y, x: cross_entropy(y, x).mean(), [positive(4, 19), X]),
    Case(
        loss.softmax_cross_entropy,
        lambda y, x, w, **_: np.average(cross_entropy(0.9 * y + 0.1 / 19, x), weights=w),
        [positive(4, 19), X, WEIGHTS],
        {"reduction": "mean_by_weight", "label_smoothing": 0.1},
    ),
    Case(
        loss.sigmoid_cross_entropy,
        lambda y, x: binary_cross_entropy(y, scipy.special.expit(x)).mean(),
        [CHANCES, X],
    ),
    Case(
        loss.weighted_cross_entropy_with_logits,
        lambda y, x, w: binary_cross_entropy(y, scipy.special.expit(x), w),
        [CHANCES, X, positive(19)],
    ),
    Case(loss.log_loss, lambda y, p: binary_cross_entropy(1.0 * y, p).mean(), [BITS, CHANCES]),
    Case(
        loss.log_loss,
        lambda y, p, epsilon, reduction: binary_cross_entropy(y, p, 1, epsilon).sum(),
        [uniform(0, 1, 4, 19), CHANCES],
        {"epsilon": 0.01, "reduction": "sum"},
    ),
    Case(loss.log_poisson, log_poisson, [integers(0, 5, 4, 19), Y], {"full": True}),
    Case(loss.l2_loss, lambda x: np.vdot(x, x) / 2, [X]),
    Case(
        loss.absolute_difference,
        lambda y, x, w: abs(x - y)[w != 0].mean(),
        [Y, X, BITS],
    ),
    Case(loss.mean_squared_error, lambda y, x: ((x - y) ** 2).mean(), [Y, X]),
    Case(
        loss.huber_loss,
        lambda y, x, delta, reduction: scipy.special.huber(delta, x - y),
        [Y, X],
        {"delta": 1.5, "reduction": "none"},
    ),
    Case(loss.hinge_loss, lambda y, x: np.where(y, 1 - x, 1 + x).clip(0).mean(), [BITS, X]),
    Case(
        loss.cosine_distance,
        lambda y, x, w: (w[:, 0] * (1 - np.vecdot(x, y))).mean(),
        [Y, X, WEIGHTS[:, None]],
    ),
    Case(loss.mean_pairwise_squared_error, pairwise, [Y, X, WEIGHTS[:, None]]),
    Case(loss.ctc_loss, ctc, [np.array([[1, 1], [2, 1]]), normal(2, 4, 3)]),
    Case(
        loss.ctc_loss,
        ctc,
        [
            np.array([[0, 1, 1], [1, -1, 9], [2, 2, 2]], "int32"),
            normal(3, 5, 3),
            np.array([3, 1, 0]),
            np.array([5, 3, 2]),
        ],
        {"blank_index": -1},
    ),
]
