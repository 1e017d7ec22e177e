"""Gathers the sizes that a predictor's inputs and outputs have had, in Paddle's text format."""

from __future__ import annotations

import json
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.formats.files import replacing


class ShapeRanges:
    """The file is written whenever a run changes it, so it does not depend on how the program ends."""

    def __init__(self, path: str) -> None:
        self._path, self._written, self._lock = path, "", threading.Lock()
        self._seen: defaultdict[str, defaultdict[int, Counter[int]]] = defaultdict(
            lambda: defaultdict(Counter)
        )

    def add(self, shapes: Iterable[tuple[str, Sequence[Any]]]) -> None:
        with self._lock:
            for name, shape in shapes:
                for axis, size in enumerate(shape):
                    self._seen[name][axis][int(size)] += 1
            if (text := "".join(map(self._entry, sorted(self._seen)))) != self._written:
                with replacing(self._path) as file:
                    file.write(text.encode())
                self._written = text

    def _entry(self, name: str) -> str:
        axes = self._seen[name].values()
        lines = [
            f"name: {json.dumps(name, ensure_ascii=False)}",
            *(f"min_shape: {min(sizes)}" for sizes in axes),
            *(f"max_shape: {max(sizes)}" for sizes in axes),
            *(f"opt_shape: {sizes.most_common(1)[0][0]}" for sizes in axes),
        ]
        return "shape_range_info {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
