"""The processes that train together, and what they say to each other."""

import signal
import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NoReturn

import numpy as np

from samediff.errors import NonFiniteError
from samediff.extras import import_extra
from samediff.graph.dtypes import Array

# MPI counts elements in 32 bits.
_MOST_ELEMENTS = 1 << 30
_SECONDS_TO_FORWARD_OUTPUT = 0.2


class Cluster:
    """This process alone: `rank` 0 of `size` 1. All ranks must make the same calls, in order."""

    rank, size = 0, 1
    # What this rank has put into the exchanges of training steps.
    bytes_sent = 0

    def any(self, *flags: bool) -> Sequence[bool]:
        """For each flag, whether some rank has it set."""
        return flags

    def from_first[T](self, value: T) -> T:
        return value

    def from_each[T](self, value: T) -> list[T]:
        return [value]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """An error within it ends all ranks, since the others would wait for ever."""
        yield


class MpiCluster(Cluster):
    def __init__(self, mpi: Any) -> None:
        self._mpi = mpi
        # A communicator of our own keeps the user's messages apart; pkl5 lifts the limit of 2 GB.
        self._all = import_extra("mpi4py.util.pkl5", "mpi").Intracomm(mpi.COMM_WORLD.Dup())
        self.rank, self.size = self._all.rank, self._all.size
        sys.excepthook = lambda kind, error, trace: self._abort(error)

    def any(self, *flags: bool) -> Sequence[bool]:
        counts = np.array(flags, np.int32)
        self._all.Allreduce(self._mpi.IN_PLACE, counts)
        return [bool(count) for count in counts]

    def from_first[T](self, value: T) -> T:
        first: T = self._all.bcast(value)
        return first

    def from_each[T](self, value: T) -> list[T]:
        return list(self._all.allgather(value))

    def to_first[T](self, value: T) -> list[T]:
        """On rank 0 the value of each rank; elsewhere nothing."""
        return list(self._all.gather(value) or ())

    def dealt[T](self, values: Sequence[T]) -> T:
        """This rank's element of rank 0's `values`."""
        own: T = self._all.scatter(values)
        return own

    def copy_from_first(self, array: Array) -> None:
        for piece in _pieces(array.reshape(-1).view(np.uint8)):
            self._all.Bcast(piece)

    def add_up(self, vector: Array) -> None:
        """Replace `vector` with its sum over all ranks."""
        self.bytes_sent += vector.nbytes
        for piece in _pieces(vector):
            self._all.Allreduce(self._mpi.IN_PLACE, piece)

    def exchanged(self, message: Array) -> list[Array]:
        """Every rank's message, in order. Their lengths may differ."""
        lengths = np.empty(self.size, np.int64)
        self._all.Allgather(np.array([len(message)], np.int64), lengths)
        messages = np.empty(lengths.sum(), message.dtype)
        self._all.Allgatherv(message, (messages, lengths))
        self.bytes_sent += message.nbytes + lengths.itemsize
        return np.split(messages, lengths.cumsum()[:-1])

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
        except NonFiniteError:  # Every rank raises it at the same step, so it can be caught.
            raise
        except BaseException as error:
            self._abort(error)

    def _abort(self, error: BaseException) -> NoReturn:
        report = "".join(traceback.format_exception(error))
        sys.stdout.flush()
        print(f"Rank {self.rank} of {self.size} failed:\n{report}", file=sys.stderr, flush=True)
        time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
        self._mpi.COMM_WORLD.Abort(1)
        raise error


def _pieces(vector: Array) -> Iterator[Array]:
    return (vector[i : i + _MOST_ELEMENTS] for i in range(0, len(vector), _MOST_ELEMENTS))


def end_job_on_early_errors() -> None:
    """If a rank merely exits before it has joined, MPICH's launcher lets the others wait for it.

    It does end the job when a rank dies of a signal.
    """
    report = sys.excepthook

    def report_and_die(*error: Any) -> None:
        report(*error)
        sys.stdout.flush()
        time.sleep(_SECONDS_TO_FORWARD_OUTPUT)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    sys.excepthook = report_and_die


@cache
def world() -> Cluster:
    """The processes that `mpiexec` started, or else this one alone. It has `rank` and `size`."""
    mpi = import_extra("mpi4py.MPI", "mpi")
    return MpiCluster(mpi) if mpi.COMM_WORLD.size > 1 else Cluster()
