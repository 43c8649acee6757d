"""The run-time library: the functions that compiled programs call, built once for a machine."""

from collections.abc import Callable
from typing import NamedTuple

from samediff.compiler.llvm.library import interpreter, lists, nonzero, pool, workspace
from samediff.compiler.llvm.module import Module
from samediff.compiler.target import Target


class Volume(NamedTuple):
    """Functions that are compiled and loaded together."""

    names: str
    definitions: tuple[Callable[[Module], None], ...]

    @property
    def exports(self) -> list[str]:
        return [f"samediff_{name}" for name in self.names.split()]

    def texts(self, target: Target, cores: int) -> list[str]:
        module = Module(target)
        for define in self.definitions:
            define(module)
        return module.parts(cores)


CORE = Volume(
    "accept compute free_workspace new_array new_workspace parallel poll reserve work",
    (workspace.define, interpreter.define, pool.define),
)
# Most programs need none of this.
ANNEX = Volume(
    "list_clear list_get list_holds list_put list_rows list_size nonzero",
    (lists.define, nonzero.define),
)
