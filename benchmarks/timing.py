"""What the benchmarks share."""

import ctypes
import os
import re
import tempfile
import time
from pathlib import Path

# Compilation is measured cold, and leaves nothing in the user's cache.
_CACHE = tempfile.TemporaryDirectory()
os.environ.setdefault("SAMEDIFF_CACHE_DIR", _CACHE.name)


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best(call, seconds=0.3):
    """The seconds for one call in the fastest of several batches, after a first call."""
    call()
    batch = max(int(1e-3 / max(once(call), 1e-7)), 1)

    def repeat():
        for _ in range(batch):
            call()

    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        times.append(once(repeat) / batch)
    return min(times)


def peak_growth(call):
    """By how many bytes the resident memory rises during a call. It needs Linux."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forget the earlier peak.
    before = memory_status("VmRSS")
    call()
    return memory_status("VmHWM") - before


def memory_status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])
