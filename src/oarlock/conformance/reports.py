"""A check's findings as text, JSON, JUnit XML and a page."""

from __future__ import annotations

import json
import textwrap
from collections import defaultdict
from dataclasses import asdict
from xml.etree import ElementTree

from oarlock.conformance.findings import FAILING, ON_DEVICE, STATUSES, Cell, Report
from oarlock.formats.escaping import printable
from oarlock.graph import dtypes

_NAMED = 8  # of the other cells that one operator spoils


def _title(report: Report) -> str:
    return f"{report.device.name}{' (a simulator)' * report.device.simulated}"


def _blamed(report: Report) -> dict[str, list[Cell]]:
    """The failures by the step that is to blame, with that step's own cells first."""
    groups = defaultdict(list)
    for cell in sorted(report.failures, key=lambda cell: cell.operator != cell.blame):
        groups[cell.blame].append(cell)
    return dict(sorted(groups.items()))


def summary(report: Report) -> str:
    lines = []
    for blame, (first, *others) in _blamed(report).items():
        lines += [
            f"{blame} is to blame: {first.operator} in {first.dtype} is {first.failure}: {first.problem}"
        ]
        lines += ["", textwrap.indent(first.reproduction, "    "), ""]
        if others:
            named = ", ".join(f"{cell.operator} in {cell.dtype}" for cell in others[:_NAMED])
            more = f" and {len(others) - _NAMED} more" * (len(others) > _NAMED)
            lines += [f"  It also fails {named}{more}.", ""]
    lines += [
        f"Unexpected pass: {cell.operator} in {cell.dtype} is listed as a gap ({cell.gap})"
        for cell in report.cells
        if cell.unexpected_pass
    ]
    if reduced := sorted({f"{cell.operator} ({cell.precision})" for cell in report.cells if cell.precision}):
        lines.append(f"Judged at the reduced precision that the device declares: {', '.join(reduced)}")
    counts = ", ".join(f"{count} {status}" for status, count in report.counts.items())
    trials = sum(cell.trials for cell in report.cells)
    return printable(
        "\n".join([*lines, f"{_title(report)}: {counts}; {trials} trials in {report.seconds:.0f} s"])
    )


def as_json(report: Report) -> str:
    device = {name: getattr(report.device, name) for name in ("name", "description", "simulated")}
    cells = [asdict(cell) | {"unexpected_pass": cell.unexpected_pass} for cell in report.cells]
    found = {
        "version": 1,
        "device": device,
        "seconds": report.seconds,
        "counts": report.counts,
        "cells": cells,
    }
    return json.dumps(found, indent=1)


def as_junit(report: Report) -> str:
    """A cell that did not run on the device is skipped, and never passed."""
    counts, suite = report.counts, ElementTree.Element("testsuite", name=printable(_title(report)))
    for cell in report.cells:
        case = ElementTree.SubElement(suite, "testcase", classname=cell.operator, name=cell.dtype)
        case.set("time", f"{cell.seconds:.3f}")
        if cell.status in FAILING:
            tag, message = "failure" if cell.status == "wrong" else "error", f"{cell.blame}: {cell.problem}"
            ElementTree.SubElement(case, tag, message=printable(message)).text = cell.reproduction
        elif cell.status not in ON_DEVICE:
            ElementTree.SubElement(case, "skipped", message=printable(f"{cell.status} {cell.gap}".strip()))
        elif cell.unexpected_pass:
            ElementTree.SubElement(case, "system-out").text = printable(f"unexpected pass: {cell.gap}")
    skipped = sum(count for status, count in counts.items() if status not in (*ON_DEVICE, *FAILING))
    totals = {
        "tests": len(report.cells),
        "failures": counts["wrong"],
        "errors": counts["crashed"],
        "skipped": skipped,
    }
    suite.attrib.update({name: str(n) for name, n in totals.items()}, time=f"{report.seconds:.3f}")
    (root := ElementTree.Element("testsuites")).append(suite)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True).decode()  # type: ignore[no-any-return]


def as_html(report: Report) -> str:
    import jinja2

    rows: dict[str, dict[str, Cell]] = defaultdict(dict)
    for cell in report.cells:
        rows[cell.operator][cell.dtype] = cell
    columns = [name for name in dtypes.BY_NAME if any(name in row for row in rows.values())]
    loader = jinja2.PackageLoader(__package__, "")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template(
        "report.html"
    )
    names = {"title": _title(report), "statuses": STATUSES, "blamed": _blamed(report)}
    return printable(
        template.render(report=report, rows=dict(sorted(rows.items())), columns=columns, **names)
    )
