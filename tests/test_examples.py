"""Each example runs, and finds what it sets out to find."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]()


def test_digits(capsys):
    assert run("digits") > 0.96
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["digits", "argmax", "int64", "[batch]"] in [row[:4] for row in rows]
