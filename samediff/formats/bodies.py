"""The ops that own functions of variables, as files have them.

A file holds the arguments of the public function, with a body for each Python function. How the op
keeps its bodies and their captures is known only here.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from samediff.autodiff import transforms
from samediff.graph.replay import Body
from samediff.graph.variable import SDVariable
from samediff.ops import control_flow

Variables = Sequence[SDVariable]


class Closure(NamedTuple):
    """A body, with the variables that its op gives it for its captures."""

    body: Body
    captured: Variables
    gradient: Body | None = None


class SavedBody(Protocol):
    def __call__(self, *arguments: SDVariable) -> list[SDVariable]:
        """Record the body's ops on `arguments`."""

    @property
    def gradient(self) -> SavedBody: ...


class Form(NamedTuple):
    # From the op's own arguments to the file's, and from the file's to the op's results.
    save: Callable[..., dict[str, Any]]
    load: Callable[..., Any]


def _closing(**bodies: str) -> Callable[..., dict[str, Any]]:
    """Join each of these bodies with the argument that holds its captures."""

    def save(**arguments: Any) -> dict[str, Any]:
        for body, captured in bodies.items():
            arguments[body] = Closure(arguments[body], arguments.pop(captured))
        return arguments

    return save


def _save_custom_gradient(
    args: Variables, captured: Variables, forward: Body, backward: Body
) -> dict[str, Any]:
    return {"args": args, "body": Closure(forward, captured, backward)}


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


FORMS = {
    "if_cond": Form(_closing(true_body="used_if_true", false_body="used_if_false"), _load_if_cond),
    "while_loop": Form(_closing(cond="used_by_cond", body="used_by_body"), _load_while_loop),
    "scan": Form(_closing(body="captured"), _load_scan),
    "vmap": Form(_closing(body="captured"), _load_vmap),
    "checkpoint": Form(_closing(body="captured"), _load_checkpoint),
    "custom_gradient": Form(_save_custom_gradient, _load_custom_gradient),
}
