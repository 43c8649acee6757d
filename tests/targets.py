"""Other processors than the one that runs the tests."""

from dataclasses import replace

from samediff.compiler.llvm.machine import host
from samediff.compiler.target import Target

AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))

_SSE2 = frozenset(["64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"])
FEATURES = {
    "sse2": _SSE2,
    "avx2": _SSE2 | frozenset(["sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma"]),
}


def narrowed(name):
    """This processor with only the features of "sse2" or "avx2", or as it is if it lacks them."""
    features = FEATURES.get(name)
    if features and features <= host().features:
        return replace(host(), cpu="x86-64", features=features)
    return host()
