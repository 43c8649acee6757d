"""LLVM text to object code, and object code to addresses in this process."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count
from typing import Any

import llvmlite.binding as llvm

from samediff.compiler.target import Target

LLVM_VERSION = llvm.llvm_version_info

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
    passes = llvm.create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    passes.run(module, llvm.create_pass_builder(_machine(target), options))
    return module


def object_code(text: str, target: Target) -> bytes:
    with _lock:
        code: bytes = _machine(target).emit_object(optimized(text, target))
    return code


def assembly(text: str, target: Target) -> str:
    with _lock:
        listing: str = _machine(target).emit_assembly(optimized(text, target))
    return listing


@cache
def _jit() -> Any:
    return llvm.create_lljit_compiler(_machine(host()))


def link(code: bytes, exports: Iterable[str], imports: Mapping[str, int] | None = None) -> Any:
    """Load object code. The result maps each export to its address, and unloads it when dropped."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name in exports:
        library.export_symbol(name)
    for name, address in (imports or {}).items():
        library.import_symbol(name, address)
    with _lock:
        return library.link(_jit(), f"samediff{next(_libraries)}")
