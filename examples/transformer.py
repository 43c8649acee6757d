"""A small transformer that learns to continue a text, one character at a time.

python examples/transformer.py [TEXT_FILE]

By default the text is the reference that comes with Python's own help().
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from samediff import SameDiff, SDVariable
from samediff.training import AdamW, ClipByGlobalNorm, CosineSchedule, RampSchedule, ScoreListener

CONTEXT, WIDTH, HEADS, BATCH_SIZE = 32, 64, 4, 32


def dense(sd: SameDiff, x: SDVariable, name: str, width: int) -> SDVariable:
    return x @ sd.var(name, shape=(x.shape[-1], width), init="xavier")


def normalized(sd: SameDiff, x: SDVariable, name: str) -> SDVariable:
    return sd.nn.rms_norm(x, sd.var(name, shape=WIDTH, init="ones"))


def block(sd: SameDiff, x: SDVariable) -> SDVariable:
    """Causal self-attention, then a wide layer, each added to (batch, time, WIDTH)."""
    batch, time, _ = x.sizes
    h = normalized(sd, x, "attention_gain")
    queries, keys, values = (
        dense(sd, h, name, WIDTH).reshape(batch, time, HEADS, WIDTH // HEADS).swapaxes(1, 2)
        for name in ("queries", "keys", "values")
    )
    heard = sd.nn.scaled_dot_product_attention(queries, keys, values, causal=True)
    x = x + dense(sd, heard.swapaxes(1, 2).reshape(batch, time, WIDTH), "mix", WIDTH)
    h = sd.nn.gelu(dense(sd, normalized(sd, x, "dense_gain"), "up", 4 * WIDTH))
    return x + dense(sd, h, "down", WIDTH)


def build_network(characters: int, layers: int) -> SameDiff:
    sd = SameDiff(seed=0)
    seen = sd.placeholder("seen", "int32", ("batch", CONTEXT))
    following = sd.placeholder("following", "int32", ("batch", CONTEXT))
    x = sd.var("embedding", shape=(characters, WIDTH), init="xavier")[seen]
    x = x + sd.var("positions", shape=(CONTEXT, WIDTH), init="xavier")
    for layer in range(layers):
        with sd.name_scope(f"block{layer}"):
            x = block(sd, x)
    logits = dense(sd, normalized(sd, x, "gain"), "output", characters).rename("logits")
    sd.loss.sparse_softmax_cross_entropy(logits, following).mean(name="loss")
    return sd


def continued(sd: SameDiff, start: np.ndarray, length: int, temperature: float = 0.6) -> list[int]:
    codes, rng = list(start), np.random.default_rng(0)
    for _ in range(length):
        logits = sd["logits"].eval({"seen": [codes[-CONTEXT:]]})[0, -1]
        codes.append(np.argmax(logits / temperature + rng.gumbel(size=logits.shape)))
    return codes


def main(text: str | None = None, epochs: int = 5, layers: int = 2) -> float:
    """Train, print a sample, and return the loss on held-out text in nats per character."""
    text = text or " ".join(" ".join(dict.fromkeys(topics.values())).split())
    alphabet, codes = np.unique(list(text), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(codes, CONTEXT + 1)[::CONTEXT]
    parts = np.split(windows, [len(windows) * 9 // 10])
    train, test = ({"seen": part[:, :-1], "following": part[:, 1:]} for part in parts)

    sd = build_network(len(alphabet), layers)
    steps = epochs * -(-len(parts[0]) // BATCH_SIZE)
    history = sd.fit(
        train,
        epochs,
        batch_size=BATCH_SIZE,
        updater=AdamW(RampSchedule(CosineSchedule(0.01, steps), 20)),
        clipping=ClipByGlobalNorm(1.0),
        validation=test,
        listeners=ScoreListener(None),
    )
    print("".join(alphabet[continued(sd, test["seen"][0], 300)]))
    return history["val_loss"][-1]


if __name__ == "__main__":
    main(Path(sys.argv[1]).read_text(encoding="utf-8") if sys.argv[1:] else None)
