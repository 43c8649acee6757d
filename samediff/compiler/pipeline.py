"""The compiler from end to end."""

from samediff.compiler.llvm.entry import emit_module
from samediff.compiler.llvm.operations import OPERATIONS
from samediff.compiler.lowering import lower
from samediff.compiler.schedule.alarms import defer_alarms
from samediff.compiler.schedule.epilogues import join_epilogues
from samediff.compiler.schedule.in_place import remove_copies
from samediff.compiler.schedule.jamming import jam_stages
from samediff.compiler.schedule.latency import shorten_steps
from samediff.compiler.schedule.layouts import follow_operands, follow_sweeps
from samediff.compiler.schedule.reads_first import put_reads_first
from samediff.compiler.schedule.scheduler import schedule
from samediff.compiler.schedule.scratch import plan_scratch
from samediff.compiler.schedule.segments import cut_into_segments
from samediff.compiler.schedule.sweeps import form_sweeps
from samediff.compiler.steps import Program, add_bounds
from samediff.compiler.target import Target
from samediff.passes.plan import Plan


def scheduled_program(plan: Plan, target: Target, threads: int, careful: bool = False) -> Program:
    program = lower(plan, {"cast", *OPERATIONS}, careful)
    join_epilogues(program)
    if not careful:
        shorten_steps(program)
        defer_alarms(program)
    follow_operands(program)
    put_reads_first(program)
    form_sweeps(program, threads)
    follow_sweeps(program)
    schedule(program, target, threads)
    remove_copies(program)
    jam_stages(program, target)
    plan_scratch(program)
    if target.checked:
        add_bounds(program)
    cut_into_segments(program)
    return program


def llvm_texts(plan: Plan, target: Target, threads: int, careful: bool = False) -> list[str]:
    program = scheduled_program(plan, target, threads, careful)
    return emit_module(plan, program, target).parts(threads)
