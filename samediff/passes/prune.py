"""Copying a plan without what its results do not need, inside loops and branches too."""

from collections.abc import Iterator, Sequence

from samediff.graph.composite import CustomGradient
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Alias, Replayer
from samediff.graph.scope import Scope
from samediff.graph.sizes import sources
from samediff.graph.variable import SDVariable, VariableType
from samediff.ops.primitives.arithmetic import stop_gradient
from samediff.ops.primitives.control import Branch, Loop
from samediff.passes.plan import Plan
from samediff.passes.workbench import Workbench


class Pruner(Replayer):
    """Replays only live ops, and drops the markers that mattered only to differentiation."""

    def __init__(self, results: Sequence[SDVariable]) -> None:
        super().__init__()
        self.live = _live_variables(results)

    def is_needed(self, variable: SDVariable) -> bool:
        return variable in self.live

    def replay(self, op: DifferentialFunction) -> Sequence[SDVariable | None]:
        if not any(map(self.is_needed, op.outputs)):
            return []
        if _is_marker(op):
            passed_on = zip(op.outputs, op.args[-len(op.outputs) :])
            return [self.variable(x) if self.is_needed(y) else None for y, x in passed_on]
        return self._replay_loop(op) if isinstance(op, Loop) else op.replay(self)

    def _replay_loop(self, op: Loop) -> Sequence[SDVariable | None]:
        """State that no step changes is its initial value throughout."""
        unchanged = {}
        for i, x in enumerate(op.state[op.conditional :], op.conditional):
            if x in self.live and op.next_state[i] is x and x.type == op.initial[i].type:
                self.live.remove(x)
                self.variables[x] = unchanged[1 + i] = self.variable(op.initial[i])
        return [unchanged.get(i, y) for i, y in enumerate(op.replay(self))]


def copy_plan(plan: Plan, bench: Workbench, pruner: type[Pruner] = Pruner) -> Plan:
    """`plan` recorded again on `bench`, which may improve its ops as they come."""
    replayer = pruner(plan.results)
    for x in (*plan.inputs, *plan.stored):
        if x.variable_type is not VariableType.CONSTANT:
            replayer.variables[x] = SDVariable(bench, x.type, x.variable_type, value=x.value)
    with bench.entered():
        replayer.run(plan.ops)
        inputs, outputs = (list(map(replayer.variable, xs)) for xs in (plan.inputs, plan.outputs))
        updates = {replayer.variable(x): replayer.variable(y) for x, y in plan.updates.items()}
    return Plan(inputs, outputs, updates, plan.conditions)


def _is_marker(op: DifferentialFunction) -> bool:
    return isinstance(op, Alias | CustomGradient) or type(op) is stop_gradient.op_class


def _live_variables(results: Sequence[SDVariable]) -> set[SDVariable]:
    live: set[SDVariable] = set()
    loops: dict[Scope, Loop] = {}
    pending = list(results)
    while pending:
        variable = pending.pop()
        if variable not in live:
            live.add(variable)
            pending.extend(_needed_by(variable, loops))
    return live


def _needed_by(variable: SDVariable, loops: dict[Scope, Loop]) -> Iterator[SDVariable]:
    op = variable.creator
    if op is None:
        if (loop := loops.get(variable.scope)) and variable is not variable.scope.step:
            i = _position(variable, loop.state)
            yield from (loop.initial[i], loop.next_state[i])
    elif isinstance(op, Loop):
        loops[op.body.scope] = op
        yield from (op.output, *op.state[: op.conditional], *sources(op.limit or 0))
        if i := _position(variable, op.outputs):
            yield (*op.state, *op.items)[i - 1]
    elif isinstance(op, Branch):
        yield op.args[0]
        yield from (body.results[_position(variable, op.outputs)] for body in op.bodies)
    elif _is_marker(op):
        yield op.args[_position(variable, op.outputs) - len(op.outputs)]
    else:
        yield from op.dependencies()


def _position(variable: SDVariable, variables: Sequence[SDVariable]) -> int:
    return next(i for i, x in enumerate(variables) if x is variable)
