"""Exports pass ONNX's checker, and give our results in onnxruntime and when imported again."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

from samediff import SameDiff, import_onnx
from samediff.errors import UnsupportedError, UnsupportedOpsError
from samediff.ops.primitives.indexing import Scatter
from tests.formats.onnx.exports import assert_exports, assert_same, onnx, session_for
from tests.ops.table import SINGLE, Built, all_cases, normal


@pytest.fixture
def sd():
    return SameDiff("numpy")


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    return tmp_path / "model.onnx"


def feeds(*shapes):
    return [{"x": normal(*shape).astype("float32")} for shape in shapes]


def test_a_network_and_its_gradients_keep_names_and_open_axes(sd, path):
    x = sd.placeholder("x", "float32", ("batch", 6, 6, 2))
    kernel, w = (
        sd.var("k", shape=(3, 3, 2, 4), init="xavier"),
        sd.var("w", shape=(36, 3), init="xavier"),
    )
    pooled = sd.cnn.max_pooling2d(sd.nn.relu(sd.cnn.conv2d(x, kernel)))
    y = sd.nn.log_softmax(pooled.reshape(-1, 36) @ w, name="y")
    outputs = [y, *sd.gradients(y[:, 0], [kernel, w, x])]
    data = feeds((1, 6, 6, 2), (3, 6, 6, 2))
    assert_exports(sd, path, outputs, *data)
    assert {"k", "w"} <= {tensor.name for tensor in onnx.load(path).graph.initializer}
    again = import_onnx(path, "numpy")
    assert again["y"].shape == ("batch", 3)
    assert_same(again.output(data[1]).values(), sd.output(data[1], *outputs).values())


def test_loops_branches_and_their_gradients(sd, path):
    x = sd.placeholder("x", "float32", ("time", 2))
    last, steps = sd.scan(lambda h, row: (np.tanh(h + row), h * row), np.float32([1, 2]), x)
    count, grown = sd.while_loop(
        [0, last], lambda i, v: abs(v).sum() < 20, lambda i, v: [i + 1, 2 * v]
    )
    y = sd.if_cond(count > 3, lambda: np.sin(grown), lambda: grown + steps.sum(0))
    outputs = [steps, count, y, *sd.gradients(y, x)]
    data = feeds((5, 2), (0, 2), (1, 2))
    assert_exports(sd, path, outputs, *data)
    again = import_onnx(path, "numpy")
    assert_same(again.output(data[0]).values(), sd.output(data[0], *outputs).values())


def test_tensor_arrays_become_sequences(sd, path):
    x = sd.placeholder("x", "float32", ("time", 2))
    rows = sd.tensor_array("float32").unstack(x)
    _, written = sd.while_loop(
        [0, sd.tensor_array("float32")],
        lambda i, _: i < rows.size(),
        lambda i, done: [i + 1, done.write(i, np.sin(rows.read(i)))],
    )
    y = written.stack()
    assert_exports(sd, path, [y, *sd.gradients(y * y, x)], *feeds((3, 2), (0, 2)))


def test_feeds_that_would_broadcast_an_open_axis_are_refused(sd, path):
    a, b = (sd.placeholder(name, "float32", (None,)) for name in "ab")
    pair = np.float32([1, 2])
    assert_exports(sd, path, sd.gradients(a * b, b), {"a": pair, "b": pair})
    with pytest.raises(Exception, match="must fit together"):
        session_for(path).run(None, {"a": pair, "b": pair[:1]})


def test_zero_cotangents_stay_zero(sd, path):
    x = sd.placeholder("x", "float32", (2, 2))
    w = sd.var("w", np.float32([[1, 2], [3, 4]]))
    gradients = sd.gradients(np.where(x > 0, np.sqrt(x), 0)[0] + (x @ w)[0], [x, w])
    feed = {"x": np.float32([[-1, 4], [np.inf, np.nan]])}
    assert all(np.isfinite(g).all() for g in sd.output(feed, *gradients).values())
    assert_exports(sd, path, [*gradients, x.max(1), x, w], feed)


def test_scatters_and_broadcasts_of_nothing(sd, path):
    x = sd.placeholder("x", "float32", (3, 2))
    outputs = [
        x[:, :0].at[np.array([1])].add(1.0),
        x.at[np.zeros(0, int)].set(x[:1]),
        Scatter(mode="add")(x, 2 * x),
        np.concatenate([np.broadcast_to(x[:1], (0, 2)), x]),
        np.broadcast_to(x[:, :1], (3, 0)).sum(1),
    ]
    assert_exports(sd, path, outputs, *feeds((3, 2)))


def test_what_onnx_lacks_is_listed_and_nothing_is_written(sd, path):
    x = sd.placeholder("x", "float32", (9, 9))
    with pytest.raises(UnsupportedOpsError, match=r"eigh \(2\)"):
        sd.export_onnx(path, np.linalg.eigh(x)[1] + np.linalg.eigh(-x)[1])
    with pytest.raises(UnsupportedError, match="random"):
        sd.export_onnx(path, sd.random.normal(x))
    assert not path.exists()


@pytest.mark.parametrize("step", [41, pytest.param(1, marks=pytest.mark.slow)])
def test_the_op_table_with_first_derivatives(step, path):
    counts = Counter()
    for case in all_cases()[::step]:
        arrays = [a.astype(SINGLE.get(a.dtype, a.dtype)) for a in map(np.asarray, case.inputs)]
        first_order = dataclasses.replace(case, order=min(case.order, 1))
        # An export takes open axes that meet to be equal, so it cannot broadcast one from 1.
        is_open = case.open_sizes and str(case) != "std(4x6,4x6)"
        built = Built(first_order, "numpy", arrays, is_open)
        feed = {x.name: array for x, array in zip(built.inputs, arrays)}
        # Beside a 1, so that a derivative which is 0 up to rounding is not held to its own size.
        slopes = [np.stack([d, np.ones_like(d)]) for d in built.derivatives]
        try:
            assert_exports(built.sd, path, [*built.values, *slopes], feed, tolerance=1e-3)
            counts["exported"] += 1
        except UnsupportedError:
            counts["refused"] += 1
        except Exception as error:
            error.add_note(str(case))
            raise
    assert counts["exported"] > 0.7 * counts.total()
