"""Importing GraphDefs: names, shapes, control flow and errors."""

import numpy as np
import pytest

from samediff import SameDiff, import_tensorflow
from samediff.errors import (
    FailedAssertionError,
    FileFormatError,
    UnknownNameError,
    UnsupportedError,
    UnsupportedOpsError,
)
from samediff.training import Sgd
from tests.formats.graph_defs import GraphDef, Shape

X = np.arange(12, dtype=np.float32).reshape(2, 3, 2)


@pytest.fixture
def g():
    return GraphDef()


def imported(g, backend="numpy", **options):
    return import_tensorflow(bytes(g), backend, **options)


def value(sd, name, **feeds):
    return sd[name].eval(feeds).tolist()


def test_tensors_keep_their_names_and_a_file_can_be_read(g, tmp_path):
    x = g.placeholder("x", 4)
    halves = g.Split(0, x, num_split=2, name="add")
    g.Round(g.SquaredDifference(halves, f"{halves}:1", name="add_1"), name="a/b")
    (tmp_path / "graph.pb").write_bytes(bytes(g))
    sd = import_tensorflow(tmp_path / "graph.pb", "numpy")
    assert (sd.inputs(), sd.outputs()) == (["x"], ["a/b"])
    found = sd.output({"x": [1, 2, 4, 8]}, "add", "add:1", "a/b")
    assert [y.tolist() for y in found.values()] == [[1, 2], [4, 8], [9, 36]]
    assert "SquaredDifference" in sd["add_1"].creator.tensorflow_names


def test_shape_arithmetic_becomes_symbolic_sizes(g, backend):
    x = g.placeholder("x", -1, 3, 2)
    batch = g.StridedSlice(g.Shape(x), [0], [1], [1], shrink_axis_mask=1)
    rest = g.Prod(g.Slice(g.Shape(x), [1], [-1]), [0])
    g.Reshape(x, g.Pack(batch, rest), name="flat")
    g.Reshape(x, g.Pack(g.Mul(batch, 3), -1), name="rows")
    sd = imported(g, backend, input_shapes={"x": ("batch", 3, 2)})
    assert (sd["flat"].shape, sd["rows"].shape) == (("batch", 6), (None, 2))
    assert value(sd, "rows", x=X) == X.reshape(6, 2).tolist()


def test_a_shape_may_be_fed(g):
    g.Reshape(X, g.Pack(g.placeholder("n", dtype=np.int32), -1), name="y")
    g.Reshape(X, g.placeholder("shape", 2, dtype=np.int32), name="z")
    g.UnsortedSegmentSum([1, 2], [1, 1], "n", name="sums")
    sd = imported(g).dup()
    assert value(sd, "y", n=4) == value(sd, "z", shape=[-1, 3]) == X.reshape(4, 3).tolist()
    assert value(sd, "sums", n=3) == [0, 3, 0]


def test_one_axis_may_be_fed(g):
    axis = g.placeholder("axis", dtype=np.int32)
    names = g.Cumsum(X, axis), g.ArgMax(X % 5, axis)
    for i in (1, -1):
        sums, places = imported(g).output({"axis": i}, *names).values()
        assert (sums.tolist(), places.tolist()) == (
            X.cumsum(i).tolist(),
            (X % 5).argmax(i).tolist(),
        )


def test_the_other_axes_of_a_tensordot_are_known(g):
    others = g.ListDiff(g.Range(0, g.Rank(g.placeholder("x", -1, 3, 2)), 1), [1])
    g.Transpose("x", g.ConcatV2(others, [1], 0), name="y")
    assert imported(g)["y"].shape == (None, 2, 3)


@pytest.mark.parametrize("keepdims", [False, True])
def test_the_axes_of_a_reduction_may_be_fed(g, keepdims):
    g.Mean(X, g.placeholder("axes", 2, dtype=np.int32), keep_dims=keepdims, name="y")
    sd = imported(g)
    for axes in [(0, 1), (-1, 0)]:
        assert value(sd, "y", axes=axes) == X.mean(axes, keepdims=keepdims).tolist()


def test_weights_can_be_trained_and_saved(g, tmp_path):
    w = g.Identity(g.constant([[0.0]], name="w"))
    g.Sum(g.Square(g.Sub(g.MatMul(g.placeholder("x", -1, 1), w), 4.0)), [0, 1], name="loss")
    sd = imported(g, trainable=True)
    assert sd.fit({"x": [[1.0]]}, epochs=2, updater=Sgd(0.25)).loss == [16, 4]
    sd.save(tmp_path / "model.sd")
    assert value(SameDiff.load(tmp_path / "model.sd", "numpy"), "loss", x=[[1.0]]) == 1


def test_a_default_is_an_input_only_if_it_is_given_a_shape(g):
    g.Neg(g.PlaceholderWithDefault(2.0, name="x", dtype=np.float32, shape=Shape()), name="y")
    assert value(imported(g), "y") == -2
    assert value(imported(g, input_shapes={"x": ()}), "y", x=3) == -3


