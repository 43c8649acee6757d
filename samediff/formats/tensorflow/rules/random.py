"""Random arrays. They follow the graph's seed, so they have TensorFlow's distributions only."""

from collections.abc import Callable

from samediff.formats.importing.known import sizes
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import FLOAT64, DataType
from samediff.graph.variable import SDVariable
from samediff.ops import base, math, random


def _standard(draw: Callable[..., SDVariable]) -> Callable[..., SDVariable]:
    return lambda shape, *, dtype, seed=0, seed2=0: draw(shape=sizes(shape), dtype=dtype)


RULES("RandomUniform", op=random.uniform)(_standard(random.uniform))
RULES("RandomStandardNormal", op=random.normal)(_standard(random.normal))
RULES("TruncatedNormal", op=random.normal_truncated)(_standard(random.normal_truncated))


@RULES("RandomUniformInt")
def _uniform_int(
    shape: SDVariable,
    low: SDVariable,
    high: SDVariable,
    *,
    Tout: DataType,
    seed: int = 0,
    seed2: int = 0,
) -> SDVariable:
    shares = random.uniform(shape=sizes(shape), dtype=FLOAT64)
    return low + math.floor(shares * (high - low)).astype(Tout)


@RULES("RandomShuffle")
def _shuffle(x: SDVariable, *, seed: int = 0, seed2: int = 0) -> SDVariable:
    return x[base.argsort(random.uniform(shape=x.sizes[:1], dtype=FLOAT64))] if x.ndim else x
