"""Where the ops that own bodies keep them."""

from samediff.graph.function import DifferentialFunction

# For each role of a body: the property that holds it, then those that hold what it captures and
# the body of its gradient, if the op has them.
Roles = dict[str, tuple[str, ...]]

_ONE_BODY: Roles = {"body": ("body", "captured")}
ROLES: dict[str, Roles] = {
    "if_cond": {
        "true_body": ("true_body", "used_if_true"),
        "false_body": ("false_body", "used_if_false"),
    },
    "while_loop": {"cond": ("cond", "used_by_cond"), "body": ("body", "used_by_body")},
    "scan": _ONE_BODY,
    "vmap": _ONE_BODY,
    "checkpoint": _ONE_BODY,
    "custom_gradient": {"body": ("forward", "captured", "backward")},
    "meta_op": {"body": ("body",)},
}


def roles_of(kind: type[DifferentialFunction]) -> Roles:
    """Empty for an op without bodies, and for a user's op that only shares a name with ours."""
    return ROLES.get(kind.op_name, {}) if kind is kind.built_in.get(kind.op_name) else {}
