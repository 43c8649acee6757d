"""The model in version_1.sd. That file never changes: every later release must open it."""

import numpy as np

from samediff import DifferentialFunction, SameDiff, custom_gradient
from samediff.training import L2, Adam

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(6, 4)
FEEDS = {"x": X, "labels": np.array([0, 1, 2, 2, 1, 0])}


class Gain(DifferentialFunction):
    op_name = "version_1_gain"
    factor: float

    def compute(self, x):
        return [self.factor * x]

    def do_diff(self, grads):
        return [self.factor * grads[0]]


@custom_gradient
def clipped_slope(x):
    y = np.tanh(x)
    return y, lambda g: np.clip(g * (1 - y * y), -0.05, 0.05)


def build(backend="numpy"):
    """A bit of everything that a file can hold."""
    sd = SameDiff(backend, seed=7)
    x = sd.placeholder("x", "float32", ("batch", 4))
    labels = sd.placeholder("labels", "int64", (None,))
    w, u = sd.var("w", shape=(4, 3), init="xavier"), sd.var("u", shape=(3, 3), init="xavier")
    sd.constant([1.5, -2], "halves", dtype="bfloat16")
    with sd.name_scope("body"):
        h = clipped_slope(sd.nn.dropout(x, rate=0.25) @ w)
        _, h = sd.while_loop((0, h), lambda i, _: i < 2, lambda i, h: (i + 1, np.sin(h @ u) + h))
        _, h = sd.scan(lambda total, row: (total + row, row + 0.1 * total), 0.0, h, reverse=True)
        h = sd.if_cond(h.sum() > -np.inf, lambda: Gain(factor=2.0)(h), lambda: h)
        h = sd.checkpoint(sd.vmap(lambda row: row[..., ::-1] @ u))(h)
    logits = h.reshape((x.sizes[0], -1)).rename("logits")
    loss = sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss").mark_as_loss()
    sd.gradients(loss, w, name="slope")
    sd.tensor_array("float32").unstack(x).read(1, name="row")
    sd.range(x[x > 0].sizes[0] // 2 + 1, name="ramp")
    return sd


def trained():
    sd = build()
    sd.fit(FEEDS, epochs=2, batch_size=4, updater=Adam(0.01), regularization=L2(1e-3))
    return sd
