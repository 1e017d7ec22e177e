"""Values, which never change, and the cells that hold a tensor's current value."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from oarlock.devices import Buffer, Device, InputInfo
from oarlock.graph import Array, Dim, DType, TensorType, build, dtypes
from oarlock.ops.movement import reshape
from oarlock.runtime.execute.plans import Plan
from oarlock.runtime.lazy import late_errors

if TYPE_CHECKING:
    from oarlock.runtime.execute.calls import CallInfo
    from oarlock.runtime.lazy.pending import Pending

_CONVERT: dict[str, Any] = {"bool": bool, "int": int, "float": float, "complex": complex}
_WORTH_A_KERNEL = 1 << 20  # elements to put in order, which NumPy does one at a time
SCALAR_TYPES = {dtype: TensorType(dtype, ()) for dtype in dtypes.STORED}


class _Elsewhere:
    def note_write(self, cell: Cell, old: Lazy) -> None:
        """No memory waits to be donated."""


# In place of a pending list, for values that are on none. Dispatch then notices them at no extra cost.
ELSEWHERE: Any = _Elsewhere()


class Scalar:
    """A Python number as an operand. It is no part of the plan's key, so a new number needs no new plan."""

    __slots__ = ("number", "type")

    def __init__(self, number: Any, dtype: DType) -> None:
        self.type = SCALAR_TYPES[dtype]
        kind, given = _CONVERT[dtype.kind], type(number)
        self.number: Any = number if given is kind or given is Dim else kind(number)
        if kind is int and given is not Dim and not -(2**63) <= self.number < 2**63:
            raise OverflowError(f"{number} does not fit in 64 bits")


# For numbers that many calls in a row take, such as an optimizer's. A zero may come with the other sign.
shared_scalar = functools.lru_cache(maxsize=64)(Scalar)


class Lazy:
    """A value that is pending (`pending` and `slot`), computed (`buffer`) or failed (`error`)."""

    __slots__ = ("__weakref__", "buffer", "device", "error", "pending", "slot", "type")
    type: TensorType
    device: Device
    pending: Pending | None
    slot: int
    buffer: Buffer | None
    error: BaseException

    @staticmethod
    def of(buffer: Buffer) -> Lazy:
        value = Lazy()
        value.type, value.device, value.pending, value.buffer = buffer.type, buffer.device, None, buffer
        return value

    def computed(self) -> Buffer:
        if (pending := self.pending) is not None:
            pending.flush()
        if self.buffer is None:
            late_errors.raise_if_waiting(self.error)
            raise RuntimeError(
                f"this tensor has no value, because computing it failed: {self.error}"
            ) from self.error
        return self.buffer

    def read(self) -> Array:
        """The elements. They may be the value's own memory, which lasts while the value is held."""
        buffer = self.computed()
        return buffer.device.read(buffer)

    def to_numpy(self) -> Array:
        """A row-major copy."""
        buffer = self.buffer or self.computed()
        if buffer.layout is None or buffer.type.size < _WORTH_A_KERNEL:
            return buffer.device.read(buffer).copy()
        device, type = buffer.device, buffer.type
        flatten = build(lambda x: reshape(x, shape=(type.size,)), [type])
        (flat,) = Plan(flatten, [InputInfo(buffer.layout)], device).run([buffer], ())
        return device.read(flat).reshape(type.shape).copy()


class Deferred(Lazy):
    """A value whose calls are recorded when it is first used, such as the wait for a collective."""

    __slots__ = ("_source",)

    def __init__(self, type: TensorType, device: Device, record: Callable[[], Lazy]) -> None:
        self.type, self.device, self.pending, self.buffer = type, device, ELSEWHERE, None
        self._source: Lazy | Callable[[], Lazy] = record

    def resolved(self) -> Lazy:
        if not isinstance(self._source, Lazy):
            self._source = self._source()
        return self._source

    def computed(self) -> Buffer:
        return self.resolved().computed()


class DistributedValue(Lazy):
    """A value whose elements lie in several processes. Its type is that of the whole."""

    __slots__ = ()
    records_first = False  # whether it takes a call over from other such operands

    @property
    def is_visible(self) -> bool:
        """Whether the program itself has laid it out on a mesh, or else takes it for a plain value."""
        return True

    def record(self, call: CallInfo, operands: Sequence[Any], parameters: int) -> list[Lazy]:
        """In place of a pending list's, for a call of which this is an operand."""
        raise NotImplementedError

    def arranged(self, value: Lazy) -> Lazy:
        """That value, cut as this one is."""
        raise NotImplementedError

    def as_gradient_of(self, value: Lazy) -> Lazy:
        """Cut as that value is. Where it has replicas, a sum over them is left for later."""
        raise NotImplementedError

    def replicated(self) -> Lazy:
        raise NotImplementedError

    def with_piece(self, change: Callable[[Lazy], Lazy], dtype: DType, device: Device) -> Lazy:
        """Cut like this value, with what `change` makes of this process's piece."""
        raise NotImplementedError


class Cell:
    """Memory as a program sees it: tensors that share a cell see each other's writes."""

    __slots__ = ("__weakref__", "array", "place", "value", "version")
    value: Lazy
    version: int
    array: Array  # only in a `SharedCell`, as is `place`
    place: Device

    def device(self) -> Device:
        return self.value.device

    def write(self, value: Lazy) -> None:
        old = self.value
        if old.pending is None:
            if value.pending is not None and old.buffer is not None:
                value.pending.note_write(self, old)
        elif old.pending is ELSEWHERE and isinstance(old, DistributedValue):
            value = old.arranged(value)
        self.value = value
        self.version += 1
