"""Train a small network on scikit-learn's handwritten digits. `make demo` runs this."""

import numpy as np
from sklearn.datasets import load_digits

from samediff import SameDiff

LEARNING_RATE, MOMENTUM = 0.05, 0.9


def build_network(hidden_units: int = 128) -> SameDiff:
    """A classifier of 8x8 images. The batch axis is open, so any batch runs on the same code."""
    sd = SameDiff(seed=0)
    images = sd.placeholder("images", "float32", ("batch", 64))
    labels = sd.placeholder("labels", "int64", ("batch",))
    with sd.name_scope("hidden"):
        w, b = sd.var("w", shape=(64, hidden_units), init="relu"), sd.var("b", shape=hidden_units)
        hidden = sd.nn.relu(images @ w + b)
    with sd.name_scope("output"):
        w, b = sd.var("w", shape=(hidden_units, 10), init="xavier"), sd.var("b", shape=10)
        logits = hidden @ w + b
    sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss").mark_as_loss()
    logits.argmax(axis=1, name="digits")
    return sd


def training_step(sd: SameDiff):
    """A function that returns a batch's loss and takes one step of descent with momentum."""
    weights = ["hidden/w", "hidden/b", "output/w", "output/b"]
    updates = {}
    for name, gradient in zip(weights, sd.gradients("loss", weights)):
        velocity = sd.var(f"{name}/velocity", shape=sd[name].shape)
        updates[velocity] = MOMENTUM * velocity - LEARNING_RATE * gradient
        updates[name] = sd[name] + updates[velocity]
    return sd.function(["images", "labels"], "loss", updates=updates)


def main(epochs: int = 30, batch_size: int = 32) -> float:
    """Train on four fifths of the images, and return the accuracy on the rest."""
    images, labels = load_digits(return_X_y=True)
    images /= 16
    rng = np.random.default_rng(0)
    test, train = np.split(rng.permutation(len(images)), [len(images) // 5])

    sd = build_network()
    print(sd.summary(), end="\n\n")
    step = training_step(sd)
    for epoch in range(1, epochs + 1):
        batches = np.split(rng.permutation(train), range(batch_size, len(train), batch_size))
        losses = [step(images[batch], labels[batch]) for batch in batches]
        if epoch % 5 == 0:
            print(f"epoch {epoch:2}: loss {np.mean(losses):.4f}")

    accuracy = float(np.mean(sd["digits"].eval({"images": images[test]}) == labels[test]))
    print(f"test accuracy: {accuracy:.1%} on {len(test)} images")
    return accuracy


if __name__ == "__main__":
    main()
