"""explain_gradient agrees with the gradient itself."""

import numpy as np
import pytest

from samediff import DifferentialFunction, SameDiff, custom_gradient
from samediff.errors import GradientError


@custom_gradient
def straight_through(x):
    return np.floor(x), lambda g: g


def through_array(sd, x):
    return sd.tensor_array("float64").write(0, x).read(0)


CASES = [
    (lambda sd, x: sd.nn.relu(x), "connected", []),
    (lambda sd, x: x + sd.stop_gradient(x), "connected", []),
    (lambda sd, x: straight_through(x), "connected", []),
    (lambda sd, x: sd.gradients(x**3, [x])[0], "connected", []),
    (lambda sd, x: np.sort(x), "connected", []),
    (through_array, "connected", []),
    (lambda sd, x: sd.scan(lambda c, r: ((c[1], r), None), (0.0, 0.0), x)[0][0], "connected", []),
    (lambda sd, x: sd.constant(1.0) * 2, "not connected", []),
    (lambda sd, x: np.ones_like(x), "not connected", []),
    (lambda sd, x: sd.scan(lambda c, r: (c + 1, r), 0.0, x)[0], "not connected", []),
    (lambda sd, x: x.astype("int32") * 2.0, "blocked", ["cast"]),
    (lambda sd, x: np.where(x > 0, 1.0, 2.0), "blocked", ["greater"]),
    (lambda sd, x: np.floor(sd.stop_gradient(x)), "blocked", ["stop_gradient", "floor"]),
    (lambda sd, x: np.sign(x) + x.argmax(), "blocked", ["sign", "argmax"]),
    (lambda sd, x: sd.scan(lambda c, r: (c + np.ceil(r), None), 0.0, x)[0], "blocked", ["ceil"]),
    (lambda sd, x: sd.if_cond(x[0] < 0, lambda: 1.0, lambda: 2.0), "blocked", ["less"]),
    (lambda sd, x: sd.while_loop(0.0, lambda n: n < x[0], lambda n: n + 1), "blocked", ["less"]),
    (lambda sd, x: sd.vmap(lambda r: np.trunc(r))(x), "blocked", ["trunc"]),
]


@pytest.mark.parametrize(("build", "status", "blockers"), CASES)
def test_status_and_blockers(build, status, blockers):
    sd = SameDiff("numpy")
    x = sd.var("x", [1.5, 2.5])
    y = build(sd, x)
    before = sd.summary()
    report = sd.explain_gradient(y, "x")
    assert (report.status, [b.op.op_name for b in report.blockers]) == (status, blockers)
    assert all(f"{b.site}: {b.site.code}" in str(report) for b in report.blockers)
    assert sd.summary() == before
    assert sd.gradients(y, [x])[0].eval().any() == (status == "connected")


def test_an_op_without_a_derivative_an_unknown_rank_and_an_integer():
    class Opaque(DifferentialFunction):
        pass

    sd = SameDiff("numpy")
    x = sd.placeholder("x")
    assert sd.explain_gradient(sd.nn.softmax(x).sum(0), x).status == "connected"
    assert "Opaque has no derivative" in str(sd.explain_gradient(Opaque()(x), x))
    with pytest.raises(GradientError, match="only floats"):
        sd.explain_gradient(x, sd.constant(1))
