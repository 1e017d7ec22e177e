"""The figures, as tables and as JSON."""

import platform
import statistics

from rich import box
from rich.table import Table

from .agreement import Comparison
from .driver import Measurement
from .limits import Limits
from .processes import cores
from .workloads import Case


def _kernels(m: Measurement, limits: Limits) -> list[dict]:
    """Slowest first. A kernel that works in the caches may pass the bandwidth of memory."""
    return [
        {
            "kernel": name,
            "calls": round(totals["calls"]),
            "ms": totals["seconds"] * 1e3,
            "of_peak": totals["multiply_adds"] / totals["seconds"] / limits.multiply_adds,
            "of_bandwidth": totals["bytes"] / totals["seconds"] / limits.bytes,
        }
        for name, totals in sorted((m.kernels or {}).items(), key=lambda item: -item[1]["seconds"])
    ]


def records(measurements: list[Measurement], checks: dict[Case, Comparison], limits: Limits) -> list[dict]:
    """One flat record for each case."""

    def figures(m: Measurement) -> dict:
        check = checks.get(m.case)
        work = m.kernels and sum(totals["multiply_adds"] for totals in m.kernels.values())
        return {
            "version": m.version,
            "median_ms": m.median * 1e3,
            "round_medians_ms": [statistics.median(durations) * 1e3 for durations in m.rounds],
            "steps": sum(map(len, m.rounds)),
            "of_peak": work and work / m.median / limits.multiply_adds,
            "busy_cores": m.busy_cores,
            "peak_mib": m.peak_mib,
            "warm_up_seconds": m.warm_up_seconds,
            "check": check and check._asdict() | {"agrees": check.agrees},
            "kernels": _kernels(m, limits),
        }

    return [m.case._asdict() | ({"failure": m.failure} if m.failure else figures(m)) for m in measurements]


def machine(limits: Limits) -> dict:
    """What the figures were measured on."""
    return {
        "platform": platform.platform(),
        "python": platform.python_version(),
        "cores": cores(),
        "gflop_per_s": round(2 * limits.multiply_adds / 1e9),
        "gb_per_s": round(limits.bytes / 1e9),
    }


_COLUMNS = {
    "ms": ("median_ms", ".3f"),
    "of FMA\npeak": ("of_peak", ".0%"),
    "busy\ncores": ("busy_cores", ".1f"),
    "peak\nMiB": ("peak_mib", "d"),
    "warm-up\ns": ("warm_up_seconds", ".1f"),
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
    versions = {r["engine"].partition("-")[0]: r["version"] for r in records if "version" in r}
    caption = ", ".join(f"{library} {version}" for library, version in versions.items())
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


def kernel_table(record: dict, count: int) -> Table:
    """A record's slowest kernels, each against the machine's two limits."""
    title = f"{record['model']} {record['mode']} on {record['engine']}"
    result = Table("ms", "calls", "of FMA\npeak", "of\nbandwidth", "kernel", box=box.SIMPLE, title=title)
    for x in record["kernels"][:count]:
        shares = (f"{x[key]:.0%}" for key in ("of_peak", "of_bandwidth"))
        result.add_row(f"{x['ms']:.3f}", str(x["calls"]), *shares, x["kernel"])
    return result
