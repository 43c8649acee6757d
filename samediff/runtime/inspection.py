"""What a compiled function consists of, and where its time goes."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from samediff.compiler.llvm.entry import emit_module
from samediff.compiler.llvm.kernel import CLOCKS
from samediff.compiler.machine.codegen import object_files
from samediff.compiler.pipeline import scheduled_program
from samediff.compiler.printing import format_loops, format_program
from samediff.compiler.steps import Factorization, Program, Stage, all_stages, nested_steps
from samediff.compiler.target import host
from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.site import Site
from samediff.ops.meta_op import Fused, MetaOp
from samediff.passes.plan import Plan
from samediff.passes.simplify import simplify
from samediff.runtime import compiling
from samediff.runtime.callbacks import Callbacks
from samediff.runtime.library import library
from samediff.runtime.native_executor import bind


def _program(plan: Plan, careful: bool = False) -> Program:
    return scheduled_program(plan, host(), library().threads, careful)


def program_text(plan: Plan) -> str:
    return format_program(_program(simplify(plan)))


def meta_ops(plan: Plan) -> list[MetaOp]:
    """One for each pass over memory that computes something, in the order in which they run."""
    stages = all_stages(_program(simplify(plan)))
    with Graph().entered():
        return [_meta_op(stage) for stage in stages if stage.ops and not stage.is_helper]


def _meta_op(stage: Stage) -> MetaOp:
    ops = sorted(stage.ops, key=lambda op: op.serial)
    return MetaOp.holding(ops, ops[-1].outputs)[0]


@dataclass(frozen=True)
class Timing:
    """One kernel, or one op that NumPy computes. `seconds` is for one call, over all threads."""

    seconds: float
    # The user's ops that it works for, the one whose result it stores last.
    ops: Sequence[DifferentialFunction]
    is_backward: bool
    loops: str


@dataclass(frozen=True)
class Profile:
    """Printing it gives the slowest kernels and lines."""

    seconds: float
    kernels: Sequence[Timing]

    @property
    def lines(self) -> dict[Site | None, float]:
        """Seconds by the user's line, slowest first. A kernel counts for its last op."""
        totals: Counter[Site | None] = Counter()
        for kernel in self.kernels:
            totals[kernel.ops[-1].site if kernel.ops else None] += kernel.seconds  # type: ignore[assignment]
        return dict(totals.most_common())

    def __str__(self) -> str:
        total = sum(kernel.seconds for kernel in self.kernels) or 1

        def row(seconds: float, text: str) -> str:
            return f"{1e6 * seconds:12,.1f} us {seconds / total:4.0%}  {text}"

        rows = [f"{1e6 * self.seconds:,.1f} us a call. By kernel, summed over threads:"]
        for kernel in self.kernels[:15]:
            names = ", ".join(op.own_name for op in kernel.ops[-4:]) or "copy"
            of = "gradient of " * kernel.is_backward
            rows.append(row(kernel.seconds, f"{of}{names}  [{kernel.loops}]"))
        rows.append("By line:")
        for site, seconds in list(self.lines.items())[:15]:
            rows.append(row(seconds, f"{site}: {site.code}" if site else "copies"))
        return "\n".join(rows)


def profile(plan: Plan, arrays: tuple[Array, ...], calls: int, careful: bool = False) -> Profile:
    """Run a copy of the code that has a clock around each kernel. It updates no variable."""
    plan = simplify(Plan(plan.inputs, plan.results, {}, plan.conditions))
    program, target = _program(plan, careful), host()
    stages = all_stages(program)
    factorizations = [s for s in nested_steps(program.all_steps) if isinstance(s, Factorization)]
    timed: list[Stage | Factorization] = [*stages, *factorizations]
    for i, step in enumerate(timed):
        step.clock = i
    clocks, callbacks = np.zeros(len(timed) + 1, np.int64), _TimedCallbacks(plan)
    with compiling.lock:
        files = object_files(emit_module(plan, program, target).parts(library().threads), target)
        run = bind(plan, files, callbacks, lambda _: None, {CLOCKS: clocks.ctypes.data})
    if run(arrays) is None:
        return profile(plan, arrays, calls, careful=True)
    clocks[:], start = 0, time.perf_counter()
    callbacks.seconds.clear()
    for _ in range(calls):
        run(arrays)
    seconds = time.perf_counter() - start
    timings = [
        _timing(1e-9 * ns / calls, s.ops, format_loops(s.tiling, named=False))
        for s, ns in zip(stages, clocks)
    ]
    timings += [
        _timing(1e-9 * ns / calls, [s.op], "blocks")
        for s, ns in zip(factorizations, clocks[len(stages) :])
    ]
    timings += [_timing(spent / calls, [op], "NumPy") for op, spent in callbacks.seconds.items()]
    return Profile(seconds / calls, sorted(timings, key=lambda timing: -timing.seconds))


def _timing(seconds: float, ops: Sequence[DifferentialFunction], loops: str) -> Timing:
    ordered = sorted((op for op in ops if not isinstance(op, Fused)), key=lambda op: op.serial)
    users = dict.fromkeys(op.source for op in reversed(ordered) if op.source)
    return Timing(seconds, [*users][::-1], bool(ordered) and ordered[-1].backward, loops)


class _TimedCallbacks(Callbacks):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.seconds: dict[DifferentialFunction, float] = {}

    def __call__(self, number: int, address: int) -> None:
        start, op = time.perf_counter(), self._ops[number]
        super().__call__(number, address)
        self.seconds[op] = self.seconds.get(op, 0) + time.perf_counter() - start
