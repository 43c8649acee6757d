"""Other processors than the one that runs the tests."""

from samediff.compiler.llvm import machine
from samediff.compiler.target import Target


class _Wide(Target):
    """Vector types of 512 bits, which LLVM splits if the processor's registers are narrower."""

    vector_bytes = 64


_HOST = machine.host()
_SSE2 = frozenset({"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2"})
_AVX2 = _SSE2 | {"sse3", "ssse3", "sse4.1", "sse4.2", "crc32", "xsave", "avx", "avx2", "fma"}

AARCH64 = Target("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))
# Those whose code can run here.
TARGETS = {"host": _HOST} | {
    name: Target(_HOST.triple, "x86-64", features)
    for name, features in {"avx2": _AVX2, "sse2": _SSE2}.items()
    if features <= _HOST.features
}
_SHORTER = TARGETS.get("avx2", _HOST)
WIDE = _Wide(_SHORTER.triple, _SHORTER.cpu, _SHORTER.features)
