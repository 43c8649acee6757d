"""The loop of `fit`: its data, its resumption and its errors."""

import signal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from samediff import SameDiff, SameDiffError
from samediff import training as t
from samediff.compiler.pipeline import scheduled_program
from samediff.compiler.target import host
from samediff.errors import NonFiniteError
from samediff.training import data as data_module
from samediff.training.objective import Objective
from samediff.training.step import LocalStep
from tests.training.models import AtIteration, Spy, blobs, bowl, classifier, weights

SETTINGS = {"batch_size": 16, "updater": t.Adam(t.ExponentialSchedule(0.05, 0.99))}


def test_four_epochs_save_load_and_six_more_give_the_bits_of_ten(backend, tmp_path):
    straight, paused = classifier(backend, dropout=0.3), classifier(backend, dropout=0.3)
    losses = straight.fit(blobs(), epochs=10, **SETTINGS).loss
    first = paused.fit(blobs(), epochs=4, validation=blobs(seed=1), **SETTINGS).loss
    paused.save(tmp_path / "model.sd")
    resumed = SameDiff.load(tmp_path / "model.sd", backend)
    assert first + resumed.fit(blobs(), epochs=6).loss == losses
    assert weights(resumed).tobytes() == weights(straight).tobytes()
    assert losses[-1] < 0.7 * losses[0]


def test_executors_agree_and_the_graph_gains_nothing():
    plain, native = classifier("numpy", dropout=0.3), classifier("native", dropout=0.3)
    before = native.summary()
    for sd in (plain, native):
        sd.fit(blobs(), epochs=2, **SETTINGS)
    assert_allclose(weights(native), weights(plain), atol=1e-5)
    assert native.summary() == before


def test_a_short_batch_needs_no_second_compilation_and_weights_change_in_place():
    sd = classifier("native")
    step = LocalStep(sd.training_state, Objective(sd.graph, t.TrainingConfig()), "native", [])
    full, short = (step.functions["x", "y"].executor_for([(n, 4), (n,)]) for n in (16, 2))
    assert full is short
    assert not scheduled_program(full.plan, host(), 1).write_back


def orders(seed=0, **settings):
    sd = SameDiff("numpy", seed=seed)
    (sd.var("w", 0.0) * sd.placeholder("i", "int64", (None,))).mean()
    spy = Spy("i")
    sd.fit({"i": np.arange(7)}, epochs=2, batch_size=3, listeners=spy, **settings)
    return spy.seen


def test_each_epoch_sees_every_example_once_in_an_order_that_the_seed_fixes():
    seen = orders()
    assert [len(batch) for batch in seen] == [3, 3, 1] * 2
    first, second = np.concatenate(seen[:3]).tolist(), np.concatenate(seen[3:]).tolist()
    assert sorted(first) == sorted(second) == list(range(7))
    assert first != second
    assert seen == orders() != orders(seed=1)
    assert orders(shuffle=False) == [[0, 1, 2], [3, 4, 5], [6]] * 2
    assert orders(shuffle=False, drop_last=True) == [[0, 1, 2], [3, 4, 5]] * 2


def test_an_epochs_loss_weights_batches_by_their_size():
    sd = classifier()
    history = sd.fit(blobs(), batch_size=16, updater=t.Sgd(0))
    assert_allclose(history.loss, sd["loss"].eval(blobs()), rtol=1e-6)


def test_all_forms_of_data_train_alike(tmp_path, monkeypatch):
    data = blobs()
    batches = [{k: v[i : i + 16] for k, v in data.items()} for i in range(0, 50, 16)]
    batches[1] = {"y": batches[1]["y"].tolist(), "x": batches[1]["x"]}
    np.save(tmp_path / "x.npy", np.asfortranarray(data["x"], ">f8"))
    mapped = {"x": np.load(tmp_path / "x.npy", mmap_mode="r"), "y": data["y"].astype("uint8")}
    monkeypatch.setattr(data_module, "_MOST_BYTES_CONVERTED_AT_ONCE", 0)

    def trained(data, **settings):
        sd = classifier()
        sd.fit(data, epochs=2, **settings)
        return weights(sd).tolist()

    in_order = trained(data, batch_size=16, shuffle=False)
    assert in_order == trained(batches) == trained(lambda: iter(batches))
    assert trained(mapped, batch_size=16) == trained(data, batch_size=16) != in_order


