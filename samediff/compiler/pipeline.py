"""The compiler from end to end."""

from __future__ import annotations

from samediff.compiler.in_place import remove_copies
from samediff.compiler.llvm.entry import emit_module
from samediff.compiler.lowering import lower
from samediff.compiler.scheduling import schedule
from samediff.compiler.steps import Program, add_bounds
from samediff.compiler.target import Target
from samediff.passes.plan import Plan


def scheduled_program(plan: Plan, target: Target, threads: int, careful: bool = False) -> Program:
    program = lower(plan, careful)
    schedule(program, target, threads)
    remove_copies(program)
    if target.checked:
        add_bounds(program)
    return program


def llvm_text(plan: Plan, target: Target, threads: int, careful: bool = False) -> str:
    return str(emit_module(plan, scheduled_program(plan, target, threads, careful), target))
