"""Graphs from TensorFlow and files from Java's SameDiff, against the results that they recorded.

SAMEDIFF_CORPORA names a folder with `tensorflow-graphs.zip` and `samediff-files/`.
"""

import io
import os
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from samediff import SameDiff, import_flatbuffers, import_tensorflow

FOLDER = Path(os.environ["SAMEDIFF_CORPORA"]) if "SAMEDIFF_CORPORA" in os.environ else None
# This model declares an input shape other than the one that it was run on.
INPUT_SHAPES = {"RnnCsvSequenceClassification1": {"in": (10, None, 60)}}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        FOLDER is None, reason="SAMEDIFF_CORPORA does not name the corpora's folder"
    ),
]


@cache
def graphs():
    return zipfile.ZipFile(FOLDER / "tensorflow-graphs.zip")


def graph_names():
    return sorted({name.split("/")[0] for name in graphs().namelist()}) if FOLDER else ["absent"]


def models_with(file):
    found = FOLDER.glob(f"samediff-files/*/{file}") if FOLDER else [Path("absent", file)]
    return sorted(path.parent.name for path in found)


def recorded(model, name):
    return dict(np.load(FOLDER / "samediff-files" / model / f"{name}.npz"))


def imported(model, backend):
    path = FOLDER / "samediff-files" / model / "model.fb"
    return import_flatbuffers(path, backend, input_shapes=INPUT_SHAPES.get(model))


def assert_outputs(sd, feeds, expected, rtol):
    for name, found in sd.output(feeds, *expected).items():
        want = expected[name]
        assert (sd[name].dtype, found.dtype, found.shape) == (want.dtype, want.dtype, want.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(found, want, name)
        else:
            tolerances = (1e-2, 1e-3) if want.dtype == np.float16 else (rtol, 1e-5)
            np.testing.assert_allclose(found, want, *tolerances, err_msg=name)


@pytest.mark.parametrize("case", graph_names())
def test_tensorflow_graph(case, backend, tmp_path):
    if case == "topk__rank2_k5":
        pytest.xfail("it records the order of an unsorted TopKV2, which TensorFlow leaves open")
    graph, *arrays = (
        graphs().read(f"{case}/{name}") for name in ("graph.pb", "feeds.npz", "expected.npz")
    )
    feeds, expected = (dict(np.load(io.BytesIO(data))) for data in arrays)
    sd = import_tensorflow(graph, backend)
    assert_outputs(sd, feeds, expected, 1e-4)
    if backend == "numpy":
        sd.save(tmp_path / "saved.sd")
        assert_outputs(SameDiff.load(tmp_path / "saved.sd", backend), feeds, expected, 1e-4)


@pytest.mark.parametrize("model", models_with("expected.npz"))
def test_samediff_outputs(model, backend):
    sd = imported(model, backend)
    for graph in (sd, sd.dup()):
        assert_outputs(graph, recorded(model, "feeds"), recorded(model, "expected"), 1e-3)


@pytest.mark.parametrize("model", models_with("gradients.npz"))
def test_samediff_gradients(model, backend):
    found = imported(model, backend).calculate_gradients(recorded(model, "gradient_feeds"))
    expected = recorded(model, "gradients")
    assert found.keys() == expected.keys()
    for name, want in expected.items():
        np.testing.assert_allclose(found[name], want, 0, 5e-3 * abs(want).max(), err_msg=name)


@pytest.mark.parametrize("model", models_with("trained.npz"))
def test_samediff_training(model, backend):
    sd, stacked = imported(model, backend), recorded(model, "training_feeds")
    sd.fit([dict(zip(stacked, batch)) for batch in zip(*stacked.values())])
    for name, want in recorded(model, "trained").items():
        np.testing.assert_allclose(sd[name].get_arr(), want, 0, 2e-4, err_msg=name)
