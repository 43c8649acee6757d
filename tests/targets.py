"""Other processors than the one that runs the tests."""

from samediff.compiler.target import Target, host


class _Wide(Target):
    """Vector types of 512 bits, which LLVM splits if the processor's registers are narrower."""

    vector_bytes = 64


_HOST = host()
_SSE2 = frozenset({"sse2"})
_AVX2 = _SSE2 | {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma"}

AARCH64 = Target(frozenset({"neon"}), "aarch64-unknown-linux-gnu")
# Those whose code can run here.
TARGETS = {"host": _HOST} | {
    name: Target(features)
    for name, features in {"avx2": _AVX2, "sse2": _SSE2}.items()
    if features <= _HOST.features
}
_SHORTER = TARGETS.get("avx2", _HOST)
WIDE = _Wide(_SHORTER.features)
