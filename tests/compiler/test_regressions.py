"""Faults that the fuzzer or a reading has found, each in its smallest form."""

import numpy as np
import pytest
import scipy.special

from samediff import DifferentialFunction, SameDiff
from samediff.errors import DTypeError, ShapeError
from samediff.ops import nn
from samediff.ops.control_flow import if_cond, scan
from tests.fuzz.checks import check
from tests.targets import WIDE


def native(function, *arrays, open_sizes=False):
    sd = SameDiff()
    inputs = [
        sd.placeholder(f"x{i}", a.dtype, [None] * a.ndim if open_sizes else a.shape)
        for i, a in enumerate(arrays)
    ]
    with sd.graph.reentered():
        outputs = function(*inputs)
    return sd.function(inputs, outputs)(*arrays)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_narrowing_store_of_one_lane_leaves_its_neighbour(dtype):
    def overwritten(x, y):
        return x.at[np.array([1, 0])].set(y.astype(dtype))

    x, y = np.zeros((2, 17), dtype), np.arange(1, 35, dtype=np.int32).reshape(2, 17)
    np.testing.assert_array_equal(native(overwritten, x, y), y[::-1])


def test_product_of_sizes_that_only_a_condition_makes_equal():
    x, y = np.ones((3, 4)), np.ones((2, 6))
    assert native(lambda x, y: x.ravel() @ y.ravel(), x, y, open_sizes=True) == 12


def test_gradient_of_a_while_loop_whose_state_is_empty():
    sd = SameDiff()
    x = sd.placeholder("x", "float64", (0,))
    _, y = sd.while_loop([0, x], lambda i, y: i < 3, lambda i, y: [i + 1, np.sin(y)])
    assert sd.gradients(y, x)[0].eval({x: []}).shape == (0,)


def test_region_whose_rows_touch_no_memory():
    sd = SameDiff()
    x = sd.placeholder("x", "float64", ())
    assert sd.broadcast_to(x, (300, 400)).sum().eval({x: 2}) == 240_000


def test_one_value_becomes_two_states_of_a_loop():
    def last(x):
        return scan(lambda c, _: ((c[0] * 2,) * 2, None), (x, x), length=3)[0][1]

    x = np.arange(1000.0)
    np.testing.assert_array_equal(native(last, x), 8 * x)


@pytest.mark.parametrize("length", [2, 1000])
def test_states_of_a_loop_trade_places(length):
    a, b = np.zeros(length), np.ones(length)
    swapped = native(lambda *c: scan(lambda c, _: (c[::-1], None), c, length=3)[0], a, b)
    np.testing.assert_array_equal(swapped, [b, a])


def test_updates_with_a_temporary_for_each_thread():
    sd = SameDiff()
    small, large = sd.var("small", np.ones(3)), sd.var("large", np.ones((255, 13, 13), np.float32))
    sd.function([], [], {small: small + 1, large: large.cumsum(0)})()
    assert (small.get_arr()[0], large.get_arr()[-1, 0, 0]) == (2, 255)


def test_tiles_of_rows_that_are_far_shorter_than_estimated():
    def centred(x):
        y = np.exp(x)
        return (y - y.mean((1, 2, 3, 4, 5), keepdims=True)).sum((1, 2, 3, 4, 5))

    assert not native(centred, np.zeros((2,) * 6), open_sizes=True).any()


def test_index_that_an_empty_axis_removes_from_the_offset():
    def total(rows, mask):
        return scan(lambda so_far, row: (so_far + row[mask].sum(), None), 0.0, rows)[0]

    assert native(total, np.zeros((3, 0)), np.zeros(0, bool)) == 0


def test_strided_vector_of_one_lane():
    source = """
w = var("float32", (2, 20011), "plain", 0)
x = feed("float32", ("9", "?2"), "plain", 0)
kernel = feed("float32", ("?2", "20011", 1), "plain", 0)
image = w[..., None] - x @ w[::-1, 5]
y = sd.cnn.conv(image, kernel, stride=2, padding="valid", dilation=2, data_format="channels_first")
output(sd.gradients(y, x)[0])
"""
    check(source)