def test_batches_follow_the_axis_named_batch_and_other_feeds_stay_whole():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float64", ("time", "batch"))
    scale, gain = sd.placeholder("scale", "float64", ()), sd.placeholder("gain", "float64", (2, 1))
    (sd.var("w", 1.0) * (x * scale * gain).rename("scaled")).sum()
    spy, data = Spy("scaled"), {x: [[1, 2, 3], [4, 5, 6]], scale: 2, gain: [[1], [10]]}
    sd.fit(data, batch_size=2, shuffle=False, listeners=spy)
    assert spy.seen == [[[2, 4], [80, 100]], [[6], [120]]]


def test_only_chosen_variables_on_the_way_to_the_loss_are_trained():
    sd = SameDiff("numpy")
    a, b, _ = (sd.var(name, 1.0) for name in "abc")
    (a + b).rename("first"), (2 * b).rename("second")
    sd.fit({}, updater=t.Sgd(0.25), loss_variables=["first", "second"], regularization=t.L2(1))
    assert weights(sd).tolist() == [0.5, 0, 1]
    sd.fit({}, trainable=b, regularization=None)
    assert weights(sd).tolist() == [0.5, -0.75, 1]


def test_running_statistics_and_listed_updates_move_but_are_not_trained():
    sd = SameDiff("numpy")
    x, steps = sd.placeholder("x", "float64", ("batch", 1)), sd.var("steps", 0.0)
    running = sd.var("mean", [0.0]), sd.var("variance", [1.0])
    y, *_ = sd.nn.running_batch_norm(x, *running, sd.var("gain", [1.0]), decay=0.5)
    (y * y).mean().mark_as_loss()
    sd.fit({"x": [[1.0], [3.0]]}, updater=t.AdamW(), updates={steps: steps + 1})
    assert weights(sd)[:3].tolist() == [1, 1, 1.5]
    assert sd["gain"].get_arr() < 1


def test_fit_follows_edits_of_the_graph():
    sd = bowl([8.0])
    sd.fit({}, updater=t.Nesterovs(0.5, 0))
    sd["w"].rename("v")
    sd.convert_data_types({"v": "float32"})
    sd.fit({})
    (sd["loss"] + sd.var("extra", 1.0)).mark_as_loss()
    sd.fit({})
    assert weights(sd).tolist() == [1, 0.5]


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_loss_that_is_not_finite_leaves_the_last_good_weights(backend, poison):
    good, bad = blobs(16), blobs(16)
    bad["x"][3] = poison
    sd, expected = classifier(backend), classifier(backend)
    with pytest.raises(NonFiniteError, match=r"(?s)loss is not finite.*batch 3 of epoch 1"):
        sd.fit([good, good, bad, good])
    expected.fit([good, good])
    assert_array_equal(weights(sd), weights(expected))
    for each in (sd, expected):  # The updater's state is as good.
        each.fit([good])
    assert_array_equal(weights(sd), weights(expected))


@pytest.mark.parametrize("clipping", [None, t.ClipByNorm(1)])
def test_a_bad_gradient_of_a_finite_loss_is_refused(sd, clipping):
    np.sqrt(sd.var("{w}", [0.0, 1.0])).sum()
    with pytest.raises(NonFiniteError, match=r"step for '\{w\}' is not finite"):
        sd.fit({}, clipping=clipping)
    assert weights(sd).tolist() == [0, 1]


@pytest.mark.parametrize("rate", [1e3, 1e38])
def test_divergence_leaves_finite_weights(rate):
    sd = bowl(np.float32([10]))
    with pytest.raises(FloatingPointError, match="learning rate"):
        sd.fit({}, epochs=100, updater=t.Sgd(rate))
    assert np.isfinite(weights(sd)).all()


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_in_a_step_waits_for_it_and_the_next_fit_finishes_the_epoch(monkeypatch):
    straight, interrupted = classifier(dropout=0.3), classifier(dropout=0.3)
    losses = straight.fit(blobs(), epochs=3, **SETTINGS).loss
    step, handler = LocalStep.__call__, signal.getsignal(signal.SIGINT)

    def step_with_signal(self, batch):
        outcome = step(self, batch)
        if interrupted.training_state.iteration == 5:
            signal.raise_signal(signal.SIGINT)
        return outcome

    monkeypatch.setattr(LocalStep, "__call__", step_with_signal)
    with pytest.raises(KeyboardInterrupt):
        interrupted.fit(blobs(), epochs=3, **SETTINGS)
    assert signal.getsignal(signal.SIGINT) is handler
    assert (interrupted.training_state.epoch, interrupted.training_state.iteration) == (1, 6)
    assert interrupted.fit(blobs(), epochs=2).loss == losses[1:]
    assert_array_equal(weights(interrupted), weights(straight))


def test_an_unfinished_epoch_starts_over_on_other_data():
    sd = classifier()
    sd.fit(blobs(), listeners=AtIteration(2, t.Run.stop), **SETTINGS)
    sd.fit(blobs(20))
    assert (sd.training_state.epoch, sd.training_state.iteration) == (1, 4)


