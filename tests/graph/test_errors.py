"""Bad input is reported in the user's names, at the user's line, and leaves the graph usable."""

import re
from operator import attrgetter

import numpy as np
import pytest

from samediff import SameDiff, SameDiffError


@pytest.fixture
def sd():
    sd = SameDiff("numpy")
    sd.placeholder("images", "float32", ("batch", 4))
    sd.var("weights", np.ones((3, 4), "float32"))
    return sd


def test_a_whole_message(sd):
    images, weights = sd.variables()
    with pytest.raises(ValueError, match="matmul") as caught:
        images @ weights
    line = caught.tb.tb_lineno
    assert str(caught.value).splitlines() == [
        "matmul: a has 4 columns but b has 3 rows",
        "  a = 'images'  float32[batch, 4]",
        "  b = 'weights'  float32[3, 4]",
        f"  built at test_errors.py:{line}: images @ weights",
        "  Did you mean to transpose b?",
    ]


def leaked(sd, x):
    inner = []
    sd.scan(lambda c, row: (inner.append(row * 2), None), None, x)
    return inner[0] + 1


def assign(x):
    x[0] = 1


MISTAKES = [
    (lambda sd, x, w: w + np.ones(5), ValueError, "shapes [3, 4] and [5] cannot be broadcast"),
    (lambda sd, x, w: w.reshape(5, -1), ValueError, "'weights'"),
    (lambda sd, x, w: x.sum(axis=2), IndexError, "axis 2 is out of range for 2 axes"),
    (lambda sd, x, w: x[:, 4], IndexError, "index 4 is out of range for axis 1 of size 4"),
    (lambda sd, x, w: w[[0, -4]], IndexError, "index -4 is out of range"),
    (lambda sd, x, w: x[0.5], IndexError, "0.5 is not an index"),
    (lambda sd, x, w: x & w, TypeError, "not defined for float32 and float32"),
    (lambda sd, x, w: x + None, TypeError, "None is neither a variable nor an array"),
    (lambda sd, x, w: x.astype("str"), TypeError, "not a supported dtype"),
    (lambda sd, x, w: sd.nn.softmax(x, axes=1), TypeError, "softmax: got an unexpected keyword"),
    (lambda sd, x, w: bool(x), TypeError, "Use np.where or sd.if_cond"),
    (lambda sd, x, w: np.array(x), TypeError, "'images' has no value yet"),
    (lambda sd, x, w: np.ones(3)[w.argmax()], TypeError, "wrap an array in sd.constant"),
    (lambda sd, x, w: assign(x), TypeError, "x.at[index].set(value)"),
    (lambda sd, x, w: np.ones(4).__iadd__(x), TypeError, "rather than a += v"),
    (lambda sd, x, w: sd["weight"], KeyError, "Did you mean 'weights'?"),
    (lambda sd, x, w: sd.var("images", 1.0), ValueError, "'images' is already taken"),
    (lambda sd, x, w: x.add(w[0], name="images"), ValueError, "'images' is already taken"),
    (lambda sd, x, w: w.rename("images"), ValueError, "'images' is already taken"),
    (lambda sd, x, w: w.rename(""), ValueError, "a name must be a non-empty string"),
    (lambda sd, x, w: x + SameDiff().var("v", 1.0), ValueError, "'images' and 'v' belong to diff"),
    (lambda sd, x, w: SameDiff().math.exp(x), ValueError, "'images' belongs to another graph"),
    (lambda sd, x, w: leaked(sd, x), ValueError, "exists only inside the body"),
    (lambda sd, x, w: sd.placeholder("p", "float32", (-2,)), ValueError, "cannot be negative"),
    (lambda sd, x, w: sd.var("v", [1, 2]), TypeError, "only floats and complex numbers"),
    (lambda sd, x, w: sd.var("v", shape=(None, 2)), ValueError, "cannot have an open axis"),
    (lambda sd, x, w: sd.var(np.ones(2)), ValueError, "name comes first"),
    (lambda sd, x, w: sd.var("v", shape=2, init="xaver"), ValueError, "xavier"),
    (lambda sd, x, w: sd.var("v", shape=2, init=1j), TypeError, "which float32 cannot hold"),
    (lambda sd, x, w: sd.var("v", shape=2, init=np.ones(3)), ValueError, "(3,), not (2,)"),
    (lambda sd, x, w: 1 / x.shape[0], TypeError, "sd.size_at(x, axis)"),
    (lambda sd, x, w: w.set_array(np.ones(4)), ValueError, "'weights' has shape [3, 4]"),
    (lambda sd, x, w: x.set_array(1), ValueError, "'images' stores no array"),
    (lambda sd, x, w: x.argmax().mark_as_loss(), TypeError, "a loss must be a float"),
    (lambda sd, x, w: sd.gradients(x.argmax(), x), TypeError, "'argmax' is int64"),
    (lambda sd, x, w: sd.gradients(1.0, x), TypeError, "expected a variable or its name"),
    (lambda sd, x, w: sd.function(x, None), TypeError, "a variable or its name, not None"),
    (lambda sd, x, w: sd.function(x, x)({x: 1}), TypeError, "must be an array, not a dict"),
    (lambda sd, x, w: sd.constant("c", 1.0), ValueError, "value comes first"),
    (lambda sd, x, w: f"{x.sum():.3f}", TypeError, "Call .eval(feeds) for its value"),
    (lambda sd, x, w: w.tolist(), TypeError, "Call .get_arr() for its value"),
    (lambda sd, x, w: list(x), ValueError, "go through its rows with sd.scan"),
    (lambda sd, x, w: range(x.shape[0]), ValueError, "batch is known only at run time"),
    (lambda sd, x, w: sd.function([], x), ValueError, "no feed is given for 'images'"),
    (lambda sd, x, w: sd.function([], [], {x: w}), ValueError, "only a variable can be updated"),
    (lambda sd, x, w: sd.function([], [], {w: w[0]}), ValueError, "[4] and [3, 4]"),
    (lambda sd, x, w: SameDiff("gpu"), ValueError, "backend must be one of"),
]


