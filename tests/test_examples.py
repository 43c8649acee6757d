"""Each example runs, and finds what it sets out to find."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from tests.training.launching import on_ranks

EXAMPLES = Path(__file__).parent.parent / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


def test_digits(capsys):
    assert load("digits").main() > 0.96
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["digits", "argmax", "int64", "[batch]"] in [row[:4] for row in rows]


def test_ode_fit():
    example = load("ode_fit")
    np.testing.assert_allclose(example.main(), example.TRUE_RATES, rtol=0.02)


def test_ragged_rnn():
    assert load("ragged_rnn").main() > 0.97


def test_phase_retrieval():
    assert load("phase_retrieval").main() < 1e-6


def test_maximum_likelihood():
    example = load("maximum_likelihood")
    estimates, errors = example.main()
    assert (abs(estimates - example.TRUE_PARAMETERS) < 3 * errors).all()
    data = example.simulate()

    def score(parameters):
        return approx_fprime(parameters, example.weibull_log_likelihood, 1e-4, *data)

    information = -approx_fprime(estimates, score, 1e-4)
    np.testing.assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-2)


def test_hamiltonian_sampler():
    draws, mean, covariance = load("hamiltonian_sampler").main()
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T)
    np.testing.assert_allclose(white.mean(1), 0, atol=0.1)
    np.testing.assert_allclose(np.cov(white), np.eye(3), atol=0.15)


def test_convolutional():
    assert load("convolutional").main(epochs=4) > 0.95


@pytest.mark.slow
def test_transformer(capsys):
    text = "the quick brown fox jumps over the lazy dog. " * 200
    assert load("transformer").main(text=text, epochs=8, layers=1) < 0.2
    assert "jumps over the lazy dog. the quick brown fox" in capsys.readouterr().out


@pytest.mark.slow
def test_distributed_resumes_on_fewer_ranks(tmp_path):
    script = EXAMPLES / "distributed.py", "--compress", "--checkpoints", tmp_path
    assert "ranks: 2" in on_ranks(2, *script, "--epochs", 8).stdout
    report = on_ranks(1, *script, "--epochs", 10).stdout
    assert float(report.split()[-1].rstrip("%")) > 92
    assert max(tmp_path.iterdir()).name == "checkpoint-000010.sd"
