"""What takes the place of an object that could not be made without running its class's code.

A stand-in has the object's contents and none of its methods. Saving it writes the original class again.
"""

from __future__ import annotations

import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from oarlock.formats.recipes import Recipe

_SLOTS = ("__dict__", "__weakref__", "_recipe")


def attributes_in(state: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The attributes and the slots, if the state has the usual form."""
    halves: tuple[Any, ...] = state if type(state) is tuple and len(state) == 2 else (state, None)
    own, slots = (dict[str, Any]() if half is None else half for half in halves)
    usual = all(type(half) is dict and all(type(key) is str for key in half) for half in (own, slots))
    return (own, slots) if usual else None


class _Brief(reprlib.Repr):
    """Objects may lead to each other by very many ways, so one within another is only named."""

    def repr1(self, x: Any, level: int) -> str:
        return f"<saved {x._recipe.kind}(...)>" if isinstance(x, StandIn) else super().repr1(x, level)


_BRIEF = _Brief()


class StandIn:
    """`args` and `state` give what its class would have been given, unless it has such attributes."""

    __slots__ = ()
    _recipe: Recipe

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_recipe":
            raise AttributeError(name)
        recipe = self._recipe
        if isinstance(self, dict) and name in self:
            return self[name]
        if name == "value" and len(recipe.arguments) == 1:  # as of an enum's member
            return recipe.arguments[0]
        if name in ("args", "state"):
            return recipe.arguments if name == "args" else recipe_of(self).state
        raise AttributeError(
            f"the saved {recipe.maker} has no attribute {name!r}. It was loaded without its class's"
            " methods, since no file may run code"
        )

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        parts = [*map(_BRIEF.repr, self._recipe.arguments)]
        if isinstance(self, dict | list):
            parts.append(_BRIEF.repr(self.copy()))
        if vars(self) is not self:  # type: ignore[comparison-overlap]
            parts += [f"{key}={_BRIEF.repr(item)}" for key, item in vars(self).items()]
        return f"<saved {self._recipe.maker}({', '.join(parts)})>"


class SavedObject(StandIn):
    __slots__ = _SLOTS


class SavedList(StandIn, list[Any]):
    __slots__ = _SLOTS


class SavedDict(StandIn, dict[Any, Any]):
    """Its keys are attributes too, which is what most subclasses of `dict` are for."""

    __slots__ = _SLOTS

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self and name not in (*_SLOTS, *vars(self)):
            self[name] = value
        else:
            super().__setattr__(name, value)


class SavedValue(StandIn):
    """An object that is no more than its arguments, such as a named tuple or an enum's member."""

    __slots__ = _SLOTS

    def __eq__(self, other: object) -> bool:
        own = self._recipe
        if isinstance(other, SavedValue):
            return (own.maker, own.arguments) == (other._recipe.maker, other._recipe.arguments)
        return own.only_new and isinstance(other, tuple) and own.arguments == other

    def __hash__(self) -> int:
        try:
            return hash(self._recipe.arguments)
        except TypeError:
            return 0

    def __len__(self) -> int:
        return len(self._recipe.arguments)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._recipe.arguments)

    def __getitem__(self, index: int | slice) -> Any:
        return self._recipe.arguments[index]


def empty_for(recipe: Recipe) -> StandIn:
    """It needs only the maker and the arguments to have been made."""
    bare = bool(recipe.arguments) and recipe.state is None
    kind = SavedDict if recipe.entries else SavedList if recipe.items else SavedValue if bare else SavedObject
    stand_in: StandIn = kind()
    object.__setattr__(stand_in, "_recipe", Recipe(recipe.maker, recipe.arguments, recipe.only_new))
    return stand_in


def fill(stand_in: StandIn, recipe: Recipe) -> None:
    kept, found = stand_in._recipe, attributes_in(recipe.state)
    (stand_in if isinstance(stand_in, list) else kept.items).extend(recipe.items)
    if isinstance(stand_in, dict):
        dict.update(stand_in, recipe.entries)
        if recipe.state is stand_in or (found and found[0].keys() == recipe.entries.keys() and not found[1]):
            object.__setattr__(stand_in, "__dict__", stand_in)
            return
    if found is None:
        kept.state = recipe.state
    else:
        vars(stand_in).update(found[0] | found[1])
        kept.state = (None, dict.fromkeys(found[1])) if found[1] else None  # which of them are slots


def recipe_of(stand_in: StandIn) -> Recipe:
    """With its contents as they now are."""
    kept = stand_in._recipe
    recipe = replace(
        kept,
        items=list(stand_in if isinstance(stand_in, list) else kept.items),
        entries=dict.copy(stand_in) if isinstance(stand_in, dict) else {},
    )
    if (found := attributes_in(kept.state)) is not None:
        own = dict.copy(vars(stand_in))
        slots = {name: own.pop(name) for name in found[1] if name in own}
        recipe.state = (own or None, slots) if slots else own or None
    return recipe
