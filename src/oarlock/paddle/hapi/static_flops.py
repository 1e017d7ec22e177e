"""A table of text, under the name that programs import it by."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any


class Table:
    """Rows under headings, with columns as wide as they need."""

    def __init__(self, table_heads: Sequence[str]) -> None:
        self.table_heads = table_heads
        self.data: list[Sequence[Any]] = []

    def add_row(self, row_str: Sequence[Any]) -> None:
        """Appends a row, with a cell for each heading."""
        if len(row_str) != len(self.table_heads):
            raise ValueError(f"add_row: {len(row_str)} cells for {len(self.table_heads)} columns")
        self.data.append(row_str)

    def __str__(self) -> str:
        rows = [[str(cell) for cell in row] for row in (self.table_heads, *self.data)]
        widths = [max(map(len, column)) + 2 for column in zip(*rows)]
        rule = f"+{'+'.join('-' * width for width in widths)}+"
        head, *body = (f"|{'|'.join(map(str.center, row, widths))}|" for row in rows)
        return "\n".join([rule, head, rule, *body, rule])

    def print_table(self) -> None:
        """Prints the headings and the rows."""
        print(self)
