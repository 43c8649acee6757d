"""Leaves, names, looking things up, editing, and the contract of an op."""

import pickle

import networkx
import numpy as np
import pytest

from samediff import OpType, SameDiff, SDVariable, VariableType, composite
from samediff.errors import GraphError, OutOfRangeError, ShapeError
from tests.support import assert_values, on_numpy

pytestmark = on_numpy


def names(sd):
    return [x.name for x in sd.variables()]


def test_the_four_kinds_of_variable(sd):
    source = np.ones(2)
    x, w, c = sd.placeholder("x", "int8", 2), sd.var("w", source), sd.constant(source, name="c")
    y = w + c
    source[:] = w.get_arr()[:] = 9
    kinds = [v.variable_type.name for v in (x, w, c, y)]
    assert kinds == ["PLACEHOLDER", "VARIABLE", "CONSTANT", "ARRAY"]
    assert (sd.inputs(), sd.outputs(), sd.ops()) == (["x"], ["add"], [y.creator])
    assert isinstance(x.dtype, np.dtype)
    assert y.get_arr().tolist() == [2, 2]
    w.set_array([2, 3])
    c.set_array([10, 20])
    assert y.eval().tolist() == [12, 23]


def test_initial_values_follow_the_seed(backend):
    def values(seed):
        return SameDiff(backend, seed=seed).var("w", shape=(100, 300), init="xavier").get_arr()

    assert values(1).dtype == "float32"
    assert values(1).var() == pytest.approx(2 / 400, rel=0.05)
    assert (values(1) == values(1)).all()
    assert (values(1) != values(2)).any()


def test_default_names_and_scopes(sd):
    x = sd.var("x", [1.0, 2.0])
    x + 1 + np.ones(2)
    with sd.name_scope("a"), sd.name_scope("b"):
        sd.gradients(x.add(1, name="y"), [x, x])
    sd.constant(1)
    expected = ["x", "add", "sd_var", "add_1", "a/b/y", "a/b/gradients", "a/b/gradients:1"]
    assert names(sd) == [*expected, "sd_var_1"]
    assert "a/b/y" in sd
    assert "y" not in sd


def test_renaming_keeps_the_order_and_frees_the_name(sd):
    x = sd.var("x", 1.0)
    y = x + 1
    assert x.rename("first") is x
    sd.var("x", 5.0)
    assert names(sd) == ["first", "add", "x"]
    assert y.rename("y").creator.own_name == "y"
    assert sd.output({}, "y", "x") == {"y": 2, "x": 5}


def test_a_name_stands_for_its_variable_in_ops(sd):
    x = sd.placeholder("x", "float64", ("n",))
    assert_values(sd, {sd.math.exp("x"): [1, 1], sd.sum(x + "n"): 4}, {"x": [0, 0]})
    with pytest.raises(KeyError, match="Did you mean 'exp'"):
        sd.sum("expp")
    sd.var("n", 1.0)
    with pytest.raises(GraphError, match="both a variable and an axis"):
        x / x.shape[0]


def test_variables_hash_by_identity_and_equality_is_an_op(sd):
    a, b = sd.constant(1), sd.constant(1)
    assert len({a: 1, b: 2}) == 2
    assert (a == b).eval()


def test_to_networkx_sees_what_a_body_captures(sd):
    x, w = sd.placeholder("x", "float32", ("n",)), sd.var("w", np.float32(2))
    total, _ = sd.scan(lambda c, v: (c + v * w, None), 0, x, name="total")
    np.exp(total)
    network = sd.to_networkx()
    assert set(network.edges) == {("x", "total"), ("w", "total"), ("total", "exp")}
    assert networkx.is_directed_acyclic_graph(network)
    assert network.nodes["x"]["shape"] == ("n",)
    assert network.nodes["w"]["variable_type"] is VariableType.VARIABLE


def test_the_contract_of_an_op(sd):
    a, b = sd.var("a", np.ones((2, 3), "float32")), sd.var("b", np.ones(3))
    op = (a * b).creator
    assert (op.op_name, op.op_type, op.own_name) == ("multiply", OpType.PAIRWISE, "multiply")
    assert op.larg is op.arg(0) is a
    assert op.rarg is b
    assert op.output_variables[0] is sd["multiply"]
    assert op.site.code == "op = (a * b).creator"
    assert op.calculate_output_data_types([np.dtype("int8"), np.dtype("uint8")]) == ("int16",)
    assert op.calculate_output_shape([(4, 1), (5,)]) == [(4, 5)]


