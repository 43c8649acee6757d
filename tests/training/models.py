"""Small models and data for the training tests."""

import numpy as np

from samediff import SameDiff
from samediff.training import Listener


def blobs(n=50, seed=0):
    """Three classes of points in four dimensions."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n)
    return {"x": np.float32(2 * np.eye(4)[labels] + rng.normal(size=(n, 4))), "y": labels}


def classifier(
    backend="numpy", dropout=0.0, seed=0, batch="batch", features=4, hidden=8, classes=3
):
    sd = SameDiff(backend, seed=seed)
    x, y = sd.placeholder("x", "float32", (batch, features)), sd.placeholder("y", "int64", (batch,))
    h = np.tanh(
        x @ sd.var("w1", shape=(features, hidden), init="xavier") + sd.var("b", shape=hidden)
    )
    h = sd.nn.dropout(h, dropout) if dropout else h
    logits = (h @ sd.var("w2", shape=(hidden, classes), init="xavier")).rename("logits")
    sd.loss.sparse_softmax_cross_entropy(logits, y).mean(name="loss")
    return sd


def bowl(start=(1.0, -2.0, 3.0), backend="numpy"):
    """Half the squared length of `w`, whose gradient is `w`."""
    sd = SameDiff(backend)
    (0.5 * abs(sd.var("w", np.asarray(start))) ** 2).sum(name="loss")
    return sd


def weights(sd):
    return np.concatenate([w.get_arr().ravel() for w in sd.graph.trainable()])


class Spy(Listener):
    """Keeps the values of one variable in every step."""

    def __init__(self, name):
        self.required_variables, self.seen = [name], []

    def iteration_done(self, run):
        self.seen += [value.tolist() for value in run.values.values()]


class AtIteration(Listener):
    def __init__(self, iteration, action):
        self.iteration, self.action = iteration, action

    def iteration_done(self, run):
        if run.iteration == self.iteration:
            self.action(run)
