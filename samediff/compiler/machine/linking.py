"""Object files to addresses in this process."""

import platform
import sys
from collections.abc import Mapping, Sequence

if sys.platform == "linux" and platform.machine() == "x86_64":
    from samediff.compiler.machine.elf import load
else:
    from samediff.compiler.machine.jit import load


class Loaded(dict[str, int]):
    """The address of each export. The code is unloaded when this is dropped."""

    def __init__(
        self, files: Sequence[bytes], exports: Sequence[str], imports: Mapping[str, int]
    ) -> None:
        addresses, self._code = load(files, exports, imports)
        super().__init__(addresses)
