"""The errors that samediff raises. Each is also the built-in that a caller would catch."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import Any

import numpy as np


class SameDiffError(Exception):
    """Base of every error: a reason, the op that it concerns, and a hint when one fits."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint
        self.op_name: str | None = None
        self.context: list[str] = []
        # The reason with {0}, {1} for sizes, and those sizes, in case only a call reveals them.
        self.template: tuple[str, tuple[Any, ...]] | None = None

    def __str__(self) -> str:
        headline = f"{self.op_name}: {self.reason}" if self.op_name else self.reason
        return "\n  ".join([headline, *self.context, *([self.hint] if self.hint else [])])


class ShapeError(SameDiffError, ValueError):
    """Sizes or ranks that do not fit together."""


class AxisError(ShapeError, IndexError):
    """An axis that the array does not have."""


class DTypeError(SameDiffError, TypeError):
    """A dtype or a type of argument that the op cannot take."""


class ArgumentError(SameDiffError, ValueError):
    """An argument whose value the op cannot take."""


class LinAlgError(SameDiffError, np.linalg.LinAlgError):
    """A matrix that is singular or not positive definite, or that cannot be decomposed."""


class MatrixShapeError(ShapeError, LinAlgError):
    """An array that is not a matrix, or not a square one."""


class MessageError(SameDiffError, ValueError):
    """An encoded message that does not follow its format."""


class OutOfRangeError(SameDiffError, IndexError):
    """An index past the end of its axis."""


class UnwrittenSlotError(OutOfRangeError, ValueError):
    """A read of a TensorArray slot that holds nothing."""


class FeedError(SameDiffError, ValueError):
    """A feed that is missing, unknown, or cannot be read as its placeholder."""


class FeedTypeError(FeedError, DTypeError):
    """A feed whose values the placeholder's dtype cannot hold."""


class FeedShapeError(FeedError, ShapeError):
    """A feed whose shape differs from the placeholder's."""


class GraphError(SameDiffError, ValueError):
    """A request that would break the graph, such as a duplicate name or a cycle."""


class UnknownNameError(GraphError, KeyError):
    """A name that the graph does not have."""


class GradientError(SameDiffError, ValueError, TypeError):
    """A gradient that does not exist, or that fails its check."""


class CompilerError(SameDiffError, RuntimeError):
    """LLVM could not be run."""


class FileFormatError(SameDiffError, ValueError):
    """A file that is damaged, or is not of the format that was asked for."""


class NewerFileError(FileFormatError):
    """A file in a version of the format that came after this release."""


class UnknownOpError(FileFormatError):
    """A file that uses an op which is not registered."""


class UnsupportedError(SameDiffError, TypeError, NotImplementedError):
    """A NumPy function, a keyword or a Python protocol that variables do not support."""


class UnsupportedOpsError(UnsupportedError):
    """A model with ops that cannot be converted. `counts` says how often it uses each."""

    def __init__(self, subject: str, counts: dict[str, int]) -> None:
        listed = ", ".join(f"{name} ({count})" for name, count in counts.items())
        super().__init__(f"{subject}: {listed}")
        self.args = (subject, counts)
        self.counts = counts


class FailedAssertionError(SameDiffError, ValueError):
    """A condition of `assert_that` that does not hold."""


class IterationLimitError(SameDiffError, RuntimeError):
    """A loop that reached its `max_iterations`."""


class NonFiniteError(SameDiffError, FloatingPointError):
    """A training step whose loss or gradient is NaN or infinite."""

    # The batch, and what `explain_nan` found in it if the fault is in this process's part.
    feeds: dict[str, Any] | None = None
    report: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """The report refers to the graph, and its text is in the message already."""
        return type(self), self.args, vars(self) | {"report": None}


def suggest(name: str, known: Iterable[str]) -> str | None:
    """A hint that offers the known name nearest to a misspelt one."""
    known = list(known)
    # One that differs only in case, or that it abbreviates, is likelier than one that is as near.
    longer = [other for other in known if len(name) > 2 and other.lower().startswith(name.lower())]
    matches = sorted(longer, key=len) or get_close_matches(name, known, n=1, cutoff=0.5)
    return f"Did you mean {matches[0]!r}?" if matches else None


def one_of(choice: str, known: Collection[str], role: str) -> str:
    """`choice`, which must be among the `known` values of the argument `role`."""
    if not isinstance(choice, str) or choice not in known:
        raise ArgumentError(f"{role} must be one of {list(known)}, not {choice!r}")
    return choice
