"""Finding and replacing subgraphs."""

import re

import numpy as np
import pytest

from samediff import Pattern, SameDiff, ops
from samediff.errors import ArgumentError, DTypeError, GraphError, ShapeError, UnknownNameError

X = np.float32([[1, -2], [3, 4]])
DENSE = Pattern("add", Pattern("matmul", "x", "w", label="product"), "b", any_order=True)


def two_layers(sd):
    x = sd.placeholder("x", "float32", ("batch", 2))
    w, b = sd.var("w", X / 4), sd.var("b", np.float32([1, -1]))
    hidden = sd.nn.relu((x @ w + b).rename("first"), name="hidden")
    y = (b + hidden @ w).rename("second")
    (y * y).sum(name="loss").mark_as_loss()
    return sd


@pytest.fixture
def model():
    return two_layers(SameDiff("numpy"))


def op_names(sd):
    return [op.op_name for op in sd.ops()]


@pytest.mark.parametrize(
    ("pattern", "roots"),
    [
        (DENSE, ["first", "second"]),
        (Pattern("add", Pattern("matmul"), None), ["first"]),
        (Pattern("add", Pattern("matmul")), []),
        (Pattern("add", Pattern("matmul"), ...), ["first"]),
        (Pattern(None, "same", "same"), ["multiply"]),
        (Pattern(("relu", "sum")), ["hidden", "loss"]),
        (Pattern(re.compile("mat.*")), ["matmul", "matmul_1"]),
        (Pattern(ops.nn.relu), ["hidden"]),
        (Pattern(SameDiff().nn.relu), ["hidden"]),
        (Pattern(SameDiff().math.add), ["first", "second"]),
        (Pattern(np.add, name="second"), ["second"]),
        (Pattern(name=re.compile("f.*|l.*")), ["first", "loss"]),
        (Pattern(where=lambda op: op.output.shape == ()), ["loss"]),
    ],
)
def test_what_a_pattern_finds(model, pattern, roots):
    assert [match.root.own_name for match in model.get_subgraphs_matching(pattern)] == roots


def test_the_parts_of_a_match(model):
    match = model.get_subgraphs_matching(DENSE)[1]
    assert [op.own_name for op in match.ops] == ["matmul_1", "second"]
    assert [x.name for x in match.inputs] == ["b", "hidden", "w"]
    assert [x.name for x in (*match.outputs, match["product"])] == ["second", "matmul_1"]
    with pytest.raises(UnknownNameError, match="Did you mean 'product'"):
        match["prodct"]


def test_an_order_is_taken_back_when_a_later_label_disagrees():
    sd = SameDiff("numpy")
    a, b = sd.var("a", 1.0), sd.var("b", 2.0)
    (a * b) / b
    pattern = Pattern("divide", Pattern("multiply", "gone", "kept", any_order=True), "gone")
    assert [match["kept"].name for match in sd.get_subgraphs_matching(pattern)] == ["a"]


def test_a_mistake_in_a_pattern_is_told(model):
    with pytest.raises(UnknownNameError, match="Did you mean 'matmul'"):
        Pattern("matmull")
    with pytest.raises(DTypeError, match="no Pattern"):
        Pattern("add", ..., "x")
    with pytest.raises(DTypeError, match="not an op"):
        Pattern(3)
    with pytest.raises(DTypeError, match="expected a Pattern"):
        model.get_subgraphs_matching("add")


def test_names_functions_and_gradients_outlive_a_replacement(sd):
    two_layers(sd)
    f = sd.function("x", ["first", "loss", *sd.gradients("loss", ["first", "w"])])
    before = f(X)
    fused = sd.replace_subgraphs_matching(DENSE, lambda m: sd.nn.linear(m["x"], m["w"], m["b"]))
    assert fused == 2
    assert op_names(sd) == ["linear", "relu", "linear", "multiply", "sum", "gradients"]
    assert [x.name for x in sd.variables()][3:6] == ["first", "hidden", "second"]
    for got, want in zip(f(X), before):
        np.testing.assert_allclose(got, want, rtol=1e-6)
    assert sd.dup().summary() == sd.summary()


def test_a_replacement_may_wrap_the_match_and_change_its_type(model):
    first = model["first"].eval({"x": X})
    model.replace_subgraphs_matching(
        Pattern("relu"), lambda match: np.minimum(match.outputs[0], 1).astype("float64")
    )
    assert op_names(model)[2:5] == ["relu", "minimum", "cast"]
    assert model["loss"].dtype == np.float64
    np.testing.assert_array_equal(model["hidden"].eval({"x": X}), np.clip(first, 0, 1))


def test_overlapping_matches_may_be_replaced_by_their_input():
    sd = SameDiff("numpy")
    y = x = sd.var("x", 3.0)
    for _ in range(5):
        y = y * 1
    assert sd.replace_subgraphs_matching(Pattern("multiply", "x", 1), lambda m: m["x"]) == 5
    assert op_names(sd) == ["identity"] * 5
    assert y.eval() == 3 and sd.gradients(y, x)[0].eval() == 1


def test_an_op_with_several_results():
    sd = SameDiff("numpy")
    left, right = sd.split(sd.constant([1, 2, 3, 4]), 2)
    sd.replace_subgraphs_matching(Pattern("split"), lambda m: [m.outputs[1], -m.outputs[0]])
    assert (left.eval().tolist(), right.eval().tolist()) == ([3, 4], [-1, -2])


def test_an_inner_result_stays_only_while_it_is_read(model):
    removed, read = model["matmul"], model["matmul_1"]
    f = model.function("x", removed)
    f(X)
    np.sin(read)
    model.replace_subgraphs_matching(DENSE, lambda m: model.nn.linear(m["x"], m["w"], m["b"]))
    assert "matmul" not in model and model["matmul_1"] is read
    for use in (lambda: removed + 1, removed.eval, lambda: f(X), lambda: removed.rename("back")):
        with pytest.raises(GraphError, match="'matmul' was removed"):
            use()


def test_a_match_may_be_left_alone(model):
    before = model.summary()
    assert model.replace_subgraphs_matching(DENSE, lambda m: (m["x"] * 2, None)[1]) == 0
    assert model.summary() == before


def failing(match):
    match["w"].rename("renamed")
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("replacement", "error", "message"),
    [
        (lambda m: m["x"] * m["x"].graph.find("loss"), GraphError, "would make a cycle"),
        (lambda m: m["x"][:, :1] if m["x"].name == "x" else None, ShapeError, "matmul"),
        (lambda m: [m["x"], m["x"]], ArgumentError, "its replacement has 2"),
        (lambda m: SameDiff().constant(1.0), GraphError, "another graph"),
        (failing, KeyboardInterrupt, None),
    ],
)
def test_a_refused_replacement_changes_nothing(model, replacement, error, message):
    def state():
        own_names = [op.own_name for op in model.ops()]
        return model.summary(), own_names, set(model.graph.names.taken), model.output({"x": X})

    before = state()
    with pytest.raises(error, match=message):
        model.replace_subgraphs_matching(DENSE, replacement)
    assert state() == before


def test_a_gradient_is_not_silently_cut_off(model):
    model.gradients("loss", "matmul")
    with pytest.raises(GraphError, match="with respect to 'matmul'"):
        model.replace_subgraphs_matching(DENSE, lambda m: model.nn.linear(m["x"], m["w"], m["b"]))
