"""`sd.bitwise`: ops on the bits of integers."""

from samediff.ops.bitwise.bits import *
from samediff.ops.bitwise.casting import *
