"""LLVM text to object code, by way of a process of its own.

So LLVM's hundred megabytes stay out of the user's process, and are given back when compiling is
over. It also starts up, and compiles the parts of a module, on other cores.
"""

import atexit
import marshal
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import llvmlite

from samediff.compiler.target import Target
from samediff.errors import CompilerError

_SCRIPT = Path(__file__).with_name("worker.py")


def _launch() -> subprocess.Popen[bytes]:
    options = ["-S", "-P", *["-E"] * sys.flags.ignore_environment]
    command = [sys.executable, *options, _SCRIPT, Path(llvmlite.__file__).parents[1]]
    try:
        if getattr(sys, "frozen", False):
            raise OSError("it is a frozen application, not Python")
        # If standard streams are closed, these keep the pipes from taking their numbers.
        with open(os.devnull), open(os.devnull), open(os.devnull):
            # In a group of its own, it does not get the terminal's Ctrl-C.
            return subprocess.Popen([*map(str, command)], stdin=PIPE, stdout=PIPE, process_group=0)
    except OSError as error:
        raise CompilerError(
            f"LLVM runs under sys.executable, which could not be started: {error}",
            'SameDiff(backend="numpy") needs no compiler.',
        ) from error


class _Worker:
    """The process starts when it is needed, and again if it has left for lack of work."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self._forget)

    def start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.stop()
                self._process = _launch()
            return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _forget(self) -> None:
        """In a fork, `stop` only closes the pipes, since the process is not the fork's child."""
        self._lock = threading.RLock()
        self.stop()

    def ask(self, texts: Sequence[str], target: Target, listing: bool) -> list[bytes]:
        request = marshal.dumps([[*texts], target.triple, (*sorted(target.features),), listing])
        with self._lock:
            with suppress(BrokenPipeError, EOFError):  # It may have been leaving just then.
                return self._exchange(request)
            try:
                return self._exchange(request)
            except (BrokenPipeError, EOFError) as error:
                raise CompilerError(
                    "LLVM's process ended without an answer",
                    "Its message, if any, is on the standard error stream.",
                ) from error

    def _exchange(self, request: bytes) -> list[bytes]:
        process = self.start()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            reply: list[bytes] = marshal.load(process.stdout)
        except BaseException:  # After Ctrl-C too, or the next request would get this one's reply.
            self.stop()
            raise
        return reply


worker = _Worker()


def object_files(texts: Sequence[str], target: Target) -> list[bytes]:
    return worker.ask(texts, target, listing=False)


def assembly(text: str, target: Target) -> str:
    return worker.ask([text], target, listing=True)[0].decode()
