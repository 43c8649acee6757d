"""`sd.loss`: loss functions. With no loss marked, an unconsumed result of one is the loss."""

from samediff.ops.loss.cross_entropy import *
