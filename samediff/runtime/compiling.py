"""The lock that a thread holds while it compiles.

A fork waits for it, so that no child starts with a compilation, or LLVM's own locks, half done.
"""

import os
import threading

lock = threading.RLock()
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
