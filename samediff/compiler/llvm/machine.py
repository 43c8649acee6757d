"""LLVM text to object code, and object code to addresses in this process."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from samediff.compiler.target import Target

LLVM_VERSION = llvm.llvm_version_info

_LIBRARIES_PER_JIT = 32
_libraries = count()
_lock = threading.Lock()


@cache
def host() -> Target:
    features = llvm.get_host_cpu_features()
    present = frozenset(name for name, is_present in features.items() if is_present)
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), present)


@cache
def _machine(target: Target) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # What a virtual machine hides must be switched off, although the processor's name implies it.
    absent = (
        llvm.get_host_cpu_features().keys() - target.features
        if target.triple == host().triple
        else ()
    )
    features = [
        *(f"-{name}" for name in sorted(absent)),
        *(f"+{name}" for name in sorted(target.features)),
    ]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, ",".join(features), opt=2, reloc="pic", codemodel="small"
    )


def optimized(text: str, target: Target) -> Any:
    """The parsed module after a few cheap passes. Its vectors and loops are explicit already."""
    module = llvm.parse_assembly(text, llvm.create_context())
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    _passes().run(module, llvm.create_pass_builder(_machine(target), options))
    return module


@cache
def _passes() -> Any:
    """There is just one, because llvmlite never frees a pass manager."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    return passes


def object_code(text: str, target: Target) -> bytes:
    with _lock:
        code: bytes = _machine(target).emit_object(optimized(text, target))
    return code


def assembly(text: str, target: Target) -> str:
    with _lock:
        listing: str = _machine(target).emit_assembly(optimized(text, target))
    return listing


@lru_cache(maxsize=1)
def _jit(generation: int) -> Any:
    """A JIT keeps some memory for all that it has ever loaded, so each gives way to a new one."""
    return llvm.create_lljit_compiler(_machine(host()))


class Loaded(dict[str, int]):
    """The address of each export. The code is unloaded when this is dropped."""


def link(code: bytes, exports: Sequence[str], imports: Mapping[str, int] | None = None) -> Loaded:
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        library.export_symbol(name)
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    with _lock:
        number = next(_libraries)
        jit = _jit(number // _LIBRARIES_PER_JIT)
        tracker = library.link(jit, f"samediff{number}")
    loaded = Loaded({name: tracker[name] for name in exports})
    # The JIT must outlast its code. At exit the code stays, since a thread may be running it.
    weakref.finalize(loaded, lambda _: tracker.close(), jit).atexit = False
    return loaded
