"""The loss, gradients and other derivatives, and the transformations of functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, overload

from samediff.autodiff import gradients, transforms
from samediff.autodiff.loss import loss_variables
from samediff.front.core import Core
from samediff.front.namespaces import bound
from samediff.graph.dtypes import Array, is_inexact
from samediff.graph.trees import leaves, with_leaves
from samediff.graph.variable import Feeds, Operand, Reference, References, SDVariable, as_tuple
from samediff.runtime.feeds import fed_placeholders

Cotangents = Operand | Sequence[Operand] | None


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
        wanted = as_tuple(outputs)
        named = list(zip(*self._session.run(feeds, wanted, as_tuple(wrt), training)))
        return dict(named[len(wanted) :]), dict(named[: len(wanted)])

    @overload
    def gradients(
        self,
        y: References,
        xs: References,
        cotangents: Cotangents = None,
        *,
        name: str | None = None,
    ) -> list[SDVariable]: ...
    @overload
    def gradients(
        self,
        y: References,
        xs: dict[Any, Any],
        cotangents: Cotangents = None,
        *,
        name: str | None = None,
    ) -> dict[Any, Any]: ...
    def gradients(
        self, y: References, xs: Any, cotangents: Cotangents = None, *, name: str | None = None
    ) -> Any:
        """For each of `xs`, the gradient of the sum of `y`, as a variable like any other.

        They come as a list, or in the form of `xs` if that is a dict or is nested. `cotangents`
        weight the elements of `y`, which gives a vector-Jacobian product.
        """
        form = xs if isinstance(xs, dict) else list(as_tuple(xs))
        weights = None if cotangents is None else _paired_with(y, cotangents)
        ys, wrt = self._variables(y), self._variables(leaves(form))
        return with_leaves(form, gradients.gradients(ys, wrt, weights, name))

    @overload
    def jvp(
        self, y: Reference, x: References, tangent: Any, *, name: str | None = None
    ) -> SDVariable: ...
    @overload
    def jvp(
        self, y: Sequence[Reference], x: References, tangent: Any, *, name: str | None = None
    ) -> list[SDVariable]: ...
    def jvp(self, y: References, x: References, tangent: Any, *, name: str | None = None) -> Any:
        """The derivative of `y` as `x` moves along `tangent`. Each may also be a list."""
        found = gradients.jvp(
            self._variables(y), self._variables(x), _paired_with(x, tangent), name
        )
        return _like(y, found)

    def jacobian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The gradient of each element of `y`, with shape `y.shape + x.shape`."""
        (y, x) = self._variables([y, x])
        return gradients.jacobian(y, x, name)

    def hessian(self, y: Reference, x: Reference, *, name: str | None = None) -> SDVariable:
        """The second derivatives of the sum of `y`, with shape `x.shape + x.shape`."""
        return self.jacobian(self.gradients(y, x)[0], x, name=name)

    def hvp(self, y: Reference, x: References, v: Any, *, name: str | None = None) -> Any:
        """The Hessian of the sum of `y` times `v`, without forming it; shaped like `x`.

        Given lists for `x` and `v`, it gives a list.
        """
        return _like(x, self.gradients(self.gradients(y, x), x, _paired_with(x, v), name=name))

    def vmap(
        self,
        function: Callable[..., Any],
        in_axes: int | Sequence[int | None] = 0,
        out_axes: int | Sequence[int] = 0,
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


def _like(references: References, found: list[SDVariable]) -> Any:
    return found[0] if isinstance(references, SDVariable | str) else found


def _paired_with(references: References, values: Any) -> Sequence[Any]:
    """One value for a single variable, or the list of them for a list."""
    return [values] if isinstance(references, SDVariable | str) else list(values)
