"""`sd.math`: elementwise functions and mathematical reductions."""

from samediff.ops.math.distances import *
from samediff.ops.math.elementwise import *
from samediff.ops.math.logic import *
from samediff.ops.math.matrices import *
from samediff.ops.math.merging import *
from samediff.ops.math.reductions import *
from samediff.ops.math.special import *
from samediff.ops.math.statistics import *