def test_listed_values_repeat_their_last(g):
    g.constant(np.zeros(3, np.float16), name="x")
    listed = g.proto.node[0].attr["value"].tensor
    listed.tensor_content = b""
    listed.half_val.extend([0x3C00, 0xC000])
    assert value(imported(g), "x") == [1, -2, -2]


# Control flow.


def test_a_branch_within_a_loop_has_a_gradient(g, backend):
    x = g.placeholder("x")

    def step(i, y):
        is_odd = g.Equal(g.FloorMod(i, 2), 1)
        inputs = [y, g.entered("loop", x)]
        (y,) = g.cond(is_odd, inputs, lambda y, x: [g.Mul(y, x)], lambda y, x: [g.Add(y, x)])
        return g.Add(i, g.constant(1, f"^{i}")), y

    _, y = g.loop("loop", [0, 1.0], lambda i, _: g.Less(i, 3), step)
    sd = imported(g, backend)
    assert [op.op_name for op in sd.ops() if op.op_name != "identity"] == ["while_loop"]
    slope = sd.gradients(y, x)[0].name
    assert (value(sd, y, x=3), value(sd, slope, x=3)) == ((1 + 3) * 3 + 3, 2 * 3 + 2)


def test_nested_loops(g):
    def outer(i, total):
        step = lambda j, total: (g.Add(j, 1), g.Add(total, j))  # noqa: E731
        below = lambda j, _: g.Less(j, g.entered("inner", i))  # noqa: E731
        return g.Add(i, 1), g.loop("inner", [g.constant(0, f"^{i}"), total], below, step)[1]

    n = g.placeholder("n", dtype=np.int32)
    _, total = g.loop("outer", [0, 0], lambda i, _: g.Less(i, g.entered("outer", n)), outer)
    assert value(imported(g), total, n=5) == sum(j for i in range(5) for j in range(i))


def test_branches_on_one_predicate_may_follow_each_other(g):
    p, x = g.placeholder("p", dtype=bool), g.placeholder("x")
    y, z = g.cond(p, [x], lambda x: [g.Neg(x), x], lambda x: [x, g.Square(x)])
    (w,) = g.cond(p, [y, z], lambda y, z: [g.Mul(y, z)], lambda y, z: [g.Add(y, z)])
    sd = imported(g)
    assert [value(sd, w, p=p, x=3) for p in (True, False)] == [-9, 12]


def test_results_that_share_work_come_from_one_branch(g):
    p, x = g.placeholder("p", dtype=bool), g.placeholder("x")
    g.cond(p, [x], lambda x: [y := g.Exp(x), g.Neg(y)], lambda x: [x, x])
    assert [op.op_name for op in imported(g).ops()].count("if_cond") == 1


def test_a_constant_predicate_picks_between_sides_of_different_ranks(g):
    (y,) = g.cond(g.constant(False), [[1, 2]], lambda x: [x], lambda x: [g.Pack(x)])
    assert value(imported(g), y) == [[1, 2]]


def test_sizes_may_differ_between_sides_and_between_steps(g):
    p = g.placeholder("p", dtype=bool)
    (x,) = g.cond(p, [[1, 2]], lambda x: [x], lambda x: [g.Tile(x, [2])])
    (y,) = g.loop("loop", [x], lambda y: g.Less(g.Size(y), 3), lambda y: [g.Tile(y, [3])])
    sd = imported(g).dup()
    assert [value(sd, y, p=p) for p in (True, False)] == [[1, 2] * 3, [1, 2] * 2]


def test_a_loop_fills_a_tensor_array(g):
    x = g.placeholder("x", -1, 2)
    count = g.StridedSlice(g.Shape(x), [0], [1], [1], shrink_axis_mask=1)
    rows, sums = (g.TensorArrayV3(count, dtype=np.float32) for _ in range(2))
    filled = g.TensorArrayScatterV3(rows, g.Range(0, count, 1), x, f"{rows}:1")

    def step(i, total, flow):
        row = g.TensorArrayReadV3(g.entered("loop", rows), i, g.entered("loop", filled))
        total = g.Add(total, row)
        return g.Add(i, 1), total, g.TensorArrayWriteV3(g.entered("loop", sums), i, total, flow)

    initial = [0, [0.0, 0.0], f"{sums}:1"]
    *_, flow = g.loop("loop", initial, lambda i, *_: g.Less(i, g.entered("loop", count)), step)
    y = g.TensorArrayGatherV3(sums, g.Range(0, g.TensorArraySizeV3(sums, flow), 1), flow)
    assert value(imported(g).dup(), y, x=X[0]) == X[0].cumsum(0).tolist()


