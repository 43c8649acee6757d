"""From variables to an ONNX model, by way of the plan of primitives that computes them."""

from collections import Counter
from collections.abc import Sequence

import onnx
from onnx import helper

from samediff.errors import ArgumentError, FeedError, UnsupportedError, UnsupportedOpsError
from samediff.formats.atomic import PathLike, replacing
from samediff.formats.onnx import lists  # noqa: F401 (it adds to WRITERS)
from samediff.formats.onnx.emitting import Emitter, described, described_variable
from samediff.formats.onnx.lowering import Lowering
from samediff.formats.onnx.primitives import WRITERS, extent
from samediff.graph.dtypes import BOOL, INT64, is_complex
from samediff.graph.function import DifferentialFunction
from samediff.graph.graph import Graph
from samediff.graph.names import Names
from samediff.graph.replay import Body
from samediff.graph.sizes import Size
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import Branch, Loop, nested_ops
from samediff.ops.primitives.lists import EmptyList, ListOp
from samediff.passes.expand import expand
from samediff.passes.plan import Plan, Request
from samediff.passes.prune import copy_plan
from samediff.passes.simplify import simplify
from samediff.passes.workbench import Workbench

OPSET, IR_VERSION = 20, 9


def export(graph: Graph, outputs: Sequence[SDVariable], path: PathLike) -> None:
    outputs = list(dict.fromkeys(outputs))
    if not outputs:
        raise ArgumentError("the graph has no outputs to export")
    needed = set(ancestors(outputs)[1])
    inputs = [x for x in graph.placeholders() if x in needed]
    try:
        plan = _open_plan(inputs, outputs)
    except FeedError:  # Another placeholder is needed for the size of an axis.
        inputs = graph.placeholders()
        plan = _open_plan(inputs, outputs)
    if plan.updates:
        raise UnsupportedError("random ops cannot be exported: ONNX would draw other values")
    plan = copy_plan(copy_plan(simplify(plan), Lowering()), Workbench())
    _require_supported(plan)
    model = helper.make_model(
        _main_graph(plan, inputs, outputs, graph),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="samediff",
    )
    with replacing(path) as draft:
        draft.write_bytes(model.SerializeToString())


def _open_plan(inputs: Sequence[SDVariable], outputs: Sequence[SDVariable]) -> Plan:
    return expand(Request(inputs, outputs), [[None] * x.ndim for x in inputs])


def _require_supported(plan: Plan) -> None:
    """One error for all that ONNX lacks, in the names of the user's ops."""
    if sum(x.value.nbytes for x in plan.stored if x.value is not None) >= 2**31:
        raise UnsupportedError("the arrays hold over 2 GiB, which is more than an ONNX file can")

    def is_supported(op: DifferentialFunction) -> bool:
        types = [x.type for x in (*op.args, *op.outputs)]
        flows = [t for t in types if t.element]
        if any(is_complex((t.element or t).dtype) for t in types) or any(t.sizes for t in flows):
            return False
        if flows:  # A sequence is not a tensor, so only its own ops and control flow take one.
            return isinstance(op, Loop | Branch | ListOp | EmptyList)
        return op.op_name in WRITERS or isinstance(op, Loop | Branch)

    culprits = {op.source or op: None for op in nested_ops(plan.ops) if not is_supported(op)}
    if culprits:
        counts = dict(Counter(op.op_name for op in culprits).most_common())
        raise UnsupportedOpsError("the graph has ops that cannot be exported to ONNX", counts)


def _main_graph(
    plan: Plan, inputs: Sequence[SDVariable], outputs: Sequence[SDVariable], graph: Graph
) -> onnx.GraphProto:
    emit = Emitter(Names())
    emit.names.taken.update(graph.variables)
    emit.tensors.update((new, old.name) for new, old in zip(plan.inputs, inputs))
    fed, wanted = set(inputs), set(outputs)
    named = {id(x.value): x.name for x in graph.variables.values() if x not in wanted}
    for x in plan.stored:
        if x.value is not None and id(x.value) in named:
            emit.tensors[x] = emit.store(x.value, named.pop(id(x.value)))
    for symbol, (i, axis) in plan.symbols.items():
        emit.reveal(symbol.size, inputs[i].name, axis)
    _write(emit, plan.ops)
    zero = _size_guard(emit, plan)
    for y, result in zip(outputs, plan.outputs):
        tensor = emit.tensor(result)
        if zero is not None:
            tensor = emit("Or" if y.dtype == BOOL else "Add", tensor, emit.cast(zero, y.dtype))
        if y not in fed:
            emit.nodes.append(helper.make_node("Identity", [tensor], [y.name]))
    return helper.make_graph(
        emit.nodes,
        "samediff",
        [described_variable(x.name, new) for x, new in zip(inputs, plan.inputs)],
        [described_variable(y.name, new) for y, new in zip(outputs, plan.outputs)],
        emit.initializers,
    )


