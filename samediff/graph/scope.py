"""Where ops are recorded: a graph, or the body of a loop or branch inside it."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from samediff.errors import GraphError, SameDiffError
from samediff.graph.dtypes import Array
from samediff.graph.sizes import Atom, Dim, never_negative

if TYPE_CHECKING:
    from samediff.graph.function import DifferentialFunction
    from samediff.graph.variable import SDVariable

_current: ContextVar[Scope | None] = ContextVar("samediff_scope", default=None)
_CLOSURE_HINT = "A composite or a do_diff can use only the variables that are its op's arguments."


class Binding:
    """Within it, a context variable has a value. Every op enters some, so it is no generator."""

    __slots__ = ("_token", "_value", "_variable")

    def __init__(self, variable: ContextVar[Any], value: Any) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        self._variable.reset(self._token)


class Scope:
    """A region whose ops may use the variables of the regions around it.

    Ops of a `scratch` scope are the library's own: they get no name and no user's line.
    """

    # Of the loop that this is the body of: its counter, and its length if that is set in advance.
    step: SDVariable | None = None
    steps: Dim | None = None
    # Whether it holds what an edit took out of the graph.
    removed = False

    def __init__(self, parent: Scope, *, scratch: bool = False) -> None:
        self.root: Recorder = parent.root
        self.lineage: tuple[Scope, ...] = (*parent.lineage, self)
        self.scratch: bool = scratch or parent.scratch
        self.depth: int = parent.depth + 1

    @property
    def is_private(self) -> bool:
        """Whether the library records here for its own ends, which may run a user's code."""
        return self.scratch or self.root.expands

    def is_inside(self, other: Scope) -> bool:
        """Whether this is `other` or lies within it."""
        return other in self.lineage

    def entered(self) -> Binding:
        return Binding(_current, self)

    def aside(self) -> Binding:
        """Within it, ops are recorded that use this scope's variables but do not join its graph."""
        return Scope(self, scratch=True).entered()


class Recorder(Scope):
    """The outermost scope of a graph. It decides what recording an op means."""

    # Whether ops are replaced by primitives as they are recorded.
    expands = False

    def __init__(self) -> None:
        self.root = self
        self.lineage = (self,)
        self.scratch, self.depth = False, 0
        # What inference has found out about calls of composites.
        self.inferred: dict[Any, Any] = {}

    def record(self, op: DifferentialFunction, name: str | None) -> tuple[SDVariable, ...]:
        """Take in an op whose `args` and `scope` are set, and return its results."""
        raise NotImplementedError

    def assume_zero(self, size: Dim, error: SameDiffError) -> None:
        """Note a condition on sizes that cannot be decided yet, and the error if it fails."""

    def resolve(self, symbol: Atom) -> Dim:
        """What a symbol of the user's graph stands for here."""
        return symbol.size

    def variable_or_axis(self, name: str) -> SDVariable | str:
        """What a string stands for where an array is expected: a variable, or an axis by name."""
        return name

    def share_constant(self, constant: SDVariable, value: Array) -> SDVariable:
        """`constant`, or an equal one that this graph has already."""
        return constant

    def reentered(self) -> Binding:
        """Record here, or in the body of this graph that is being built."""
        scope = _current.get()
        inside = scope is not None and (scope.root is self or scope.is_private)
        return Binding(_current, scope if inside else self)


def current_scope() -> Scope:
    scope = _current.get()
    if scope is None:
        raise GraphError(
            "no argument is a variable, so there is no graph to record in",
            "Call the op through its graph, as in sd.math.add(1, 2).",
        )
    return scope


def scope_of(variables: Sequence[SDVariable]) -> Scope:
    """The scope in which an op on `variables` is recorded."""
    scope = _current.get()
    if not variables:
        return current_scope()
    if scope is None or not scope.is_inside(variables[0].scope.root):
        if scope is not None and scope.depth == 0:
            raise GraphError(f"{variables[0].label} belongs to another graph")
        scope = variables[0].scope.root
    for variable in variables:
        if variable.scope is scope or scope.is_inside(variable.scope):
            continue
        if variable.scope.root is not scope.root:
            raise GraphError(
                f"{variables[0].label} and {variable.label} belong to different graphs",
                _CLOSURE_HINT if scope.is_private else None,
            )
        require_present(variable)
        raise GraphError(
            f"{variable.label} exists only inside the body of a loop, branch or mapped function",
            "Return it from the body to use it outside.",
        )
    return scope


def require_present(variable: SDVariable) -> None:
    if variable.scope.removed:
        raise GraphError(f"{variable.label} was removed from its graph by an edit")


def require_zero(size: Dim, error: SameDiffError) -> None:
    """Raise `error` unless `size` is 0: now if that can be told, else when the sizes are known."""
    if size == 0:
        return
    if never_negative(size - 1) or never_negative(-size - 1):
        raise error
    current_scope().root.assume_zero(size, error)
