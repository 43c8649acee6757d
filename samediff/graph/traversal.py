"""Walks over the graph. None recurses on its depth."""

from collections.abc import Callable, Iterable, Sequence

from samediff.graph.function import DifferentialFunction
from samediff.graph.variable import SDVariable


def ancestors(
    results: Iterable[SDVariable], stop: Callable[[SDVariable], bool] = lambda _: False
) -> tuple[list[DifferentialFunction], list[SDVariable]]:
    """The ops that `results` need, each after those it reads, and the variables they start from.

    The walk ends at leaves and wherever `stop` holds.
    """
    ops: list[DifferentialFunction] = []
    frontier: list[SDVariable] = []
    seen: set[SDVariable | DifferentialFunction] = set()
    pending = list(results)[::-1]
    while pending:
        variable = pending.pop()
        if variable in seen:
            continue
        seen.add(variable)
        op = variable.creator
        if op is None or stop(variable):
            frontier.append(variable)
        elif op not in seen:
            seen.add(op)
            ops.append(op)
            pending.extend(reversed(list(op.dependencies())))
    # An op is numbered after its arguments, and an edit renumbers what it touches.
    ops.sort(key=lambda op: op.serial)
    return ops, frontier


def older_than(variables: Sequence[SDVariable]) -> Callable[[SDVariable], bool]:
    """A test for what was recorded too early to depend on any of `variables`."""
    first = min((x.creator.serial if x.creator else -1 for x in variables), default=-1)
    return lambda x: x.creator is None or x.creator.serial <= first
