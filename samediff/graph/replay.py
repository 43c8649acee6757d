"""Recording ops again on other arguments. Every pass over a graph is a replay."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from samediff.graph.function import DifferentialFunction, Gradients, claim_sizes
from samediff.graph.scope import Binding, Scope, current_scope
from samediff.graph.sizes import Atom, Dim, Size, map_sizes, rewrite_size
from samediff.graph.traversal import ancestors
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable, constant_holding

Provenance = tuple[DifferentialFunction | None, bool]

# The user's op on whose behalf ops are being recorded, and whether for its gradient.
provenance: ContextVar[Provenance] = ContextVar("samediff_provenance", default=(None, False))
_replayers: ContextVar[tuple[Replayer, ...]] = ContextVar("samediff_replayers", default=())


def on_behalf_of(op: DifferentialFunction | None, *, backward: bool = False) -> Binding:
    """Without an op, or for one that no user's op is behind, the current one stays."""
    source = (op if op is None or op.site else op.source) or provenance.get()[0]
    return Binding(provenance, (source, backward or (op is not None and op.backward)))


class Alias(DifferentialFunction):
    """The same value as a variable of its own, which never merges with an equal one."""

    op_name = "alias"

    def infer(self) -> Sequence[TensorType]:
        return [self.args[0].type]

    def compute(self, *arrays: Any) -> Sequence[Any]:
        return arrays

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return grads


def alias(x: SDVariable) -> SDVariable:
    return Alias().apply(x)[0]


class Replayer:
    """Copies ops into the current scope, and remembers what each variable and size became."""

    def __init__(self, variables: Mapping[SDVariable, SDVariable] | None = None) -> None:
        self.variables = dict(variables or {})
        self.sizes: dict[Atom, Dim] = {}

    def bind(self, old: SDVariable, new: SDVariable) -> None:
        self.variables[old] = alias(new) if old.watched and new.scope.root.expands else new
        if old.type.sizes != new.type.sizes:
            for was, now in zip(old.type.sizes or (), new.type.sizes or ()):
                if isinstance(was, Size) and getattr(was.atom, "source", None) is old:
                    self.sizes[was.atom] = now  # type: ignore[index]

    def variable(self, old: SDVariable) -> SDVariable:
        """The counterpart of `old`: itself, unless it was bound or is another graph's constant."""
        if old not in self.variables:
            scope = current_scope()
            if old.scope.root is scope.root or old.constant_value is None:
                return old
            self.bind(old, constant_holding(old.constant_value, scope, old.type.weak))
        return self.variables[old]

    def size(self, old: Dim) -> Dim:
        return rewrite_size(old, self._symbol)

    def _symbol(self, symbol: Atom) -> Dim:
        for replayer in (self, *_replayers.get()):
            if symbol in replayer.sizes:
                return replayer.sizes[symbol]
        return current_scope().root.resolve(symbol)

    def type(self, old: TensorType) -> TensorType:
        element = old.element and self.type(old.element)
        return old._replace(sizes=self.sizes_in(old.sizes), element=element)

    def sizes_in(self, tree: Any) -> Any:
        return map_sizes(self.size, tree)

    def properties(self, op: DifferentialFunction) -> dict[str, Any]:
        """The properties of the counterpart of `op`."""
        return {key: self.sizes_in(value) for key, value in op.__dict__.items()}

    def run(self, ops: Iterable[DifferentialFunction]) -> None:
        with Binding(_replayers, (self, *_replayers.get())):
            for op in ops:
                with on_behalf_of(op):
                    for old, new in zip(op.outputs, self.replay(op)):
                        if new is not None:
                            self.bind(old, new)

    def replay(self, op: DifferentialFunction) -> Sequence[SDVariable | None]:
        """Record the counterpart of one op. Passes override this."""
        return op.replay(self)

    def is_needed(self, variable: SDVariable) -> bool:
        """Whether an output of a loop or branch has to be kept."""
        return True

    def results_of(self, results: Sequence[SDVariable], scope: Scope) -> list[SDVariable]:
        """Replay the ops of `scope` that `results` need, and return the new results."""
        self.run(ancestors(results, lambda x: not x.scope.is_inside(scope))[0])
        return [self.variable(x) for x in results]


class Body:
    """Ops in a scope of their own, from parameters to results. They may capture outer variables."""

    # What `call` records the ops with.
    replayer = Replayer

    def __init__(
        self, scope: Scope, parameters: Sequence[SDVariable], results: Sequence[SDVariable]
    ) -> None:
        self.scope = scope
        self.parameters = tuple(parameters)
        self.results = tuple(results)
        self._find_ops()

    @cached_property
    def _known(self) -> set[SDVariable]:
        return {*self.parameters, *(y for op in self.ops for y in op.outputs)}

    def add_result(self, y: SDVariable) -> None:
        self.results += (y,)
        if y not in self._known:  # Seldom, so that taping a long body takes linear time.
            self._find_ops()
            del self._known

    def _find_ops(self) -> None:
        self.ops, frontier = ancestors(self.results, lambda x: x.scope is not self.scope)
        self.captures = tuple(x for x in frontier if x.scope is not self.scope)

    @classmethod
    def trace(
        cls, function: Callable[..., Sequence[SDVariable]], types: Iterable[TensorType]
    ) -> Body:
        """The ops that `function` records when called on parameters of these types."""
        scope = Scope(current_scope())
        parameters = [SDVariable(scope, described) for described in types]
        for parameter in parameters:
            claim_sizes(parameter, parameter.type)
        with scope.entered():
            return cls(scope, parameters, function(*parameters))

    def call(
        self, arguments: Sequence[SDVariable], captured: Sequence[SDVariable] = ()
    ) -> list[SDVariable]:
        """Record the body in the current scope, with `captured` in place of its captures."""
        replayer = self.replayer(dict(zip(self.captures, captured)))
        for parameter, argument in zip(self.parameters, arguments, strict=True):
            replayer.bind(parameter, argument)
        replayer.run(self.ops)
        return [replayer.variable(x) for x in self.results]
