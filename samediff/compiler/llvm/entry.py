"""A program as a built-in Python function, so that a call crosses from Python just once.

It takes the tuple of feeds, and gives the tuple of results; or None, with nothing done, unless the
feeds are plain arrays that fit the plan.
"""

from samediff.compiler.calls import numbered_ops
from samediff.compiler.expressions import substitute_tasks
from samediff.compiler.llvm.builder import BYTE, Builder
from samediff.compiler.llvm.library.interpreter import (
    ENTRY,
    TUPLE_ITEMS,
    TUPLE_LENGTH,
    ArrayField,
    Context,
)
from samediff.compiler.llvm.library.records import get, get_pointer, put
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.places import Layout, Places, Status, Whole
from samediff.compiler.llvm.program import ProgramEmitter
from samediff.compiler.llvm.values import POINTER, Value
from samediff.compiler.schedule.memory import plan_memory
from samediff.compiler.steps import Program, RuntimeCall, Segment, nested_steps
from samediff.compiler.target import Target
from samediff.graph.dtypes import INT64
from samediff.graph.sizes import Dim, sources
from samediff.passes.plan import Plan

# Taking the GIL back can mean a long wait for another thread, so short calls keep it.
_WORK_WITHOUT_GIL = 2_000_000
# The type of the frame has a name, since its size is known only at the end.
_FRAME = "%frame"


def emit_module(plan: Plan, program: Program, target: Target) -> Module:
    module = Module(target)
    builder = Builder(module, [POINTER, POINTER], POINTER)
    bound, feeds = builder.parameters
    context, memory = get_pointer(bound, ArrayField.DATA), plan_memory(program)
    steps, layout = list(nested_steps(program.all_steps)), Layout(program, memory)
    is_cut = any(isinstance(step, Segment) for step in steps)
    places = Places(builder, layout, builder.stack(_FRAME) if is_cut else None)
    places.set(Whole.CONTEXT, context)
    _read_feeds(places, plan, program, context, feeds)
    for i, buffer in enumerate(program.stored, len(Context) + len(plan.outputs) + len(plan.inputs)):
        if is_cut:
            layout.in_context[buffer] = i
        else:
            places.set(buffer, get_pointer(context, i))
    places.set(program.alarm, builder.variable(builder.constant(0, BYTE)).address)
    places.set(Whole.WORKSPACE, workspace := _claim_workspace(context, memory.slot_count))
    places.set(Whole.RESULTS, results := builder.call("PyTuple_New", POINTER, len(plan.outputs)))

    thread = builder.variable(builder.constant(0, POINTER))
    with places.attempt():
        places.stop_if((workspace == 0) | (results == 0), Status.OUT_OF_MEMORY)
        places.reserve(Whole.ARENA, memory.arena_bytes)
        for buffer in program.outputs:
            if not any(map(sources, buffer.shape)):
                places.allocate(buffer)
        with builder.when(places.saturated_size(_known_work(program)) >= _WORK_WITHOUT_GIL):
            thread.set(builder.call("PyEval_SaveThread", POINTER))
        numbers = {op: i for i, op in enumerate(numbered_ops(plan))}
        ProgramEmitter(places, numbers).emit(program.all_steps)
        for buffer in program.outputs:
            places.allocate(buffer)
    with builder.when(thread.get() != 0):
        builder.call("PyEval_RestoreThread", None, thread.get())
    _return_workspace(context, workspace, any(isinstance(step, RuntimeCall) for step in steps))
    _finish(places.status.get(), results, context, feeds)
    module.types[_FRAME] = f"{{[{len(layout.frame)} x i64]}}"
    module.define(builder, ENTRY)
    return module


def _read_feeds(places: Places, plan: Plan, program: Program, context: Value, feeds: Value) -> None:
    builder = context.builder
    with builder.block() as accepted:
        with builder.block() as refused:
            builder.leave_if(get(feeds, TUPLE_LENGTH) != len(plan.inputs), refused)
            dimensions = []
            for i, (x, buffer) in enumerate(zip(plan.inputs, program.inputs)):
                array = get_pointer(feeds, TUPLE_ITEMS + i)
                dtype = get_pointer(context, len(Context) + len(plan.outputs) + i)
                fits = builder.call("samediff_accept", INT64, context, array, dtype, x.ndim)
                builder.leave_if(fits == 0, refused)
                places.set(buffer, get_pointer(array, ArrayField.DATA))
                dimensions.append(get_pointer(array, ArrayField.DIMENSIONS))
            for symbol, (i, axis) in plan.symbols.items():
                places.set(symbol, get(dimensions[i], axis))
            for x, actual in zip(plan.inputs, dimensions):
                for axis, size in enumerate(x.sizes):
                    builder.leave_if(get(actual, axis) != places.size(size), refused)
            for condition in plan.conditions:
                builder.leave_if(places.size(condition) != 0, refused)
            builder.leave(accepted)
        none = builder.symbol("_Py_NoneStruct")
        builder.call("Py_IncRef", None, none)
        builder.give(none)


def _known_work(program: Program) -> Dim:
    """The work, if the feeds' shapes tell it; otherwise enough to release the GIL."""
    steps = program.all_steps
    if any(step.blocks or step.defines_sizes for step in steps):
        return _WORK_WITHOUT_GIL
    return substitute_tasks(sum((step.work for step in steps), 0))


def _claim_workspace(context: Value, slots: int) -> Value:
    """The function's own, unless another call has it. The GIL is held."""
    builder = context.builder
    workspace = builder.variable(get_pointer(context, Context.WORKSPACE))
    put(context, Context.WORKSPACE, 0)
    with builder.when(workspace.get() == 0, rare=True):
        workspace.set(builder.call("samediff_new_workspace", POINTER, slots))
    return workspace.get()


def _return_workspace(context: Value, workspace: Value, has_lists: bool) -> None:
    builder = context.builder
    with builder.when(workspace != 0):
        if has_lists:
            builder.call("samediff_list_clear", None, workspace)
        spare = get_pointer(context, Context.WORKSPACE)
        put(context, Context.WORKSPACE, workspace)
        with builder.when(spare != 0, rare=True):
            builder.call("samediff_free_workspace", None, spare)


def _finish(status: Value, results: Value, context: Value, feeds: Value) -> None:
    builder = context.builder
    with builder.when(status == Status.DONE):
        builder.give(results)
    builder.call("Py_DecRef", None, results)
    with builder.when(status == Status.ALARM):
        retry = get_pointer(context, Context.RETRY)
        builder.give(builder.call("PyObject_CallOneArg", POINTER, retry, feeds))
    with builder.when(status == Status.OUT_OF_MEMORY):
        builder.call("PyErr_NoMemory", POINTER)
    builder.give(0)
