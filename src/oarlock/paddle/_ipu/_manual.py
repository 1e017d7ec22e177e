"""Prints the page of the options."""

from __future__ import annotations

from oarlock.paddle._ipu._options import OPTIONS, Effect, Option


def _row(name: str, option: Option) -> str:
    readable = option.type not in ("callable", "dict")
    default = list(option.default) if option.type == "vector" else option.default
    allowed = option.allowed
    span = (
        f"0 to {len(allowed) - 1}"
        if isinstance(allowed, range)
        else ", ".join(f"`{x!r}`" for x in allowed or ())
    )
    cells = [f"`{name}`", option.type, f"`{default!r}`" if readable else "write-only", span, option.meaning]
    return f"| {' | '.join(cells[: 4 if option.effect is Effect.HINT else 5])} |"


def manual() -> str:
    """The text of `docs/ipu-options.md`."""
    lines = [
        "# The options of `IpuStrategy`",
        "",
        "[The IPU page](ipu.md) says how they work together.",
        "`python -m oarlock.paddle._ipu._manual` prints this page from the code's own table.",
    ]
    for effect in Effect:
        head = ["Option", "Type", "Default", "Allowed", "Meaning"][: 4 if effect is Effect.HINT else 5]
        lines += ["", f"## {effect.value}", "", f"| {' | '.join(head)} |", f"|{'---|' * len(head)}"]
        lines += [_row(name, option) for name, option in OPTIONS.items() if option.effect is effect]
    return "\n".join(lines)


if __name__ == "__main__":
    print(manual())
