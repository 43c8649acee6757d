"""Changing a graph that has been recorded."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from samediff.front.lookups import Lookups, OpReference
from samediff.graph import editing, patterns
from samediff.graph.patterns import Pattern, SubGraph
from samediff.graph.trees import leaves
from samediff.graph.variable import Reference, SDVariable, VariableType
from samediff.ops.meta_op import MetaOp, fuse


class Edits(Lookups):
    """Inference runs again after each edit, and one that fails changes nothing."""

    def convert_to_constants(self, *variables: Reference | list[Reference]) -> None:
        """Freeze variables: they keep their values, and are no longer trained."""
        editing.set_role(self.graph, map(self.graph.find, leaves(variables)), VariableType.CONSTANT)

    def convert_to_variables(self, *constants: Reference | list[Reference]) -> None:
        """Unfreeze constants: they are trained from their present values."""
        editing.set_role(self.graph, map(self.graph.find, leaves(constants)), VariableType.VARIABLE)

    def convert_to_constant(self, variable: Reference) -> SDVariable:
        self.convert_to_constants(variable)
        return self[variable]

    def convert_to_variable(self, constant: Reference) -> SDVariable:
        self.convert_to_variables(constant)
        return self[constant]

    def rename_variable(self, variable: Reference, name: str) -> SDVariable:
        return self[variable].rename(name)

    def associate_array_with_variable(self, array: ArrayLike, variable: Reference) -> None:
        """Replace the values of a variable or constant with a copy of `array`."""
        self[variable].set_array(array)

    def replace_arg_for(self, i: int, variable: Reference, op: OpReference) -> None:
        """Make `op` read its argument `i` from `variable`."""
        editing.replace_arg(self.get_op(op), i, self[variable])

    def fuse(self, first: OpReference | SDVariable, second: OpReference | SDVariable) -> MetaOp:
        """Replace `second` by a MetaOp that also does `first`, with no array in between.

        Each is elementwise or a reduction, given as an op, its result or its name. `first` stays
        in the graph only if something else reads it.
        """
        a, b = (x.name if isinstance(x, SDVariable) else x for x in (first, second))
        return fuse(self.graph, self.get_op(a), self.get_op(b))

    def get_subgraphs_matching(self, pattern: Pattern) -> list[SubGraph]:
        """The matches, in the order of their roots. They may overlap."""
        return list(patterns.find_subgraphs(self.graph, pattern))

    def replace_subgraphs_matching(
        self, pattern: Pattern, replacement: Callable[[SubGraph], Any]
    ) -> int:
        """Compute the outputs of each match as `replacement(match)`, and count the replacements.

        It returns a variable for each output, or None to leave the match. The outputs keep their
        names. Matched ops that nothing reads any more are removed.
        """
        return patterns.replace_subgraphs(self.graph, pattern, replacement)
