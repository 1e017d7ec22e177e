"""What a pickle says of an object, held as data. Nothing here is ever imported or called."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
import xxhash


@dataclass(frozen=True)
class Name:
    """Stands for a class or a function."""

    module: str
    name: str  # with those of the classes around it

    @property
    def path(self) -> str:
        """The same for every version of Python and NumPy."""
        module = self.module.replace("numpy.core.", "numpy._core.").replace("pathlib._local", "pathlib")
        return f"{module}.{self.name}"

    @property
    def __name__(self) -> str:
        return self.name.rpartition(".")[2]

    def __repr__(self) -> str:
        return f"{self.module}.{self.name}"

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError(f"{self} is only a name from a file, and no file may run code; use the real one")


@dataclass(eq=False, repr=False)
class Recipe:
    """Stands for an object: call `maker`, or only its `__new__`, then add items, entries and a state."""

    maker: Any  # a `Name`, unless it is itself the result of a call
    arguments: tuple[Any, ...] = ()
    only_new: bool = False
    state: Any = None
    items: list[Any] = field(default_factory=list)
    entries: dict[Any, Any] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        return self.maker.path if isinstance(self.maker, Name) else ""

    def parts(self) -> tuple[Any, ...]:
        return self.maker, *self.arguments, self.state, *self.items, *self.entries, *self.entries.values()

    def __repr__(self) -> str:
        return text_of(self)


def text_of(value: Any) -> str:
    """Like `repr`, but equal only for equal values, whatever their sizes."""
    return _text(value, {})


def _text(item: Any, known: dict[int, str]) -> str:
    """What is shared is spelt out once, so that the work is no more than the text is long."""
    if isinstance(item, np.ndarray):
        return f"{item.dtype}{list(item.shape)} #{xxhash.xxh3_64_hexdigest(item.tobytes())}"
    if not isinstance(item, Recipe | dict | list | tuple | set | frozenset):
        return repr(item)
    if id(item) not in known:
        known[id(item)] = "..."
        known[id(item)] = _spelt(item, known)
    return known[id(item)]


def _spelt(item: Any, known: dict[int, str]) -> str:
    if isinstance(item, Recipe):
        more = [x for x in (item.items, item.entries) if x] + [item.state] * (item.state is not None)
        return f"{_text(item.maker, known)}({', '.join(_text(x, known) for x in (*item.arguments, *more))})"
    if isinstance(item, dict):
        return f"{{{', '.join(f'{_text(key, known)}: {_text(x, known)}' for key, x in item.items())}}}"
    texts = [_text(x, known) for x in item]
    if isinstance(item, tuple):
        return f"({', '.join(texts)}{',' * (len(item) == 1)})"
    return f"[{', '.join(texts)}]" if isinstance(item, list) else f"{{{', '.join(sorted(texts))}}}"
