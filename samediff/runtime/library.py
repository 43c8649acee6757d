"""The run-time library and the thread pool of this process."""

import ctypes
import marshal
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite
import numpy as np

from samediff.compiler.llvm.library import ANNEX, CORE, Volume
from samediff.compiler.llvm.library.pool import RECORD_WORDS, Thread
from samediff.compiler.machine.linking import Loaded
from samediff.compiler.target import Target, host
from samediff.cores import thread_count
from samediff.runtime import compiling
from samediff.runtime.disk_cache import cached

_ADDRESS = ctypes.c_void_p
_LARGEST_KEPT_BLOCK = 31 << 20


def python_function(name: str, result: Any, *parameters: Any) -> Any:
    """A function of Python's C interface."""
    return ctypes.PYFUNCTYPE(result, *parameters)((name, ctypes.pythonapi))


def compiled(description: str, target: Target, llvm_texts: Callable[[], list[str]]) -> list[bytes]:
    """Object files, from the disk cache if it has them."""

    def build() -> bytes:
        from samediff.compiler.machine import codegen  # A hit in the cache need not load it.

        codegen.worker.start()  # It gets ready while the texts are written.
        return marshal.dumps(codegen.object_files(llvm_texts(), target))

    key = f"llvmlite {llvmlite.__version__} {target}\n{description}"
    files: list[bytes] = marshal.loads(cached(key, build))
    return files


@cache
def _loaded(volume: Volume) -> Loaded:
    files = compiled(volume.names, host(), lambda: volume.texts(host(), pool_size()))
    return Loaded(files, volume.exports, {})


def imports_of(files: list[bytes]) -> dict[str, int]:
    """The addresses of the library's functions, at least of those that the files name."""
    needs_annex = any(name.encode() in file for name in ANNEX.exports for file in files)
    return _loaded(CORE) | (_loaded(ANNEX) if needs_annex else {})


class Library:
    def __init__(self) -> None:
        self.threads, self._code = pool_size(), _loaded(CORE)
        self.free_workspace = ctypes.PYFUNCTYPE(None, _ADDRESS)(
            self._code["samediff_free_workspace"]
        )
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
            start(self._code["samediff_work"], address)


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