@pytest.mark.parametrize("start", ["array", "number"])
def test_loop_in_a_branch_over_sizes_that_data_reveals(sd, start):
    x, flag = sd.placeholder("x", "float64", (None, None)), sd.placeholder("flag", "bool", ())
    a, b = sd.if_cond(flag, lambda: (x.T, x.T), lambda: (x, x))

    def loops():
        first = {"array": b, "number": 0.0}[start]
        c, _ = scan(lambda c, _: (c + b, None), first, length=2)
        return scan(lambda c, _: ((a, c[1]), c[0]), (b, c), length=3)[0][1]

    y = sd.if_cond(flag, lambda: a, loops)
    array = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(y.eval({x: array, flag: True}), array.T)
    times = {"array": 3, "number": 2}[start]
    np.testing.assert_array_equal(y.eval({x: array, flag: False}), times * array)


@pytest.mark.parametrize(
    "function",
    [
        nn.sigmoid,
        nn.softplus,
        nn.softsign,
        scipy.special.entr,
        lambda x: scipy.special.kl_div(x, 1),
    ],
)
def test_formulas_for_real_numbers_refuse_complex_ones(function):
    with pytest.raises(DTypeError, match="complex128"):
        function(SameDiff().constant(1j, dtype="complex128"))


def test_branch_that_needs_one_copy_after_another_has_become_a_result():
    def chosen(x, flag):
        def changed():
            once = y.at[np.array([0])].add(10.0)
            return once.at[np.array([1])].add(20.0), 2 * once

        y = x.cumsum()
        return [z + 1 for z in if_cond(flag, changed, lambda: (y, x))]

    found = native(chosen, np.ones(3), np.array(True))
    np.testing.assert_array_equal(found, [[12, 23, 4], [23, 5, 7]])


def test_deconvolution_of_an_empty_image_is_refused_before_its_gradient():
    sd = SameDiff()
    x = sd.placeholder("x", "float64", (4, 0, 1))
    with pytest.raises(ShapeError, match="spatial axis of size 0"):
        sd.cnn.deconv(x, np.ones((5, 1, 1)), stride=3, padding="valid")


def test_loop_whose_state_has_a_size_that_a_custom_op_reveals():
    class Positives(DifferentialFunction):
        op_name = "positives_for_a_loop"

        def calculate_output_shape(self, shapes):
            return [(None,)]

        def compute(self, x):
            return [x[x > 0]]

    def reversed_thrice(x):
        return scan(lambda y, _: (2 * y[::-1], None), Positives()(x), length=3)[0]

    x = np.arange(-100.0, 100)
    np.testing.assert_array_equal(native(reversed_thrice, x), 8 * x[:100:-1])


def test_costly_function_of_a_shift_that_each_step_chooses():
    def rolled(v, shifts):
        return scan(lambda v, shift: (-v, np.exp(np.roll(v, shift))), v, shifts)[1]

    v, shifts = np.arange(4.0), np.arange(100) % 3
    expected = [np.exp(np.roll((-1) ** i * v, shift)) for i, shift in enumerate(shifts)]
    np.testing.assert_allclose(native(rolled, v, shifts), expected, rtol=1e-14)


def test_a_masked_access_that_llvm_splits(monkeypatch):
    monkeypatch.setattr("samediff.runtime.native_executor.host", lambda: WIDE)
    sd, values = SameDiff(), np.arange(12.0).reshape(3, 4)
    x, weights = sd.var("x", values), sd.var("weights", np.ones((6, 9)))
    y = np.pad(x, ((1, 2), (5, 0)))
    (slope,) = sd.gradients(y * y * weights, x)
    found = sd.function([], [y, slope, sd.gradients(slope * slope, x)[0]])()
    for got, expected in zip(found, [np.pad(values, ((1, 2), (5, 0))), 2 * values, 8 * values]):
        np.testing.assert_array_equal(got, expected)
