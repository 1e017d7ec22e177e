"""Says why a graph had to be compiled, by comparing it with the nearest one that was compiled before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from oarlock.devices import Device, InputInfo
from oarlock.graph import DType
from oarlock.passes.resizing import Structure


class Key(NamedTuple):
    device: Device
    structure: Structure
    sources: tuple[InputInfo, ...]
    origins: tuple[int, ...]
    prompt: bool


def resized(before: Sequence[int], now: Sequence[int]) -> str:
    changes = dict.fromkeys(f"{old} to {new}" for old, new in zip(before, now) if old != new)
    return f"sizes changed from {', '.join(changes)}"


def _shared_calls(a: Key, b: Key) -> int:
    pairs = list(zip(a.structure.calls, b.structure.calls))
    return next((position for position, (x, y) in enumerate(pairs) if x.op is not y.op), len(pairs))


def _input_text(dtype: DType, shape: Sequence[int | None]) -> str:
    return f"{dtype.name}[{', '.join('?' if size is None else str(size) for size in shape)}]"


def novel(key: Key, earlier: Sequence[Key]) -> str:
    """`earlier` lists the most recently used first."""
    calls = key.structure.calls
    near = max(
        (other for other in earlier if other.device is key.device and other != key),
        key=lambda other: (_shared_calls(key, other), len(other.structure.calls) == len(calls)),
        default=None,
    )
    shared = _shared_calls(key, near) if near else 0
    if near is None or shared == 0:
        return "this graph is new"
    if shared < max(len(calls), len(near.structure.calls)):
        now, before = (
            part[shared].op.name if shared < len(part) else "the end"
            for part in (calls, near.structure.calls)
        )
        return f"after {shared} equal calls comes {now}, where an earlier graph had {before}"
    for position, (new, old) in enumerate(zip(key.structure.inputs, near.structure.inputs)):
        if new != old:
            return f"input {position} changed from {_input_text(*old)} to {_input_text(*new)}"
    for call, former in zip(calls, near.structure.calls):
        for (name, attr), (_, old_attr) in zip(call.attrs, former.attrs):
            if attr != old_attr:
                return f"{name} of {call.op.name} changed from {old_attr} to {attr}"
        if call.operands != former.operands:
            return f"{call.op.name} takes other operands"
    return changed_input(key.sources, near.sources) or "other results are kept"


def changed_input(now: Sequence[InputInfo], before: Sequence[InputInfo]) -> str | None:
    for position, (source, old_source) in enumerate(zip(now, before)):
        for name, new, old in zip(InputInfo._fields, source, old_source):
            if new != old:
                return f"input {position} now has {name}={new}, not {old}"
    return None
