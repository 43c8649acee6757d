"""`sd.random`: arrays of random numbers, drawn afresh at each call and each step of a loop."""

from samediff.ops.random.distributions import *
