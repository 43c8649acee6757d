"""Freezing, renaming, replacing arguments, and look-ups."""

import numpy as np
import pytest

from samediff import SameDiff, VariableType
from samediff.errors import (
    DTypeError,
    GraphError,
    OutOfRangeError,
    ShapeError,
    UnknownNameError,
)

X = np.float32([[1, 2], [3, 4], [5, 6]])


def linear(sd):
    x = sd.placeholder("x", "float32", ("batch", 2))
    w, b = sd.var("w", np.float32([1, -2])), sd.var("b", np.float32(0.5))
    product = sd.matmul(x, w, name="product")
    y = (product + b).rename("y")
    (y * y).sum(name="loss").mark_as_loss()
    return x, w, b, y


@pytest.fixture
def model():
    sd = SameDiff("numpy")
    linear(sd)
    return sd


def test_a_frozen_variable_keeps_its_value_and_gets_no_gradient(sd):
    x, w, _, y = linear(sd)
    f = sd.function([x], y)
    before = f(X)
    assert list(sd.calculate_gradients({x: X})) == ["w", "b"]
    assert sd.convert_to_constant("w") is w and w.variable_type is VariableType.CONSTANT
    assert list(sd.calculate_gradients({x: X})) == ["b"]
    np.testing.assert_array_equal(f(X), before)
    sd.convert_to_variables([w])
    w.set_array([0, 1])
    assert list(sd.calculate_gradients({x: X})) == ["w", "b"]
    np.testing.assert_array_equal(f(X), X[:, 1] + 0.5)


def test_a_function_does_not_update_a_variable_that_was_frozen_since(sd):
    count = sd.var("count", 0.0)
    step = sd.function([], count, {count: count + 1})
    step()
    sd.convert_to_constant(count)
    with pytest.raises(GraphError, match="only a variable can be updated"):
        step()
    sd.convert_to_variable(count)
    step()
    assert count.get_arr() == 2


@pytest.mark.parametrize(
    ("edit", "error", "message"),
    [
        (lambda sd: sd.convert_to_constants("w", "y"), GraphError, "'y' cannot become a constant"),
        (lambda sd: sd.convert_to_variable("x"), GraphError, "of type placeholder"),
        (lambda sd: sd.convert_to_variable("whole"), DTypeError, "only floats"),
        (lambda sd: sd.convert_to_constants("w", "bb"), UnknownNameError, "Did you mean 'b'"),
        (lambda sd: sd.rename_variable("w", "b"), GraphError, "already taken"),
        (lambda sd: sd.replace_arg_for(1, "y", "product"), GraphError, "'product' -> 'y' -> 'pro"),
        (lambda sd: sd.replace_arg_for(0, "y", "y"), GraphError, "cycle: 'y' -> 'y'"),
        (lambda sd: sd.replace_arg_for(1, "whole", "product"), ShapeError, "matmul"),
        (lambda sd: sd.replace_arg_for(0, "whole", "loss"), DTypeError, "loss must be a float"),
        (lambda sd: sd.replace_arg_for(2, "b", "y"), OutOfRangeError, "2 arguments"),
        (lambda sd: sd.replace_arg_for(0, "b", "w"), GraphError, "no op computes 'w'"),
        (lambda sd: sd.replace_arg_for(0, sd.dup()["b"], "y"), GraphError, "another graph"),
    ],
)
def test_a_refused_edit_changes_nothing(model, edit, error, message):
    model.constant([1, 2, 3], "whole")

    def state():
        readers = list(map(model.get_ops_reading, model.variable_map()))
        return model.summary(), model.graph.version, model["loss"].eval({"x": X}), readers

    before = state()
    with pytest.raises(error, match=message):
        edit(model)
    assert state() == before


def test_a_renamed_variable_keeps_its_place(model):
    model.rename_variable("w", "weights")
    model.rename_variable("product", "xw")
    assert [x.name for x in model.variables()][:4] == ["x", "weights", "b", "xw"]
    assert "w" not in model and model.get_op("xw").own_name == "xw"
    assert list(model.calculate_gradients({"x": X})) == ["weights", "b"]


def test_functions_and_gradients_follow_a_replaced_argument(sd):
    x, w, _, y = linear(sd)
    f = sd.function([x], [y, *sd.gradients(y, w)])
    f(X)
    sd.replace_arg_for(1, w.astype("float64") ** 2, "product")
    assert y.dtype == sd["loss"].dtype == np.float64
    values, gradient = f(X)
    np.testing.assert_array_equal(values, X @ [1, 4] + 0.5)
    np.testing.assert_array_equal(gradient, X.sum(0) * [2, -4])
    defined = {x for x in sd.variables() if x.creator is None}
    for op in sd.ops():
        assert all(x in defined or x.type.weak for x in op.args)
        defined.update(op.outputs)


