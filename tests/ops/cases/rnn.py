import numpy as np
from scipy.special import expit

from samediff.ops import rnn
from tests.ops.table import Case, normal

X = normal(4, 3, 5)  # time, batch, features
C, H = normal(3, 2), normal(3, 2, seed=1)
LENGTHS = np.array([4, 0, 2])


def lstm_step(i, f, z, o, c, peepholes, clip=0, gate=expit, candidate=np.tanh, output=np.tanh):
    to_i, to_f, to_o = np.split(peepholes, 3)
    i, f, z = gate(i + to_i * c), gate(f + to_f * c), candidate(z)
    c = (f * c + i * z).clip(-(clip or np.inf), clip or np.inf)
    o = gate(o + to_o * c)
    return i, c, f, o, z, output(c), o * output(c)


def lstm_cell(x, c, h, w, b, peepholes, forget_bias=0, cell_clip=0):
    i, z, f, o = np.split(np.hstack([x, h]) @ w + b, 4, 1)
    return lstm_step(i, f + forget_bias, z, o, c, peepholes, cell_clip)


def lstmblock(x, c, h, *weights, data_format, **settings):
    outputs = []
    for t in range(x.shape[2]):
        _, c, *_, h = lstm_cell(x[:, :, t], c, h, *weights, **settings)
        outputs.append(h)
    return np.stack(outputs, 2)


def lstm_run(x, c, h, wx, wr, b, peepholes, lengths=(4, 4, 4), backward=False, **settings):
    """One example at a time."""
    outputs, c, h = np.zeros((len(x), *h.shape), x.dtype), c.copy(), h.copy()
    for n, length in enumerate(lengths):
        for t in range(length)[:: -1 if backward else 1]:
            gates = np.split(x[t, n] @ wx + h[n] @ wr + b, 4)
            _, c[n], *_, h[n] = lstm_step(*gates, c[n], peepholes, **settings)
            outputs[t, n] = h[n]
    return outputs, h, c


def both_ways(join):
    def reference(x, *arrays, lengths=(4, 4, 4), **_):
        a, b = (lstm_run(x, *(w[i] for w in arrays), lengths, backward=i) for i in (0, 1))
        return join(a[0], b[0]), np.stack([a[1], b[1]]), np.stack([a[2], b[2]])

    return reference


def backward_with_other_activations(x, *arrays, cell_clip, **_):
    outputs, h, c = lstm_run(
        x.swapaxes(0, 1),
        *arrays,
        backward=True,
        clip=cell_clip,
        candidate=lambda z: z / (1 + abs(z)),
        output=lambda c: c,
    )
    return outputs.swapaxes(0, 1), h, c


def lstm_arrays(*leading):
    shapes = [(3, 2), (3, 2), (5, 8), (2, 8), (8,), (6,)]
    return [normal(*leading, *shape, seed=i) for i, shape in enumerate(shapes)]


def gru(x, h, wx, wh, b):
    outputs = []
    for row in x:
        (xr, xu, xc), (hr, hu, hc) = np.split(row @ wx + b, 3, 1), np.split(h @ wh, 3, 1)
        u = expit(xu + hu)
        h = u * h + (1 - u) * np.tanh(xc + expit(xr + hr) * hc)
        outputs.append(h)
    return np.array(outputs)


def gru_cell(x, h, w_ru, w_c, b_ru, b_c):
    r, u = np.split(expit(np.hstack([x, h]) @ w_ru + b_ru), 2, 1)
    c = np.tanh(x @ w_c[:5] + (r * h) @ w_c[5:] + b_c)
    return r, u, c, u * h + (1 - u) * c


def sru_cell(x, c, w, b):
    f, r = np.split(expit(x @ w[:, 2:] + b), 2, 1)
    c = f * c + (1 - f) * (x @ w[:, :2])
    return r * np.tanh(c) + (1 - r) * x, c


def sru(x, c, w, b, mask):
    outputs = np.empty_like(x)
    for t in range(x.shape[2]):
        outputs[..., t], c = sru_cell(x[..., t] * mask, c, w.T, b)
    return outputs


CASES = [
    Case(rnn.lstm_layer, lstm_run, [X, *lstm_arrays()]),
    Case(
        rnn.lstm_layer,
        backward_with_other_activations,
        [normal(3, 4, 5), *lstm_arrays()],
        {
            "direction": "bwd",
            "data_format": "NTS",
            "cell_clip": 0.6,
            "cell_activation": "softsign",
            "output_activation": "identity",
        },
        order=1,
    ),
    Case(
        rnn.lstm_layer,
        both_ways(lambda a, b: np.concatenate([a, b], 2)),
        [X, *lstm_arrays(2)],
        {"direction": "bidir_concat", "lengths": LENGTHS},
        order=1,
    ),
    *(
        Case(rnn.lstm_layer, both_ways(join), [X, *lstm_arrays(2)], {"direction": name}, order=0)
        for name, join in [("BIDIR_SUM", np.add), ("bidir_extra_dim", lambda *y: np.stack(y, 1))]
    ),
    Case(
        rnn.lstm_cell,
        lstm_cell,
        [X[0], C, H, normal(7, 8), normal(8), normal(6)],
        {"forget_bias": 1.0, "cell_clip": 0.5},
    ),
    Case(
        rnn.lstmblock,
        lstmblock,
        [normal(3, 5, 4), C, H, normal(7, 8), normal(8), normal(6)],
        {"forget_bias": 1.0, "data_format": "NST"},
        order=1,
    ),
    Case(rnn.gru, gru, [X, H, normal(5, 6), normal(2, 6), normal(6)]),
    Case(rnn.gru_cell, gru_cell, [X[0], H, normal(7, 4), normal(7, 2), normal(4), normal(2)]),
    Case(rnn.sru_cell, sru_cell, [H, C, normal(2, 6), normal(4)]),
    Case(rnn.sru, sru, [normal(3, 2, 4), C, normal(6, 2), normal(4), H]),
]
