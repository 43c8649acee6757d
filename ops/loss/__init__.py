"""`sd.loss`: loss functions. With no loss marked, an unconsumed result of one is the loss."""

from samediff.ops.loss.cross_entropy import *
from samediff.ops.loss.ctc import *
from samediff.ops.loss.distances import *
