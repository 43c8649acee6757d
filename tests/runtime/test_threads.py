"""Threads and processes around compiled code."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from samediff import SameDiff, SameDiffError, cores
from samediff.ops.linalg.lapack import CholeskyFactor
from tests.runtime.processes import finish, run, start


def test_many_threads_compile_and_call_one_graph():
    sd, w = SameDiff(), np.arange(64 * 64).reshape(64, 64) % 5.0
    x = sd.placeholder("x", "float64", (None, 64))
    slots = sd.tensor_array("float64").write(0, x @ w).write(1, x)
    y = sd.sort(slots.read(0) + slots.read(1), axis=1)

    def call(seed):
        rows = np.random.default_rng(seed).integers(-3, 4, (1 + seed * 37 % 700, 64)).astype(float)
        np.testing.assert_array_equal(y.eval({"x": rows}), np.sort(rows @ w + rows, axis=1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(300)))


def test_threads_compile_graphs_of_their_own():
    def build_and_call(n):
        sd = SameDiff()
        x = sd.placeholder("x", "float32", (n,))
        return sd.gradients((x * x).sum(), x)[0].eval({"x": np.ones(n)}).sum()

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(build_and_call, range(2, 8))) == [4, 6, 8, 10, 12, 14]


def test_bits_do_not_depend_on_who_else_uses_the_pool():
    sd = SameDiff()
    x = sd.placeholder("x", "float32", (3000, 100))
    f = sd.function([x], (x * x).sum(0))
    rows = np.random.default_rng(0).standard_normal(x.shape, np.float32)
    with ThreadPoolExecutor(4) as pool:
        assert {y.tobytes() for y in pool.map(f, [rows] * 200)} == {f(rows).tobytes()}


def test_fork_and_spawn_after_the_pool_has_started():
    script = """
        import multiprocessing
        is_right = dense()
        assert is_right()
        def in_child():
            assert is_right() and dense(40)()
        afresh = "import samediff; assert (samediff.SameDiff().var('w', [1.0]) + 1).eval() == 2"
        children = [
            multiprocessing.get_context("fork").Process(target=in_child),
            multiprocessing.get_context("spawn").Process(target=exec, args=[afresh]),
        ]
        for child in children:
            child.start()
        for child in children:
            child.join()
            assert child.exitcode == 0 and is_right()
    """
    run(script, SAMEDIFF_NUM_THREADS=3)


def test_a_compiled_function_is_pickled_for_other_processes():
    sd = SameDiff()
    x = sd.placeholder("x", "float64", (None,))
    f = sd.function([x], x @ sd.var("w", [1.0, 10.0]))
    assert f([1, 2]) == 21
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(f, [[3, 4], [5, 6]])) == [43, 65]


def test_fork_while_other_threads_compile_and_run(tmp_path):
    script = """
        import signal
        latest = running = dense()
        def compile_forever():
            global latest
            for width in range(10, 1000):
                latest = dense(width)
                latest()
        def run_forever():
            while True:
                running()
        for target in (compile_forever, run_forever):
            threading.Thread(target=target, daemon=True).start()
        for _ in range(3):
            time.sleep(0.05)
            if not os.fork():
                signal.alarm(30)
                os._exit(not (latest() and running()))
            assert os.wait()[1] == 0
        os._exit(0)
    """
    run(script, SAMEDIFF_NUM_THREADS=2, SAMEDIFF_CACHE_DIR=tmp_path)


def test_exit_while_a_daemon_thread_is_in_compiled_code():
    run("""
        sd = SameDiff()
        x = sd.placeholder("x", "float64", (300, 300))
        (y,) = sd.while_loop([x], lambda y: y[0, 0] < 2, lambda y: [np.tanh(y @ x)])
        f = sd.function([x], y)
        f(np.full(x.shape, 3.0))
        threading.Thread(target=f, args=[np.ones(x.shape)], daemon=True).start()
        time.sleep(0.1)
    """)


def test_more_threads_than_cores_beside_a_busy_neighbour():
    script = """
        is_right = dense()
        assert all(is_right() for _ in range(200))
    """
    for process in [start(script, SAMEDIFF_NUM_THREADS=4 * os.cpu_count()) for _ in range(2)]:
        finish(process)


def _blas_threads():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


@pytest.mark.parametrize(("order", "threads"), [(100, 1), (2048, 2)])
def test_blas_has_its_threads_only_for_large_matrices(sd, monkeypatch, order, threads):
    x, seen = sd.placeholder("x", "complex64", (order, order)), set()
    f, eye = sd.function([x], np.linalg.cholesky(x)), np.eye(order, dtype=np.float32)
    f(eye)
    monkeypatch.setattr(CholeskyFactor, "compute", lambda _, a: seen.update(_blas_threads()) or a)
    with threadpool_limits(2, "blas"):
        f(eye)
        assert (seen, _blas_threads()) == ({threads}, {2})


def test_blas_gets_its_threads_back_after_calls_that_overlap():
    sd = SameDiff()
    x = sd.placeholder("x", "complex64", (100, 100))
    f, eye = sd.function([x], np.linalg.cholesky(x)), np.eye(100, dtype=np.float32)
    f(eye)
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as pool:
        others = pool.map(f, [eye] * 300)
        assert all(np.array_equal(y, f(eye)) for y in others)
        assert _blas_threads() == {2}


@pytest.mark.skipif(sys.platform != "linux", reason="reads the threads' states from /proc")
def test_an_idle_pool_sleeps_and_wakes_again():
    script = """
        from pathlib import Path
        def states():
            others = [t for t in Path("/proc/self/task").iterdir() if t.name != str(os.getpid())]
            return "".join((t / "stat").read_text().rpartition(")")[2].split()[0] for t in others)
        is_right = dense()
        for _ in range(3):
            assert is_right()
            while states() != "SS":
                time.sleep(0.01)
    """
    run(script, SAMEDIFF_NUM_THREADS=3)


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1.5", "100000"])
def test_a_bad_thread_count_is_refused(monkeypatch, setting):
    monkeypatch.setenv("SAMEDIFF_NUM_THREADS", setting)
    with pytest.raises(SameDiffError, match="SAMEDIFF_NUM_THREADS"):
        cores.thread_count()


@pytest.mark.parametrize(
    ("limit", "threads"), [("250000 100000", 3), ("1000 100000", 1), ("max 100000", 64), ("", 64)]
)
def test_a_container_s_quota_limits_the_threads(monkeypatch, tmp_path, limit, threads):
    (tmp_path / "cpu.max").write_text(limit)
    monkeypatch.setattr(cores, "_CPU_QUOTA", tmp_path / "cpu.max")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("SAMEDIFF_NUM_THREADS", raising=False)
    assert cores.thread_count() == threads
