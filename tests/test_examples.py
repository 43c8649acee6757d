"""Each example runs, and finds what it sets out to find."""

import runpy
from pathlib import Path

import pytest

from tests.training.launching import on_ranks

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, **options):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**options)


def test_digits(capsys):
    assert run("digits") > 0.96
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["digits", "argmax", "int64", "[batch]"] in [row[:4] for row in rows]


def test_convolutional():
    assert run("convolutional", epochs=4) > 0.95


@pytest.mark.slow
def test_transformer(capsys):
    text = "the quick brown fox jumps over the lazy dog. " * 200
    assert run("transformer", text=text, epochs=8, layers=1) < 0.2
    assert "jumps over the lazy dog. the quick brown fox" in capsys.readouterr().out


@pytest.mark.slow
def test_distributed_resumes_on_fewer_ranks(tmp_path):
    script = EXAMPLES / "distributed.py", "--compress", "--checkpoints", tmp_path
    assert "ranks: 2" in on_ranks(2, *script, "--epochs", 8).stdout
    report = on_ranks(1, *script, "--epochs", 10).stdout
    assert float(report.split()[-1].rstrip("%")) > 92
    assert max(tmp_path.iterdir()).name == "checkpoint-000010.sd"
