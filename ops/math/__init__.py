"""`sd.math`: elementwise functions and mathematical reductions."""

from samediff.ops.math.elementwise import *
from samediff.ops.math.matrices import *
from samediff.ops.math.reductions import *
from samediff.ops.math.special import *
