"""An order to work in, for graphs that are found as they are walked."""

from collections.abc import Callable, Iterable, Iterator

from samediff.errors import FileFormatError


def in_order[T](targets: Iterable[T], needs: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """`targets` and all that they need, each after its needs. It does not recurse."""
    finished: dict[T, bool] = {}
    path: list[tuple[T | None, Iterator[T]]] = [(None, iter(targets))]
    while path:
        item = next(path[-1][1], None)
        if item is None:
            done = path.pop()[0]
            if done is not None:
                finished[done] = True
                yield done
        elif item not in finished:
            finished[item] = False
            path.append((item, iter(needs(item))))
        elif not finished[item]:
            raise FileFormatError(f"node {item!r} depends on itself, and not by way of a loop")
