"""Writes docs/operators.md: the operators that a device sees, with their operands, attributes and meaning."""

from __future__ import annotations

import argparse
import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from oarlock.conformance.samples import RECORDS
from oarlock.graph import OPS, Op, Primitive, dtypes
from oarlock.ops.collectives import COLLECTIVES

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"

HEAD = """# Operators

`python tools/operators_page.py` writes this page. It lists what a [device](writing-a-device.md) may be given.

- A **primitive** has no parts. A device that has those of this page can run every composite and every
  gradient.
- A **host** primitive is one that no device is expected to have. NumPy runs it, unless the device has a
  kernel.
- A **composite** is handed over whole if the device has it, and is otherwise opened into simpler operators.

Operands are positional. One with `?` may be absent, and is then None; `*` marks any number of them.
Attributes are keywords.
Axes are never negative. Elementwise operands broadcast, and have one dtype. The dtypes are those of the
first operand.

| In an attribute | Is |
|---|---|
| `DType` | An object with a `name`, such as `"float32"` |
| `Shape`, `Ints`, `Ranks` | A tuple of integers |
| `Window` | The `size`, `stride`, `dilation` and padding `before` and `after`, along one axis |
| `Scales` | For each axis, a float or None |
| `Paddings` | For each axis, the padding before and after |

The gradient of an operator is the composite `NAME_grad`. Its operands are those of the call, then its
results, then their gradients, with None for whatever it does not read.
Its attributes are `shapes` and `dtypes`, of the call's operands and results; `forward`, the call's own
attributes as pairs; and `wanted`, a flag for each operand.
It gives a gradient for each operand that is wanted.
"""

_GROUPS = {
    "any": dtypes.STORED, "all but float8": dtypes.ALL, "numbers": dtypes.NUMBERS,
    "floats": dtypes.FLOATS, "integers": dtypes.INTEGERS, "complex": dtypes.COMPLEX,
}  # fmt: skip


def _dtypes(op: Op) -> str:
    left, names = list(op.dtypes), []
    for name, group in _GROUPS.items():
        if set(group) <= set(left):
            names.append(name)
            left = [dtype for dtype in left if dtype not in group]
    return ", ".join([*(dtype.name for dtype in left), *names])


def _parameters(op: Op) -> tuple[list[str], list[str]]:
    operands, attributes = [], []
    for x in (parameters := inspect.signature(op._signature).parameters).values():
        if x.kind is x.VAR_KEYWORD and x.annotation.startswith("Unpack["):
            hints = op._signature.__globals__[x.annotation[len("Unpack[") : -1]].__annotations__
            attributes += [f"{name}: {hint.__forward_arg__}" for name, hint in hints.items()]
        elif x.kind is x.VAR_KEYWORD:  # they are passed on, so a sample has to name them
            attributes += [name for name in RECORDS[op.name].cases[0].attrs if name not in parameters]
        elif x.kind is x.KEYWORD_ONLY:
            attributes.append(f"{x.name}: {x.annotation}")
        else:
            operands.append("*" * (x.kind is x.VAR_POSITIONAL) + x.name + "?" * ("None" in str(x.annotation)))
    return operands, attributes


def meaning(op: Op) -> str:
    if not op.meaning and isinstance(op, Primitive) and isinstance(op.reference, np.ufunc):
        return f"As NumPy's `{op.reference.__name__}`."
    return " ".join((op.meaning or "").split())


def _row(op: Op) -> str:
    kind = "composite" if not isinstance(op, Primitive) else "primitive"
    kind = "collective" if op.communicates else "host" if getattr(op, "host", False) else kind
    operands, attributes = (", ".join(f"`{x}`" for x in names) for names in _parameters(op))
    cells = f"`{op.name}`", kind, operands, attributes, _dtypes(op), meaning(op)
    return f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |"


def _sections() -> Iterator[str]:
    families = defaultdict(list)
    for op in (*OPS.values(), *COLLECTIVES.values()):
        families[inspect.getmodule(op._signature)].append(op)
    for module in sorted(families, key=lambda module: module.__name__):
        yield f"## {module.__name__.rpartition('.')[2].replace('_', ' ').capitalize()}\n"
        yield f"{inspect.getdoc(module)}\n"
        yield "| Operator | Kind | Operands | Attributes | Dtypes | Meaning |\n|---|---|---|---|---|---|"
        yield from map(_row, sorted(families[module], key=lambda op: op.name))
        yield ""


def page() -> str:
    return "\n".join([HEAD, *_sections()])


if __name__ == "__main__":
    argparse.ArgumentParser(
        description=__doc__, epilog="The exit status is 0, or 2 for wrong usage."
    ).parse_args()
    PAGE.write_text(page())
