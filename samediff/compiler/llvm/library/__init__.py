"""The run-time library: the functions that all compiled programs call, built once for a machine."""

from __future__ import annotations

from samediff.compiler.llvm.builder import Module
from samediff.compiler.llvm.library import interpreter, lists, nonzero, pool, workspace
from samediff.compiler.target import Target


def build_library(target: Target) -> Module:
    module = Module(target)
    for part in (workspace, interpreter, pool, lists, nonzero):
        part.define(module)
    return module
