"""The processor that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass

from samediff.graph.dtypes import DataType


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]
    # Whether code verifies each access against its buffer, which is for testing the compiler.
    checked: bool = False

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_avx512(self) -> bool:
        return {"avx512f", "avx512dq", "avx512bw", "avx512vl"} <= self.features

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "avx2" in self.features else 16

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and not self.has_avx512 else 32

    def lanes(self, dtype: DataType) -> int:
        return self.vector_bytes // dtype.itemsize

    def __str__(self) -> str:
        features = ",".join(sorted(self.features))
        return f"{self.triple} {self.cpu} {features}" + " checked" * self.checked