def test_a_composite_is_one_op_with_rules_derived_from_its_body(sd):
    @composite
    def scaled_rows(x: SDVariable, factor: float = 2.0) -> SDVariable:
        return (factor * x * x).sum(-1)

    y = scaled_rows(sd.var("x", [[1.0, 2.0]]), factor=3.0)
    (op,) = sd.ops()
    assert (op.op_name, op.properties["factor"], y.shape) == ("scaled_rows", 3.0, (1,))
    assert op.calculate_output_data_types([np.dtype("float16")]) == ["float16"]
    assert op.calculate_output_shape([(7, 5, 2)]) == [(7, 5)]
    (slope,) = op.do_diff([sd.constant([10.0])])
    assert_values(sd, {y: [15], slope: [[60, 120]]})


def test_a_composite_may_use_its_graphs_ops_and_constants_but_not_its_variables(sd):
    @composite
    def doubled(x: SDVariable) -> SDVariable:
        return sd.nn.relu(x) * sd.constant(2.0)

    @composite
    def weighted(x: SDVariable) -> SDVariable:
        return x * w

    w = sd.var("w", [-1.0, 3.0])
    assert sd.scan(lambda c, v: (c + doubled(v), None), 0, w)[0].eval() == 6
    assert names(sd) == ["w", "scan"]
    with pytest.raises(GraphError, match="only the variables that are its op's arguments"):
        weighted(w + 1).eval()


def test_replace_arg_infers_again_and_leaves_no_stale_gradient(sd):
    x = sd.var("x", [1.0, 2.0])
    y = x * 2
    (slope,) = sd.gradients(y, x)
    f = sd.function([], [y, slope])
    assert [v.tolist() for v in f()] == [[2, 4], [2, 2]]
    y.creator.replace_arg(1, np.stack([x, x]).rename("later"))
    assert y.shape == (2, 2)
    assert [v.tolist() for v in f()] == [[[1, 4], [1, 4]], [4, 8]]
    y.creator.replace_arg(-1, "x")
    assert y.eval().tolist() == [1, 4]


def test_replace_arg_reaches_into_a_loop(sd):
    w = sd.var("w", 2.0)
    y, _ = sd.scan(lambda c, _: (c * w, None), 1, length=3)
    place = next(i for i, x in enumerate(y.creator.args) if x is w)
    y.creator.replace_arg(place, sd.var("v", [1.0, 3.0]))
    assert y.eval().tolist() == [1, 27]


def test_a_replacement_that_fails_changes_nothing(sd):
    x = sd.var("x", [1.0, 2.0])
    y = x + 1
    z, longer = y @ x, sd.constant(np.ones(3), "longer")
    for i, replacement, error in [
        (0, z, GraphError),
        (0, longer, ShapeError),
        (2, x, OutOfRangeError),
        (0, SameDiff().var("x", 1.0), GraphError),
    ]:
        with pytest.raises(error):
            y.creator.replace_arg(i, replacement)
        assert (z.eval(), names(sd)) == (8, ["x", "add", "matmul", "longer"])


def test_outputs_and_gradients_keep_their_nesting(sd):
    layer = {"w": sd.var("weight", 2.0), "b": [sd.var("w", 3.0)]}
    y = layer["w"] * layer["b"][0] ** 2
    f = sd.function([], {"y": y, "slopes": sd.gradients(y, layer)})
    assert f() == f(training=True) == {"y": 18, "slopes": {"w": 9, "b": [12]}}
    assert (list(f()), list(f()["slopes"])) == (["y", "slopes"], ["w", "b"])
    assert sd.function([], [y, sd.gradients(y, "w")])() == (18, [12])


def test_a_graph_and_a_function_show_what_they_take(sd):
    f = sd.function("x", sd.placeholder("x", "float32", ("n",)).sum(name="y"))
    assert repr(f) == "<Function (x: float32[n]) -> y>"
    assert repr(sd) == "<SameDiff on numpy: inputs ['x'], ops: 1>"


def test_a_function_is_pickled_with_a_graph_of_its_own(sd):
    x, total, calls = sd.placeholder("x", "float64", ()), sd.var("total", 1.0), sd.var("c", 0.0)
    for outputs, second in [(total, 3), ([total], (3,)), ({"sum": [total]}, {"sum": [3]})]:
        f = pickle.loads(pickle.dumps(sd.function(x, outputs, {total: total + x, calls: 1.0})))
        f(2)
        assert (f(2), total.get_arr()) == (second, 1)


def test_nested_outputs_stay_apart_from_gradients(sd):
    w = sd.var("w", 3.0)
    loss, other = (w * w).mark_as_loss().rename("loss"), (w + 1).rename("other")
    found = sd.calculate_gradients_and_outputs({}, {"w": [loss, other]})
    assert found == ({"w": 6}, {"loss": 9, "other": 4})