def test_many_ops_can_be_put_between_the_same_two(model):
    for _ in range(100):
        model.replace_arg_for(0, model.get_op("y").args[0] + 1, "y")
    results = [x for x in model.variables() if x.creator]
    assert [x.creator for x in results] == model.ops() and results[101] is model["y"]
    assert model.get_ops_reading("product") == [results[1].creator]
    for sd in (model, model.dup()):
        np.testing.assert_array_equal(sd["y"].eval({"x": X}), X @ [1, -2] + 100.5)


def test_what_a_loop_captures_can_be_replaced(sd):
    rate, other = sd.var("rate", 2.0), sd.var("other", 3.0)
    grown = sd.while_loop(1.0, lambda x: x < 20, lambda x: x * rate, name="grown")
    sd.replace_arg_for(sd.get_inputs_for_op(grown).index("rate"), other, grown)
    for graph in (sd, sd.dup()):
        assert graph["grown"].eval() == 27
        assert graph.calculate_gradients({}) == {"rate": 0, "other": 27}


def test_the_inside_of_a_body_is_not_edited():
    sd, inside = SameDiff("numpy"), []
    x = sd.constant(1.0)
    y = sd.if_cond(x > 0, lambda: inside.append(x + x) or inside[0], lambda: x)
    with pytest.raises(GraphError, match="inside a body"):
        inside[0].creator.replace_arg(0, x)
    with pytest.raises(GraphError, match="inside a body"):
        y.creator.replace_arg(1, inside[0])


@pytest.mark.parametrize("within_body", [False, True])
def test_a_size_that_data_reveals_outlives_edits(within_body):
    sd = SameDiff("numpy")
    x, count = sd.placeholder("x", "float32", (4,)), sd.placeholder("count", "int64", ())
    head = sd.slice(x, [0], [count])

    def ramp():
        return sd.range(head.sizes[0]) * 2

    y = (sd.checkpoint(ramp)() if within_body else ramp()).rename("y")
    feeds = {"x": [1, 2, 3, 4], "count": 2}
    sd.convert_data_types({x: "float64"})
    assert y.eval(feeds).tolist() == sd.dup()["y"].eval(feeds).tolist() == [0, 2]
    sd.replace_arg_for(-1, sd.constant(3), head)
    assert y.eval(feeds).tolist() == sd.dup()["y"].eval(feeds).tolist() == [0, 2, 4]


def test_a_size_that_is_in_use_cannot_lose_its_axis():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float32", (2, 2))
    picked = x[x > 0]
    sd.range(picked.sizes[0])
    with pytest.raises(ShapeError, match="its sizes are used"):
        sd.replace_arg_for(1, sd.constant([True, False]), picked)


def test_an_open_size_becomes_known_when_its_source_does():
    sd = SameDiff("numpy")
    ones = sd.ones([sd.placeholder("count", "int64", ())])
    doubled = 2 * ones
    sd.replace_arg_for(0, sd.constant(3), ones)
    assert doubled.shape == (3,)


def test_look_ups(model):
    with model.with_name_scope("outer"), model.name_scope("inner"):
        assert model.current_name_scope() == "outer/inner"
        halves = model.split(model["w"] * 2, 2)
    assert model.current_name_scope() is None
    assert model.get_variable_output_op("w") is None
    assert model.get_variable_output_op("y") is model.get_op("y") is model.ops()[1]
    assert model.get_inputs_for_op("outer/inner/multiply") == ["w", "2"]
    assert model.get_outputs_for_op(halves[1].creator) == [y.name for y in halves]
    assert [op.op_name for op in model.get_ops_reading("w")] == ["matmul", "multiply"]
    assert [op.op_name for op in model.get_ops_in_scope("outer")] == ["multiply", "split"]
    assert len(model.get_variables_in_scope("outer/inner")) == 3
    assert model.get_variables_in_scope("out") == []
    assert list(model.variable_map()) == [x.name for x in model.variables()]


def test_chosen_outputs_are_the_default_of_a_run(model):
    model.set_outputs("y", "product")
    model.associate_array_with_variable([1, 1], "w")
    assert model.dup().output({"x": X})["product"].tolist() == [3, 7, 11]
    model.set_outputs()
    assert model.outputs() == ["loss"]
