"""The loss, gradients and other derivatives, and the transformations of functions."""

from collections.abc import Callable, Sequence
from typing import Any, overload

from samediff.autodiff import gradients, transforms
from samediff.autodiff.loss import loss_variables
from samediff.front.core import Core
from samediff.front.namespaces import bound
from samediff.graph.dtypes import Array, is_inexact
from samediff.graph.trees import leaves, map_tree, paired, with_leaves
from samediff.graph.variable import Feeds, Reference, References, SDVariable, as_tuple
from samediff.runtime.feeds import fed_placeholders

# A variable or its name, or lists and dicts of them.
Nested = Reference | Sequence[Any] | dict[Any, Any]


class Derivatives(Core):
    def set_loss_variables(self, *losses: References) -> None:
        """Make the loss the sum of all elements of `losses`."""
        self.graph.set_loss_variables(leaves(losses))

    def get_loss_variables(self) -> list[str]:
        return [y.name for y in loss_variables(self.graph)]

    def calculate_gradients(
        self, feeds: Feeds | None, *wrt: References, training: bool = False
    ) -> dict[str, Array]:
        """The loss's gradient for each of `wrt`, by name; by default for every trainable one."""
        return dict(zip(*self._session.run(feeds, (), wrt, training)))

    def calculate_gradients_and_outputs(
        self,
        feeds: Feeds | None,
        outputs: References,
        wrt: References = (),
        *,
        training: bool = False,
    ) -> tuple[dict[str, Array], dict[str, Array]]:
        """What `calculate_gradients` and `output` give, in that order, from one pass."""
        wanted = tuple(leaves(as_tuple(outputs)))
        named = list(zip(*self._session.run(feeds, wanted, as_tuple(wrt), training)))
        return dict(named[len(wanted) :]), dict(named[: len(wanted)])

    @overload
    def gradients(
        self, y: Nested, xs: References, cotangents: Any = None, *, name: str | None = None
    ) -> list[SDVariable]: ...
    @overload
    def gradients(
        self, y: Nested, xs: Nested, cotangents: Any = None, *, name: str | None = None
    ) -> Any: ...
    def gradients(
        self, y: Nested, xs: Nested, cotangents: Any = None, *, name: str | None = None
    ) -> Any:
        """For each of `xs`, the gradient of the sum of `y`, as a variable like any other.

        They come as a list, or in the form of `xs` if that is a dict or is nested. `cotangents`
        weight the elements of `y`, which gives a vector-Jacobian product.
        """
        y, xs = self._nested(y), self._nested(xs)
        weights = None if cotangents is None else _paired(y, cotangents, "cotangents")
        found = gradients.gradients(leaves(y), leaves(xs), weights, name)
        return found if isinstance(xs, SDVariable) else with_leaves(xs, found)

    @overload
    def jvp(
        self, y: Reference, x: Nested, tangent: Any, *, name: str | None = None
    ) -> SDVariable: ...
    @overload
    def jvp(self, y: Nested, x: Nested, tangent: Any, *, name: str | None = None) -> Any: ...
    def jvp(self, y: Nested, x: Nested, tangent: Any, *, name: str | None = None) -> Any:
        """The derivative of `y` as `x` moves along `tangent`. Each may also be a list or a dict."""
        y, x = self._nested(y), self._nested(x)
        tangents = _paired(x, tangent, "tangents")
        return with_leaves(y, gradients.jvp(leaves(y), leaves(x), tangents, name))

    def jacobian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The gradient of each element of `y`, with shape `y.shape + x.shape`."""
        (y, x) = self._variables([y, x])
        return gradients.jacobian(y, x, name)

    def hessian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The second derivatives of the sum of `y`, with shape `x.shape + x.shape`."""
        return self.jacobian(self.gradients(y, x)[0], x, name=name)

    def hvp(self, y: Reference, x: Nested, v: Any, *, name: str | None = None) -> Any:
        """The Hessian of the sum of `y` times `v`, without forming it; in the form of `x`."""
        x = self._nested(x)
        flat, directions = leaves(x), _paired(x, v, "directions")
        return with_leaves(x, self.gradients(self.gradients(y, flat), flat, directions, name=name))

    def vmap(
        self,
        function: Callable[..., Any],
        in_axes: transforms.Axes = 0,
        out_axes: transforms.Axes = 0,
    ) -> Callable[..., Any]:
        """`function` on each example along `in_axes` (None: shared), stacked along `out_axes`."""
        return bound(transforms.vmap(function, in_axes, out_axes), self.graph)

    def checkpoint(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, but its gradient computes its inner values again instead of keeping them."""
        return bound(transforms.checkpoint(function), self.graph)

    def custom_gradient(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate a function that returns `(y, grad)`, where `grad(g)` gives its gradients."""
        return bound(transforms.custom_gradient(function), self.graph)

    def check_gradients(
        self,
        feeds: Feeds | None = None,
        *wrt: References,
        step: float = 1e-5,
        rtol: float = 1e-5,
        atol: float = 1e-6,
        max_elements: int = 1000,
    ) -> bool:
        """Compare the loss's gradients with central differences, in float64. Raise if they differ.

        By default it checks every trainable variable and float feed, at up to `max_elements` each.
        """
        from samediff.diagnostics import gradient_check

        fed = fed_placeholders(self.graph, feeds)
        floats = [x for x in fed if is_inexact(x.dtype)]
        gradient_check.check_gradients(
            loss_variables(self.graph),
            self._variables(leaves(wrt)) or [*self.graph.trainable(), *floats],
            fed,
            self.backend,
            step=step,
            rtol=rtol,
            atol=atol,
            max_elements=max_elements,
        )
        return True

    def _nested(self, references: Any) -> Any:
        """The variables in the form given; any other collection than a dict becomes a list."""
        if not isinstance(references, SDVariable | str | dict):
            references = list(as_tuple(references))
        return map_tree(self.graph.find, references)


def _paired(variables: Any, values: Any, role: str) -> list[Any]:
    reason = f"the variables and the {role} differ in form"
    return [value for _, value in paired(variables, values, reason)]
