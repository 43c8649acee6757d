"""explain_dtype names the operands to cast, and only those."""

import numpy as np
import pytest

from samediff import SameDiff


@pytest.fixture
def sd():
    return SameDiff("numpy")


@pytest.fixture
def x(sd):
    return sd.placeholder("x", "float32", ("batch", 3))


def culprits(report):
    return [(w.operand.name, str(w.dtype), str(w.cast_to)) for w in report.widenings]


def test_it_lists_causes_but_not_their_consequences(sd, x):
    table = sd.constant(np.ones(3), "table")
    h = x * (2 * table).rename("scale")
    h = h @ sd.var("w", shape=(3, 3)) + x
    y = h + sd.placeholder("counts", "int64", (3,))
    report = sd.explain_dtype(y)
    assert culprits(report) == [("scale", "float64", "float32"), ("counts", "int64", "float32")]
    assert (report.dtype, report.narrowed) == ("float64", "float32")
    assert report.widenings[0].site.code.startswith("h = x * (2 * table)")
    assert 'table = sd.constant(np.ones(3), "table")' in str(report)
    assert "float32 cannot hold every int64" in str(report)
    assert "cast 'scale' with .astype('float32')" in str(report)


@pytest.mark.parametrize(
    ("build", "rule"),
    [
        (lambda x: x / np.sqrt(3), "not NumPy scalars"),
        (lambda x: x * ((x > 0) * 0.5), "bool with a Python float gives float64"),
        (lambda x: x + x.argmax().mean(), "mean makes float64 of int64"),
        (lambda x: np.concatenate([x] * 20 + [np.ones((1, 3))]), "float32 with float64"),
        (lambda x: np.where(x > 0, x, np.zeros(3)), "float32 with float64"),
        (lambda x: x.astype("int8") + np.uint8(1), "gives int16"),
        (lambda x: x.astype("float16") + x.astype("bfloat16"), "gives float32"),
    ],
)
def test_rules(sd, x, build, rule):
    report = sd.explain_dtype(build(x))
    (widening,) = report.widenings
    assert rule in widening.rule
    assert report.narrowed.itemsize < report.dtype.itemsize


def test_indices_and_discarded_widenings_are_not_blamed(sd, x):
    logits = (x * np.ones(3)).astype("float32") + sd.constant(np.ones(3), "bias")
    loss = sd.loss.sparse_softmax_cross_entropy(logits, sd.placeholder("y", "int64", ("batch",)))
    assert culprits(sd.explain_dtype(loss)) == [("bias", "float64", "float32")]


def test_without_a_widening_it_gives_the_origins(sd, x):
    w = sd.var("w", np.ones(3))
    report = sd.explain_dtype(x.astype("float64", name="wide") * w * (x.argmax() / 2))
    assert not report.widenings
    assert {"w", "wide"} <= {origin.name for origin in report.origins}
    assert "variable 'w' is float64" in str(report)
    (gradient,) = sd.gradients((x * w).sum(), [w])
    assert [origin.name for origin in sd.explain_dtype(gradient).origins] == ["w"]
    assert "placeholder 'x' is float32" in str(sd.explain_dtype("x"))


def test_it_looks_into_bodies_also_after_an_edit(sd, x):
    start, gain = sd.constant(np.zeros(3), "start"), sd.var("gain", np.float32(2))
    total, rows = sd.scan(lambda carry, row: (carry + row, row * gain), start, x)
    report = sd.explain_dtype(total)
    assert culprits(report) == [("start", "float64", "float32")]
    assert (report.widenings[0].op.op_name, report.narrowed) == ("add", "float32")
    sd.convert_data_types({"gain": "float64"})
    assert culprits(sd.explain_dtype(rows)) == [("gain", "float64", "float32")]
