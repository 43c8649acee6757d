from samediff.ops import compression
from tests.ops import codec_reference as reference
from tests.ops.table import Case, normal

X = normal(5, 11)


def codec(name, *inputs, **keywords):
    return Case(getattr(compression, name), getattr(reference, name), inputs, keywords, order=0)


CASES = [
    codec("encode_bitmap", X, threshold=0.7),
    codec("decode_bitmap", reference.encode_bitmap(X, 0.7)[0], normal(55)),
    codec("encode_threshold", X, threshold=0.7),
    codec("encode_threshold", X, threshold=0.7, boundary=3),
    codec("decode_threshold", reference.encode_threshold(X, 0.7)[0], X),
]
