"""The ops that own functions of variables, as files have them.

A file holds the arguments of the public function, with a body for each Python function. How the op
keeps its bodies and their captures is known only here.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from samediff.autodiff import transforms
from samediff.graph.closures import Roles, roles_of
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Body
from samediff.graph.scope import Scope, current_scope
from samediff.graph.variable import SDVariable
from samediff.ops import control_flow
from samediff.ops.meta_op import MetaOp

Variables = Sequence[SDVariable]


class Closure(NamedTuple):
    """A body, with the variables that its op gives it in place of its captures."""

    body: Body
    captured: Variables = ()
    gradient: Body | None = None


class SavedBody(Protocol):
    def __call__(self, *arguments: SDVariable) -> list[SDVariable]:
        """Record the body's ops on `arguments`."""

    @property
    def gradient(self) -> SavedBody: ...


class Form(NamedTuple):
    # Records the op, given the file's inputs, if it has any, and its arguments.
    load: Callable[..., Any]
    # For each body in the file, the op's own arguments that make up its Closure.
    bodies: Roles

    def saved(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The file's arguments, given the op's own."""
        rest = dict(arguments)
        closures = {key: Closure(*map(rest.pop, parts)) for key, parts in self.bodies.items()}
        return rest | closures


def _load_custom_gradient(args: Variables, body: SavedBody) -> Any:
    def function(*parameters: SDVariable) -> tuple[Variables, Callable[..., Any]]:
        return body(*parameters), lambda grads: body.gradient(*grads)

    return transforms.custom_gradient(function)(*args)


def _load_if_cond(pred: SDVariable, true_body: SavedBody, false_body: SavedBody) -> Any:
    return control_flow.if_cond(pred, true_body, false_body)


def _load_scan(init: Variables, xs: Variables, body: SavedBody, **options: Any) -> Any:
    def step(carry: Variables, rows: Variables) -> tuple[Variables, Variables]:
        results = body(*carry, *rows)
        return results[: len(carry)], results[len(carry) :]

    return control_flow.scan(step, init, xs, **options)


def _load_while_loop(loop_vars: Variables, cond: SavedBody, body: SavedBody, **options: Any) -> Any:
    return control_flow.while_loop(loop_vars, lambda *state: cond(*state)[0], body, **options)


def _load_vmap(batches: Variables, body: SavedBody, out_axes: int) -> Any:
    return transforms.vmap(lambda *rows: body(*rows), 0, out_axes)(*batches)


def _load_checkpoint(body: SavedBody) -> Any:
    return transforms.checkpoint(lambda: body())()


def _load_meta_op(*inputs: SDVariable, body: SavedBody) -> Any:
    with Scope(current_scope(), scratch=True).entered():
        traced = Body.trace(body, [x.type for x in inputs])
    return MetaOp(body=traced).apply(*inputs)


_LOADERS: dict[str, Callable[..., Any]] = {
    "if_cond": _load_if_cond,
    "while_loop": _load_while_loop,
    "scan": _load_scan,
    "vmap": _load_vmap,
    "checkpoint": _load_checkpoint,
    "custom_gradient": _load_custom_gradient,
    "meta_op": _load_meta_op,
}


def form_of(kind: type[DifferentialFunction]) -> Form | None:
    roles = roles_of(kind)
    return Form(_LOADERS[kind.op_name], roles) if roles else None
