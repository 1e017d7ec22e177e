"""A vendor's file of known gaps. Each line is an operator, any dtypes, and after `#` the reason."""

from __future__ import annotations

import os
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from oarlock.graph import dtypes


class Gap(NamedTuple):
    operator: str  # these are patterns, with `*`
    dtypes: tuple[str, ...]
    reason: str

    def covers(self, operator: str, dtype: str) -> bool:
        return fnmatchcase(operator, self.operator) and any(fnmatchcase(dtype, x) for x in self.dtypes)


def read_gaps(path: str | os.PathLike[str], operators: Collection[str]) -> list[Gap]:
    gaps = []
    # Only a reason can hold more than ASCII, so a byte that is not UTF-8 loses nothing that matters.
    for number, line in enumerate(Path(path).read_text("utf-8-sig", "replace").splitlines(), 1):
        entry, _, reason = line.partition("#")
        if words := entry.lower().replace(",", " ").split():
            for word, known in [(words[0], operators), *((word, dtypes.BY_NAME) for word in words[1:])]:
                if not any(fnmatchcase(name, word) for name in known):
                    kind = "operator" if known is operators else "dtype"
                    raise ValueError(f"{os.fspath(path)}, line {number}: no {kind} matches {word!r}")
            gaps.append(Gap(words[0], tuple(words[1:]) or ("*",), reason.strip() or "a known gap"))
    return gaps
