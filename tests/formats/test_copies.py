"""Copies, pickles and weights in safetensors."""

import copy
import multiprocessing
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import safetensors.numpy

from samediff import SameDiff
from samediff.errors import DTypeError, FileFormatError, GraphError, ShapeError, UnknownNameError
from tests.formats import version_1


def scaled(sd):
    x = sd.placeholder("x", "float32", (None,))
    w, shift = sd.var("w", np.float32([1, 2])), sd.constant(np.float32([0, 1]), "shift")
    (x * w + shift + np.float32([0, 0])).rename("y")
    return sd


@pytest.mark.parametrize(
    "copied",
    [SameDiff.dup, copy.copy, copy.deepcopy, lambda sd: pickle.loads(pickle.dumps(sd, 5))],
)
def test_a_copy_shares_nothing(sd, copied):
    twin = copied(scaled(sd))
    assert twin.backend == sd.backend
    twin.function([], [], {"w": twin["w"] * 2})()
    assert twin["y"].eval({"x": [1, 1]}).tolist() == [2, 5]
    assert sd["y"].eval({"x": [1, 1]}).tolist() == [1, 3]


def test_variables_travel_with_their_graph():
    sd = version_1.build()
    for copied in (copy.deepcopy, lambda held: pickle.loads(pickle.dumps(held))):
        slope, twin = copied((sd["slope"], sd))
        assert slope is twin["slope"] and twin is not sd
        np.testing.assert_array_equal(*(y.eval(version_1.FEEDS) for y in (slope, sd["slope"])))


def test_a_graph_goes_to_another_process():
    sd = scaled(SameDiff("numpy"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(sd.output, {"x": [1, 1]}).result()["y"].tolist() == [1, 3]


@pytest.fixture
def model():
    return scaled(SameDiff("numpy"))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


def test_weights_reach_a_compiled_function(sd, model, path):
    f = scaled(sd).function("x", "y")
    f([1, 1])
    model["w"].set_array([3, 4])
    model["shift"].set_array([10, 20])
    model.save_weights(path)
    assert safetensors.numpy.load_file(path).keys() == {"w", "shift"}
    assert sd.load_weights(path) == ["w", "shift"]
    assert f([1, 1]).tolist() == [13, 24]


def test_bfloat16_and_scalar_weights(path):
    source, target = SameDiff(), SameDiff()
    source.var("w", 1.5, dtype="bfloat16")
    source.save_weights(path)
    w = target.var("w", np.float32(0))
    target.load_weights(path)
    assert w.get_arr() == 1.5


@pytest.mark.parametrize(
    ("arrays", "error", "message"),
    [
        ({"w": np.ones(2), "shift": np.ones(3)}, ShapeError, "'shift' has shape"),
        ({"w": np.ones(3), "shift": np.ones(2)}, ShapeError, "'w' has shape"),
        ({"w": np.ones(2), "shfit": np.ones(2)}, UnknownNameError, "Did you mean 'shift'"),
        ({"shift": np.ones(2)}, UnknownNameError, "no array for 'w'"),
    ],
)
def test_weights_that_do_not_fit_change_nothing(model, path, arrays, error, message):
    safetensors.numpy.save_file(arrays, path)
    with pytest.raises(error, match=message):
        model.load_weights(path)
    assert model["y"].eval({"x": [1, 1]}).tolist() == [1, 3]


def test_loading_only_the_names_that_match(model, path):
    safetensors.numpy.save_file({"shift": np.ones(2), "other": np.ones(1)}, path)
    assert model.load_weights(path, strict=False) == ["shift"]


def test_what_safetensors_cannot_do(model, path, monkeypatch):
    model.save(path)
    with pytest.raises(FileFormatError, match="not in safetensors"):
        model.load_weights(path)
    with pytest.raises(GraphError, match="'y' stores no array"):
        model.save_weights(path, "y")
    with pytest.raises(DTypeError, match="complex128"):
        model.save_weights(path, model.var("z", 1j))
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"samediff\[safetensors\]"):
        model.load_weights(path)
