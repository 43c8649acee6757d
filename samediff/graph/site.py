"""The line of the user's program that recorded an op."""

import linecache
import os
import sys
from functools import lru_cache
from typing import NamedTuple


class Site(NamedTuple):
    filename: str
    # 0 in a file that has no lines, such as an imported model.
    line: int
    # The text of the line, if it came with a saved graph.
    saved_code: str | None = None

    @property
    def code(self) -> str:
        if self.saved_code is not None:
            return self.saved_code
        return linecache.getline(self.filename, self.line).strip()

    @property
    def with_code(self) -> str:
        return f"{self}: {self.code}".removesuffix(": ")

    def __str__(self) -> str:
        return os.path.basename(self.filename) + (f":{self.line}" if self.line else "")


# A line in a Python loop records many ops. Sharing its site leaves the collector less to walk.
_shared_site = lru_cache(1024)(Site)


def callers_site() -> Site:
    """The innermost frame that is neither samediff's nor NumPy's."""
    frame = sys._getframe(2)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("samediff.", "numpy.")):
        frame = frame.f_back
    return _shared_site(frame.f_code.co_filename, frame.f_lineno)
