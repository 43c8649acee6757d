"""Conditions that are checked while the graph runs."""

from samediff.errors import DTypeError, FailedAssertionError
from samediff.graph.composite import composite
from samediff.graph.dtypes import BOOL
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.indexing import checked

__all__ = ["assert_that"]


@composite
def assert_that(
    x: SDVariable, condition: SDVariable, message: str = "the condition is false"
) -> SDVariable:
    """`x`, but computing it raises `message` unless all of the bool `condition` is true."""
    if condition.dtype != BOOL:
        raise DTypeError(f"the condition must be bool, not {condition.dtype}")
    literal = message.replace("{", "{{").replace("}", "}}")
    return checked(x, condition.all(), FailedAssertionError, literal)
