"""all-MiniLM-L6-v2 imported from ONNX, beside onnxruntime, on the same number of threads.

python benchmarks/minilm.py [--threads 2] [--seconds 3] [--profile]

Each runtime gets a process of its own, so that neither's threads spin while the other is timed.
The first result counts from before the runtime is imported, with an empty compilation cache.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from huggingface_hub import hf_hub_download

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
SHAPES = ((1, 16), (8, 128))


def tokens(shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    ids = np.random.default_rng(0).integers(1000, 30000, shape)
    return ids, np.ones_like(ids), np.zeros_like(ids)


def load_samediff(path: str, threads: int) -> Callable[..., np.ndarray]:
    os.environ["SAMEDIFF_NUM_THREADS"] = str(threads)
    import samediff

    return samediff.import_onnx(path).function(INPUTS, "last_hidden_state")


def load_onnxruntime(path: str, threads: int) -> Callable[..., np.ndarray]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda *arrays: session.run(None, dict(zip(INPUTS, arrays)))[0]


def measure(
    load: Callable[..., Callable[..., np.ndarray]], path: str, options: argparse.Namespace
) -> tuple[list[float], list[np.ndarray]]:
    """The seconds to the first result and for each shape, and the results."""
    start = time.perf_counter()
    run = load(path, options.threads)
    run(*tokens(SHAPES[0]))
    seconds, results = [time.perf_counter() - start], []
    for arrays in map(tokens, SHAPES):
        results.append(run(*arrays))
        ticks = [time.perf_counter()]
        while ticks[-1] - ticks[0] < options.seconds:
            run(*arrays)
            ticks.append(time.perf_counter())
        seconds.append(statistics.median(np.diff(ticks)))
        if options.profile and hasattr(run, "profile"):
            print(run.profile(*arrays), flush=True)
    return seconds, results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    found = {}
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SAMEDIFF_CACHE_DIR"] = cache
        for name, load in (("samediff", load_samediff), ("onnxruntime", load_onnxruntime)):
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                found[name] = pool.submit(measure, load, path, options).result()
    print(f"{'':12}{'first result':>14}", *(f"{f'{b}x{n}':>12}" for b, n in SHAPES))
    for name, ((first, *calls), _) in found.items():
        print(f"{name:12}{first:12.2f} s", *(f"{1e3 * seconds:9.2f} ms" for seconds in calls))
    difference = max(abs(a - b).max() for a, b in zip(*(results for _, results in found.values())))
    print(f"largest difference: {difference:.1e}")


if __name__ == "__main__":
    main()
