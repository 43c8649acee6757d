"""Saving and loading weights, beside np.save with a sync and np.load.

python benchmarks/files.py [--megabytes 1000] [--arrays 16] [--folder .]
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path

import numpy as np

from samediff import SameDiff


def numpy_save(arrays: list[np.ndarray], path: Path) -> None:
    with path.open("wb") as file:
        for array in arrays:
            np.save(file, array)
        file.flush()
        os.fsync(file.fileno())


def numpy_load(count: int, path: Path) -> list[np.ndarray]:
    with path.open("rb") as file:
        return [np.load(file) for _ in range(count)]


def seconds(work: Callable[[], object], writes: Path | None) -> float:
    """Deleting the last file and freeing the result are not part of the time."""
    if writes is not None:
        writes.unlink(missing_ok=True)
    start = time.perf_counter()
    _result = work()
    return time.perf_counter() - start


def peak_megabytes(work: Callable[[], object]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--arrays", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", default=".", help="a folder on the disk to measure")
    options = parser.parse_args()

    sd, rng = SameDiff(), np.random.default_rng(0)
    length = options.megabytes * 250_000 // options.arrays
    arrays = [sd.var(f"w{i}", rng.random(length, np.float32)).value for i in range(options.arrays)]
    print(f"{options.megabytes} MB in {options.arrays} arrays, best of {options.repeats}")
    print(f"{'':6}{'samediff':>11}{'NumPy':>11}{'ratio':>8}{'allocated':>13}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        ours, theirs = Path(folder, "model.sd"), Path(folder, "weights.npy")
        jobs = {
            "save": [(lambda: sd.save(ours), ours), (lambda: numpy_save(arrays, theirs), theirs)],
            "load": [
                (lambda: SameDiff.load(ours), None),
                (lambda: numpy_load(len(arrays), theirs), None),
            ],
        }
        for name, pair in jobs.items():
            # Repeats run back to back: a virtual machine is slow to hand out memory that lay idle.
            a, b = (min(seconds(*job) for _ in range(options.repeats)) for job in pair)
            print(f"{name:6}{a:9.3f} s{b:9.3f} s{a / b:8.2f}{peak_megabytes(pair[0][0]):10.0f} MB")


if __name__ == "__main__":
    main()
