"""Finding a graph's variables and ops."""

from contextlib import AbstractContextManager

from samediff.errors import GraphError
from samediff.front.core import Core
from samediff.graph.editing import require_listed
from samediff.graph.function import DifferentialFunction
from samediff.graph.names import is_in_scope
from samediff.graph.trees import leaves
from samediff.graph.variable import Reference, SDVariable

# An op, or one of its results. An op's own name is that of its first result.
OpReference = DifferentialFunction | Reference


class Lookups(Core):
    def __contains__(self, name: str) -> bool:
        return name in self.graph.variables

    get_variable, has_variable = Core.__getitem__, __contains__

    def variables(self) -> list[SDVariable]:
        return list(self.graph.variables.values())

    def variable_map(self) -> dict[str, SDVariable]:
        return dict(self.graph.variables)

    def ops(self) -> list[DifferentialFunction]:
        """The recorded ops, each after those that it reads."""
        return list(self.graph.ops)

    def get_op(self, op: OpReference) -> DifferentialFunction:
        """The op with this name or this result."""
        result = self[op.output if isinstance(op, DifferentialFunction) else op]
        if result.creator is None:
            role = result.variable_type.value
            raise GraphError(f"no op computes {result.label}: it is of type {role}")
        return result.creator

    def get_variable_output_op(self, variable: Reference) -> DifferentialFunction | None:
        """The op that computes `variable`; None for a placeholder, variable or constant."""
        return self[variable].creator

    def get_ops_reading(self, variable: Reference) -> list[DifferentialFunction]:
        return self.graph.readers.of(self[variable])

    def get_inputs_for_op(self, op: OpReference) -> list[str]:
        """The names of its arguments. A Python number has none, and shows as its value."""
        return [x.name or x.label for x in self.get_op(op).args]

    def get_outputs_for_op(self, op: OpReference) -> list[str]:
        return [y.name for y in self.get_op(op).outputs]

    def inputs(self) -> list[str]:
        """The names of the placeholders."""
        return [x.name for x in self.graph.placeholders()]

    def outputs(self) -> list[str]:
        """The names given to `set_outputs`; else those of the results that no op reads."""
        return [y.name for y in self.graph.outputs()]

    def set_outputs(self, *outputs: Reference | list[Reference]) -> None:
        """Choose what `outputs()` lists and `output` computes by default; with none, undo that."""
        chosen = list(dict.fromkeys(map(self.graph.find, leaves(outputs))))
        for y in chosen:
            require_listed(y, self.graph)
        self.graph.declared_outputs = chosen

    def name_scope(self, name: str) -> AbstractContextManager[None]:
        """Within it, new names start with `name/`. Scopes nest."""
        return self.graph.names.scope(name)

    with_name_scope = name_scope

    def current_name_scope(self) -> str | None:
        return self.graph.names.prefix.removesuffix("/") or None

    def get_variables_in_scope(self, scope: str) -> list[SDVariable]:
        """Those whose names start with `scope/`."""
        return self.graph.in_scope(scope)

    def get_ops_in_scope(self, scope: str) -> list[DifferentialFunction]:
        return [op for op in self.graph.ops if is_in_scope(op.own_name, scope)]
