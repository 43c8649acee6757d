"""Branches and loops. Their values and derivatives on ordinary inputs are rows of the op table."""

import re
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest

from samediff import SameDiff, SameDiffError, SDVariable, composite
from samediff.errors import IterationLimitError, ShapeError
from tests.support import assert_values, on_numpy


def as_lists(arrays):
    return [array.tolist() for array in arrays]


def test_only_the_chosen_branch_runs(sd):
    x, i = sd.var("x", [1.0, 2.0]), sd.placeholder("i", "int64", ())
    y = sd.if_cond(i < 2, lambda: x[i] ** 2, lambda: -1)
    f = sd.function(i, [y, *sd.gradients(y, x)])
    assert (as_lists(f(1)), as_lists(f(7))) == ([4, [0, 4]], [-1, [0, 0]])


def test_branches_may_differ_in_a_size_that_is_open(sd):
    x, other = (sd.placeholder(name, "float64", (None, 2)) for name in ("x", "other"))
    y = sd.if_cond(x.sum() > 0, lambda: x[x[:, 0] > 0], lambda: other)
    assert y.shape == (None, 2)
    f = sd.function([x, other], [y, *sd.gradients(y**3, [x, other]), sd.hvp(y**3, x, 1)])
    ones, zeros = np.ones((3, 2)), [[0, 0]] * 3
    chosen = [[[1, 2]], [[3, 12], [0, 0]], zeros, [[6, 12], [0, 0]]]
    assert as_lists(f([[1, 2], [0, 5]], ones)) == chosen
    assert as_lists(f([[-1, 0]], ones)) == as_lists([ones, 0 * ones[:1], 3 * ones, 0 * ones[:1]])


@on_numpy
def test_structures_are_kept(sd):
    State = namedtuple("State", "count value")
    x = sd.constant([1.0, 2.0])
    chosen = sd.if_cond(False, lambda: {"a": x, "b": (1, None)}, lambda: {"b": (2.5, None), "a": 0})
    state = sd.while_loop(State(0, x), lambda n, _: n < 2, lambda n, v: (n + 1, 2 * v))
    (single,) = sd.while_loop([x], lambda v: v[0] < 3, lambda v: v + 1)
    carry, ys = sd.scan(lambda c, r: (c + r[0], {"y": c * r[1]}), 0, (x, [10, 20]))
    expected = {chosen["a"]: [0, 0], chosen["b"][0]: 2.5, state.value: [4, 8], single: [3, 4]}
    assert_values(sd, expected | {carry: 3, ys["y"]: [0, 20]})


@on_numpy
def test_python_numbers_take_the_type_that_the_body_gives_them(sd):
    x = sd.placeholder("x", "float32", ("n", 2))
    count, total, last = sd.while_loop(
        [0, 0, 0], lambda i, *_: i < x.sizes[0], lambda i, t, _: [i + 1, t + x[i] * i, t]
    )
    assert [str(v.type) for v in (count, total, last)] == ["int64[]", "float32[2]", "float32[2]"]
    assert_values(sd, {count: 3, total: [3, 3], last: [1, 1]}, {x: np.ones((3, 2))})


def test_zero_trips(sd):
    xs, w = sd.placeholder("xs", "float64", ("n", 3)), sd.var("w", [1.0, 2.0, 3.0])
    carry, ys = sd.scan(lambda c, x: (c * x * w, np.outer(c, x)), w, xs)
    still = sd.while_loop(w, lambda v: v.sum() < 0, np.log)
    assert ys.shape == ("n", 3, 3)
    slopes = sd.gradients([carry, ys, still], [w, xs])
    expected = {carry: [1, 2, 3], still: [1, 2, 3], ys: np.zeros((0, 3, 3))}
    expected |= zip(slopes, [[2, 2, 2], np.zeros((0, 3))])
    assert_values(sd, expected, {xs: np.zeros((0, 3))})


def test_an_inner_loop_whose_length_changes(sd):
    x, n = sd.var("x", 2.0), sd.placeholder("n", "int64", ())

    def add_power(i, total):
        power, _ = sd.scan(lambda p, _: (p * x, None), 1, length=i)
        return i + 1, total + sd.if_cond(i % 2 == 0, lambda: power, lambda: -power)

    y = sd.while_loop([0, 0], lambda i, _: i < n, add_power)[1]
    # 1 - x + x**2 - x**3
    assert_values(sd, {y: -5, sd.gradients(y, x)[0]: -9, sd.hessian(y, x): -10}, {n: 4})


