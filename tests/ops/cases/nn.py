import numpy as np
import scipy.special
from scipy.special import expit

from samediff.ops import nn
from samediff.ops.nn.activations import sigmoid_slope
from tests.ops.table import Case, integers, normal, positive

X = 2 * normal(4, 19)
CUBE = normal(2, 3, 5)
KEY_MASK = np.array([[1, 0, 1, 1, 0], [0, 1, 1, 1, 1]])


def along(vector, x, axis):
    return vector.reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])


def layer_norm(x, gain, bias, axis):
    scaled = (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)
    return scaled * along(gain, x, axis) + along(bias, x, axis)


def batch_norm(x, *vectors, axis):
    mean, variance, gamma, beta = (along(v, x, axis) for v in vectors)
    return gamma * (x - mean) / np.sqrt(variance + 1e-5) + beta


def softmax_derivative(x, wrt):
    jacobians = [np.diag(y) - np.outer(y, y) for y in scipy.special.softmax(x, -1)]
    return np.einsum("bi,bij->bj", wrt, jacobians)


def top_k(x, k, sorted=True, axis=-1):
    indices = np.argsort(-x, axis, kind="stable").take(range(k), axis)
    indices = indices if sorted else np.sort(indices, axis)
    return np.take_along_axis(x, indices, axis), indices


def attention_weights(scores, allowed):
    weights = np.exp(scores) * allowed
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-30)


def attention(q, k, v, mask=None, causal=False, scale=None):
    scores = np.einsum("...if,...jf->...ij", q, k) * (scale or q.shape[-1] ** -0.5)
    allowed = np.tri(*scores.shape[-2:], dtype=bool) | (not causal)
    if mask is not None and mask.dtype.kind == "f":
        scores = scores + mask
    elif mask is not None:
        allowed = allowed & (mask != 0)
    return attention_weights(scores, allowed) @ v


def features_first(q, k, v, mask=None, scaled=True):
    mask = None if mask is None else mask[:, None]
    return attention(q.mT, k.mT, v.mT, mask, scale=None if scaled else 1).mT


def multi_head(q, k, v, wq, wk, wv, wo, mask):
    heads = [features_first(a @ q, b @ k, c @ v, mask) for a, b, c in zip(wq, wk, wv)]
    return np.einsum("bpt,po->bot", np.concatenate(heads, 1), wo)


def additive_attention(q, v, k, query_mask, value_mask, scale, **_):
    scores = [[[np.tanh(scale * (a + b)).sum() for b in ks] for a in qs] for qs, ks in zip(q, k)]
    allowed = query_mask[:, :, None] & (value_mask[:, None] != 0)
    weights = attention_weights(np.array(scores), allowed)
    return weights @ v, weights


def selu(x):
    return np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473766 * np.expm1(x))


def tanh_gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


