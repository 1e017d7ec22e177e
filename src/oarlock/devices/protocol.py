"""What the runtime asks of a device."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

from oarlock.graph import Array, DType, Graph, Node, SizeScope, TensorType, build
from oarlock.ops.elementwise import cast, where
from oarlock.ops.linear import dot
from oarlock.passes.decomposition import can_run


class AbsentError(ValueError):
    """A device is not installed, has no such card, or failed to start."""


class UnsupportedError(RuntimeError):
    """A device cannot hold a value or run an operator, and nothing may take its place."""


def dtypes_of(node: Node) -> tuple[DType, ...]:
    """What a table lists a node under: its first floating-point dtype, or else that of its data."""
    found = [x.type.dtype for x in (*node.inputs[node.op is where :], *node.outputs) if x is not None]
    if node.op is cast:
        return tuple(found)
    for dtype in found:
        if dtype.differentiable:
            return (dtype,)
    return (found[0] if found else node.attrs["dtype"],)  # a rank may have no part in an `all_to_all`


class Properties(NamedTuple):
    """What `paddle.device.get_device_properties` gives."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


class Buffer:
    """An immutable value in a device's memory."""

    __slots__ = ("__weakref__", "device", "layout", "shared", "type")
    device: Device
    type: TensorType
    layout: Hashable  # the device's own note on how elements lie; it becomes part of the plan's key
    shared: bool  # another buffer uses the same memory, so it cannot be donated


class InputInfo(NamedTuple):
    """What is known, when compiling, of one input of a graph."""

    layout: Hashable = None
    scalar: bool = False  # arrives as a Python number
    parameter: bool = False  # is likely to be the same buffer in the next run
    donated: bool = False  # nobody reads it afterwards, so a result may take its memory
    # Where the graph is only a part of a model's work:
    model_bytes: int = 0  # the whole model's parameters take at least so many
    trained: bool = False  # a parameter that will have been replaced by the next run


Numbers = Sequence[complex]  # bools, integers and floats among them

# Called with the buffers and then the numbers for the graph's inputs. If it raises `CheckFailedError`,
# it has left even the donated buffers as they were. Before it overwrites one, it calls `interrupts.hold`.
Executable = Callable[[Sequence[Buffer], Numbers], list[Buffer]]


class Compiled(ABC):
    """A graph made ready for a device."""

    @abstractmethod
    def bind(self, symbols: Sequence[int]) -> Executable | None:
        """The executable for these values of the scope's symbols, or None if they fail a guard."""

    def listing(self) -> str:
        """What will run, for people to read."""
        return ""


class Device(ABC):
    """One card. It is made on first use, with its index."""

    name: str  # as it is registered
    description = ""
    simulated = False
    table: Mapping[str, Collection[str]] = {}  # for each operator that it takes whole, the dtypes
    immediate = False  # whether each call runs as it is made
    falls_back = True  # whether the CPU may run what it lacks
    host = False  # whether NumPy can stand in for it, which is then no fallback
    symbolic = False  # whether `compile` takes graphs with `Dim` sizes

    def __init__(self, index: int = 0) -> None:
        self.index = index

    def __str__(self) -> str:
        return self.name if self.name == "cpu" else f"{self.name}:{self.index}"

    @classmethod
    def count(cls) -> int:
        """How many cards there are."""
        return 1

    def claims(self, node: Node) -> bool:
        """Whether `compile` takes this node whole."""
        if not (row := self.table.get(node.op.name)):
            return False
        kinds = dtypes_of(node)
        return kinds[0].name in row and kinds[-1].name in row

    def can_run(self, node: Node) -> bool:
        """Whether the node is claimed, or opens into parts that are. If not, it falls back."""
        return can_run(node, self.claims)

    def computes_in(self, dtype: DType) -> bool:
        """Whether it multiplies matrices of that dtype itself, which stands for its arithmetic at large."""
        return self.can_run(build(lambda x: dot(x, x), [TensorType(dtype, (2, 2))]).nodes[0])

    def gains_from(self, half: DType) -> bool:
        """Whether `amp` should use that dtype. Where it is no faster, it would only lose digits."""
        return True

    def precision(self, operator: str, dtype: str) -> str:
        """The dtype whose accuracy that operator has here, for the checker's tolerance."""
        return dtype

    def synchronize(self) -> None:  # noqa: B027
        """Waits for the work that has been started."""

    def memory(self) -> Mapping[str, int]:
        """Those that it knows of `allocated`, `reserved`, `max_allocated` and `max_reserved`, in bytes."""
        return {}

    def reset_peak(self, figure: str) -> None:
        """Starts `max_allocated` or `max_reserved` again, from what is in use now."""
        raise ValueError(f"{self} cannot reset its {figure.replace('_', ' ')} memory")

    def device_properties(self) -> Properties | None:
        return None

    def settled_layouts(self, graph: Graph, sources: Sequence[InputInfo]) -> Mapping[int, Hashable]:
        """By position, the layouts that inputs will have in later runs of the graph, if they change."""
        return {}

    def rearranged(self, buffer: Buffer, layout: Hashable) -> Buffer:
        """A copy in a layout that `settled_layouts` gave."""
        raise NotImplementedError

    @abstractmethod
    def compile(self, graph: Graph, sources: Sequence[InputInfo], scope: SizeScope) -> Compiled:
        """Prepares a graph of claimed nodes. Its scalar inputs come last."""

    @abstractmethod
    def write(self, array: Array) -> Buffer:
        """A copy of the array on this device."""

    @abstractmethod
    def read(self, buffer: Buffer) -> Array:
        """The buffer's elements. The array may share its memory: read it while holding the buffer."""

    def start_reading(self, buffer: Buffer) -> Callable[[], Array] | None:
        """Begins `read`, if that can go on by itself, and gives the function that waits for it."""
        return None

    def copied(self, buffer: Buffer) -> Buffer | None:
        """A copy of another device's buffer, if it can be made without the host."""
        return None

    def adopt(self, buffer: Buffer) -> Buffer:
        """The buffer if it is here, and otherwise a copy."""
        if buffer.device is self:
            return buffer
        return self.copied(buffer) or self.write(buffer.device.read(buffer))