def test_a_gradient_inside_a_body_can_be_differentiated(sd):
    rate, target = sd.var("rate", 0.25), sd.var("target", 8.0)

    def descend(x, _):
        return x - rate * sd.gradients((x - target) ** 2, x)[0], sd.gradients(x * target, target)[0]

    x, visited = sd.scan(descend, 0.0, length=3)
    # x = target * (1 - (1 - 2 * rate)**3)
    slopes = sd.gradients(x, [rate, target])
    assert_values(sd, {x: 7, visited: [0, 4, 6], slopes[0]: 12, slopes[1]: 7 / 8})


def test_max_iterations_holds_for_the_gradient_too(sd):
    x, most = sd.var("x", 1.0), sd.placeholder("most", "int32", ())
    y = sd.while_loop(x, lambda v: v < 8, lambda v: 2 * v, max_iterations=most)
    for wanted in (y, sd.gradients(y, x)[0]):
        for too_few in (0, 2):
            with pytest.raises(IterationLimitError, match=f"max_iterations={too_few} steps"):
                wanted.eval({most: too_few})
        assert wanted.eval({most: 3}) == 8


def test_shape_invariants_let_a_loop_variable_grow(sd):
    x = sd.var("x", [[2.0, 3.0]])
    _, powers = sd.while_loop(
        [0, x],
        lambda _, rows: sd.size_at(rows, 0) < 3,
        lambda i, rows: [i + 1, np.concatenate([rows, rows[-1:] * x])],
        shape_invariants=[None, (None, 2)],
    )
    assert powers.shape == (None, 2)
    expected = {powers: [[2, 3], [4, 9], [8, 27]], sd.hessian(powers, x)[0, 0, 0]: [14, 0]}
    assert_values(sd, expected | {sd.gradients(powers, x)[0]: [[17, 34]]})


def test_a_loop_variable_that_shrinks_needs_shape_invariants(sd):
    x = sd.placeholder("x", "float64", (None,))

    def trimmed(**options):
        return sd.while_loop(x, lambda v: v.sum() / v.size > 2, lambda v: v[v < v.max()], **options)

    assert trimmed(shape_invariants=[(None,)]).eval({x: [1, 9, 3, 7]}).tolist() == [1, 3]
    with pytest.raises(
        ShapeError, match=r"size 4 before a step but 3 after it\s.*shape_invariants"
    ):
        trimmed().eval({x: [1, 9, 3, 7]})


def test_scan_stacks_slices_whose_sizes_only_turn_out_to_agree(sd):
    x, starts = sd.var("x", [1.0, 2.0, 3.0]), sd.placeholder("starts", "int64", (None,))
    _, windows = sd.scan(lambda c, i: (c, x[i : i + 2]), None, starts)
    f = sd.function(starts, [windows, *sd.gradients(windows, x)])
    assert as_lists(f([1, 0])) == [[[2, 3], [1, 2]], [1, 2, 1]]
    assert as_lists(f([])) == [[], [0, 0, 0]]
    with pytest.raises(ShapeError, match="sizes 1 and 2 along axis 0 cannot be stacked"):
        f([1, 2])


@pytest.mark.parametrize("kind", ["scan", "while_loop"])
def test_checkpoint_keeps_few_states(kind):
    def gradient_and_memory(checkpoint):
        sd = SameDiff("numpy")
        x = sd.var("x", np.linspace(0, 1, 4000))
        if kind == "scan":
            y, _ = sd.scan(lambda v, _: (np.sin(v), None), x, length=225, checkpoint=checkpoint)
        else:
            _, y = sd.while_loop(
                [0, x], lambda i, _: i < 225, lambda i, v: [i + 1, np.sin(v)], checkpoint=checkpoint
            )
        f = sd.function([], sd.gradients(y, x)[0])
        f.executor_for([])
        tracemalloc.start()
        try:
            return f(), tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    (plain, much), (checkpointed, little) = map(gradient_and_memory, (False, True))
    np.testing.assert_allclose(checkpointed, plain)
    assert little < much / 4