@pytest.mark.parametrize(
    ("mistake", "built_in", "message"), MISTAKES, ids=lambda x: x if isinstance(x, str) else ""
)
def test_a_mistake(sd, mistake, built_in, message):
    x, w = sd.variables()
    with pytest.raises(built_in, match=re.escape(message)) as caught:
        mistake(sd, x, w)
    assert isinstance(caught.value, SameDiffError)
    assert (x @ w.T).sum(name="v").eval({"images": np.ones((2, 4))}) == 24


def test_a_failure_in_a_body_or_a_name_scope_leaves_them(sd):
    x, w = sd.variables()
    with pytest.raises(ValueError, match="row @ w"), sd.name_scope("layer"):
        sd.scan(lambda c, row: (c, row @ w), 0, x)
    assert (w + 1).name == "add"
    assert sd.outputs() == ["add"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("nn.sofmax", "'softmax'"),
        ("placeHolder", "'placeholder'"),
        ("grad", "'gradients'"),
        ("exp", "sd.math.exp"),
        ("nn.conv2d", "sd.cnn.conv2d"),
        ("nn.concat", "sd.concat"),
    ],
)
def test_a_misspelt_or_misplaced_op_suggests_the_right_one(sd, written, meant):
    with pytest.raises(AttributeError, match=f"Did you mean {meant}"):
        attrgetter(written)(sd)


def test_an_error_in_looped_backward_code_names_the_users_line(backend):
    sd = SameDiff(backend)
    table, ids = sd.var("table", [1.0, 2.0]), sd.placeholder("ids", "int32", (None,))

    def step(total, i):
        return total + np.exp(table[i]), None

    f = sd.function(ids, sd.gradients(sd.scan(step, 0, ids)[0], table))
    with pytest.raises(IndexError, match="index 5 is out of range") as caught:
        f([0, 5])
    assert "x = 'table'" in str(caught.value)
    assert str(caught.value).endswith("return total + np.exp(table[i]), None")
    np.testing.assert_allclose(f([1, -1])[0], [0, 2 * np.exp(2)])
