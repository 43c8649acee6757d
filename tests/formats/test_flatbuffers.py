"""Importing the files of Java's SameDiff."""

import numpy as np
import pytest

from samediff import import_flatbuffers, training
from samediff.errors import FileFormatError, UnsupportedError, UnsupportedOpsError
from tests.formats.flat_graphs import (
    CONTROL_FLOW,
    Model,
    flat_array,
    java,
    regression,
)

M = np.float32([[1, -2, 3], [4, 5, -6]])


@pytest.fixture
def model():
    return Model()


def test_a_model_goes_on_training_as_it_was_configured(model):
    rate = java("StepSchedule", scheduleType="EPOCH", initialValue=0.5, decayRate=0.5, step=2.0)
    updater = java("Nesterovs", learningRate="NaN", learningRateSchedule=rate, momentum=0.5)
    l2 = java("L2Regularization", l2=java("FixedSchedule", value=1.0))
    regression(model, updater, regularization=[l2], iterationCount=7, epochCount=2)
    model.rest[8] = [{0: "w", 1: ["V"], 2: [flat_array(np.float32([4]))]}]
    sd = model.imported()
    schedule = training.StepSchedule(0.5, 0.5, 2, per="epoch")
    assert sd.training_state.config.updater == training.Nesterovs(schedule, 0.5)
    assert (sd.get_loss_variables(), sd["guess"].shape) == (["loss"], (None, 1))
    assert sd.fit({"x": [[1.0]], "y": [[3.0]]}).loss == [4]
    velocity = 0.5 * 4 - 0.25 * (2 * (1 - 3) + 1)
    assert sd["w"].get_arr().item() == 1 - (0.5 * 4 - 1.5 * velocity)
    assert sd.training_state.iteration == 8


def test_older_ops_go_by_name_or_else_by_number(model):
    model.stored("m", M, order="F")
    model.op("relu", "", "m", 10, 39, slots={18: flat_array(np.float32(0))})
    model.op("halves", "rdiv_scalar", "m", 10, 0, slots={18: flat_array(np.float64(2))})
    model.op("sums", "", "m", 6, 0, slots={10: np.array([True]), 11: np.int32([1])})
    model.op("best", "", "m", 9, 0, "int32", {11: np.int32([2**31 - 1])})
    model.op("spread", "var", "m", 17, slots={4: [{0: "biasCorrected", 5: np.array([False])}]})
    expected = [np.maximum(M, 0), 2 / M, M.sum(1, keepdims=True), np.int32(4), M.var()]
    found = model.imported().output({}, "relu", "halves", "sums", "best", "spread")
    for y, want in zip(found.values(), expected):
        np.testing.assert_allclose(y, want, 1e-6, strict=True)


def test_a_convolution_follows_its_layouts(model):
    model.placeholder("x", 1, 2, 1, 1)
    model.stored("w", M.T.reshape(3, 2, 1, 1))
    model.op("y", "conv2d", "x w", slots={9: np.int64([1, 1, 1, 1, 0, 0, 1, 1, 0, 0, 1])})
    sd = model.imported(input_shapes={"x": ("batch", 2, 1, 1)})
    assert sd["y"].shape == ("batch", 3, 1, 1)
    assert sd["y"].eval({"x": np.ones((1, 2, 1, 1))}).ravel().tolist() == M.sum(0).tolist()


def test_a_loop_is_recovered(model):
    model.placeholder("x")
    model.op("entered", "enter", "x", CONTROL_FLOW, 100, slots={9: np.int64([1])})
    model.op("state", "merge", "entered next", CONTROL_FLOW, 60)
    model.op("small", "", "state", 11, 2, "bool", {18: flat_array(np.float32(100))})
    model.op("going", "loop_cond", "small", CONTROL_FLOW, 70, "bool")
    model.op("done more", "switch", "state going", CONTROL_FLOW, 30)
    model.op("square", "multiply", "more more")
    model.op("next", "next_iteration", "square", CONTROL_FLOW, 80)
    model.op("y", "exit", "done", CONTROL_FLOW, 90)
    assert model.imported()["y"].eval({"x": 2}) == 256


def test_a_tensor_array_takes_the_dtype_of_what_is_written(model):
    model.stored("zero", np.int32(0))
    model.stored("value", np.int64([2**40]))
    model.op("handle flow", "tensorarrayv3", "zero", slots={9: np.int64([1])})
    model.op("filled", "tensorarraywritev3", "handle zero value flow")
    model.op("y", "tensorarrayreadv3", "handle zero filled", dtype="int64")
    assert model.imported()["y"].eval().tolist() == [2**40]


def test_unsupported_ops_arguments_and_updaters_are_refused(model):
    regression(model, java("Exotic"))
    with pytest.raises(UnsupportedError, match="uses Exotic"):
        model.imported()
    model.op("a", "add", "x x", slots={9: np.int64([1])})
    with pytest.raises(UnsupportedError, match="'ints'"):
        model.imported()
    model.op("b", "rare", "x")
    model.op("c", "rare", "x")
    model.op("d", "odd", "x", 3, 99)
    with pytest.raises(UnsupportedOpsError, match=r"rare \(2\), odd of family 3 \(1\)"):
        model.imported()


def test_damaged_and_foreign_files_are_refused(model):
    regression(model, java("Sgd"))
    data = bytes(model)
    for cut in range(0, len(data) - 16, 23):
        with pytest.raises(FileFormatError):
            import_flatbuffers(data[:cut])
    with pytest.raises(FileFormatError, match="zip archive"):
        import_flatbuffers(b"PK\x03\x04" + data)
    model.rest[7] = "{"
    with pytest.raises(FileFormatError, match="training configuration is damaged"):
        model.imported()
