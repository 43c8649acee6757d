"""Listeners, the history and the progress bar."""

import sys

import pytest
from numpy.testing import assert_array_equal

from samediff import SameDiff, SameDiffError
from samediff import training as t
from tests.training.models import blobs, bowl, classifier, weights


def test_hooks_come_in_order_and_can_stop_training():
    events = []

    class Recorder(t.Listener):
        def fit_start(self, run):
            events.append("start")

        def epoch_start(self, run):
            events.append(f"epoch {run.epoch}")

        def iteration_done(self, run):
            events.append((run.iteration, run.loss))

        def epoch_end(self, run):
            events.append(run.scores["loss"])
            run.stop()

        def fit_end(self, run):
            events.append("end")

    history = bowl([4.0]).fit([{}, {}], epochs=9, updater=t.Sgd(0.5), listeners=[Recorder()])
    assert events == ["start", "epoch 0", (1, 8), (2, 2), 5, "end"]
    assert history.loss == [5]


def test_score_listener(capsys):
    bowl([4.0]).fit([{}, {}], updater=t.Sgd(0.5), listeners=t.ScoreListener(2))
    assert capsys.readouterr() == ("iteration 2: loss 2\nepoch 1: loss 5\n", "")


def test_a_terminal_gets_a_progress_bar(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    bowl([4.0]).fit([{}, {}], epochs=2, progress=False)
    assert not capsys.readouterr().err
    bowl([4.0]).fit([{}, {}], epochs=2, updater=t.Sgd(0))
    last = capsys.readouterr().err.split("\r")[-1]
    assert "epoch 2: 100%" in last and "4/4" in last and "loss 8" in last


def overshooting(listener, **settings):
    """`w` moves from 0 by 1 in each epoch, past the 3 that validation wants."""
    sd = SameDiff("numpy")
    abs(sd.var("w", 0.0) - sd.placeholder("goal", "float64", ()))
    settings |= {"updater": t.Sgd(1), "validation": {"goal": 3}, "listeners": listener}
    return sd.fit({"goal": 100}, epochs=20, **settings), weights(sd)


def test_early_stopping_returns_to_the_best_weights():
    stopping = t.EarlyStopping(patience=2)
    history, w = overshooting(stopping)
    assert (history["val_loss"], stopping.best_epoch, w) == ([2, 1, 0, 1, 2], 3, [3])


def test_early_stopping_goes_on_counting_in_a_resumed_run(tmp_path):
    saver = t.CheckpointListener(tmp_path)
    overshooting([saver, t.EarlyStopping(patience=2)])
    assert len(saver.checkpoints()) == 5
    for done, path in enumerate(saver.checkpoints(), 1):
        sd, stopping = SameDiff.load(path, "numpy"), t.EarlyStopping(patience=2)
        sd["w"].rename("v")
        settings = {"epochs": 20, "validation": {"goal": 3}, "listeners": stopping}
        assert sd.fit({"goal": 100}, **settings).get("val_loss", []) == [2, 1, 0, 1, 2][done:]
        assert (stopping.best_epoch, weights(sd)) == (3, [3])
    # That run is complete, so the next one has a best of its own.
    assert sd.fit({"goal": 100}, **settings)["val_loss"] == [1, 2, 3]


def test_early_stopping_minimizes_a_score_whose_name_only_ends_like_r2():
    sd = bowl([4.0])
    sd["loss"].rename("layer2")
    stopping = t.EarlyStopping("layer2")
    sd.fit([{}], epochs=3, updater=t.Sgd(0.5), metrics=t.Mean("layer2"), listeners=stopping)
    assert stopping.best_epoch == 3


def test_early_stopping_counts_only_validated_epochs():
    stopping = t.EarlyStopping(patience=2, restore_best=False)
    history, w = overshooting(stopping, validation_frequency=2)
    assert (history.epochs("val_loss"), w) == ([1, 3, 5, 7], [7])


def test_early_stopping_names_a_score_that_is_missing():
    with pytest.raises(SameDiffError, match="Did you mean 'val_loss'"):
        overshooting(t.EarlyStopping("val_los"))


def test_checkpoints_are_pruned_and_resume_in_the_middle_of_an_epoch(tmp_path):
    saver = t.CheckpointListener(tmp_path / "run", every_iterations=3, keep_last=2, keep_every=2)
    assert saver.latest() is None
    sd = classifier(dropout=0.3)
    losses = sd.fit(blobs(), epochs=4, batch_size=16, listeners=saver).loss
    assert [path.stem[-1] for path in saver.checkpoints()] == ["2", "4", "5"]
    for path in saver.checkpoints():
        resumed = SameDiff.load(path, "numpy")
        done = resumed.training_state.epoch
        assert resumed.fit(blobs(), epochs=4 - done).loss == losses[done:]
        assert_array_equal(weights(resumed), weights(sd))


@pytest.mark.parametrize(
    ("when", "files"), [({}, 4), ({"every_epochs": 3}, 1), ({"every_seconds": 0}, 8)]
)
def test_checkpoint_periods(tmp_path, when, files):
    bowl().fit([{}, {}], epochs=4, listeners=t.CheckpointListener(tmp_path, **when))
    assert len(list(tmp_path.iterdir())) == files


def test_history_plots_training_beside_validation():
    pytest.importorskip("matplotlib").use("agg")
    metric = t.Classification("logits", "y")
    history = classifier().fit(blobs(), epochs=2, validation=blobs(seed=1), metrics=metric)
    _, panel = history.plot("loss", "accuracy", "val_accuracy").axes
    curves = [line.get_ydata().tolist() for line in panel.lines]
    assert curves == [history["accuracy"], history["val_accuracy"]]
    with pytest.raises(KeyError, match="Did you mean 'accuracy'"):
        history["acuracy"]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"samediff\[plot\]"):
        t.History().plot()
