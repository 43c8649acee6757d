"""What every later release owes to files of version 1."""

import inspect
from pathlib import Path

import numpy as np

from samediff import DifferentialFunction, SameDiff
from samediff.graph.composite import CompositeOp
from samediff.training import Adam
from tests.formats import version_1
from tests.formats.support import document_of, reloaded

FOLDER = Path(__file__).parent


def test_the_committed_file_computes_as_it_did(backend):
    sd = SameDiff.load(FOLDER / "version_1.sd", backend)
    assert sd["logits"].shape == ("batch", 3) and sd["halves"].get_arr().tolist() == [1.5, -2]
    assert (sd.training_state.epoch, sd.training_state.config.updater) == (2, Adam(0.01))
    found = sd.output(version_1.FEEDS, "loss", "slope", "row", "ramp")
    np.testing.assert_allclose(found["loss"], 1.11932, rtol=1e-5)
    np.testing.assert_allclose(found["slope"][0], [0.00102555, 0.009512, -0.01484849], atol=1e-6)
    np.testing.assert_array_equal(found["row"], version_1.X[1])
    assert found["ramp"].tolist() == list(range(7))


def test_the_committed_file_trains_on_as_it_did():
    sd = SameDiff.load(FOLDER / "version_1.sd", "numpy")
    sd.fit(version_1.FEEDS)
    np.testing.assert_allclose(sd["u"].get_arr()[0], [0.030896, -0.497072, -0.004202], atol=1e-5)


def test_every_op_of_version_1_still_takes_its_arguments():
    """The list only grows. The ops that have bodies are not in it, but in the committed file."""
    for line in (FOLDER / "version_1_ops.txt").read_text().splitlines():
        name, *arguments = line.split()
        kind = DifferentialFunction.built_in[name]
        if issubclass(kind, CompositeOp):
            inspect.signature(kind.definition).bind(**dict.fromkeys(arguments))


def test_training_resumes_with_the_same_bits(tmp_path):
    sd = version_1.trained()
    resumed, copied = reloaded(sd, tmp_path), sd.dup()
    for graph in (sd, resumed, copied):
        graph.fit(version_1.FEEDS)
    assert len({graph["w"].get_arr().tobytes() for graph in (sd, resumed, copied)}) == 1


def test_the_training_state_can_be_left_out(tmp_path):
    version_1.trained().save(tmp_path / "model.sd", training_state=False)
    assert "training" not in document_of(tmp_path / "model.sd")
    assert SameDiff.load(tmp_path / "model.sd").training_state.config is None
