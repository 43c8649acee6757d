import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff.errors import ArgumentError, ShapeError
from tests.ops.table import normal


@pytest.mark.parametrize(("name", "states", "gates"), [("gru", 1, 3), ("lstm_layer", 2, 4)])
def test_padding_beyond_the_lengths_has_no_effect(sd, name, states, gates):
    x, lengths = sd.placeholder("x", "float64", (4, 2, 3)), sd.placeholder("n", "int32", (2,))
    weights = [sd.var(array=normal(rows, 2 * gates)) for rows in (3, 2)]
    result = getattr(sd.rnn, name)(x, *[None] * states, *weights, lengths=lengths)
    y = result if name == "gru" else result[0]
    f, batch = sd.function([x, lengths], [y, *sd.gradients(y, [x, *weights])]), normal(4, 2, 3)
    clean = f(batch, [4, 2])
    batch[2:, 1] = np.nan
    for got, want in zip(f(batch, [4, 2]), clean):
        assert_allclose(got, want, equal_nan=False)
    assert not clean[0][2:, 1].any()
    with pytest.raises(ArgumentError, match="lengths must be from 0 to 4"):
        f(batch, [5, 2])


def test_no_steps_leave_the_state_as_it_was(sd):
    c, h = normal(2, 2), normal(2, 2, seed=1)
    x = sd.placeholder("x", "float64", ("time", 2, 3))
    f = sd.function([x], list(sd.rnn.lstm_layer(x, c, h, normal(3, 8), normal(2, 8))))
    outputs, *state = f(np.zeros((0, 2, 3)))
    assert outputs.shape == (0, 2, 2)
    assert_allclose(state, [h, c])


def test_a_cell_names_its_results_and_runs_in_a_scan(sd):
    x, weights = sd.constant(normal(4, 2, 3)), normal(5, 8)

    def step(state, row):
        new = sd.rnn.lstm_cell(row, *state, weights)
        return (new.c, new.h), new.h

    _, outputs = sd.scan(step, (np.zeros((2, 2)),) * 2, x)
    assert_allclose(outputs.eval(), sd.rnn.lstmblock(x, None, None, weights).eval())


@pytest.mark.parametrize(
    ("wx", "wr", "settings", "error"),
    [
        ((4, 8), (2, 8), {}, ShapeError),
        ((3, 9), (2, 9), {}, ShapeError),
        ((3, 8), (3, 8), {}, ShapeError),
        ((3, 8), (2, 8), {"direction": "bidir_sum"}, ShapeError),
        ((3, 8), (2, 8), {"direction": "up"}, ArgumentError),
        ((3, 8), (2, 8), {"data_format": "T2NS"}, ArgumentError),
        ((3, 8), (2, 8), {"gate_activation": "step"}, ArgumentError),
    ],
)
def test_bad_layers(sd, wx, wr, settings, error):
    with pytest.raises(error, match="lstm_layer"):
        sd.rnn.lstm_layer(np.ones((4, 2, 3)), None, None, np.ones(wx), np.ones(wr), **settings)