def test_functional_loops_and_branches_over_lists(g):
    halve = g.function("halve", "n", lambda f, n: [f.FloorDiv(n, 2)])
    grow = g.function("grow", "n", lambda f, n: [f.AddV2(f.Mul(n, 3), 1)])

    def step(f, n, seen):
        following = f.If(f.FloorMod(n, 2), n, then_branch=grow, else_branch=halve)
        return [following, f.TensorListPushBack(seen, n)]

    test = g.function("test", "n seen", lambda f, n, seen: [f.Greater(n, 1)])
    n, empty = g.placeholder("n", dtype=np.int32), g.EmptyTensorList(-1, -1, element_dtype=np.int32)
    loop = g.While(n, empty, cond=test, body=g.function("step", "n seen", step))
    g.TensorListStack(f"{loop}:1", -1, name="path")
    g.Case(n, 10, branches=[halve, grow], name="case")
    sd = imported(g)
    assert value(sd, "path", n=6) == [6, 3, 10, 5, 16, 8, 4, 2]
    assert [value(sd, "case", n=n) for n in (0, 1, 7, -1)] == [5, 31, 31, 31]


@pytest.mark.parametrize("guarded", [False, True])
def test_what_waits_for_an_assertion_fails_with_it(g, guarded, backend):
    x = g.placeholder("x")
    holds = g.Greater(x, 0.0)

    def check(holds):
        return g.Assert(holds, b"x must be {positive}")

    if guarded:
        failing = lambda holds: [g.Identity(holds, f"^{check(holds)}")]  # noqa: E731
        (awaited,) = g.cond(holds, [holds], lambda holds: [holds], failing)
    else:
        awaited = g.NoOp(f"^{check(holds)}")
    g.Mul(x, g.constant(2.0, f"^{awaited}"), name="y")
    sd = imported(g, backend)
    assert value(sd, "y", x=2) == 4
    with pytest.raises(FailedAssertionError, match=r"x must be \{positive\}"):
        value(sd, "y", x=-2)


def test_an_ensured_shape_is_checked(g):
    g.EnsureShape(g.placeholder("x", -1, -1), shape=Shape((-1, 2)), name="y")
    assert value(imported(g), "y", x=X[0]) == X[0].tolist()
    with pytest.raises(FailedAssertionError, match="the shape must be"):
        value(imported(g), "y", x=X[0].T)


def test_a_deep_graph_needs_no_recursion(g):
    y = g.placeholder("x")
    for _ in range(1500):
        y = g.Neg(y)
    assert imported(g)[y].shape == ()


# Errors.


def test_one_error_lists_all_unsupported_ops_unless_they_are_not_needed(g):
    f = g.function("f", "x", lambda f, x: [f.Exotic(x)])
    g.function("uncalled", "x", lambda f, x: [f.Unused(x)])
    g.Exotic(g.Rare(g.PartitionedCall(g.Neg(1.0, name="y"), f=f)))
    with pytest.raises(UnsupportedOpsError) as raised:
        imported(g)
    assert raised.value.counts == {"Exotic": 2, "Rare": 1}
    assert value(imported(g, outputs=["y:0"]), "y") == -1


@pytest.mark.parametrize(
    ("build", "error", "reason"),
    [
        (lambda g: g.Relu(1.0, slope=2.0), UnsupportedError, "'slope'(.|\n)*Relu node"),
        (
            lambda g: g.ExpandDims(X, g.placeholder("i", dtype=np.int32)),
            UnsupportedError,
            "'i' must be known",
        ),
        (lambda g: g.Neg("nothing"), FileFormatError, "'nothing', which does not exist"),
        (lambda g: g.Neg("y", name="y"), FileFormatError, "depends on itself"),
        (lambda g: g.Neg(g.Neg(1, name="y"), name="y"), FileFormatError, "a name of its own"),
        (lambda g: g.Merge(1, 2), FileFormatError, "ends no loop or branch"),
        (lambda g: g.Neg(g.Neg(1) + ":1"), UnsupportedError, "result 1 of"),
        (lambda g: g.Add(1), FileFormatError, "inputs"),
        (lambda g: g.Reshape(X, b"text"), UnsupportedError, "Reshape node"),
        (lambda g: g.ExpandDims(X, [0, 1]), FileFormatError, "ExpandDims node"),
        (lambda g: None, FileFormatError, "holds no ops"),
    ],
)
def test_a_graph_is_refused_with_the_cause(g, build, error, reason):
    build(g)
    with pytest.raises(error, match=reason):
        imported(g)


def test_other_bytes_and_unknown_names_are_refused(g):
    g.Neg(g.placeholder("input"), name="output")
    for data in (bytes(g)[:-3], b"node { name: 'x' }"):
        with pytest.raises(FileFormatError, match="no binary GraphDef"):
            import_tensorflow(data)
    for options in ({"outputs": ["outptu"]}, {"input_shapes": {"inptu": ()}}):
        with pytest.raises(UnknownNameError, match="Did you mean"):
            imported(g, **options)
