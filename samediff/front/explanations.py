"""Looking into a graph: tables, pictures, and the causes of dtypes, NaNs and missing gradients."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

from numpy.typing import DTypeLike

from samediff.errors import GraphError
from samediff.front.files import Files
from samediff.graph.dtypes import as_dtype
from samediff.graph.trees import leaves
from samediff.graph.variable import Feeds, Reference, References, SDVariable
from samediff.runtime.feeds import fed_placeholders

if TYPE_CHECKING:
    import networkx

    from samediff.diagnostics.gradient_paths import GradientReport
    from samediff.diagnostics.non_finite import NanReport
    from samediff.diagnostics.precision import PrecisionReport
    from samediff.diagnostics.promotions import DTypeReport
    from samediff.diagnostics.summary import Summary
    from samediff.formats.atomic import PathLike


class Explanations(Files):
    """None of these changes the graph. Reports print as text, and show as HTML in a notebook."""

    def summary(
        self, depth: int | None = None, *, scope: str | None = None, max_rows: int | None = 200
    ) -> Summary:
        """A table of the variables (of one name `scope`): op, dtype, shape, size and line.

        Scopes below `depth` levels fold into one row each; by default as few as `max_rows` needs.
        """
        from samediff.diagnostics import summary

        return summary.summary(self.graph, depth, scope, max_rows)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def draw(
        self,
        path: PathLike,
        *,
        depth: int | None = None,
        scope: str | None = None,
        backward: bool = False,
        fused: bool = False,
    ) -> None:
        """Write a picture as SVG, PNG, PDF or DOT. `depth` and `scope` are as for `summary`.

        `backward` adds the loss's gradients. `fused` boxes the ops by compiled kernel, in place of
        name scopes and bodies.
        """
        from samediff.diagnostics import dot, drawing
        from samediff.formats.atomic import replacing

        form = dot.format_of(Path(path))
        picture = drawing.diagram(self.graph, depth, scope, backward, fused).render(form)
        with replacing(path) as draft:
            draft.write_bytes(picture)

    def to_networkx(self) -> networkx.DiGraph[str]:
        """A node for each variable, by name, and an edge to each result from what its op reads."""
        from samediff.diagnostics import networks

        return networks.to_networkx(self.graph)

    def explain_dtype(self, variable: Reference) -> DTypeReport:
        """Each operand that widened `variable`: its line, the rule, and the cast that avoids it."""
        from samediff.diagnostics import promotions

        return promotions.explain_dtype(self[variable])

    def explain_gradient(self, y: Reference, x: Reference) -> GradientReport:
        """Whether the gradient of `y` reaches `x`; if `y` depends on it, which ops stop it."""
        from samediff.diagnostics import gradient_paths

        return gradient_paths.explain_gradient(self._outer(y), self._outer(x))

    def explain_nan(
        self,
        variable: Reference,
        feeds: Feeds | None = None,
        *,
        wrt: Reference | None = None,
        training: bool = False,
    ) -> NanReport:
        """The ops that made the NaNs and infinities in `variable`, or in its gradient for `wrt`.

        It runs on NumPy, with the random values that the next call would draw.
        """
        from samediff.diagnostics import non_finite

        xs = [] if wrt is None else [self._outer(wrt)]
        fed = fed_placeholders(self.graph, feeds)
        ys = [self._outer(variable)]
        return non_finite.explain_nan(ys, xs, fed, training, only_gradients=bool(xs))

    def with_precision(self, dtype: DTypeLike, *, keep: References = ()) -> Self:
        """A copy whose floats are all `dtype`, but for the variables and name scopes in `keep`."""
        from samediff.diagnostics import precision

        copy = self.dup()
        names = [x if isinstance(x, str) else self[x].name for x in leaves(keep)]
        precision.convert_precision(copy.graph, as_dtype(dtype), names)
        return copy

    def explain_precision(
        self,
        dtype: DTypeLike,
        feeds: Feeds | None = None,
        *wanted: Reference,
        keep: References = (),
    ) -> PrecisionReport:
        """How far `with_precision` moves `wanted` (by default `outputs()`), and at which ops."""
        from samediff.diagnostics import precision

        named = {x.name: value for x, value in fed_placeholders(self.graph, feeds).items()}
        outputs = [self._outer(y).name for y in wanted] or self.outputs()
        copies = self.dup().graph, self.with_precision(dtype, keep=keep).graph
        return precision.compare_precision(*copies, as_dtype(dtype), outputs, named)

    def _outer(self, reference: Reference) -> SDVariable:
        variable = self[reference]
        if variable.scope is not self.graph:
            raise GraphError(
                f"{variable.label} is inside a body, so it has no single value",
                "Ask about a result of the loop or branch.",
            )
        return variable
