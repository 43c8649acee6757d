"""explain_nan blames the op that made the fault, and none whose NaN was discarded."""

import pickle

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import FeedError, NonFiniteError


@pytest.fixture
def sd():
    return SameDiff("numpy")


def names(report):
    return [fault.name for fault in report.faults]


def test_a_masked_log_is_innocent_even_if_the_guilty_one_is_its_twin(sd):
    x = sd.placeholder("x", "float32", (None,))
    harmless = np.where(x > 0, np.log(x), 0)
    loss = (harmless + np.log(x).rename("guilty")).sum(name="loss")
    report = sd.explain_nan(loss, {"x": [1, -2, 3]})
    (fault,) = report.faults
    assert (fault.name, fault.element, fault.backward) == ("guilty", (1,), False)
    assert fault.site.code.startswith("loss = (harmless")
    assert "log(-2) = nan at [1]" in str(report)
    assert sd.explain_nan(harmless, {x: [1, -2, 3]}).is_finite


@pytest.mark.parametrize(
    "keep_second_row",
    [
        lambda y: y[1],
        lambda y: y.T.reshape(-1)[1::2],
        lambda y: y[np.array([1, 1])],
        lambda y: np.pad(y, 1)[2],
        lambda y: y.sum(1)[1],
        lambda y: y.max(1)[1],
        lambda y: (y @ np.ones((2, 3)))[1],
        lambda y: np.cumsum(y[::-1], 0)[0],
        lambda y: np.cumprod(y[::-1], 0)[0],
        lambda y: y.at[0].set(0),
        lambda y: y.at[np.array([1])].add(y[1:])[1],
        lambda y: np.where(np.array([[False], [True]]), y, 0),
        lambda y: y.astype("bfloat16")[1],
        lambda y: (y * 1j)[1],
    ],
)
def test_only_the_elements_that_are_kept_count(sd, keep_second_row):
    x = sd.constant([4.0, -1.0])
    y = np.stack([np.log(x).rename("dropped"), np.sqrt(x).rename("kept")])
    assert names(sd.explain_nan(keep_second_row(y))) == ["kept"]
    assert names(sd.explain_nan(y)) == ["dropped", "kept"]


def test_an_overflow_comes_before_the_nan_that_it_leads_to(sd):
    e = np.exp(sd.constant(np.float32([1, 100]))).rename("e")
    report = sd.explain_nan((e / e.sum()).rename("p"))
    assert (names(report), report.nans, report.size) == (["e", "p"], 1, 2)
    assert "divide(inf, inf) = nan" in str(report)


def test_feeds_weights_and_nameless_constants(sd):
    x, w = sd.placeholder("x", "float64", (2,)), sd.var("w", [1, np.inf])
    assert "placeholder 'x' holds nan at [0]" in str(sd.explain_nan(x * 2, {x: [np.nan, 1]}))
    assert "variable 'w' holds inf at [1]" in str(sd.explain_nan(w))
    masked = np.where(x > 0, x, -np.inf).rename("masked")
    assert names(sd.explain_nan(masked, {x: [1, -1]})) == ["masked"]
    with pytest.raises(FeedError, match="no feed is given for 'x'"):
        sd.explain_nan(masked)


def test_the_backward_pass_ignores_zero_cotangents(sd):
    x = sd.var("x", [0.0, 4.0])
    loss = np.where(x > 0, np.sqrt(x), 0).sum() + np.sqrt(4 - x).rename("root").sum()
    for report in (sd.explain_nan(loss, wrt=x), sd.explain_nan(sd.gradients(loss, [x])[0])):
        (fault,) = report.faults
        assert (fault.name, fault.backward, fault.element) == ("root", True, (1,))


@pytest.mark.parametrize("checkpoint", [False, True])
def test_loop_iterations_forward_and_backward(sd, checkpoint):
    xs = sd.placeholder("xs", "float64", (None,))
    total, roots = sd.scan(
        lambda c, x: (c + np.sqrt(x), np.sqrt(x)), 0.0, xs, checkpoint=checkpoint
    )
    feeds = {xs: [1, -1, 1, -4, 1]}
    assert [fault.iteration for fault in sd.explain_nan(total, feeds).faults] == [(1,)]
    assert [fault.iteration for fault in sd.explain_nan(roots[2:], feeds).faults] == [(3,)]
    (fault,) = sd.explain_nan(total, {xs: [1, 0, 1, 1, 1]}, wrt=xs).faults
    assert (fault.iteration, fault.backward, fault.op.op_name) == ((1,), True, "sqrt")


def test_branches_and_tensor_arrays_pass_the_blame_on(sd):
    def body(i, array):
        value = sd.if_cond(i > 0, lambda: np.log(2.5 - i).rename("bad"), lambda: 0.0)
        return i + 1, array.write(i, value)

    _, array = sd.while_loop([0, sd.tensor_array("float64")], lambda i, _: i < 5, body)
    (fault,) = sd.explain_nan(array.stack()).faults
    assert (fault.name, fault.iteration) == ("bad", (3,))


def test_it_draws_what_the_next_call_will_and_changes_nothing(sd):
    y = np.log(sd.nn.dropout(sd.constant(np.ones(50)), rate=0.5))
    report = sd.explain_nan(y, training=True)
    assert report.infinities == np.isinf(y.eval(training=True)).sum() > 0


@pytest.mark.parametrize(("x", "text"), [(-1, "sqrt made nan"), (0, "gradient of sqrt made inf")])
def test_the_error_of_fit_carries_the_report(sd, x, text):
    np.sqrt(sd.var("w", 1.0) * sd.placeholder("x", "float64", (None,))).sum()
    with pytest.raises(NonFiniteError, match=text) as caught:
        sd.fit([{"x": [1.0]}, {"x": [x]}])
    assert names(caught.value.report)[0] == "sqrt"
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
