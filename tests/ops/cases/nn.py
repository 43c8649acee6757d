import numpy as np
import scipy.special

from samediff.ops import loss, nn
from tests.ops.table import Case, integers, normal, positive, uniform

X = 2 * normal(4, 19)
LABELS = integers(0, 19, 4)
WEIGHTS = np.array([1.0, 0.5, 2.0, 3.0])


def layer_norm(x, gain, bias, axis):
    centred = x - x.mean(axis, keepdims=True)
    shape = [-1 if i == axis % x.ndim else 1 for i in range(x.ndim)]
    scaled = centred / np.sqrt(x.var(axis, keepdims=True) + 1e-5)
    return scaled * gain.reshape(shape) + bias.reshape(shape)


def cross_entropy(labels, logits):
    return -(labels * scipy.special.log_softmax(logits, -1)).sum(-1)


def binary_cross_entropy(labels, logits):
    p = scipy.special.expit(logits)
    return -(labels * np.log(p) + (1 - labels) * np.log1p(-p)).mean()


CASES = [
    Case(nn.relu, lambda x: np.maximum(x, 0), [X]),
    Case(nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x), [X]),
    Case(nn.elu, lambda x: np.where(x > 0, x, np.exp(x) - 1), [X]),
    Case(nn.sigmoid, scipy.special.expit, [X]),
    Case(nn.log_sigmoid, scipy.special.log_expit, [X]),
    Case(nn.softplus, lambda x: np.logaddexp(x, 0), [X]),
    Case(nn.swish, lambda x: x * scipy.special.expit(x), [X]),
    *(Case(nn.softmax, scipy.special.softmax, [X], {"axis": axis}) for axis in (0, -1)),
    *(Case(nn.log_softmax, scipy.special.log_softmax, [X], {"axis": axis}) for axis in (0, -1)),
    Case(nn.linear, lambda x, w, b: x @ w + b, [X, normal(19, 3), normal(3)]),
    Case(nn.layer_norm, layer_norm, [X, normal(19), normal(19, seed=1)], {"axis": -1}),
    Case(nn.layer_norm, layer_norm, [normal(2, 3, 5), normal(3), normal(3, seed=1)], {"axis": 1}),
    Case(
        loss.sparse_softmax_cross_entropy,
        lambda logits, labels: cross_entropy(np.eye(19, dtype=logits.dtype)[labels], logits),
        [X, LABELS],
    ),
    Case(loss.softmax_cross_entropy, lambda y, x: cross_entropy(y, x).mean(), [positive(4, 19), X]),
    Case(
        loss.softmax_cross_entropy,
        lambda y, x, w, **_: np.average(cross_entropy(0.9 * y + 0.1 / 19, x), weights=w),
        [positive(4, 19), X, WEIGHTS],
        {"reduction": "mean_by_weight", "label_smoothing": 0.1},
    ),
    Case(loss.sigmoid_cross_entropy, binary_cross_entropy, [uniform(0, 1, 4, 19), X]),
]
