"""A record of what was compiled and what ran."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from oarlock.devices.protocol import Device
from oarlock.graph import Graph

watching: list[Observation] = []


@dataclass(frozen=True)
class Compilation:
    reason: str
    recorded: str  # the graph as the program recorded it
    optimized: str  # after composites were opened and the passes ran
    kernels: str
    seconds: float

    def __str__(self) -> str:
        parts = {"Recorded": self.recorded, "After passes": self.optimized, "Kernels": self.kernels}
        head = f"Compiled in {self.seconds * 1e3:.0f} ms: {self.reason}"
        return "\n".join([head, *(f"{title}:\n{text}" for title, text in parts.items() if text)])


@dataclass
class KernelTime:
    calls: int = 0
    seconds: float = 0.0
    multiply_adds: int = 0  # of its matrix products
    bytes: int = 0  # of its operands and results, each counted once


@dataclass
class Observation:
    compilations: list[Compilation] = field(default_factory=list)
    kernels: dict[str, KernelTime] = field(default_factory=dict)
    # How often the CPU ran an operator for a device, by the device's name, the operator and its dtype.
    fallbacks: Counter[tuple[str, str, str]] = field(default_factory=Counter)

    # How many plans ran, by the tier and the reason for it.
    tiers: Counter[tuple[str, str]] = field(default_factory=Counter)

    def note_compilation(self, compilation: Compilation, started: float) -> None:
        """Times are those of `time.perf_counter`."""
        self.compilations.append(compilation)

    def note_kernel(
        self, name: str, seconds: float, multiply_adds: int = 0, bytes: int = 0, ended: float | None = None
    ) -> None:
        """Called as the kernel ends, unless it says when that was."""
        time = self.kernels.setdefault(name, KernelTime())
        time.calls += 1
        time.seconds += seconds
        time.multiply_adds += multiply_adds
        time.bytes += bytes

    def note_plan(self, graph: Graph, device: Device, started: float) -> None:
        """Called when recorded work has run, after its compilation and its kernels. It is for timelines."""

    def timings(self) -> str:
        """The kernels, slowest first."""
        rows = sorted(self.kernels.items(), key=lambda row: -row[1].seconds)
        lines = [f"{time.seconds * 1e3:10.3f} {time.calls:7}  {name}" for name, time in rows]
        return "\n".join([f"{'total ms':>10} {'calls':>7}  kernel", *lines])

    def __str__(self) -> str:
        fallen = "".join(
            f"\n{count:7}  {op} in {dtype}, from {device}"
            for (device, op, dtype), count in self.fallbacks.most_common()
        )
        tiers = "".join(f"\n{count:7}  {tier}: {why}" for (tier, why), count in self.tiers.most_common())
        parts = [*map(str, self.compilations), tiers and f"Runs in each tier:{tiers}", self.timings()]
        parts.append(fallen and f"Fell back to the CPU:{fallen}")
        return "\n\n".join(filter(None, parts))


def observe() -> contextlib.AbstractContextManager[Observation]:
    return watched_by(Observation())


@contextlib.contextmanager
def watched_by(observation: Observation) -> Iterator[Observation]:
    watching.append(observation)
    try:
        yield observation
    finally:
        watching[:] = [other for other in watching if other is not observation]


def note_tier(tier: str, why: str) -> None:
    for observation in watching:
        observation.tiers[tier, why] += 1


def note_kernel(
    name: str, seconds: float, multiply_adds: int = 0, bytes: int = 0, ended: float | None = None
) -> None:
    for observation in watching:
        observation.note_kernel(name, seconds, multiply_adds, bytes, ended)
