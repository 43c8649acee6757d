"""Train a recurrent network on sequences of different lengths, without padding or masks.

A batch is one long array and the length of each sequence in it. A TensorArray splits it up, and
each sequence takes only as many steps as it has. The task needs memory: to tell whether the first
and the last token of a sequence are the same.
"""

import numpy as np

from samediff import SameDiff
from samediff.training import Adam

TOKENS, UNITS = 3, 24


def build_network() -> SameDiff:
    sd = SameDiff(seed=0)
    tokens = sd.placeholder("tokens", "int64", ("total",))
    lengths = sd.placeholder("lengths", "int64", ("batch",))
    labels = sd.placeholder("labels", "int64", ("batch",))
    embedding = sd.var("embedding", shape=(TOKENS, 2 * UNITS), init="xavier")
    recurrent = sd.var("recurrent", shape=(UNITS, 2 * UNITS), init="xavier")
    readout = sd.var("readout", shape=(UNITS, 2), init="xavier")

    def gated_cell(state, x):
        gate, candidate = (x + state @ recurrent).reshape(2, UNITS)
        return state + sd.nn.sigmoid(gate) * (np.tanh(candidate) - state), None

    def encode(i, summaries):
        last, _ = sd.scan(gated_cell, np.zeros(UNITS, "float32"), sequences.read(i))
        return i + 1, summaries.write(i, last)

    sequences = sd.tensor_array("float32").split(embedding[tokens], lengths)
    start = (0, sd.tensor_array("float32"))
    _, summaries = sd.while_loop(start, lambda i, _: i < sequences.size(), encode)
    logits = summaries.stack() @ readout
    sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss").mark_as_loss()
    (logits.argmax(axis=1) == labels).mean(name="accuracy")
    return sd


def random_batch(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    lengths = rng.integers(2, 9, size)
    tokens, ends = rng.integers(0, TOKENS, lengths.sum()), lengths.cumsum()
    return {
        "tokens": tokens,
        "lengths": lengths,
        "labels": tokens[ends - lengths] == tokens[ends - 1],
    }


def main(steps: int = 800) -> float:
    """Train, and return the accuracy on new sequences."""
    sd, rng = build_network(), np.random.default_rng(0)
    sd.fit([random_batch(rng, 32) for _ in range(steps)], updater=Adam(0.02))
    accuracy = float(sd["accuracy"].eval(random_batch(rng, 1000)))
    print(f"accuracy on new sequences: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
