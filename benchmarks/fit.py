"""An epoch of `fit` with Adam, beside an idiomatic PyTorch loop and a jitted JAX step.

python benchmarks/fit.py [--peer-python PYTHON] [--data mnist.npz] [--epochs 20]

Each framework runs in a process of its own, from the same weights, on shuffled batches of 64.
The data file holds uint8 `images` (n, 28, 28) and `labels` (n); without one, random data is used.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

BATCH_SIZE, LEARNING_RATE = 64, 1e-3
# The shapes of the weights. A convolution is followed by 2x2 max pooling, and all layers but the
# last by a relu. Each has a bias.
MODELS = {
    "mlp": [(784, 128), (128, 64), (64, 10)],
    "lenet": [(5, 5, 1, 8), (5, 5, 8, 16), (784, 120), (120, 10)],
}

Layers = list[tuple[np.ndarray, np.ndarray]]
Epoch = Callable[[], float]


def samediff_epoch(layers: Layers, images: np.ndarray, labels: np.ndarray) -> Epoch:
    from samediff import SameDiff
    from samediff.training import Adam

    sd = SameDiff()
    h = sd.placeholder("images", "float32", ("batch", *images.shape[1:]))
    for i, arrays in enumerate(layers):
        w, b = (sd.var(None, array) for array in arrays)
        if w.ndim == 4:
            h = sd.cnn.max_pooling2d(sd.nn.relu(sd.cnn.conv2d(h, w, b)))
        else:
            h = h.reshape(h.sizes[0], w.shape[0]) @ w + b
            h = sd.nn.relu(h) if i < len(layers) - 1 else h
    sd.loss.sparse_softmax_cross_entropy(h, sd.placeholder("labels", "int64", ("batch",))).mean()
    data = {"images": images, "labels": labels}
    return lambda: sd.fit(data, batch_size=BATCH_SIZE, updater=Adam(LEARNING_RATE)).loss[0]


def torch_epoch(layers: Layers, images: np.ndarray, labels: np.ndarray) -> Epoch:
    import torch
    from torch import nn

    modules, x, y = [], torch.from_numpy(images), torch.from_numpy(labels)
    for w, b in layers:
        if w.ndim == 4:
            layer, weight = nn.Conv2d(*w.shape[2:], 5, padding=2), w.transpose(3, 2, 0, 1)
            modules += [layer, nn.ReLU(), nn.MaxPool2d(2)]
        else:
            layer, weight = nn.Linear(*w.shape), w.T
            modules += [nn.Flatten(), layer, nn.ReLU()]
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(b)})
    model = nn.Sequential(*modules[:-1])
    x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE)

    def epoch() -> float:
        total = 0.0
        # Indexing tensors is faster than a DataLoader.
        for rows in torch.randperm(len(x)).split(BATCH_SIZE):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(model(x[rows]), y[rows])
            loss.backward()
            optimizer.step()
            total += loss.item() * len(rows)
        return total / len(x)

    return epoch


def jax_epoch(layers: Layers, images: np.ndarray, labels: np.ndarray) -> Epoch:
    import jax
    import jax.numpy as jnp
    from jax import lax

    def loss_of(parameters, h, y):
        for i, (w, b) in enumerate(parameters):
            if w.ndim == 4:
                layout, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
                h = lax.conv_general_dilated(h, w, (1, 1), "SAME", dimension_numbers=layout) + b
                h = lax.reduce_window(jax.nn.relu(h), -np.inf, lax.max, window, window, "VALID")
            else:
                h = h.reshape(len(h), -1) @ w + b
                h = jax.nn.relu(h) if i < len(parameters) - 1 else h
        return -jnp.take_along_axis(jax.nn.log_softmax(h), y[:, None], 1).mean()

    def adam_step(state, x, y):
        parameters, means, squares, t = state
        loss, g = jax.value_and_grad(loss_of)(parameters, x, y)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, g)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, g)
        rate = LEARNING_RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
        parameters = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), parameters, means, squares
        )
        return (parameters, means, squares, t + 1), loss

    step, rng = jax.jit(adam_step, donate_argnums=0), np.random.default_rng(0)
    parts = (jax.tree.map(f, layers) for f in (jnp.array, jnp.zeros_like, jnp.zeros_like))
    state, labels = (*parts, jnp.float32(1)), labels.astype("int32")

    def epoch() -> float:
        nonlocal state
        batches = np.split(rng.permutation(len(images)), range(BATCH_SIZE, len(images), BATCH_SIZE))
        losses = []
        for rows in batches:
            state, loss = step(state, images[rows], labels[rows])
            losses.append(loss)
        jax.block_until_ready(state)
        return float(np.average(jax.device_get(losses), weights=[len(rows) for rows in batches]))

    return epoch


FRAMEWORKS = {"samediff": samediff_epoch, "torch": torch_epoch, "jax": jax_epoch}


def measure(framework: str, model: str, data: str | None, epochs: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    layers = [
        (
            np.float32(rng.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape)),
            np.zeros(shape[-1], "float32"),
        )
        for shape in MODELS[model]
    ]
    random = {"images": rng.integers(256, size=(1664, 28, 28)), "labels": rng.integers(0, 10, 1664)}
    arrays = np.load(data) if data else random
    shape = (-1, 28, 28, 1) if len(MODELS[model][0]) == 4 else (-1, 784)
    images, labels = np.float32(arrays["images"] / 255).reshape(shape), np.int64(arrays["labels"])
    epoch, seconds = FRAMEWORKS[framework](layers, images, labels), []
    for _ in range(1 + epochs):
        start = time.perf_counter()
        loss = epoch()
        seconds.append(time.perf_counter() - start)
    return {"first": seconds[0], "median": statistics.median(seconds[1:]), "loss": loss}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="an interpreter that has torch and jax")
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        print(json.dumps(measure(*options.measure, options.data, options.epochs)))
        return
    print("| Model | Framework | First epoch, ms | Median epoch, ms | Times ours | Last loss |")
    print("|---|---|---:|---:|---:|---:|")
    for model in MODELS:
        for framework in FRAMEWORKS if options.peer_python else ["samediff"]:
            python = sys.executable if framework == "samediff" else options.peer_python
            command = [python, __file__, *sys.argv[1:], "--measure", framework, model]
            first, median, loss = json.loads(subprocess.check_output(command)).values()
            if framework == "samediff":
                ours = median
            times = f"{first * 1e3:.0f} | {median * 1e3:.2f} | {median / ours:.2f}"
            print(f"| {model} | {framework} | {times} | {loss:.4f} |", flush=True)


if __name__ == "__main__":
    main()
