"""Converting a graph's precision, and the report on what that costs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff import SameDiff
from samediff.errors import DTypeError, UnknownNameError

FEEDS = {"x": np.linspace(-1, 1, 12).reshape(4, 3), "labels": [0, 1, 2, 1]}


def model(backend="numpy"):
    sd = SameDiff(backend)
    x = sd.placeholder("x", "float64", ("batch", 3))
    labels = sd.placeholder("labels", "int64", ("batch",))
    h = x @ sd.var("w", np.eye(3)) + labels[:, None] + sd.one_hot(labels, 3)
    h, _ = sd.scan(lambda c, row: (c + row * (row > 0).astype("float64"), None), np.zeros(3), h)
    with sd.name_scope("head"):
        e = np.exp(2 * h).rename("e")
        np.log(e.sum()).rename("y")
    y = (sd["head/y"] * labels.mean()).rename("out")
    sd.gradients(y, [sd["w"]], name="slope")
    return sd


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_every_float_takes_the_dtype_and_the_original_stays(dtype):
    sd = model()
    before = sd.summary()
    dtypes = sd.with_precision(dtype).calculate_output_data_types().values()
    assert {str(d) for d in dtypes} == {dtype, "int64"}
    assert sd.summary() == before


def test_the_copy_runs_and_can_be_saved(backend, tmp_path):
    sd = model(backend)
    sd.with_precision("float32").save(tmp_path / "single.sd")
    found = SameDiff.load(tmp_path / "single.sd", backend).output(FEEDS, "out", "slope")
    for name, expected in model().output(FEEDS, "out", "slope").items():
        assert found[name].dtype == "float32"
        assert_allclose(found[name], expected, rtol=1e-4, atol=1e-6)


def test_the_report_finds_the_overflow_and_keeping_its_scope_cures_it():
    sd = model()
    report = sd.explain_precision("float16", FEEDS, "out")
    assert (report.outputs, report.drifts[0].name) == ({"out": np.inf}, "head/e")
    assert "exp 'head/e' becomes NaN or infinite" in str(report)
    assert 0 < sd.explain_precision("float16", FEEDS, "out", keep="head").outputs["out"] < 0.01
    mixed = sd.with_precision("float16", keep="head")
    assert (mixed["head/e"].dtype, mixed["out"].dtype) == ("float64", "float16")


def test_cancellation_is_where_the_error_grows():
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float64", (None,))
    2 * ((x * x).mean() - x.mean() ** 2).rename("variance")
    assert (
        sd.explain_precision("float32", {x: 1000 + np.arange(7) / 7}).drifts[0].name == "variance"
    )


def test_bad_arguments():
    with pytest.raises(DTypeError, match="must be a float"):
        model().with_precision("int8")
    with pytest.raises(UnknownNameError, match="heat"):
        model().with_precision("float16", keep="heat")
