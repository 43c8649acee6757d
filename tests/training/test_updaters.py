"""Updaters, regularisers, clipping and schedules, against their formulas in plain NumPy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff import SameDiff, SameDiffError
from samediff import training as t
from tests.training.models import bowl, weights

START = np.array([1.0, -2.0, 3.0])


def nesterovs(g, s, step):
    old, s["v"] = s.get("v", 0), 0.9 * s.get("v", 0) - 0.1 * g
    return 0.9 * old - 1.9 * s["v"]


def ada_grad(g, s, step):
    s["s"] = s.get("s", 1e-6) + g * g
    return 0.1 * g / (np.sqrt(s["s"]) + 1e-6)


def rms_prop(g, s, step):
    s["s"] = 0.95 * s.get("s", 1e-8) + 0.05 * g * g
    return 0.1 * g / (np.sqrt(s["s"]) + 1e-8)


def ada_delta(g, s, step):
    s["s"] = 0.95 * s.get("s", 0) + 0.05 * g * g
    u = g * np.sqrt(s.get("x", 0) + 1e-6) / np.sqrt(s["s"] + 1e-6)
    s["x"] = 0.95 * s.get("x", 0) + 0.05 * u * u
    return u


def moments(g, s):
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, 0.5 * s.get("v", 0) + 0.5 * abs(g) ** 2
    return s["m"], s["v"]


def adam(g, s, step, keeps_largest=False):
    m, v = moments(g, s)
    s["h"] = np.maximum(s.get("h", 0), v) if keeps_largest else v
    return 0.5 * np.sqrt(1 - 0.5**step) / (1 - 0.9**step) * m / (np.sqrt(s["h"]) + 1e-8)


def ada_max(g, s, step):
    s["n"] = np.maximum(0.5 * s.get("n", 0), abs(g))
    return 0.5 * moments(g, s)[0] / ((1 - 0.9**step) * s["n"])


def nadam(g, s, step):
    m, v = moments(g, s)
    return 0.5 * (0.9 * m + 0.1 * g) / ((1 - 0.9**step) * (np.sqrt(v) + 1e-8))


RULES = [
    (t.NoOp(), lambda g, s, step: g),
    (t.Sgd(), lambda g, s, step: 1e-3 * g),
    (t.Nesterovs(), nesterovs),
    (t.AdaGrad(), ada_grad),
    (t.RmsProp(), rms_prop),
    (t.AdaDelta(), ada_delta),
    (t.Adam(0.5, beta2=0.5), adam),
    (t.AMSGrad(0.5, beta2=0.5), lambda *arguments: adam(*arguments, keeps_largest=True)),
    (t.AdaMax(0.5, beta2=0.5), ada_max),
    (t.Nadam(0.5, beta2=0.5), nadam),
    (t.AdamW(0.5, beta2=0.5), lambda g, s, step: adam(g, s, step) + 0.5 * 0.01 * g),
]


def descended(rule, w, steps=8):
    state = {}
    for step in range(1, steps + 1):
        w = w - rule(w, state, step)
    return w


@pytest.mark.parametrize(("updater", "rule"), RULES, ids=[type(u).__name__ for u, _ in RULES])
def test_updater_follows_its_formula_across_calls(updater, rule, backend):
    sd = bowl(START, backend)
    sd.fit({}, epochs=3, updater=updater)
    sd.fit({}, epochs=5)
    assert_allclose(weights(sd), descended(rule, START), rtol=1e-12)


def test_complex_weights_use_squared_magnitudes(backend):
    start = np.array([1 + 2j, -3j])
    sd = bowl(start, backend)
    sd.fit({}, epochs=8, updater=t.Adam(0.5, beta2=0.5))
    assert_allclose(weights(sd), descended(adam, start), rtol=1e-10)


def test_half_precision_weights_keep_single_precision_state(backend):
    sd = bowl(np.float16([1e-3, 0]), backend)  # In float16 the mean square would vanish.
    sd.fit({}, updater=t.Adam(5e-4))
    assert_allclose(weights(sd), [5e-4, 0], rtol=2e-3)
    assert {a.dtype for a in sd.training_state.slots.values()} == {np.dtype("float32")}


def test_decaying_state_reaches_zero_instead_of_a_subnormal():
    sd = SameDiff()
    (sd.var("w", np.float32(1)) * sd.placeholder("x", "float32", ())).rename("loss")
    sd.fit([{"x": 1.0}] + [{"x": 0.0}] * 1000, updater=t.Nesterovs())
    assert sd.training_state.slots["velocity", sd["w"]] == 0


@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"regularization": t.L1(0.5)}, 0.1 * (START + 0.5 * np.sign(START))),
        ({"regularization": [t.L2(0.5), t.L1(1)]}, 0.1 * (1.5 * START + np.sign(START))),
        ({"regularization": t.WeightDecay(0.5)}, 0.15 * START),
        ({"regularization": t.WeightDecay(0.5, apply_learning_rate=False)}, 0.6 * START),
        ({"regularization": t.L2(0.5, variables=[])}, 0.1 * START),
        ({"regularization": t.L2(t.FixedSchedule(2), variables="w")}, 0.3 * START),
        ({"clipping": t.ClipByValue(1.5)}, [0.1, -0.15, 0.15]),
        ({"clipping": t.ClipByNorm(1)}, 0.1 * START / 14**0.5),
        ({"clipping": t.ClipByGlobalNorm(4)}, 0.1 * START),
        ({"clipping": t.ClipByValue(1), "regularization": t.L2(1)}, [0.2, -0.3, 0.4]),
        ({"minimize": False}, -0.1 * START),
        ({"minimize": False, "regularization": t.L2(3)}, 0.2 * START),
    ],
)
def test_one_step_with(settings, step):
    sd = bowl(START)
    sd.fit({}, updater=t.Sgd(0.1), **settings)
    assert_allclose(START - weights(sd), step)


def test_global_norm_tames_gradients_whose_squares_overflow(sd):
    a, b = sd.var("a", np.float32(0)), sd.var("b", np.float32([0]))
    (3e30 * a + 4e30 * b).rename("loss")
    sd.fit({}, updater=t.Sgd(1), clipping=t.ClipByGlobalNorm(5))
    assert_allclose(weights(sd), [-3, -4], rtol=1e-6)


def test_regularization_score():
    sd = bowl(START)
    sd.fit({}, epochs=0, regularization=[t.L1(2), t.L2(3)])
    assert sd.training_state.regularization_score() == 2 * 6 + 3 * 7


@pytest.mark.parametrize(
    ("schedule", "values"),
    [
        (t.FixedSchedule(2), [2, 2]),
        (t.ExponentialSchedule(8, 0.5), [8, 4, 2]),
        (t.InverseSchedule(36, 1, 2), [36, 9, 4]),
        (t.StepSchedule(4, 0.5, 2), [4, 4, 2, 2, 1]),
        (t.SigmoidSchedule(4, np.log(3), 1), [1, 2, 3]),
        (t.SigmoidSchedule(4, -1000, 1), [4, 2, 0]),
        (t.PolySchedule(16, 2, 4), [16, 9, 4, 1, 0, 0]),
        (t.CosineSchedule(5, 3, final=1), [5, 4, 2, 1, 1]),
        (t.CycleSchedule(1, 3, 7, annealing=3), [1, 2, 3, 2, 1, 0.1, 0.01, 1]),
        (t.MapSchedule({2: 1, 0: 3}), [3, 3, 1, 1]),
        (t.RampSchedule(t.ExponentialSchedule(8, 0.5), 2), [4, 4, 2]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_schedule_and_its_record(schedule, values):
    assert_allclose([schedule(i) for i in range(len(values))], values)
    sd, other = bowl(), bowl()
    sd.training_state.configure(t.TrainingConfig(t.Nesterovs(schedule)))
    record, arrays = sd.training_state.to_record()
    other.training_state.restore(json.loads(json.dumps(record)), arrays)
    assert other.training_state.config == sd.training_state.config


@pytest.mark.parametrize(("per", "moved"), [("iteration", 8 + 4 + 2 + 1), ("epoch", 8 + 8 + 4 + 4)])
def test_schedules_count_iterations_or_epochs(per, moved):
    sd = SameDiff("numpy")
    -sd.var("w", 0.0)
    sd.fit([{}, {}], epochs=2, updater=t.Sgd(t.ExponentialSchedule(8, 0.5, per=per)))
    assert weights(sd) == [moved]


def test_a_new_rate_keeps_the_state_and_a_new_class_starts_afresh():
    sd = bowl(START)
    sd.fit({}, epochs=2, updater=t.Adam(0.5, beta2=0.5))
    sd.fit({}, epochs=6, updater=t.Adam(t.FixedSchedule(0.5), beta2=0.5))
    assert_allclose(weights(sd), descended(adam, START))
    sd.fit({}, epochs=8, updater=t.AdaMax(0.5, beta2=0.5))
    assert_allclose(weights(sd), descended(ada_max, descended(adam, START)))
    assert sd.training_state.iteration == 16


class SignDescent(t.Updater):
    slots = ("total",)
    learning_rate: float = 0.25

    def update(self, g, state, factors):
        return factors[0] * np.sign(state[0] + g), [state[0] + g]


def test_a_custom_updater_trains_and_is_saved(tmp_path):
    sd = bowl([0.3])
    sd.fit({}, epochs=2, updater=SignDescent())
    sd.save(tmp_path / "model.sd")
    loaded = SameDiff.load(tmp_path / "model.sd")
    loaded.fit({})
    assert_allclose(weights(loaded), [-0.45])


def test_an_unknown_setting_in_a_record_is_named_and_changes_nothing():
    sd = bowl()
    sd.fit({}, updater=SignDescent())
    record, arrays = sd.training_state.to_record()
    record["config"]["fields"]["updater"]["type"] = "custom Lion"
    with pytest.raises(SameDiffError, match=r"(?s)'custom Lion'.*Define or import"):
        sd.training_state.restore(record, arrays)
    with pytest.raises(SameDiffError, match="damaged"):
        sd.training_state.restore({"config": None}, arrays)
    assert sd.training_state.iteration == 1


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: t.Adam(-1), r"learning_rate of Adam must be in \[0, inf\)"),
        (lambda: t.Adam(float("nan")), "learning_rate of Adam"),
        (lambda: t.Adam(beta1=1), r"beta1 of Adam must be in \[0, 1\)"),
        (lambda: t.Sgd("fast"), "must be a number"),
        (lambda: t.ClipByNorm(0), r"limit of ClipByNorm must be in \(0"),
        (lambda: t.MapSchedule({1: 0.1}), "needs a value for 0"),
        (lambda: t.StepSchedule(1, 0.5, 0), "at least 1"),
        (lambda: t.FixedSchedule(1, per="step"), "per must be one of"),
        (lambda: t.TrainingConfig(t.Adam), "the updater must be such as Adam"),
        (lambda: t.TrainingConfig(batch_size=0), "at least 1"),
        (lambda: t.GradientSharing(sparsity=0.1), r"\(low, high\)"),
    ],
)
def test_bad_settings_are_refused(make, reason):
    with pytest.raises(SameDiffError, match=reason):
        make()
