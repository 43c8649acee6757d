"""A convolutional network on scikit-learn's handwritten digits, trained with `fit`."""

import numpy as np
from sklearn.datasets import load_digits

from samediff import SameDiff
from samediff.training import AdamW, Classification, CosineSchedule, ScoreListener

BATCH_SIZE = 32


def build_network() -> SameDiff:
    sd = SameDiff(seed=0)
    x = sd.placeholder("images", "float32", ("batch", 8, 8, 1))
    labels = sd.placeholder("labels", "int64", ("batch",))
    for layer, channels in enumerate([16, 32]):
        with sd.name_scope(f"conv{layer}"):
            w = sd.var("w", shape=(3, 3, x.shape[-1], channels), init="relu")
            x = sd.cnn.max_pooling2d(sd.nn.relu(sd.cnn.conv2d(x, w, sd.var("b", shape=channels))))
    features = sd.nn.dropout(x.reshape(-1, 128), rate=0.2)
    w, b = sd.var("w", shape=(128, 10), init="xavier"), sd.var("b", shape=10)
    logits = sd.nn.linear(features, w, b, name="logits")
    sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss")
    return sd


def main(epochs: int = 15) -> float:
    """Train on four fifths of the images, and return the accuracy on the rest."""
    digits = load_digits()
    images, held_out = digits.images[..., None] / 16, np.arange(len(digits.images)) % 5 == 0
    train, test = ({"images": images[i], "labels": digits.target[i]} for i in (~held_out, held_out))

    sd = build_network()
    rate = CosineSchedule(0.01, epochs, per="epoch")
    sd.fit(train, epochs, batch_size=BATCH_SIZE, updater=AdamW(rate), listeners=ScoreListener(None))

    scores = sd.evaluate(test, Classification("logits", "labels"))
    print(scores["confusion_matrix"])
    print(f"test accuracy: {scores['accuracy']:.1%} on {held_out.sum()} images")
    return scores["accuracy"]


if __name__ == "__main__":
    main()
