"""Forms that are derived from parameters alone, such as packed weights. All programs share them."""

from __future__ import annotations

import functools
import struct
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.native.memory import Block, CpuBuffer, size_class

_Serials = tuple[int, ...]
_Run = Callable[[list[int], bytes], None]  # runs those steps, with those words for the forms' addresses


class Form(NamedTuple):
    """One storage that a schedule derives."""

    recipe: str  # a digest of the kernels that make it
    bytes: int
    parameters: list[int]  # the inputs that it comes from, in the recipe's order
    steps: list[int]  # those that make it, of which the last writes it


class _Results:
    """What one recipe has made. Each block stays until one of its parameters goes."""

    def __init__(self) -> None:
        self._kept: dict[_Serials, tuple[Block, list[weakref.ref[CpuBuffer]]]] = {}

    def find(self, parameters: Sequence[CpuBuffer]) -> Block | None:
        found = self._kept.get(tuple([x.serial for x in parameters]))
        return found and found[0]

    def keep(self, parameters: Sequence[CpuBuffer], block: Block) -> Block:
        """The block, or the one that another thread has made first."""
        serials = tuple([x.serial for x in parameters])
        drop = functools.partial(self._kept.pop, serials)  # it runs no Python, which could drop Ctrl-C
        return self._kept.setdefault(serials, (block, [weakref.ref(x, drop) for x in parameters]))[0]


_by_recipe: weakref.WeakValueDictionary[str, _Results] = weakref.WeakValueDictionary()


class DerivedForms:
    """Those of one program. A recipe's results last no longer than the programs that use it."""

    def __init__(self, forms: Sequence[Form]) -> None:
        self._forms = forms
        self._results = [_by_recipe.setdefault(form.recipe, _Results()) for form in forms]
        self._parameters = sorted({n for form in forms for n in form.parameters})
        self._words = struct.Struct(f"{len(forms)}q").pack
        self._last: tuple[list[int], bytes | None] = [], None

    def known(self, buffers: Sequence[CpuBuffer]) -> bytes | None:
        """What `made` gave last, if that was for the same parameters."""
        serials, words = self._last
        found = []
        for position in self._parameters:
            found.append(buffers[position].serial)
        return words if found == serials else None

    def made(self, buffers: Sequence[CpuBuffer], run: _Run) -> bytes:
        """The frame's last words, which hold while the buffers do. Forms that are missing are made."""
        words = self._words(*[block.address for block in self._blocks(buffers, run)])
        self._last = [buffers[n].serial for n in self._parameters], words
        return words

    def _blocks(self, buffers: Sequence[CpuBuffer], run: _Run) -> list[Block]:
        sources = [[buffers[n] for n in form.parameters] for form in self._forms]
        found = [results.find(own) for results, own in zip(self._results, sources)]
        steps = {step for form, block in zip(self._forms, found) if block is None for step in form.steps}
        # Another thread may be reading a form that exists, so a step never writes over one.
        blocks = [
            Block(size_class(form.bytes)) if block is None or form.steps[-1] in steps else block
            for form, block in zip(self._forms, found)
        ]
        run(sorted(steps), self._words(*[block.address for block in blocks]))
        return [
            old or results.keep(own, new)
            for results, own, old, new in zip(self._results, sources, found, blocks)
        ]
