"""Calls: their forms, their results, and their updates."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

from samediff import SameDiff
from tests.support import on_numpy


@on_numpy
def test_the_forms_of_a_call(sd):
    x, unused = sd.placeholder("x", "float64", ()), sd.placeholder("unused", "float64", ())
    a, b = (x + 1).rename("a"), (x * 5).rename("b")
    for wanted in [(), ("a", b), ([a, "b"],)]:
        assert sd.output({x: 2}, *wanted) == {"a": 3, "b": 10}
    assert type(a.eval({"x": 2, unused: 0})) is np.ndarray
    assert sd.function("x", "a")(2) == 3
    assert sd.function([x], [a])(2) == (3,)
    assert sd.function([a], a * 2)(7) == 14


def test_results_alias_nothing_and_feeds_are_not_written_to(sd):
    x, w, c = sd.placeholder("x", "float64", (None,)), sd.var("w", [1.0]), sd.constant([2.0])
    changed = x.at[0].set(9)
    looped, _ = sd.scan(lambda v, _: (v.at[1].add(1), None), x, length=2)
    f = sd.function(x, [x, x, x[::-1], w, c, changed, changed, looped])
    feed = np.array([3.0, 4.0])
    results = [*f(feed), *f(feed)]
    for a, b in combinations([feed, *results], 2):
        assert not np.shares_memory(a, b)
    for result in results:
        result[...] = -1
    expected = [[3, 4], [3, 4], [4, 3], [1], [2], [9, 4], [9, 4], [3, 6]]
    assert [y.tolist() for y in f(feed)] == expected


def test_updates_all_read_the_old_values(sd):
    a, b, c = sd.var("a", [1.0, 2.0]), sd.var("b", np.float32([3, 4])), sd.var("c", [5.0, 6.0])
    f = sd.function([], a, updates={a: b, "b": "a", c: c[::-1]})
    assert f().tolist() == [1, 2]
    assert [v.get_arr().tolist() for v in (a, b, c)] == [[3, 4], [1, 2], [6, 5]]
    assert b.get_arr().dtype == "float32"
    a.set_array([7, 8])
    assert f().tolist() == [7, 8]


@on_numpy
def test_an_update_may_be_a_plain_value(sd):
    a, b = sd.var("a", [1.0, 2.0]), sd.var("b", [1.0, 2.0])
    assert sd.function([], [], updates=[(a, 0), (b, [5, 6])])() == ()
    assert (a.get_arr().tolist(), b.get_arr().tolist()) == ([0, 0], [5, 6])


def test_updates_happen_only_if_the_call_succeeds(sd):
    w, i = sd.var("w", [1.0, 2.0]), sd.placeholder("i", "int64", ())
    moved = w + 1
    f = sd.function(i, moved[i], updates={w: moved})
    with pytest.raises(IndexError):
        f(2)
    assert w.get_arr().tolist() == [1, 2]
    assert (f(1), f(1)) == (3, 4)


def test_a_new_batch_size_compiles_nothing(sd):
    x = sd.placeholder("x", "float32", ("batch", 2))
    f = sd.function(x, np.tanh(x).sum(0))
    assert len({id(f.executor_for([(n, 2)])) for n in (5, 0, 1, 1000)}) == 1


@on_numpy
def test_training_turns_dropout_on(sd):
    y = sd.nn.dropout(sd.constant(np.ones(100)), rate=0.5)
    f = sd.function([], y)
    assert set(f()) == set(y.eval()) == {1}
    assert set(f(training=True)) == set(y.eval(training=True)) == {0, 2}


def test_random_values_depend_on_seed_call_and_step_but_not_on_the_executor():
    def draws(backend, seed):
        sd = SameDiff(backend, seed=seed)
        f = sd.function(
            [], sd.scan(lambda *_: (None, sd.random.uniform(shape=2)), None, length=2)[1]
        )
        return np.stack([f(), f()])

    assert len(np.unique([draws("numpy", 1), draws("numpy", 2)])) == 16
    np.testing.assert_array_equal(draws("numpy", 1), draws("native", 1))


def test_calls_from_several_threads(sd):
    x = sd.placeholder("x", "float64", (None,))
    y = sd.tensor_array("float64").unstack(x).stack().sum()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: y.eval({x: np.ones(n)}), range(40)))
    assert found == list(range(40))


def test_sums_are_accurate_along_every_axis(sd):
    """A running float32 sum would be off by 1%."""
    x = sd.placeholder("x", "float32", (None, 2))
    total = x.sum(0).eval({x: np.full((1_000_000, 2), 0.1, "float32")})
    np.testing.assert_allclose(total, 100_000, rtol=1e-5)


def test_there_is_no_fast_math(sd):
    x = sd.placeholder("x", "float32", (None,))
    feed = np.float32([np.nan, np.inf, 1e-42, -0.0])

    def formulas(x):
        return [x - x, x * 0, x / x, x + 0, (x + 1) - 1, x * 0.5, np.maximum(x, 0) == x]

    with np.errstate(all="ignore"):
        for found, want in zip(sd.function(x, formulas(x))(feed), formulas(feed)):
            np.testing.assert_array_equal(found, want)
            assert np.signbit(found[3]) == np.signbit(want[3]) or np.isnan(want[3])
