"""The figures, as a table and as JSON."""

import platform
import statistics

from rich import box
from rich.table import Table

from .agreement import Comparison
from .driver import Measurement
from .workloads import Case, cores


def records(measurements: list[Measurement], comparisons: dict[Case, Comparison]) -> list[dict]:
    """One flat record for each case."""
    medians = {m.case: m.median for m in measurements if not m.failure}

    def ratio(case: Case, other: Case) -> float | None:
        return medians[case] / medians[other] if other != case and other in medians else None

    def figures(m: Measurement) -> dict:
        case, comparison = m.case, comparisons.get(m.case)
        return {
            "version": m.version,
            "median_ms": m.median * 1e3,
            "round_medians_ms": [statistics.median(durations) * 1e3 for durations in m.rounds],
            "steps": sum(map(len, m.rounds)),
            "over_oarlock": ratio(case, case._replace(engine="oarlock")),
            "over_train": ratio(case, case._replace(mode="train")) if case.mode == "train-read" else None,
            "busy_cores": m.busy_cores,
            "late_compilations": m.late_compilations,
            "check": comparison and comparison._asdict() | {"agrees": comparison.agrees},
        }

    return [m.case._asdict() | ({"failure": m.failure} if m.failure else figures(m)) for m in measurements]


def machine() -> dict:
    """What the figures were measured on."""
    return {"platform": platform.platform(), "python": platform.python_version(), "cores": cores()}


_COLUMNS = {
    "ms": ("median_ms", ".3f"),
    "peer /\nOarlock": ("over_oarlock", ".2f"),
    "train-read\n/ train": ("over_train", ".2f"),
    "busy\ncores": ("busy_cores", ".1f"),
    "late\ncompiles": ("late_compilations", "d"),
}


def _cells(record: dict) -> list[str]:
    if "failure" in record:
        return ["FAILED"]
    cells = ["" if record[key] is None else format(record[key], spec) for key, spec in _COLUMNS.values()]
    if check := record["check"]:
        cells.append(f"{'' if check['agrees'] else 'MISMATCH '}{check['error']:.0e} vs {check['reference']}")
    return cells


def table(records: list[dict]) -> Table:
    """The records as a table, with a section for each model and mode."""
    versions = {r["engine"]: r["version"] for r in records if "version" in r}
    caption = ", ".join([f"{cores()} cores", *(f"{engine} {v}" for engine, v in versions.items())])
    result = Table("model", "mode", "engine", box=box.SIMPLE, caption=caption)
    for heading in (*_COLUMNS, "error"):
        result.add_column(heading, justify="right")
    previous = None
    for record in records:
        section = record["model"], record["mode"]
        if section != previous:
            result.add_section()
        result.add_row(*(section if section != previous else ("", "")), record["engine"], *_cells(record))
        previous = section
    return result
