"""Instances of the program's own classes of data, made without running any of their code.

A class counts only if the program has imported it, and it is an enum, a named tuple, a dataclass, or derived
from a namespace or a built-in container. One with a method that runs unasked does not, since a file could
choose what that method acts on.
"""

from __future__ import annotations

import argparse
import collections
import enum
import inspect
import sys
import types
from typing import Any

from oarlock.formats.nests import KEEP
from oarlock.formats.recipes import Name, Recipe
from oarlock.formats.stand_ins import attributes_in

_BASES = (collections.OrderedDict, dict, list, tuple, str, int, float, types.SimpleNamespace, object)
_HOOKS = ("__del__", "__setstate__", "__call__", "__getattribute__", "__getitem__", "__missing__", "__iter__")
_NOT_OWN = sys.stdlib_module_names | {"oarlock", "numpy"}


def imported(name: Name) -> Any:
    """What has that name already, or `None`. No module's or class's `__getattr__` is asked."""
    found = sys.modules.get(name.module)
    for step in name.name.split("."):
        if not issubclass(type(found), types.ModuleType | type):
            return None
        members = _member(found, "_member_map_") if issubclass(type(found), enum.EnumType) else {}
        found = members[step] if step in members else _member(found, step)
    return found


def _member(owner: Any, name: str) -> Any:
    return inspect.getattr_static(owner, name, None)


def enum_member(item: Name | Recipe) -> Any:
    """The member that it stands for, or `KEEP`."""
    if isinstance(item, Name):
        return found if issubclass(type(found := imported(item)), enum.Enum) else KEEP
    kind = imported(item.maker) if isinstance(item.maker, Name) else None
    if not issubclass(type(kind), enum.EnumType) or len(item.arguments) != 1:
        return KEEP
    (value,) = item.arguments
    for member in _member(kind, "_member_map_").values():
        if type(member._value_) is type(value) and member._value_ == value:
            return member
    if type(value) is int and _member(kind, "_missing_") is vars(enum.Flag)["_missing_"]:
        return vars(enum.Flag)["_missing_"].__func__(kind, value)  # several flags together
    return KEEP


def _base_of(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base in _BASES)


def _has_frozen_slots(kind: type) -> bool:
    """`dataclasses` gives such a class a state of its own: the values of its fields, in a list."""
    setter = _member(kind, "__setstate__")
    return isinstance(setter, types.FunctionType) and setter.__module__ == "dataclasses"


def _holds_only_data(kind: type) -> bool:
    hooks = {name for name in _HOOKS for own in kind.__mro__ if own not in _BASES and name in vars(own)}
    acts = hooks - {"__setstate__"} if _has_frozen_slots(kind) else hooks
    if acts or kind.__module__.partition(".")[0] in _NOT_OWN or issubclass(type(kind), enum.EnumType):
        return False
    if _base_of(kind) is object:
        return argparse.Namespace in kind.__mro__ or _member(kind, "__dataclass_fields__") is not None
    return _base_of(kind) is not tuple or _member(kind, "_fields") is not None


def empty_for(recipe: Recipe) -> Any:
    """An instance with no attributes or items yet, or `KEEP`. The arguments must have been made."""
    kind: Any = imported(recipe.maker) if isinstance(recipe.maker, Name) else None
    if not issubclass(type(kind), type) or not _holds_only_data(kind):
        return KEEP
    base, given = _base_of(kind), recipe.arguments
    if base is tuple:
        fits, given = recipe.only_new and len(given) == len(_member(kind, "_fields")), (given,)
    elif base in (str, int, float):
        fits = recipe.only_new and [*map(type, given)] == [base]
    else:
        fits = not given and (recipe.only_new or base in (collections.OrderedDict, types.SimpleNamespace))
    return base.__new__(kind, *given) if fits and can_hold(kind, recipe) else KEEP


def _state_for(kind: type, state: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
    if _has_frozen_slots(kind) and type(state) is list:
        names = [name for name in _member(kind, "__dataclass_fields__") if _is_slot(kind, name)]
        return ({}, dict(zip(names, state))) if len(names) == len(state) else None
    return attributes_in(state)


def _is_slot(kind: type, name: str) -> bool:
    return type(_member(kind, name)) is types.MemberDescriptorType and not name.startswith("__")


def can_hold(kind: type, recipe: Recipe) -> bool:
    """Whether there is room for all of it. A class may have changed since the file was written."""
    is_own_state = isinstance(recipe.state, Recipe) and recipe.state.entries is recipe.entries
    found = (
        (recipe.entries, {}) if is_own_state and issubclass(kind, dict) else _state_for(kind, recipe.state)
    )
    return (
        found is not None
        and (not found[0] or kind.__dictoffset__ != 0)
        and all(_is_slot(kind, name) for name in found[1])
        and (not recipe.items or issubclass(kind, list | collections.deque))
        and (not recipe.entries or issubclass(kind, dict))
    )


def fill(instance: Any, recipe: Recipe) -> None:
    """Through the built-in base's methods, so that none of the class's own is called."""
    kind = type(instance)
    if recipe.items:
        (collections.deque if issubclass(kind, collections.deque) else list).extend(instance, recipe.items)
    for key, item in recipe.entries.items():
        _base_of(kind).__setitem__(instance, key, item)
    if recipe.state is instance:  # a dict that is its own `__dict__`
        return object.__setattr__(instance, "__dict__", instance)
    own, slots = _state_for(kind, recipe.state) or ({}, {})
    if own:
        object.__getattribute__(instance, "__dict__").update(own)
    for name, item in slots.items():
        _member(kind, name).__set__(instance, item)
