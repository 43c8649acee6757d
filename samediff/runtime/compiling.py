"""The lock that a thread holds while it compiles.

A fork waits for it, so that no child starts with a compilation, or LLVM's own locks, half done.
"""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


@contextmanager
def undisturbed() -> Iterator[None]:
    """Hold the lock, with the cycle collector paused: it would find little among the new nodes."""
    with lock:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_collecting:
                gc.enable()
