"""The base ops, which are called on the graph itself: `sd.sum(x)`."""

from samediff.ops.base.assertions import *
from samediff.ops.base.conditions import *
from samediff.ops.base.creation import *
from samediff.ops.base.einsum import *
from samediff.ops.base.elementwise import *
from samediff.ops.base.indexing import *
from samediff.ops.base.moments import *
from samediff.ops.base.norms import *
from samediff.ops.base.padding import *
from samediff.ops.base.products import *
from samediff.ops.base.ranges import *
from samediff.ops.base.reductions import *
from samediff.ops.base.repeating import *
from samediff.ops.base.scattering import *
from samediff.ops.base.segments import *
from samediff.ops.base.shaping import *
from samediff.ops.base.sorting import *
from samediff.ops.base.splitting import *
