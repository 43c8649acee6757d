"""Starting Python on two MPI ranks of this machine."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def on_ranks(count, *arguments):
    """The finished process. One rank is started without a launcher, as a user would."""
    pytest.importorskip("mpi4py")
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    launcher = [mpiexec, "-n", str(count)] if count > 1 else []
    environment = {k: v for k, v in os.environ.items() if k != "SAMEDIFF_NUM_THREADS"}
    return subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=environment | {"PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": "120"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=150,
    )
