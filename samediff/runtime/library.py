"""The run-time library and the thread pool of this process."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from samediff.compiler.llvm import machine
from samediff.compiler.llvm.library import build_library
from samediff.compiler.llvm.library.pool import RECORD_WORDS, Thread
from samediff.compiler.target import Target
from samediff.cores import thread_count
from samediff.runtime import compiling
from samediff.runtime.disk_cache import cached

_EXPORTS = """
    accept compute free_workspace list_clear list_get list_holds list_put list_rows list_size
    new_array new_workspace nonzero parallel poll reserve work
"""
_ADDRESS = ctypes.c_void_p
_LARGEST_KEPT_BLOCK = 31 << 20


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of Python's C interface."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def compiled(description: str, target: Target, llvm_text: Callable[[], str]) -> bytes:
    key = f"LLVM {machine.LLVM_VERSION} {target}\n{description}"
    return cached(key, lambda: machine.object_code(llvm_text(), target))


class Library:
    def __init__(self) -> None:
        self.threads, target = pool_size(), machine.host()
        names = [f"samediff_{name}" for name in _EXPORTS.split()]
        loaded = machine.link(
            compiled("library", target, lambda: str(build_library(target))), names
        )
        self.addresses: dict[str, int] = loaded
        self.free_workspace = ctypes.PYFUNCTYPE(None, _ADDRESS)(loaded["samediff_free_workspace"])
        self._records = np.zeros((self.threads + 1, RECORD_WORDS), np.int64)
        self.pool = -(-self._records.ctypes.data // 128) * 128
        # The workers run this code and read these records until the process ends.
        python_function("Py_IncRef", None, ctypes.py_object)(self)
        # Once glibc has freed a block this large, it keeps freed results for the next call,
        # instead of having the system clear new pages for them each time.
        np.empty(_LARGEST_KEPT_BLOCK, np.uint8)
        self._start_workers()
        os.register_at_fork(after_in_child=self._start_workers)

    def _start_workers(self) -> None:
        """They never touch Python objects. If one cannot start, callers do its tasks."""
        self._records[:] = 0
        for number in range(1, self.threads):
            address = self.pool + 8 * RECORD_WORDS * number
            record = (ctypes.c_int64 * RECORD_WORDS).from_address(address)
            lock = python_function("PyThread_allocate_lock", _ADDRESS)()
            python_function("PyThread_acquire_lock", ctypes.c_int, _ADDRESS, ctypes.c_int)(lock, 0)
            record[Thread.NUMBER], record[Thread.LOCK] = number, lock
            start = python_function("PyThread_start_new_thread", ctypes.c_ulong, _ADDRESS, _ADDRESS)
            start(self.addresses["samediff_work"], address)


def library() -> Library:
    with compiling.lock:
        return _the_library()


@contextmanager
def loading_meanwhile() -> Iterator[None]:
    """LLVM compiles the library on another core. The caller holds the lock for compiling."""
    if _the_library.cache_info().currsize:
        yield
        return
    loader = threading.Thread(target=_the_library)
    loader.start()
    try:
        yield
    finally:
        loader.join()


_the_library = cache(Library)
pool_size = cache(thread_count)
