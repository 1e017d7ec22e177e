"""Says when the CPU runs an operator for a device, or refuses to let it."""

from __future__ import annotations

import functools
import warnings
from collections import Counter
from collections.abc import Iterable

from oarlock import settings
from oarlock.devices import Device, UnsupportedError, observation
from oarlock.devices.protocol import dtypes_of
from oarlock.graph import Node, Sizing
from oarlock.graph.location import user_line
from oarlock.ops.control import hides_control
from oarlock.runtime.execute.calls import CallInfo

FLAG = "FLAGS_enable_api_kernel_fallback"

# How often the CPU has run an operator for a device, by the operator and its dtype.
counts: Counter[tuple[str, str]] = Counter()
_warned: set[tuple[str, str]] = set()
_run_at_any_size: set[tuple[Device, int]] = set()  # forms of calls


class FallbackWarning(RuntimeWarning):
    """The CPU ran an operator that a device lacks."""


def lacking(nodes: Iterable[Node], device: Device) -> list[Node]:
    """The nodes that would fall back. Printing, control flow, sizes and MPI belong to the host anyway."""
    found, waiting = [], list(nodes)[::-1]
    while waiting and not device.host:
        node = waiting.pop()
        if node.regions or hides_control(node):
            waiting += [part for graph in node.regions for part in graph.nodes][::-1]
        elif isinstance(node.op, Sizing) or node.op.communicates:
            continue
        elif node.outputs and not device.can_run(node):
            found.append(node)
    return found


def is_allowed(device: Device) -> bool:
    return device.falls_back and settings.flag(FLAG, True)


def _dtype_text(node: Node) -> str:
    return " to ".join(dtype.name for dtype in dtypes_of(node))


def _refusal(node: Node, device: Device) -> UnsupportedError:
    why = f"{FLAG} is off" if device.falls_back else "it never falls back to the CPU"
    return UnsupportedError(
        f"the kernel {node.op.name} for {_dtype_text(node)} is not registered on {device}, and {why}"
    )


def refuse(nodes: Iterable[Node], device: Device) -> None:
    """Raises if one of the nodes would have to fall back and may not."""
    if not is_allowed(device) and (found := lacking(nodes, device)):
        raise _refusal(found[0], device)


@functools.lru_cache(maxsize=4096)
def _lacked_by(device: Device, call: CallInfo) -> list[Node]:
    return lacking(call.graph().nodes, device)


def vet(call: CallInfo, device: Device) -> None:
    """`refuse`, at the call and not when its result is read."""
    if (device, call.form_number) in _run_at_any_size:
        return
    if nodes := _lacked_by(device, call):
        refuse(nodes, device)
    elif device.symbolic:
        _run_at_any_size.add((device, call.form_number))


def note(node: Node, device: Device) -> None:
    """Called each time that the node is about to fall back."""
    if not is_allowed(device):
        raise _refusal(node, device)
    counts[node.op.name, _dtype_text(node)] += 1
    for observer in observation.watching:
        observer.fallbacks[device.name, node.op.name, _dtype_text(node)] += 1
    if (device.name, node.op.name) not in _warned:
        _warned.add((device.name, node.op.name))
        file, _, line = user_line().rpartition(":")
        text = f"{device.name} has no {node.op.name} for {_dtype_text(node)}, so the CPU runs it"
        warnings.warn_explicit(text, FallbackWarning, file, int(line))
