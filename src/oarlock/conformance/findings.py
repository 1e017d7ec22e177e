"""What a check of a device finds: a cell for each operator and dtype."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from oarlock.conformance.isolation import Identity

STATUSES = ("native", "decomposed", "fallback", "unsupported", "exempt", "wrong", "crashed")
ON_DEVICE = ("native", "decomposed")
FAILING = ("wrong", "crashed")


@dataclass
class Cell:
    operator: str
    dtype: str
    status: str = ""
    trials: int = 0  # those that ran on the device
    left_out: int = 0  # those that it did not take
    precision: str = ""  # if the device declares a reduced one
    problem: str = ""
    tier: str = ""  # the one that failed, on a device that has several
    blame: str = ""  # the device's own step that failed
    reproduction: str = ""
    gap: str = ""  # the reason, if the vendor's file lists it
    seconds: float = 0.0

    @property
    def failure(self) -> str:
        return f"{self.status} in the {self.tier} tier" if self.tier else self.status

    @property
    def unexpected_pass(self) -> bool:
        return bool(self.gap) and self.status in ON_DEVICE


@dataclass
class Report:
    device: Identity
    cells: list[Cell] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def counts(self) -> dict[str, int]:
        counted = Counter(cell.status for cell in self.cells)
        return {status: counted[status] for status in STATUSES}

    @property
    def failures(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.status in FAILING]
