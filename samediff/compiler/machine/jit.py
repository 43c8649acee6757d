"""Loads object files with LLVM's own linker, which knows every system's format."""

import weakref
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

_LIBRARIES_PER_JIT = 32
_libraries = count()


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A JIT keeps some memory for all that it has ever loaded, so each gives way to a new one."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()


class _Keeper:
    def __init__(self, tracker: Any, jit: Any) -> None:
        # The JIT must outlast its code. At exit the code stays, since a thread may be running it.
        weakref.finalize(self, lambda _: tracker.close(), jit).atexit = False


def load(
    files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
) -> tuple[dict[str, int], object]:
    """The address of each export, and what keeps the code in memory."""
    library = llvm.JITLibraryBuilder().add_current_process()
    for file in files:
        library.add_object_img(file)
    for name in exports:
        library.export_symbol(name)
    for name, address in imports.items():
        library.import_symbol(name, address)
    number = next(_libraries)
    jit = _jit(number // _LIBRARIES_PER_JIT)
    tracker = library.link(jit, f"samediff{number}")
    return {name: tracker[name] for name in exports}, _Keeper(tracker, jit)
