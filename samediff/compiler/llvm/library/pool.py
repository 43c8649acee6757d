"""The thread pool. Workers spin for a while after each job, then sleep on a lock.

Task t of a job is offered to worker t, whose cache is likely to hold its rows. The caller runs task
0, and then takes back whichever offers have not been taken up, so it never waits for a worker that
is asleep or has no core. Which thread runs a task makes no difference to the result.
"""

from enum import IntEnum

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.library.records import exported, get, get_pointer, put
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER, Value
from samediff.graph.dtypes import BOOL, INT32, INT64

# The pool has one record for each thread, far enough apart not to share cache lines.
RECORD_WORDS = 32


class Thread(IntEnum):
    STATE = 0
    FUNCTION = 1
    FRAME = 2
    NUMBER = 3
    ASLEEP = 4
    # Held while there is no reason to wake up.
    LOCK = 5


class State(IntEnum):
    """For record 0, the caller's, RUNNING means that the pool is in use."""

    IDLE = 0
    OFFERED = 1
    RUNNING = 2


# Each spin pauses for some tens of nanoseconds. Now and then it lets another thread have the core.
_SPINS_BEFORE_SLEEP = 1 << 13
_SPINS_BEFORE_YIELD = 1 << 9


def define(module: Module) -> None:
    with exported(module, "samediff_work", POINTER, result=None) as b:
        (thread,) = b.parameters
        spins = b.variable(0)
        with b.forever():
            with b.when(_observe(thread, Thread.STATE) == State.OFFERED):
                with b.when(_exchange(thread, Thread.STATE, State.OFFERED, State.RUNNING)):
                    _run(thread, get(thread, Thread.NUMBER))
                    _publish(thread, Thread.STATE, State.IDLE)
                spins.set(0)
            spins.set(spins.get() + 1)
            _pause(b, spins.get())
            with b.when(spins.get() > _SPINS_BEFORE_SLEEP):
                _publish(thread, Thread.ASLEEP, 1)
                # An offer made just now may or may not have seen that: whoever clears it decides.
                offered = _observe(thread, Thread.STATE) == State.OFFERED
                stays_up = b.variable(offered)
                with b.when(offered):
                    stays_up.set(_exchange(thread, Thread.ASLEEP, 1, 0))
                with b.when(~stays_up.get()):
                    b.call(
                        "PyThread_acquire_lock",
                        INT32,
                        get_pointer(thread, Thread.LOCK),
                        b.constant(1, INT32),
                    )
                spins.set(0)

    # function(frame, t) for each t below `tasks`, which is at most the number of threads.
    with exported(module, "samediff_parallel", POINTER, POINTER, POINTER, INT64, result=None) as b:
        pool, function, frame, tasks = b.parameters
        alone = b.variable(tasks == 1)
        with b.when(tasks > 1):
            alone.set(~_exchange(pool, Thread.STATE, State.IDLE, State.RUNNING))
        with b.when(alone.get()):
            with b.loop(0, tasks) as t:
                b.call(function, None, frame, t)
            b.give()
        with b.loop(1, tasks) as t:
            thread = pool.offset(t * RECORD_WORDS)
            put(thread, Thread.FUNCTION, function)
            put(thread, Thread.FRAME, frame)
            _publish(thread, Thread.STATE, State.OFFERED)
            with (
                b.when(_observe(thread, Thread.ASLEEP) == 1),
                b.when(_exchange(thread, Thread.ASLEEP, 1, 0)),
            ):
                b.call("PyThread_release_lock", None, get_pointer(thread, Thread.LOCK))
        b.call(function, None, frame, 0)
        with b.loop(1, tasks) as t:
            thread = pool.offset(t * RECORD_WORDS)
            with b.when(_exchange(thread, Thread.STATE, State.OFFERED, State.IDLE)):
                _run(thread, t)
        with b.loop(1, tasks) as t, b.block() as finished, b.loop(1, 1 << 62) as spin:
            b.leave_if(
                _observe(pool.offset(t * RECORD_WORDS), Thread.STATE) == State.IDLE, finished
            )
            _pause(b, spin)
        _publish(pool, Thread.STATE, State.IDLE)


def _run(thread: Value, task: Value) -> None:
    function, frame = (get_pointer(thread, field) for field in (Thread.FUNCTION, Thread.FRAME))
    thread.builder.call(function, None, frame, task)


def _pause(builder: Builder, spins: Value) -> None:
    if builder.target.is_x86:
        builder.call("llvm.x86.sse2.pause", None)
    else:
        builder.call("llvm.aarch64.isb", None, builder.constant(15, INT32))
    with builder.when(spins % _SPINS_BEFORE_YIELD == 0):
        builder.call("sched_yield", INT32)


def _observe(record: Value, field: Thread) -> Value:
    return record.builder.effect(f"load atomic i64, {record.offset(field)} seq_cst, align 8", INT64)


def _publish(record: Value, field: Thread, value: int) -> None:
    record.builder.write(f"store atomic i64 {value:d}, {record.offset(field)} seq_cst, align 8")


def _exchange(record: Value, field: Thread, old: int, new: int) -> Value:
    """Whether the field held `old`, and now holds `new`."""
    builder = record.builder
    pair = builder.effect(
        f"cmpxchg {record.offset(field)}, i64 {old:d}, i64 {new:d} seq_cst seq_cst", INT64
    )
    return builder.effect(f"extractvalue {{i64, i1}} {pair.ref}, 1", BOOL)