def _size_guard(emit: Emitter, plan: Plan) -> str | None:
    """A zero that cannot be computed for feeds that the plan is not for. ONNX has no assertion."""
    gaps = list(map(emit.size, plan.conditions))
    for i, x in enumerate(plan.inputs):
        for axis, size in enumerate(x.sizes):
            if isinstance(size, Size) and plan.symbols.get(size.atom) != (i, axis):  # type: ignore[arg-type]
                fed = emit("Shape", emit.tensor(x), start=axis, end=axis + 1)
                gaps.append(emit("Sub", fed, emit.size(size)))
    if not gaps:
        return None
    total = emit("ReduceL1", emit("Concat", *gaps, axis=0), keepdims=0)
    zero = emit("Gather", emit.literal([0]), total)
    emit.nodes[-1].name = "the sizes of the inputs must fit together"
    return zero


def _write(emit: Emitter, ops: Sequence[DifferentialFunction]) -> None:
    for op in ops:
        if isinstance(op, Loop):
            tensors = _loop(emit, op)
        elif isinstance(op, Branch):
            tensors = _branch(emit, op)
        else:
            tensors = [WRITERS[op.op_name](emit, op, *map(emit.tensor, op.args))]
        emit.tensors.update(zip(op.outputs, tensors))
        for i, axis, symbol in op.revealed_sizes():
            emit.reveal(symbol.size, tensors[i], axis)


def _body_graph(
    emit: Emitter, body: Body, inputs: list[onnx.ValueInfoProto], first: list[onnx.ValueInfoProto]
) -> onnx.GraphProto:
    """Its outputs are `first`, then a copy of each result: ONNX wants them made in the body."""
    results = [described_variable(emit("Identity", emit.tensor(y)), y) for y in body.results]
    return helper.make_graph(emit.nodes, emit.names.claim(None, "body"), inputs, first + results)


def _branch(emit: Emitter, op: Branch) -> list[str]:
    sides = {}
    for attribute, body in zip(("then_branch", "else_branch"), op.bodies):
        inner = Emitter(emit.names, emit)
        _write(inner, body.ops)
        sides[attribute] = _body_graph(inner, body, [], [])
    return emit.node("If", [emit.tensor(op.args[0])], len(op.outputs), **sides)


def _loop(emit: Emitter, op: Loop) -> list[str]:
    """ONNX's loop does not tell how many steps it took, so a counter leads the state."""
    inner = Emitter(emit.names, emit)
    number, going = (emit.names.claim(None, role) for role in ("step", "going"))
    inner.tensors.update((x, emit.names.claim(None, "state")) for x in op.body.parameters)
    inputs = [described(number, INT64, ()), described(going, BOOL, ())]
    inputs += [described_variable(inner.tensors[x], x) for x in op.body.parameters]
    _write(inner, op.body.ops)
    goes_on = inner("Identity", inner.tensor(op.next_state[0]) if op.conditional else going)
    counted = inner("Add", inner.tensors[op.body.parameters[0]], emit.literal(1))
    first = [described(goes_on, BOOL, ()), described(counted, INT64, ())]
    limit = "" if op.limit is None else emit.scalar_size(op.limit)
    condition = emit.tensor(op.initial[0]) if op.conditional else emit.literal(True, BOOL)
    count, *results = emit.node(
        "Loop",
        [limit, condition, emit.literal(0), *map(emit.tensor, op.initial)],
        len(op.outputs),
        body=_body_graph(inner, op.body, inputs, first),
    )
    steps = extent(emit, op, count)
    if any(op.revealed_sizes()):
        emit.reveal(op.steps, steps, 0)
    # After no steps a runtime cannot know the shapes of the stacks.
    stacks = [emit.reshaped(t, y.sizes) for t, y in zip(results[len(op.state) :], op.stacks)]
    return [steps, *results[: len(op.state)], *stacks]