CASES = [
    Case(nn.relu, lambda x: np.maximum(x, 0), [X]),
    Case(nn.relu6, lambda x, cutoff: np.clip(x, cutoff, 6), [3 * X], {"cutoff": -1}),
    Case(nn.crelu, lambda x: np.hstack([x * (x > 0), -x * (x < 0)]), [X]),
    Case(nn.leaky_relu, lambda x: np.maximum(x, 0.01 * x), [X]),
    Case(nn.prelu, lambda x, a: np.maximum(x, 0) + a * np.minimum(x, 0), [CUBE, normal(3, 5)]),
    Case(
        nn.prelu,
        lambda x, a, shared_axes: np.where(x > 0, x, a[:, None] * x),
        [CUBE, normal(3)],
        {"shared_axes": 2},
    ),
    Case(nn.elu, lambda x: np.where(x > 0, x, np.exp(x) - 1), [X]),
    Case(nn.selu, selu, [X]),
    Case(nn.hard_sigmoid, lambda x: np.clip(x / 5 + 0.5, 0, 1), [X]),
    Case(nn.hard_tanh, lambda x: np.clip(x, -1, 1), [X]),
    Case(nn.sigmoid, expit, [X]),
    Case(sigmoid_slope, lambda x: expit(x) * expit(-x), [X]),
    Case(nn.log_sigmoid, scipy.special.log_expit, [X]),
    Case(nn.softplus, lambda x: np.logaddexp(x, 0), [X]),
    Case(nn.softsign, lambda x: x / (1 + abs(x)), [X]),
    Case(nn.swish, lambda x: x * expit(x), [X]),
    Case(nn.gelu, lambda x: x * expit(1.702 * x), [X]),
    Case(nn.precise_gelu, tanh_gelu, [X]),
    Case(nn.exact_gelu, lambda x: x * scipy.special.ndtr(x), [X]),
    *(Case(nn.softmax, scipy.special.softmax, [X], {"axis": axis}) for axis in (0, -1)),
    *(Case(nn.log_softmax, scipy.special.log_softmax, [X], {"axis": axis}) for axis in (0, -1)),
    Case(nn.hard_tanh_derivative, lambda x: np.heaviside(1 - x * x, 0), [X]),
    Case(nn.leaky_relu_derivative, lambda x: 0.01 + 0.99 * np.heaviside(x, 0), [X]),
    Case(nn.softsign_derivative, lambda x: (1 + abs(x)) ** -2, [X]),
    Case(nn.sigmoid_derivative, lambda x, g: g / (2 + 2 * np.cosh(x)), [X, normal(4, 19, seed=1)]),
    Case(nn.softmax_derivative, softmax_derivative, [X, normal(4, 19, seed=1)]),
    Case(nn.linear, lambda x, w, b: x @ w + b, [X, normal(19, 3), normal(3)]),
    Case(nn.relu_layer, lambda x, w, b: (x @ w + b).clip(0), [X, normal(19, 3), normal(3)]),
    Case(nn.bias_add, lambda x, b, axis: x + b[:, None], [CUBE, normal(3)], {"axis": 1}),
    Case(nn.dropout, lambda x, rate: x, [X], {"rate": 0.5}),
    Case(nn.top_k, top_k, [X], {"k": 3}),
    Case(nn.top_k, top_k, [integers(0, 3, 6, 4)], {"k": 4, "sorted": False, "axis": 0}),
    Case(nn.layer_norm, layer_norm, [X, normal(19), normal(19, seed=1)], {"axis": -1}),
    Case(nn.layer_norm, layer_norm, [CUBE, normal(3), normal(3, seed=1)], {"axis": 1}),
    Case(
        nn.rms_norm,
        lambda x, gain: gain * x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5),
        [X, normal(19)],
    ),
    Case(
        nn.batch_norm,
        batch_norm,
        [CUBE, normal(3), positive(3), normal(3, seed=1), normal(3, seed=2)],
        {"axis": 1},
    ),
    Case(
        nn.running_batch_norm,
        lambda x, m, v, *others, axis: (batch_norm(x, m, v, *others, axis=axis), m, v),
        [CUBE, normal(5), positive(5), normal(5, seed=1), normal(5, seed=2)],
        {"axis": -1},
    ),
    Case(
        nn.scaled_dot_product_attention,
        attention,
        [normal(2, 3, 4, 5), normal(2, 1, 6, 5), normal(2, 1, 6, 2)],
    ),
    Case(
        nn.scaled_dot_product_attention,
        attention,
        [normal(2, 4, 3), normal(2, 5, 3), normal(5, 2), KEY_MASK[:, None] != 0],
        {"causal": True},
    ),
    Case(
        nn.scaled_dot_product_attention,
        attention,
        [normal(4, 3), normal(5, 3), normal(5, 2), normal(4, 5)],
        {"scale": 0.3},
    ),
    Case(
        nn.dot_product_attention,
        features_first,
        [normal(2, 3, 4), CUBE, normal(2, 2, 5)],
        {"scaled": False},
    ),
    Case(
        nn.multi_head_dot_product_attention,
        multi_head,
        [
            *(normal(2, 3, 4), CUBE, normal(2, 4, 5)),
            *(normal(2, 2, 3), normal(2, 2, 3, seed=1), normal(2, 3, 4), normal(6, 7), KEY_MASK),
        ],
    ),
    Case(
        nn.dot_product_attention_v2,
        lambda q, v, causal: attention(q, v, v, causal=causal, scale=1),
        [normal(2, 4, 3), normal(2, 5, 3)],
        {"causal": True},
    ),
    Case(
        nn.dot_product_attention_v2,
        additive_attention,
        [normal(2, 4, 3), normal(2, 5, 2), normal(2, 5, 3), normal(2, 4) > -0.5, KEY_MASK],
        {"scale": 0.7, "score_mode": "concat", "with_weights": True},
    ),
]
