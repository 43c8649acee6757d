"""The private copy of the graph that a request is expanded on."""

import numpy as np
import pytest

from samediff.errors import FeedError
from samediff.ops.primitives.control import Loop
from tests.support import assert_values, on_numpy, primitives

pytestmark = on_numpy


def op_names(ops):
    return [op.op_name for op in ops]


def test_running_and_differentiating_add_nothing_to_the_users_graph(sd):
    sd.nn.softmax(sd.var("w", [1.0, 2.0]))[0]
    before = sd.summary()
    sd.calculate_gradients({})
    assert sd.summary() == before


def test_only_what_is_needed_runs_and_equal_ops_run_once(sd):
    x = sd.placeholder("x", "float32", (3,))
    np.log(x)
    f = sd.function(x, np.exp(x) + np.exp(x))
    assert op_names(primitives(f, (3,))) == ["exp", "add"]


def test_equal_values_keep_gradients_of_their_own(sd):
    w = sd.var("w", 3.0)
    a, b, c, d = w * 2, w * 2, sd.constant(5.0), sd.constant(5.0)
    slopes = sd.gradients(a * 10 + b + c * 20 + d, [a, b, c, d, w])
    assert_values(sd, dict(zip(slopes, [10, 1, 20, 1, 22])))


def test_a_loop_loses_its_invariants_and_its_unused_state(sd):
    x = sd.placeholder("x", "float32", (3,))
    (y, _), _ = sd.scan(lambda c, _: ((c[0] * np.exp(x), np.sin(c[1])), c[1]), (x, x), length=4)
    (loop,) = (op for op in primitives(sd.function(x, y), (3,)) if isinstance(op, Loop))
    assert (op_names(loop.body.ops), len(loop.state), len(loop.stacks)) == (["multiply"], 1, 0)


def test_what_can_fail_stays_in_a_loop_that_never_runs(sd):
    x, i = sd.placeholder("x", "float64", (None,)), sd.placeholder("i", "int64", ())
    total, _ = sd.scan(lambda c, _: (c + x[i], None), 0, x)
    assert total.eval({x: [], i: 3}) == 0


def test_a_size_check_holds_even_if_the_op_that_follows_it_is_unused(sd):
    length = sd.placeholder("length", "int32", ())
    _, ys = sd.scan(lambda c, _: (c * 2, c), 1.0, length=length)
    assert ys.eval({length: 3}).tolist() == [1, 2, 4]
    with pytest.raises(ValueError, match="scan: a size cannot be negative, but one is -3"):
        ys.eval({length: -3})


def test_an_axis_name_needs_a_feed_that_has_it(sd):
    x = sd.placeholder("x", "float32", ("n",))
    ones = np.broadcast_to(sd.constant(1), x.shape)
    assert ones.eval({x: [5, 5]}).tolist() == [1, 1]
    with pytest.raises(FeedError, match="axis n is needed"):
        ones.eval()


def test_one_row_of_an_open_axis_broadcasts_in_the_general_plan(sd):
    x = sd.placeholder("x", "float32", (None, None))
    f = sd.function([x], (x - x[:, :1]) * x[-1:])
    assert f.executor_for([(3, 4)]) is f.executor_for([(5, 2)])
    for shape in (3, 4), (5, 2), (2, 0):
        a = np.random.default_rng(0).random(shape, "float32")
        np.testing.assert_array_equal(f(a), (a - a[:, :1]) * a[-1:])


def test_sizes_stay_simple_in_a_chain_of_broadcasts_that_data_decides(sd):
    x = sd.placeholder("x", "float32", (None,))
    total = sum(x[x > -i / 100] for i in range(13))
    assert total.eval({x: [1, -1, 2]}).tolist() == [13, 26]
