"""A real model: all-MiniLM-L6-v2, which these tests download."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from samediff import import_onnx
from tests.formats.onnx.exports import session_for

hub = pytest.importorskip("huggingface_hub", reason="needs the hub extra")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def path():
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")


def tokens(batch, length):
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    mask = np.ones_like(ids)
    mask[1:, length // 2 :] = 0
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def test_one_compilation_matches_onnxruntime(path):
    sd, peer = import_onnx(path), session_for(path)
    f = sd.function(sd.inputs(), "last_hidden_state")
    for feeds in (tokens(1, 16), tokens(8, 128)):
        np.testing.assert_allclose(f(*feeds.values()), peer.run(None, feeds)[0], 0, 1e-4)
    assert f.executor_for([(1, 16)] * 3) is f.executor_for([(8, 128)] * 3)


def test_the_gradient_matches_a_directional_difference(path):
    sd, feeds, rng = import_onnx(path, trainable=True), tokens(2, 8), np.random.default_rng(1)
    loss = (sd["last_hidden_state"] * np.float32(rng.normal(size=384))).sum().mark_as_loss()
    gradients = sd.calculate_gradients(feeds)
    start = {name: sd[name].get_arr() for name in gradients}
    direction = {name: np.float32(rng.normal(size=a.shape) * a.std()) for name, a in start.items()}

    def moved(step):
        for name, array in start.items():
            sd[name].set_array(array + step * direction[name])
        return float(loss.eval(feeds))

    slope = sum((g * direction[name]).sum(dtype="float64") for name, g in gradients.items())
    assert (moved(1e-3) - moved(-1e-3)) / 2e-3 == pytest.approx(slope, rel=2e-3)


def test_the_example_learns_and_exports(path, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "fine_tune_minilm.py"))
    assert example["main"](tmp_path / "tuned.onnx") > 0.8
    feeds = tokens(2, 8)
    ours = import_onnx(tmp_path / "tuned.onnx", "numpy")["logits"].eval(feeds)
    np.testing.assert_allclose(
        session_for(tmp_path / "tuned.onnx").run(None, feeds)[0], ours, 0, 1e-4
    )
