"""What the runtime asks of a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from oarlock.graph import Graph, Node, SizeScope, TensorType


class Buffer:
    """An immutable value in a device's memory."""

    __slots__ = ("__weakref__", "device", "layout", "shared", "type")
    device: Device
    type: TensorType
    layout: Hashable  # the device's own note on how elements lie; it becomes part of the plan's key
    shared: bool  # another buffer uses the same memory, so it cannot be donated


class Source(NamedTuple):
    """What is known, when compiling, of one input of a graph."""

    layout: Hashable = None
    scalar: bool = False  # arrives as a Python number
    parameter: bool = False  # is likely to be the same buffer in the next run
    donated: bool = False  # nobody reads it afterwards, so a result may take its memory


# Called with the buffers and then the numbers for the graph's inputs. If it raises `CheckFailedError`,
# it has left even the donated buffers as they were.
Executable = Callable[[Sequence[Buffer], Sequence[Any]], list[Buffer]]


class Compiled(ABC):
    """A graph made ready for a device."""

    @abstractmethod
    def bind(self, symbols: Sequence[int]) -> Executable | None:
        """The executable for these values of the scope's symbols, or None if they fail a guard."""

    def listing(self) -> str:
        """What will run, for people to read."""
        return ""


class Device(ABC):
    name: str
    symbolic = False  # whether `compile` takes graphs with `Dim` sizes

    @abstractmethod
    def claims(self, node: Node) -> bool:
        """Whether `compile` takes this node whole. If not, it is opened or else falls back."""

    @abstractmethod
    def compile(self, graph: Graph, sources: Sequence[Source], scope: SizeScope) -> Compiled:
        """Prepares a graph of claimed nodes. Its scalar inputs come last."""

    @abstractmethod
    def write(self, array: NDArray[Any]) -> Buffer:
        """A copy of the array on this device."""

    @abstractmethod
    def read(self, buffer: Buffer) -> NDArray[Any]:
        """The buffer's elements. The array may share its memory: read it while holding the buffer."""
