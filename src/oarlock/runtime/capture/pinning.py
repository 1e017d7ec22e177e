"""Calls a small model with next to no Python.

Making buffers and a frame for each call takes longer than such a model's kernels. So a call that comes again
with the same sizes is *pinned*: it keeps its memory and its frame, and elements are copied in and out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oarlock.devices import Buffer, Device
from oarlock.graph import Array, TensorType
from oarlock.runtime.lazy.values import Lazy

MOST_BYTES = 32 << 10  # of an input or a result; a second copy of more would cost what pinning saves


class SmallValue(Lazy):
    """Its elements are in a row-major array of its own. It gets a buffer only if something asks for one."""

    __slots__ = ("array",)

    def __init__(self, array: Array, type: TensorType, device: Device) -> None:
        self.array, self.type, self.device = array.copy(), type, device
        self.pending = self.buffer = None

    def computed(self) -> Buffer:
        if self.buffer is None:
            self.buffer = self.device.write(self.array)
        return self.buffer

    def to_numpy(self) -> Array:
        return self.array.copy()


class Pinned(NamedTuple):
    """`run` holds all the memory that the arrays lie in."""

    inputs: list[Array]
    run: Callable[[], None]
    results: list[tuple[Array, TensorType]]


class Pins:
    """The latest call of a function, and one more for each thread that has called it at the same time."""

    def __init__(self) -> None:
        self._idle: list[tuple[list[object], Pinned | None]] = []

    def call(
        self, inputs: Sequence[Lazy], device: Device, pin: Callable[[Sequence[Lazy], Device], Pinned | None]
    ) -> list[Lazy] | None:
        """The results, or None if the call has to be made in the usual way."""
        kind: list[object] = [device]
        for value in inputs:
            if type(value) is not SmallValue:
                return None
            kind.append(value.type)
        try:
            former, pinned = self._idle.pop()
        except IndexError:
            former, pinned = [], None
        pinned = (pinned or pin(inputs, device)) if kind == former else None
        results: list[Lazy] | None = None
        if pinned is not None:
            for own, value in zip(pinned.inputs, inputs):
                own[...] = value.array  # type: ignore[attr-defined]
            pinned.run()
            results = []
            for array, result in pinned.results:
                results.append(SmallValue(array, result, device))
        self._idle.append((kind, pinned))
        return results
