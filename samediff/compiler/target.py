"""The processor that code is generated for."""

import platform
from dataclasses import dataclass
from functools import cache

import numpy as np

from samediff.graph.dtypes import DataType

# The features that code may use. NumPy has found out already which of them this processor has.
_FEATURES = """
    sse2 sse3 ssse3 sse4.1 sse4.2 popcnt avx f16c fma avx2 bmi bmi2 lzcnt movbe gfni avx512f
    avx512cd avx512dq avx512bw avx512vl avx512vbmi avx512vbmi2 avx512vpopcntdq neon
"""
_NUMPY_NAMES = {"sse4.1": "SSE41", "sse4.2": "SSE42", "fma": "FMA3"}


@dataclass(frozen=True)
class Target:
    # As LLVM names them.
    features: frozenset[str]
    # Only for another system than this one.
    triple: str | None = None
    # Whether code verifies each access against its buffer, which is for testing the compiler.
    checked: bool = False

    @property
    def is_x86(self) -> bool:
        return "sse2" in self.features

    @property
    def has_avx512(self) -> bool:
        return {"avx512f", "avx512dq", "avx512bw", "avx512vl"} <= self.features

    @property
    def has_cheap_masks(self) -> bool:
        """Elsewhere a mask takes a vector register, and a store under one up to a dozen cycles."""
        return self.has_avx512

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def register_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "avx2" in self.features else 16

    @property
    def vector_bytes(self) -> int:
        return self.register_bytes

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has_avx512 else 32

    def lanes(self, dtype: DataType) -> int:
        return self.vector_bytes // dtype.itemsize

    def __str__(self) -> str:
        features = ",".join(sorted(self.features))
        return f"{self.triple or platform.machine()} {features}" + " checked" * self.checked


@cache
def host() -> Target:
    has = np._core._multiarray_umath.__cpu_features__.get  # type: ignore[attr-defined]
    return Target(frozenset(f for f in _FEATURES.split() if has(_NUMPY_NAMES.get(f, f.upper()))))
