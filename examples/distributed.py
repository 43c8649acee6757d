"""Data-parallel training on handwritten digits. It needs the `mpi` extra.

mpiexec -n 2 python examples/distributed.py [--compress] [--checkpoints FOLDER]

It runs without mpiexec too. With a folder, a job that was cut short goes on where it left off.
"""

import argparse

from sklearn.datasets import load_digits

from samediff import SameDiff
from samediff.training import (
    Adam,
    AllReduce,
    CheckpointListener,
    Classification,
    GradientSharing,
    world,
)


def build_network() -> SameDiff:
    sd = SameDiff(seed=0)
    images = sd.placeholder("images", "float32", ("batch", 64))
    labels = sd.placeholder("labels", "int64", ("batch",))
    hidden = sd.nn.relu(images @ sd.var("w1", shape=(64, 256), init="relu"))
    logits = sd.nn.linear(hidden, sd.var("w2", shape=(256, 10), init="xavier"), name="logits")
    sd.loss.sparse_softmax_cross_entropy(logits, labels).mean(name="loss")
    return sd


def main(epochs: int, compress: bool, checkpoints: str | None) -> None:
    images, labels = load_digits(return_X_y=True)
    train, test = ({"images": images[i::2] / 16, "labels": labels[i::2]} for i in (0, 1))

    saver = CheckpointListener(checkpoints, keep_last=2) if checkpoints else None
    latest = saver and saver.latest()
    sd = SameDiff.load(latest) if latest else build_network()
    # Every rank has all the data, and takes its part of each batch of 32.
    history = sd.fit(
        train,
        epochs=max(epochs - sd.training_state.epoch, 0),
        batch_size=32,
        updater=Adam(3e-3),
        distributed=GradientSharing() if compress else AllReduce(),
        listeners=[saver] if saver else [],
    )

    if world().rank == 0:
        accuracy = sd.evaluate(test, Classification("logits", "labels"))["accuracy"]
        sent = sum(history.get("bytes_sent", [])) / 1e6
        print(f"ranks: {world().size}, sent by rank 0: {sent:.2f} MB, accuracy: {accuracy:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--compress", action="store_true", help="share compressed updates")
    parser.add_argument("--checkpoints", metavar="FOLDER")
    main(**vars(parser.parse_args()))