def test_reads_and_writes_in_a_long_loop_take_linear_time():
    """With a quadratic cost, this would take minutes."""
    sd, n = SameDiff(), 2**19
    x = sd.placeholder("x", "float64", (None,))

    def step(i, products, slots):
        products = products.at[i].set(products[i - 1] * x[i])
        return i + 1, products, slots.write(i, slots.read(i // 2) + x[i - 1 : i + 1].sum())

    start = [1, np.ones_like(x), sd.tensor_array("float64").write(0, 0)]
    _, products, slots = sd.while_loop(start, lambda i, *_: i < x.size, step)
    slope = sd.gradients([products, slots.stack()], x)[0].eval({x: np.ones(n)})
    assert (slope[0], slope[-1]) == (n - 1, 2)


@on_numpy
def test_the_gradient_of_a_slice_that_data_places(sd):
    x, i = sd.var("x", np.arange(8.0).reshape(2, 4)), sd.placeholder("i", "int64", ())
    y = x[::-1, i::-2] ** 2 / 2
    assert_values(sd, {sd.gradients(y, x)[0]: [[0, 1, 0, 3], [0, 5, 0, 7]]}, {i: -1})
    assert_values(sd, {sd.hvp(y, x, 1): np.zeros((2, 4))}, {i: -9})


MISTAKES = [
    (lambda sd, x: sd.if_cond(x[0], lambda: 1, lambda: 2), "must be bool, not float32"),
    (lambda sd, x: sd.if_cond(x > 0, lambda: 1, lambda: 2), "Use .any() or .all()"),
    (lambda sd, x: sd.if_cond(True, lambda: x[x > 0], lambda: 0), "[?] if true but float32[] if"),
    (lambda sd, x: sd.if_cond(True, x, x), "functions of no arguments"),
    (lambda sd, x: sd.if_cond(True, lambda: x, lambda: x[1:]), "but float32[2] if false"),
    (lambda sd, x: sd.if_cond(True, lambda: x, lambda: x > 0), "but bool[3] if false"),
    (lambda sd, x: sd.if_cond(True, lambda: x, lambda: (x, x)), "array became (array, array)"),
    (lambda sd, x: sd.while_loop(x, np.any, lambda v: v[1:]), "but float32[2] after it"),
    (lambda sd, x: sd.while_loop(x, np.any, lambda v: v * np.ones(3)), "but float64[3] after it"),
    (lambda sd, x: sd.while_loop(x, np.any, lambda v: None), "array became None"),
    (lambda sd, x: sd.while_loop(x, np.any, np.sin, max_iterations=-1), "cannot be negative"),
    (lambda sd, x: sd.while_loop(x, np.any, np.sin, shape_invariants=[()]), "invariant for 'x'"),
    (lambda sd, x: sd.while_loop(x, np.any, np.isnan, shape_invariants=[[None]]), "bool"),
    (lambda sd, x: sd.scan(lambda c, v: c + v, 0, x), "must return a pair"),
    (lambda sd, x: sd.scan(lambda c, v: (c, v), 0), "no array to go over"),
    (lambda sd, x: sd.scan(lambda c, v: (c, v), 0, x, length=2), "have 2 and 3 rows"),
    (lambda sd, x: sd.scan(lambda c, v: (c, v), 0, x.sum()), "'sum' is a scalar"),
    (lambda sd, x: sd.scan(lambda c, v: (c, sd.tensor_array("f")), 0, x), "cannot be stacked"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[m for _, m in MISTAKES])
def test_a_mistake_is_raised_as_it_is_made(mistake, message):
    sd = SameDiff()
    with pytest.raises(SameDiffError, match=re.escape(message)):
        mistake(sd, sd.placeholder("x", "float32", (3,)))


def test_nesting_does_not_multiply_the_work_of_inference():
    sd, runs = SameDiff("numpy"), []

    @composite
    def innermost(x: SDVariable) -> SDVariable:
        runs.append(x)
        return -x

    def nested(x, levels):
        if not levels:
            return innermost(x)
        if levels % 2:
            return sd.if_cond(x > 0, lambda: nested(x, levels - 1), lambda: x)
        return sd.while_loop(
            [0, x], lambda i, _: i < 1, lambda i, x: [i + 1, nested(x, levels - 1)]
        )[1]

    y = nested(sd.placeholder("x", "float32", ()), 8)
    assert len(runs) == 1
    assert y.eval({"x": 2}) == -2
