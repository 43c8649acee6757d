"""Speed when threads outnumber the free cores: `python benchmarks/contention.py [workload ...]`.

Each figure is the mean time of a call in microseconds, stalls included. One thread on a quiet
machine is the yardstick: beside as many busy processes as cores, twice its time is a fair share.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import numpy as np

from samediff import SameDiff

CORES = len(os.sched_getaffinity(0))
SECONDS = 0.25
# The threads of the pool, and the number of other processes that want a core.
CONDITIONS = {
    "1 thread": (1, 0),
    "quiet": (CORES, 0),
    "4x threads": (4 * CORES, 0),
    "1 busy": (CORES, 1),
    "all busy": (CORES, CORES),
    "4x, all busy": (4 * CORES, CORES),
}


def training_step(sd, x):
    weights = [sd.var(None, shape=x.shape[-1:] * 2, init="xavier") for _ in range(3)]
    for w in weights:
        x = np.tanh(x @ w)
    return sd.gradients((x * x).mean(), weights)


def short_regions(sd, x):
    w = sd.var(None, shape=x.shape[-1:] * 2, init="xavier")
    return sd.scan(lambda h, _: (np.tanh(h @ w), None), x, length=50)[0]


def between_products(sd, x):
    return np.linalg.cholesky(x @ x.T + np.eye(x.shape[0], dtype=x.dtype)) @ x


WORKLOADS = {
    "training-step": (training_step, (256, 128)),
    "short-regions": (short_regions, (64, 128)),
    "product": (lambda sd, x: x @ x, (768, 768)),
    "cholesky": (between_products, (200, 200)),
    "svd": (lambda sd, x: np.linalg.svd(x, compute_uv=False), (300, 300)),
    "eigh": (lambda sd, x: list(np.linalg.eigh(x + x.T)), (300, 300)),
    "large-eigh": (lambda sd, x: list(np.linalg.eigh(x + x.T)), (1000, 1000)),
    "large-solve": (lambda sd, x: np.linalg.solve(x, x), (1000, 1000)),
}


def microseconds(name):
    build, shape = WORKLOADS[name]
    sd = SameDiff()
    x = sd.placeholder("x", "float32", shape)
    f = sd.function([x], build(sd, x))
    feed = np.random.default_rng(0).standard_normal(shape, np.float32)
    f(feed)
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        f(feed)
        calls += 1
    return 1e6 * elapsed / calls


def spin():
    while True:
        pass


@contextmanager
def busy_processes(count):
    processes = [multiprocessing.Process(target=spin, daemon=True) for _ in range(count)]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()


def main(names):
    print(" " * 14, *(f"{name:>14}" for name in names))
    for condition, (threads, neighbours) in CONDITIONS.items():
        os.environ["SAMEDIFF_NUM_THREADS"] = str(threads)
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with busy_processes(neighbours), fresh:
            print(f"{condition:14}", *(f"{t:14.0f}" for t in fresh.map(microseconds, names)))


if __name__ == "__main__":
    main(sys.argv[1:] or list(WORKLOADS))
