"""A finished recording, which is a list of events in Chrome's Trace Event format."""

from __future__ import annotations

import enum
import json
import os
from dataclasses import dataclass, field
from typing import Any

from oarlock.formats import limits
from oarlock.formats.files import replacing
from oarlock.paddle._core.arguments import choice

Event = dict[str, Any]

# An event's category is one of these names. The last two are Oarlock's own.
TracerEventType = enum.Enum(
    "TracerEventType",
    "Operator Dataloader ProfileStep CudaRuntime Kernel Memcpy Memset UserDefined OperatorInner Forward"
    " Backward Optimization Communication PythonOp PythonUserDefined DygraphKernelLaunch StaticKernelLaunch"
    " Compilation Plan",
    start=0,
)


@dataclass
class HostNode:
    """A span, with those that lie inside it."""

    name: str
    type: TracerEventType
    start_ns: int
    end_ns: int
    children_node: list[HostNode] = field(default_factory=list)


@dataclass
class ProfilerResult:
    """The events of one recording."""

    _events: list[Event]

    def _spans(self, *categories: str) -> list[Event]:
        """Those of these categories, or of all. One that encloses another comes first."""
        found = (x for x in self._events if x["ph"] == "X" and (not categories or x["cat"] in categories))
        return sorted(found, key=lambda x: (x["ts"], -x["dur"]))

    def get_data(self) -> dict[int, HostNode]:
        """For each thread, a root that holds its spans."""
        paths: dict[int, list[HostNode]] = {}
        for x in self._spans():
            start, end = round(x["ts"] * 1e3), round((x["ts"] + x["dur"]) * 1e3)
            root = HostNode("root node", TracerEventType.UserDefined, 0, 2**64 - 1)
            path = paths.setdefault(int(x["tid"]), [root])
            while path[-1].end_ns < end:
                path.pop()
            path.append(HostNode(x["name"], TracerEventType[x["cat"]], start, end))
            path[-2].children_node.append(path[-1])
        return {thread: path[0] for thread, path in paths.items()}

    def save(self, path: str | os.PathLike[str], format: str = "json") -> None:
        """Writes the trace as JSON, or with "pb" as a `google.protobuf.Struct` of the same content."""
        choice("export", "format", format, ("json", "pb"))
        trace = {"displayTimeUnit": "ms", "traceEvents": self._events}
        if format == "json":
            content = json.dumps(trace).encode()
        else:
            from google.protobuf import json_format, struct_pb2

            content = json_format.ParseDict(trace, struct_pb2.Struct()).SerializeToString()
        with replacing(path) as file:
            file.write(content)


def load_profiler_result(filename: str | os.PathLike[str]) -> ProfilerResult:
    """Reads what Oarlock's `Profiler.export` wrote, in either format."""
    from google.protobuf import json_format, message, struct_pb2

    try:
        content = limits.bytes_of(filename, limits.DESCRIPTION_BYTES)
        if content.startswith(b"{"):
            trace = json.loads(content)
        else:
            trace = json_format.MessageToDict(struct_pb2.Struct.FromString(content))
        (result := ProfilerResult(trace["traceEvents"])).get_data()  # which reads every span
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError, message.DecodeError):
        raise ValueError(
            f"load_profiler_result: {os.fspath(filename)!r} is not a trace of Oarlock's"
        ) from None
    return result
