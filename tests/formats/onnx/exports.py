"""Running what was exported."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx", reason="needs the onnx extra")
onnxruntime = pytest.importorskip("onnxruntime", reason="needs onnxruntime, as the peer")


def session_for(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options)


def assert_same(found, expected, tolerance=1e-4):
    for got, want in zip(found, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want)
            continue
        scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
        np.testing.assert_allclose(got, want, tolerance, tolerance * scale)


def assert_exports(sd, path, outputs, *feeds, tolerance=1e-4):
    """The export passes ONNX's checker, and onnxruntime gives our results for each of `feeds`."""
    sd.export_onnx(path, *outputs)
    onnx.checker.check_model(path, full_check=True)
    session = session_for(path)
    for feed in feeds:
        found = session.run(None, {x.name: feed[x.name] for x in session.get_inputs()})
        assert_same(found, sd.output(feed, *outputs).values(), tolerance)
