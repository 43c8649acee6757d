"""TensorArray. Its values and derivatives on ordinary inputs are rows of the op table."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.errors import DTypeError, OutOfRangeError, ShapeError, UnwrittenSlotError
from tests.support import assert_values, on_numpy

ROWS = np.arange(8.0).reshape(4, 2)


def test_each_method_is_an_op_of_its_own():
    sd = SameDiff()
    slots = sd.tensor_array("int16").split(np.int16(ROWS), [1, 3]).write(2, [[1, 2]])
    results = [slots.flow, slots.size(), slots.read(0), slots.concat(), slots.gather([0, 2])]
    assert [(type(y.creator).__name__, str(y.type)) for y in results] == [
        ("TensorArrayWrite", "float32[]"),
        ("TensorArraySize", "int32[]"),
        ("TensorArrayRead", "int16[?, 2]"),
        ("TensorArrayConcat", "int16[?, 2]"),
        ("TensorArrayGather", "int16[2, ?, 2]"),
    ]


def test_an_older_value_keeps_its_contents(sd):
    x = sd.var("x", [1.0, 2.0])
    old = sd.tensor_array("float64").unstack(x)
    left, right = old.write(0, x[1] * 10), old.write(2, 7)
    y = left.read(0) + old.read(0) * old.read(0) + right.read(0)
    expected = {old.stack(): [1, 2], left.stack(): [20, 2], right.stack(): [1, 2, 7], y: 22}
    assert_values(sd, expected | {old.size(): 2, sd.gradients(y, x)[0]: [3, 10]})


@on_numpy
def test_what_is_overwritten_gets_no_gradient(sd):
    x = sd.var("x", [1.0, 2.0, 3.0])
    y = sd.tensor_array("float64", 2, dynamic_size=False).scatter([1, 0, 1], x).gather([1, 1, 0])
    assert_values(sd, {y: [3, 3, 2], sd.gradients(y, x)[0]: [0, 1, 2]})


@on_numpy
def test_do_diff_of_a_write_is_a_read(sd):
    written = sd.tensor_array("float64").write(0, sd.var("x", [1.0, 2.0]))
    flow_gradient, _ = written.read(0).creator.do_diff([sd.constant([5.0, 6.0])])
    assert written.flow.creator.do_diff([flow_gradient])[2].eval().tolist() == [5, 6]


def test_split_with_lengths_that_are_fed(sd):
    x, lengths = sd.var("x", ROWS), sd.placeholder("lengths", "int32", (None,))
    slots = sd.tensor_array("float64").split(x, lengths)
    f = sd.function(lengths, [slots.read(1), slots.size(), *sd.gradients(slots.read(1), x)])
    assert [y.tolist() for y in f([1, 2, 1])] == [
        ROWS[1:3].tolist(),
        3,
        [[0, 0], [1, 1], [1, 1], [0, 0]],
    ]
    assert f([4, 0])[0].shape == (0, 2)
    with pytest.raises(ShapeError, match="sum to 3, but the value has 4 rows"):
        f([1, 2])
    with pytest.raises(ShapeError, match="slot 1 would have -1 rows"):
        f([5, -1])


def test_a_loop_that_keeps_some_rows(sd):
    x = sd.placeholder("x", "float64", (None, 2))

    def keep(slots, row):
        return sd.if_cond(row[0] > 2, lambda: slots.write(slots.size(), row), lambda: slots), None

    kept = sd.scan(keep, sd.tensor_array("float64"), x)[0].stack()
    assert kept.shape == (None, 2)
    assert_values(sd, {kept: ROWS[2:], sd.gradients(kept, x)[0]: 1 * (ROWS > 3)}, {x: ROWS})
    assert kept.eval({x: ROWS[:1]}).shape == (0, 2)


@on_numpy
def test_the_shape_of_slots_before_any_write(sd):
    uneven = sd.tensor_array("float32", element_shape=(None, 2))
    assert sd.tensor_array("float32").stack().shape is None
    expected = {
        sd.tensor_array("float32", element_shape=(3,)).stack(): np.zeros((0, 3)),
        uneven.concat(): np.zeros((0, 2)),
        uneven.write(0, [[1, 2]]).write(1, [[3, 4], [5, 6]]).concat(): [[1, 2], [3, 4], [5, 6]],
    }
    assert_values(sd, expected)


def test_errors_name_the_slot(sd):
    i, j = (sd.placeholder(name, "int64", ()) for name in "ij")
    fixed = sd.function([i, j], sd.tensor_array("float32", 3, False).write(i, 1).read(j))
    growing = sd.function(i, sd.tensor_array("float32").write(i, 1).stack())
    for call, error, message in [
        (lambda: fixed(3, 0), OutOfRangeError, "write: slot 3 is out of range .* of size 3"),
        (lambda: fixed(0, -1), OutOfRangeError, "read: slot -1 is out of range"),
        (lambda: fixed(0, 2), UnwrittenSlotError, "read: slot 2 has not been written"),
        (lambda: growing(-1), OutOfRangeError, "slot -1 is out of range"),
        (lambda: growing(2**40), OutOfRangeError, f"slot {2**40} is out of range"),
        (lambda: growing(1), UnwrittenSlotError, "stack: slot 0 has not been written"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert fixed(2, 2) == 1


@on_numpy
@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda a: a.write(4, np.int32(1)), DTypeError, "slot 4 of a float64 .* int32"),
        (lambda a: a.write(0, [1j]), DTypeError, "complex128, which float64 cannot hold"),
        (lambda a: a.write(0.5, 1), DTypeError, "index must be of an integer dtype"),
        (lambda a: a.write(0, ROWS).write(1, ROWS.T), ShapeError, "only in their first axis"),
        (lambda a: a.write(0, ROWS).write(1, 1), ShapeError, "cannot be both"),
        (lambda a: a.write(0, 1).concat(), ShapeError, "Use stack"),
        (lambda a: a.scatter([0], ROWS), ShapeError, "1 indices for 4 rows"),
        (lambda a: a.split(ROWS, [1, 1]), ShapeError, "sum to 2, but the value has 4 rows"),
        (lambda a: a.split(ROWS, [3, 1]).stack().eval(), ShapeError, "slot 1 has fewer"),
        (lambda a: a.write(2, ROWS).split(ROWS, [4]).size().eval(), ShapeError, "1 lengths for 3"),
    ],
)
def test_a_mistake(sd, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(sd.tensor_array("float64"))
