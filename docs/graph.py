"""Draws graph.svg, the picture in the README."""

from pathlib import Path

import numpy as np

from samediff import SameDiff


def model() -> SameDiff:
    sd = SameDiff()
    x = sd.placeholder("x", "float32", ("batch", 64))
    labels = sd.placeholder("labels", "int64", ("batch",))
    with sd.name_scope("hidden"):
        h = np.tanh(x @ sd.var("w", shape=(64, 10), init="xavier"))
    logits = (h / sd.constant(np.sqrt(2), "scale")).rename("logits")
    sd.loss.sparse_softmax_cross_entropy(logits, labels, name="loss")
    return sd


if __name__ == "__main__":
    model().draw(Path(__file__).with_suffix(".svg"), backward=True)
