"""Tables that can be pasted into the manual."""

import math
from collections.abc import Iterable, Sequence


def number(value: float) -> str:
    """Three significant digits, or the whole part if that is longer."""
    decimals = 2 - math.floor(math.log10(value)) if value > 0 else 0
    return f"{value:,.{max(decimals, 0)}f}"


def table(headings: Sequence[str], rows: Iterable[Sequence[str | float]], labels: int = 1) -> str:
    """The first `labels` columns are set to the left. A short row is filled with empty cells."""

    def line(row: Sequence[str | float]) -> str:
        cells = [cell if isinstance(cell, str) else number(cell) for cell in row]
        return "| " + " | ".join(cells + [""] * (len(headings) - len(cells))) + " |"

    rule = "|" + "---|" * labels + "--:|" * (len(headings) - labels)
    return "\n".join([line(headings), rule, *map(line, rows)])
