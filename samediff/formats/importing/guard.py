"""Whatever a file holds, an import ends soon: in a graph, or in an error that names the node."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from samediff.errors import FileFormatError, SameDiffError, UnsupportedError

MOST_NESTING = 32
MOST_GROWTH = 1000
MOST_PARTS = 10_000
MOST_IMPLIED_BYTES = 2 << 30

# Rules take their inputs to be of the kinds and ranks that the op is specified for.
_MISFITS = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass
class _Allowance:
    """What is left of each limit."""

    nesting: int = MOST_NESTING
    nodes: int = 0
    implied_bytes: int = MOST_IMPLIED_BYTES


_left: ContextVar[_Allowance] = ContextVar("samediff_import_allowance")


@contextmanager
def guarded() -> Iterator[None]:
    """Surrounds one import."""
    token = _left.set(_Allowance())
    try:
        with _explained("the model is damaged"):
            yield
    finally:
        _left.reset(token)


def expect_nodes(count: int) -> None:
    """Note that the file lists `count` more nodes. Calls may record each of them many times."""
    _left.get().nodes += MOST_GROWTH * count


@contextmanager
def importing_node(op_name: str, node_name: str) -> Iterator[None]:
    """Surrounds the work on one of the source's nodes, and that on the nodes of its bodies."""
    left = _left.get()
    left.nesting, left.nodes = left.nesting - 1, left.nodes - 1
    try:
        require_shallow(MOST_NESTING - left.nesting - 1)
        if left.nodes < 0:
            raise FileFormatError(f"its functions make it over {MOST_GROWTH:,} times as large")
        with _explained("its inputs and attributes do not fit"):
            yield
    except SameDiffError as error:
        error.context.append(f"while importing the {op_name} node {node_name!r}")
        raise
    finally:
        left.nesting += 1


@contextmanager
def _explained(reason: str) -> Iterator[None]:
    try:
        yield
    except SameDiffError:
        raise
    except _MISFITS as error:
        raise FileFormatError(f"{reason}: {error!s:.500}") from error
    except MemoryError:
        raise UnsupportedError("it does not fit in memory") from None


def require_shallow(depth: int) -> None:
    if depth > MOST_NESTING:
        raise FileFormatError(f"its loops, branches and calls are nested over {MOST_NESTING} deep")


def few(count: int) -> int:
    """The number of results of one node, or of the entries in a list of sizes."""
    if count > MOST_PARTS:
        raise FileFormatError(f"it has {count:,} parts, but the limit is {MOST_PARTS:,}")
    return count


def claim_implied(nbytes: int) -> None:
    """Account for an array whose elements the file does not spell out."""
    left = _left.get()
    left.implied_bytes -= max(nbytes, 0)
    if left.implied_bytes < 0:
        raise FileFormatError(
            f"its sparse and repeating constants take over {MOST_IMPLIED_BYTES >> 30} GiB"
        )
