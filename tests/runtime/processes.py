"""Scripts in an interpreter of their own, for tests that fork, crash, exit or change limits."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

_ROOT = Path(__file__).parents[2]
# `dense` is large enough for the thread pool, and tells whether its result is right.
_PRELUDE = """
import os, sys, threading, time
import numpy as np
from samediff import SameDiff

def dense(width=96):
    sd, w = SameDiff(), np.arange(width * width).reshape(width, width) % 7.0
    x = sd.placeholder("x", "float64", (None, width))
    f = sd.function([x], abs(x @ w).sum(1))
    rows = np.arange(500 * width).reshape(500, width) % 5.0 - 2
    expected = abs(np.einsum("ij,jk", rows, w)).sum(1)
    return lambda: np.array_equal(f(rows), expected)
"""


def start(script, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", _PRELUDE + textwrap.dedent(script)],
        cwd=_ROOT,
        env=os.environ
        | {"OPENBLAS_NUM_THREADS": "1"}
        | {k: str(v) for k, v in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    """What it printed. It must succeed, and a hang is a failure."""
    with process:
        try:
            printed, _ = process.communicate(timeout=240)
        finally:
            process.kill()
    assert process.returncode == 0, printed
    return printed.strip()


def run(script, **environment):
    return finish(start(script, **environment))
