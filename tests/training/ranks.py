"""Jobs for `mpiexec`: `python -m tests.training.ranks FOLDER JOB...`.

Each rank writes what its jobs return to FOLDER/rank<N>.json. One process can run them too.
"""

import json
import sys
from pathlib import Path

import numpy as np

from samediff import SameDiff
from samediff import training as t
from samediff.cores import thread_count
from samediff.errors import NonFiniteError
from tests.training.models import AtIteration, Spy, blobs, classifier, weights

RANK = t.world().rank


def outcome(sd, history):
    return {"weights": weights(sd).tolist(), **history}


def same_batches(folder):
    """The last batch has one example, so one rank has none. Ranks start from different seeds."""
    sd = classifier("native", seed=RANK)
    settings = {"updater": t.Adam(0.01), "clipping": t.ClipByGlobalNorm(0.5), "batch_size": 7}
    settings |= {"regularization": t.L2(0.01), "metrics": t.Classification("logits", "y")}
    history = sd.fit(blobs(), 3, validation=blobs(seed=1), distributed=t.AllReduce(), **settings)
    return outcome(sd, history)


def summed_loss(folder):
    sd = classifier()
    (0.5 * sd.loss.sparse_softmax_cross_entropy(sd["logits"], sd["y"]).sum()).mark_as_loss()
    return outcome(
        sd, sd.fit([blobs(9), blobs(4)], 2, updater=t.Sgd(0.1), distributed=t.AllReduce())
    )


def uneven_shards(folder):
    shards = [[blobs(9), blobs(2, seed=1), blobs(5, seed=2)], [blobs(3, seed=3)]]
    joined = {key: np.concatenate([shard[0][key] for shard in shards]) for key in "xy"}
    data = shards[RANK] if t.world().size > 1 else [joined, *shards[0][1:]]
    sd = classifier()
    return outcome(sd, sd.fit(data, 2, updater=t.Sgd(0.1), distributed=t.AllReduce(sharded=True)))


def running_mean(folder):
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float64", ("batch", 1))
    y, *_ = sd.nn.running_batch_norm(x, sd.var("mean", [0.0]), sd.constant([1.0]), decay=0.5)
    (y * sd.var("w", 1j)).real.mean().mark_as_loss()
    sd.fit({"x": [[1.0], [2.0], [9.0]]}, distributed=t.AllReduce())
    return sd["mean"].get_arr().item()


def dropout_masks(folder):
    sd, spy = SameDiff("numpy"), Spy("mask")
    (sd.nn.dropout(sd.placeholder("x", "float32", (None, 30)), 0.5, name="mask") * sd.var("w", 1.0))
    sd.fit({"x": np.ones((2, 30))}, 2, listeners=spy, distributed=t.AllReduce())
    return spy.seen


def one_rank_stops(folder):
    sd, stopper = classifier(), [AtIteration(3, t.Run.stop)] if RANK else []
    sd.fit(blobs(), 5, batch_size=10, listeners=stopper, distributed=t.AllReduce())
    return sd.training_state.iteration


def poisoned(folder):
    data, sd = blobs(), classifier()
    data["x"][-1] = np.nan
    try:
        sd.fit(data, batch_size=10, shuffle=False, distributed=t.GradientSharing())
    except NonFiniteError:
        return {"iteration": sd.training_state.iteration, "weights": weights(sd).tolist()}


def conserved(folder):
    """A linear loss has the same gradient at any weights, so all the updates have a known sum."""
    sd, formats = SameDiff(), []
    (sd.placeholder("g", "float64", (None, 300)) * sd.var("w", np.zeros(300))).mean(0).sum()
    rng = np.random.default_rng(0)
    batches = [{"g": rng.normal(size=(3, 300)) * (i % 10 == 0)} for i in range(30)]

    class Watcher(t.Listener):
        def iteration_done(self, run):
            formats.append(int(run.sd.training_state.encoder[1]))

    sharing = t.GradientSharing(0.2, sparsity=(0.1, 0.2))
    sd.fit(batches, updater=t.Sgd(1), distributed=sharing, listeners=Watcher())
    sd.fit([], epochs=0, distributed=None)  # Rank 0 now applies what is still unsent.
    lost = weights(sd) + sum(batch["g"].mean(0) for batch in batches)
    return {"lost": abs(lost).max(), "formats": formats}


def threads(folder):
    return thread_count()


def digits(folder):
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    train, test = ({"x": images[i::2] / 16, "y": labels[i::2]} for i in (0, 1))
    found = {}
    for strategy in (t.AllReduce(), t.GradientSharing()):
        sd = classifier("native", features=64, hidden=128, classes=10)
        history = sd.fit(train, 40, batch_size=32, updater=t.Adam(3e-3), distributed=strategy)
        accuracy = sd.evaluate(test, t.Classification("logits", "y"))["accuracy"]
        found[type(strategy).__name__] = accuracy, sum(history.get("bytes_sent", []))
    return found


def resumable(folder, fail_at=None):
    def fail(run):
        raise OSError("the disk is on fire")

    saver = t.CheckpointListener(folder / "checkpoints", every_iterations=3)
    sd = SameDiff.load(saver.latest(), "numpy") if saver.latest() else classifier(dropout=0.2)
    listeners = [AtIteration(fail_at, fail)] if RANK else [saver]
    settings = {
        "batch_size": 10,
        "updater": t.Adam(0.01),
        "distributed": t.GradientSharing(residual_limit=5),
    }
    history = sd.fit(blobs(), 3 - sd.training_state.epoch, listeners=listeners, **settings)
    return outcome(sd, history)


def failing(folder):
    return resumable(folder, fail_at=8)


def failing_outside_fit(folder):
    return same_batches(folder) if RANK == 0 else {}["no such key"]


def different_data(folder):
    classifier().fit(blobs(seed=RANK), distributed=t.AllReduce())


if __name__ == "__main__":
    folder, *jobs = sys.argv[1:]
    results = {job: globals()[job](Path(folder)) for job in jobs}
    (Path(folder) / f"rank{RANK}.json").write_text(json.dumps(results))
