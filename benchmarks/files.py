"""Saving and loading weights, beside np.save with a sync and np.load.

python benchmarks/files.py [--megabytes 1000] [--arrays 16] [--folder .]
"""

import argparse
import os
import statistics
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


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result  # Freeing it is not part of the time.
    return elapsed


def seconds_to_write(path: Path, save: Callable[[], object]) -> float:
    """Both write a new file, so that neither is timed for deleting the last one."""
    path.unlink(missing_ok=True)
    return seconds(save)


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
    print(f"{options.megabytes} MB in {options.arrays} arrays, median of {options.repeats}")
    print(f"{'':6}{'samediff':>11}{'NumPy':>11}{'ratio':>8}{'allocated':>13}")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        ours, theirs = Path(folder, "model.sd"), Path(folder, "weights.npy")
        saves = (lambda: sd.save(ours), lambda: numpy_save(arrays, theirs))
        loads = (lambda: SameDiff.load(ours), lambda: numpy_load(len(arrays), theirs))
        # The two take turns, so that a busy spell of the disk falls on both.
        saving = [
            [seconds_to_write(path, save) for path, save in zip((ours, theirs), saves)]
            for _ in range(options.repeats)
        ]
        loading = [[seconds(load) for load in loads] for _ in range(options.repeats)]
        for name, rounds, work in (("save", saving, saves[0]), ("load", loading, loads[0])):
            a, b = map(statistics.median, zip(*rounds))
            print(f"{name:6}{a:9.3f} s{b:9.3f} s{a / b:8.2f}{peak_megabytes(work):10.0f} MB")


if __name__ == "__main__":
    main()