class Wrapped:
    """Looks as if it could be iterated again."""

    def __init__(self):
        self.batches = iter([blobs()])

    def __iter__(self):
        return self.batches


@pytest.mark.parametrize(
    ("data", "settings", "reason"),
    [
        (blobs() | {"y": [0, 1]}, {}, "unequal length: 'x' has 50, 'y' has 2"),
        (blobs() | {"xx": [0]}, {}, "feed for 'xx', but no such placeholder"),
        ([blobs() | {"xx": [0]}], {}, "feed for 'xx', but no such placeholder"),
        ({"x": blobs()["x"]}, {}, "no feed is given for 'y'"),
        (blobs(2) | {"y": [0, 3]}, {}, r"(?s)index 3 is out of range.*labels = 'y'.*batch 1"),
        (blobs(2) | {"y": [0, -1]}, {}, "index -1 is out of range"),
        (blobs(2) | {"y": [0.5, 1]}, {}, "'y' is float64, which int64 cannot hold"),
        ((batch for batch in [blobs()]), {}, "generator.*spent after one epoch"),
        (Wrapped(), {}, "spent after one epoch"),
        (blobs(), {"validation": iter([blobs()])}, "validation data is a generator"),
        (blobs(0), {}, "no batch: it has 0 examples"),
        (blobs(5), {"batch_size": 8, "drop_last": True}, "5 examples in batches of 8"),
        (blobs()["x"], {}, "must be a dict of arrays"),
        ([tuple(blobs().values())], {}, "each batch of the data must be a dict"),
        ([blobs()], {"batch_size": 8}, "ready batches"),
        (blobs(), {"batchsize": 8}, "Did you mean 'batch_size'"),
        (blobs(), {"trainable": "x"}, "only a variable can be trained"),
        (blobs(), {"trainable": []}, "no variable to train"),
        (blobs(), {"listeners": print}, "must be a Listener"),
    ],
)
def test_mistakes_are_named(data, settings, reason):
    with pytest.raises(SameDiffError, match=reason):
        classifier().fit(data, epochs=2, **settings)


def test_a_refused_configuration_is_not_kept():
    sd = classifier()
    sd.fit(blobs(), **SETTINGS)
    with pytest.raises(SameDiffError, match="no variable named 'w3'"):
        sd.fit(blobs(), updater=t.Sgd(), regularization=t.L2(1, variables="w3"))
    sd.fit(blobs())
    assert sd.training_state.updater_steps == 8


def test_a_fixed_batch_axis_refuses_a_short_batch_before_training():
    sd = classifier(batch=16)
    with pytest.raises(SameDiffError, match=r"(?s)would have 2.*drop_last"):
        sd.fit(blobs(), batch_size=16)
    sd.fit(blobs(), batch_size=16, drop_last=True)
    assert sd.training_state.iteration == 3


def test_the_configuration_follows_renames():
    settings = {
        "trainable": ["w1", "w2"],
        "loss_variables": "loss",
        "regularization": t.L2(0.1, variables="w2"),
        "metrics": t.Classification("logits", "y", name="y"),
    }
    sd, renamed = classifier(), classifier()
    expected = sd.fit(blobs(), epochs=2, **settings)["y/accuracy"][1:]
    renamed.fit(blobs(), **settings)
    for old, new in [("w1", "first"), ("w2", "w1"), ("loss", "cost"), ("logits", "z"), ("y", "to")]:
        renamed[old].rename(new)
    renamed = renamed.dup()
    assert renamed.fit({"x": blobs()["x"], "to": blobs()["y"]})["y/accuracy"] == expected
    np.testing.assert_array_equal(weights(renamed), weights(sd))


def test_a_name_scope_stands_for_its_variables():
    sd = SameDiff("numpy")
    total = sd.var("base", 1.0)
    with sd.name_scope("head"):
        total += sd.var("w", 2.0) + sd.var("b", 4.0)
    with sd.name_scope("end"):
        total.sum()
    sd.fit([{}], updater=t.Sgd(0.5), trainable="head", regularization=t.L2(1))
    assert weights(sd).tolist() == [1, 0.5, 1.5]
    assert sd.training_state.regularization_score() == (0.5**2 + 1.5**2) / 2
    with pytest.raises(ValueError, match="the name scope 'end' has no variable"):
        sd.fit([{}], trainable="end")


def test_arrays_given_by_position_are_told_to_be_a_dict():
    with pytest.raises(TypeError, match="the data must be a dict of arrays by placeholder"):
        classifier().fit(*blobs().values())
