"""Where the values of a plan are, while it is being lowered."""

from samediff.compiler.expressions import Buffer, Storage
from samediff.graph.dtypes import is_complex, real_dtype
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Dim, Shape
from samediff.graph.variable import SDVariable
from samediff.passes.fuse import Fusion


class Homes:
    def __init__(self, fusion: Fusion) -> None:
        self.fusion = fusion
        # The values that have been computed already.
        self.buffers: dict[SDVariable, Buffer] = {}
        # Those that are in the first columns of a wider buffer, which only stages can read.
        self.padded: dict[SDVariable, Buffer] = {}
        # Where a value is wanted in the end, so that it need not be copied there.
        self.destinations: dict[SDVariable, Buffer] = {}
        # Loop counters.
        self.indices: dict[SDVariable, Dim] = {}
        # What a step writes once a Check has passed.
        self.tokens: dict[DifferentialFunction, Buffer] = {}

    def destination(self, y: SDVariable, pinned: bool = False) -> Buffer:
        return self.destinations.get(y) or new_buffer(y, pinned=pinned)

    def settle(self, y: SDVariable, pinned: bool = False) -> Buffer:
        """The buffer that `y` is read from, from now on."""
        self.buffers[y] = self.destination(y, pinned)
        return self.buffers[y]


def stored_shape(x: SDVariable) -> Shape:
    """A complex array is held as a real one with a last axis of 2, and is indexed as such."""
    return (*x.sizes, 2) if is_complex(x.dtype) else x.sizes


def new_buffer(x: SDVariable, storage: Storage = Storage.TEMPORARY, pinned: bool = False) -> Buffer:
    return Buffer(real_dtype(x.dtype), stored_shape(x), storage, pinned)
