"""What a SameDiff holds."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from samediff.errors import ArgumentError
from samediff.graph.graph import Graph
from samediff.graph.shapes import as_int
from samediff.graph.variable import Reference, References, SDVariable, as_tuple
from samediff.runtime.session import Session

if TYPE_CHECKING:
    from samediff.training import TrainingState


class Core:
    def __init__(self, backend: str = "native", *, seed: int = 0) -> None:
        if not 0 <= as_int(seed, "seed") < 2**64:
            raise ArgumentError(f"seed must be from 0 to 2**64 - 1, not {seed}")
        self.graph = Graph(seed)
        self.graph.front = self
        self._session = Session(self.graph, backend)
        self._seed = seed

    @property
    def backend(self) -> str:
        return self._session.backend

    @cached_property
    def training_state(self) -> TrainingState:
        """The configuration, the counters and the updater's state, from which `fit` goes on."""
        from samediff.training import TrainingState

        return TrainingState(self.graph)

    @cached_property
    def _rng(self) -> np.random.Generator:
        """The source of initial values."""
        return np.random.default_rng(self._seed)

    def __getitem__(self, name: Reference) -> SDVariable:
        return self.graph.find(name)

    def _variables(self, references: References) -> list[SDVariable]:
        return [self.graph.find(x) for x in as_tuple(references)]
