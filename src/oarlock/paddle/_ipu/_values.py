"""The values of one strategy's options, checked as they are written."""

from __future__ import annotations

import copy
import difflib
import os
from collections.abc import Callable
from typing import Any

from oarlock.paddle._ipu._options import OPTIONS, UNSET, Option

_KINDS: list[tuple[Any, tuple[str, ...]]] = [
    (bool, ("bool",)), (int, ("uint64",)), (float, ("double",)), (str, ("string",)),
    (list | set, ("vector",)), (dict, ("map", "dict")), (Callable, ("callable",)),
]  # fmt: skip
# Each flag that stands for another option: that option, and its values for false and true.
_VIEWS: dict[str, tuple[str, tuple[Any, Any]]] = {
    "enable_manual_shard": ("virtual_graph_mode", (0, 1)),
    "enable_half_partial": ("partials_type_matmuls", ("float", "half")),
}
_LISTED = {"bool": 0, "uint64": 0, "double": 0, "string": 0, "vector": 1, "map": 2}  # readable, in this order


def _suggestion(name: object) -> str:
    near = difflib.get_close_matches(str(name), OPTIONS, 1)
    return f". Did you mean {near[0]!r}?" if near else ""


def _text(name: str, item: Any) -> str:
    if isinstance(item, bool) or not isinstance(item, str | int):
        raise NotImplementedError(f"{name} holds strings and integers, not {type(item).__name__}")
    return str(item)


def _require_allowed(name: str, option: Option, given: Any) -> None:
    allowed = range(UNSET + 1) if option.allowed is None and option.type == "uint64" else option.allowed
    for item in given if isinstance(given, list | dict) else [given]:
        if allowed is not None and item not in allowed:
            span = f"0 to {allowed[-1]}" if isinstance(allowed, range) else ", ".join(map(repr, allowed))
            problem = "Unknown dot check" if name == "dot_checks" else f"The value of {name} is out of range"
            raise ValueError(f"{problem}: {item!r} is not one of {span}")


class Values:
    def __init__(self) -> None:
        self.held = {name: copy.copy(option.default) for name, option in OPTIONS.items()}
        self.optimizer: Any = None
        if folder := os.environ.get("POPART_CACHE_DIR"):
            self.held |= {"enable_engine_caching": True, "cache_path": folder}

    def __getitem__(self, name: str) -> Any:
        if name in _VIEWS:
            return self.held[_VIEWS[name][0]] == _VIEWS[name][1][True]
        return self.optimizer.get_lr() if name == "lr" and self.optimizer else self.held[name]

    def __setitem__(self, name: str, given: Any) -> None:
        types = next((types for kind, types in _KINDS if isinstance(given, kind)), None)
        if types is None:
            raise ValueError(
                f"Invalid IpuStrategy option value type: {name} cannot be {type(given).__name__}"
            )
        option = OPTIONS.get(name)
        if option is None or option.type not in types or name == "custom_ops":
            why = (
                f". It takes {'nothing' if name == 'custom_ops' else option.type}"
                if option
                else _suggestion(name)
            )
            raise ValueError(f"Cannot find option: {name}, type: {types[0]}{why}")
        if option.type == "vector":
            given = [_text(name, item) for item in given]
        elif option.type == "map":
            given = {_text(name, key): _text(name, item) for key, item in given.items()}
        _require_allowed(name, option, given)
        self._store(name, option, given)

    def _store(self, name: str, option: Option, given: Any) -> None:
        held = self.held
        if name in _VIEWS:
            target, meanings = _VIEWS[name]
            held[target] = meanings[given]
            if name == "enable_half_partial":
                held["convolution_options"] = held["convolution_options"] | {"partialsType": meanings[given]}
        elif name == "lr" and self.optimizer:
            self.optimizer.set_lr(given)
        elif option.type == "vector":
            items = [*held[name], *given]
            held[name] = tuple(items if name == "custom_codelets" else sorted(set(items)))
        elif option.type == "map":
            held[name] = given | held[name]  # as in Paddle, the first value of a key stays
        else:
            held[name] = held[name] | given if option.type == "dict" else given
        if name == "custom_op" and "paddle_op" in given:
            held["custom_ops"] = (*held["custom_ops"], given["paddle_op"])

    def get_all_option_names(self) -> list[str]:
        """Those that can be read: the scalars, then the vectors, then the maps."""
        readable = [name for name, option in OPTIONS.items() if option.type in _LISTED]
        return sorted(readable, key=lambda name: (_LISTED[OPTIONS[name].type], name))

    def get_option(self, name: str) -> dict[str, Any]:
        """The option's `name`, `type` and `value`, and for a scalar its text as `value_s`."""
        if name not in OPTIONS or OPTIONS[name].type not in _LISTED:
            why = ". It can only be written" if name in OPTIONS else _suggestion(name)
            raise ValueError(f"Cannot find option name: {name}{why}")
        type, value = OPTIONS[name].type, self[name]
        if type in ("vector", "map"):
            return {"name": name, "type": type, "value": list(value) if type == "vector" else dict(value)}
        text = f"{value:.6f}" if type == "double" else str(int(value) if type == "bool" else value)
        return {
            "name": name,
            "type": type,
            "value": float(text) if type == "double" else value,
            "value_s": text,
        }
