"""Tables that sum up a recording."""

from __future__ import annotations

import enum
import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from oarlock.paddle.hapi.static_flops import Table
from oarlock.paddle.profiler._results import Event

# All times are taken on the host, so a GPU key sorts as the CPU's does.


class SortedKeys(enum.Enum):
    """What the rows of a summary are ordered by."""

    CPUTotal, CPUAvg, CPUMax, CPUMin, GPUTotal, GPUAvg, GPUMax, GPUMin = range(8)


class SummaryView(enum.Enum):
    """The tables of a summary."""

    DeviceView, OverView, ModelView, DistributedView, KernelView = range(5)
    OperatorView, MemoryView, MemoryManipulationView, UDFView = range(5, 9)

    def _label(self, name: str, event: Event) -> str:
        return f"{name}, in thread {event['tid']}" if self.thread_sep else name

    def _times(self, spans: Iterable[Event], key: str) -> Table:
        durations: dict[str, list[float]] = defaultdict(list)
        busy_until: dict[tuple[str, int], float] = defaultdict(lambda: -math.inf)
        for x in spans:
            if x["ts"] >= busy_until[x[key], x["tid"]]:  # one inside another of its kind is not counted twice
                busy_until[x[key], x["tid"]] = x["ts"] + x["dur"]
                durations[self._label(x[key], x)].append(x["dur"])
        whole = sum(x["dur"] for x in self.result.spans("ProfileStep"))
        table = Table(["Name", "Calls", f"Total ({self.time_unit})", "Avg", "Max", "Min", "% of steps"])
        rank = _FIGURES[self.sorted_by.value % len(_FIGURES)]
        for name, each in sorted(durations.items(), key=lambda row: -rank(row[1])):
            figures = (f"{figure(each) / MICROSECONDS[self.time_unit]:.3f}" for figure in _FIGURES)
            table.add_row([name, len(each), *figures, f"{100 * sum(each) / whole:.1f}"])
        return table

    def _operators(self) -> Table:
        """Operators are fused, so only kernels have times."""
        calls: Counter[str] = Counter()
        for plan in self.result.spans("Plan"):
            for name, count in plan["args"]["operators"].items():
                calls[self._label(name if self.op_detail else name.partition("(")[0], plan)] += count
        table = Table(["Operator", "Calls"])
        table.data += calls.most_common()
        return table

    def _memory(self) -> Table:
        peaks: Counter[str] = Counter()
        for x in self.result.events:
            if x["ph"] == "C":
                peaks |= Counter({f"{x['name']}: {figure}": size for figure, size in x["args"].items()})
        table = Table(["Name", "Peak"])
        table.data += peaks.items()
        return table
