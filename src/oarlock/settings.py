"""The environment variables that Oarlock reads."""

import os


def choice(name: str, options: tuple[str, ...]) -> str:
    """The variable's value, or the first option if it is not set."""
    value = os.environ.get(name) or options[0]
    if value not in options:
        raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return value


def count(name: str, default: int, least: int = 1) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal() or int(value) < least:
        raise ValueError(f"{name} must be a {'positive' if least else 'non-negative'} integer, not {value!r}")
    return int(value)


# Paddle's flags, which start from the variables of the same names.
flags: dict[str, object] = {}


def flag(name: str, default: bool) -> bool:
    value = flags.get(name, os.environ.get(name) or default)
    return str(value).strip().lower() not in ("0", "false", "no", "off")
