"""Saving, loading, pickling and copying."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from samediff.extras import import_extra
from samediff.front.lookups import Lookups
from samediff.graph.variable import Reference

if TYPE_CHECKING:
    from samediff.formats.atomic import PathLike
    from samediff.formats.snapshot import Model, Snapshot


class Files(Lookups):
    def save(self, path: PathLike, *, training_state: bool = True) -> None:
        """Write the graph, its arrays and its random state to one file, atomically.

        `training_state` adds the configuration, counters and updater state that `fit` goes on from.
        """
        from samediff.formats import snapshot

        model = self._model()
        snapshot.save(model if training_state else model._replace(training=None), path)

    @classmethod
    def load(cls, path: PathLike, backend: str = "native") -> Self:
        """What `save` wrote. It runs no code from the file, so import any custom ops first."""
        from samediff.formats import snapshot

        sd = cls(backend)
        snapshot.load(path, sd._model())
        return sd

    def save_weights(self, path: PathLike, *wanted: Reference) -> None:
        """Write `wanted` as safetensors; by default all variables and all named constants."""
        from samediff.formats import weights

        weights.save_weights(self.graph, path, [self.graph.find(x) for x in wanted])

    def load_weights(self, path: PathLike, *, strict: bool = True) -> list[str]:
        """Set variables and constants from the safetensors of the same names, and list them.

        With `strict`, each array must have a place and each variable an array. An error changes
        nothing.
        """
        from samediff.formats import weights

        return weights.load_weights(self.graph, path, strict)

    def export_onnx(self, path: PathLike, *outputs: Reference) -> None:
        """Write an ONNX model that computes `outputs`, by default those of `outputs()`.

        Its inputs are the placeholders that they need, and variables have their present values.
        """
        import_extra("onnx", "onnx")
        from samediff.formats.onnx.writer import export

        export(self.graph, [self[y] for y in outputs or self.outputs()], path)

    def dup(self) -> Self:
        """A copy with the same names, values and state, which shares no array with this graph."""
        from samediff.formats import snapshot

        twin = type(self)(self.backend)
        snapshot.copy(self._model(), twin._model())
        return twin

    __copy__ = dup

    def __deepcopy__(self, _: Any) -> Self:
        return self.dup()

    def __reduce__(self) -> tuple[Any, ...]:
        from samediff.formats import snapshot

        state = snapshot.take_snapshot(self._model(), for_file=False)
        return type(self), (self.backend,), state

    def __setstate__(self, state: Snapshot) -> None:
        from samediff.formats import snapshot

        snapshot.restore(state, self._model())

    def _model(self) -> Model:
        from samediff.formats import snapshot

        return snapshot.Model(self.graph, self._rng, self.training_state)
