"""The standard library's and NumPy's values, each made by code that checks what the file gives it."""

from __future__ import annotations

import argparse
import array
import collections
import datetime
import decimal
import fractions
import functools
import os
import pathlib
import random
import re
import time
import types
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from oarlock.formats import array_recipes
from oarlock.formats.recipes import Name, Recipe

T = TypeVar("T")

_LONGEST_PATTERN, _MOST_BITS, _LARGEST_POOL = 10_000, 1 << 16, 64
# How many numbers each holds ready. NumPy does not check a position among them.
_BIT_GENERATORS = {"MT19937": 624, "PCG64": 0, "PCG64DXSM": 0, "Philox": 4, "SFC64": 0}


def _all(kind: type[T], items: Any) -> list[T]:
    if any(type(item) is not kind for item in items):
        raise TypeError(f"it needs each to be a {kind.__name__}")
    return list(items)


def _from(kind: type, given: type) -> Callable[[Recipe], Any]:
    return lambda recipe: kind(*_all(given, recipe.arguments))


def _moment(kind: Any) -> Callable[[Recipe], Any]:
    """`replace` checks the fields, which come as bytes."""
    return lambda recipe: kind(*_all(bytes, recipe.arguments[:1]), *recipe.arguments[1:]).replace()


_zones = functools.cache(zoneinfo.available_timezones)


def _zone(recipe: Recipe) -> zoneinfo.ZoneInfo:
    if recipe.arguments[0] not in _zones():  # any other would be looked for as a module
        raise ValueError("there is no such time zone")
    return zoneinfo.ZoneInfo(recipe.arguments[0])


def _fraction(recipe: Recipe) -> fractions.Fraction:
    given = recipe.arguments
    parts = _all(int, [*map(int, given[0].split("/"))] if type(given[0]) is str else given)
    if max(part.bit_length() for part in parts) > _MOST_BITS:
        raise ValueError("it would take too long to reduce")
    return fractions.Fraction(*parts)


def _pattern(recipe: Recipe) -> re.Pattern[Any]:
    text, flags = recipe.arguments
    if len(text) > _LONGEST_PATTERN:
        raise ValueError("it would take too long to compile")
    return re.compile(text, flags & ~re.DEBUG)


def _bytearray(recipe: Recipe) -> bytearray:
    given = recipe.arguments[0] if recipe.arguments else b""
    return bytearray(given.encode("latin1") if type(given) is str else _all(bytes, [given])[0])


def _typed_array(recipe: Recipe) -> Any:
    return array._array_reconstructor(array.array, *recipe.arguments[1:])  # type: ignore[attr-defined]


def _random(recipe: Recipe) -> random.Random:
    (generator := random.Random(0)).setstate(recipe.state)
    return generator


def _seed_sequence(recipe: Recipe) -> Any:
    entropy, spawned, _, size, key = (recipe.state or recipe.arguments[2])[:5]
    numbers = np.ravel(np.array(entropy, object)).tolist() if type(entropy) is not int else [entropy]
    if size > _LARGEST_POOL or sum(int(x).bit_length() + 1 for x in (*numbers, *_all(int, key))) > _MOST_BITS:
        raise ValueError("it would take too long to mix")
    return np.random.SeedSequence(entropy, spawn_key=key, pool_size=size, n_children_spawned=spawned)


def _bits_in(state: dict[str, Any], seeds: Any = None) -> Any:
    name = state["bit_generator"]
    position = state["state"]["pos"] if name == "MT19937" else state.get("buffer_pos", 0)
    if not 0 <= position <= _BIT_GENERATORS[name]:
        raise ValueError("its position is outside its state")
    bits = getattr(np.random, name)(seeds if isinstance(seeds, np.random.SeedSequence) else None)
    bits.state = state
    return bits


def _bit_generator(recipe: Recipe) -> Any:
    return _bits_in(*recipe.state) if type(recipe.state) is tuple else _bits_in(recipe.state)


def _generator(recipe: Recipe) -> Any:
    """NumPy 1 gives it a state, and NumPy 2 a bit generator."""
    bits = recipe.arguments[0] if recipe.state is None else _bits_in(recipe.state)
    if not isinstance(bits, np.random.BitGenerator):
        raise TypeError("it has no bit generator")
    return np.random.Generator(bits)


def _random_state(recipe: Recipe) -> Any:
    (generator := np.random.RandomState(_bits_in(recipe.state))).set_state(recipe.state)
    return generator


_POSIX_PATH = pathlib.PurePosixPath if os.name == "nt" else pathlib.PosixPath
_WINDOWS_PATH = pathlib.WindowsPath if os.name == "nt" else pathlib.PureWindowsPath

# Each takes a recipe whose parts have all been made.
VALUES: dict[str, Callable[[Recipe], Any]] = {
    **{f"builtins.{kind.__name__}": _from(kind, kind) for kind in (int, float, str, tuple)},
    "builtins.bytearray": _bytearray,
    "builtins.range": _from(range, int),
    "builtins.slice": lambda recipe: slice(*recipe.arguments),
    "builtins.type": lambda recipe: type(*_all(type(None), recipe.arguments)),
    "array._array_reconstructor": _typed_array,
    "collections.Counter": _from(collections.Counter, dict),
    "datetime.date": _moment(datetime.date),
    "datetime.datetime": _moment(datetime.datetime),
    "datetime.time": _moment(datetime.time),
    "datetime.timedelta": _from(datetime.timedelta, int),
    "datetime.timezone": lambda recipe: datetime.timezone(*recipe.arguments),
    "decimal.Decimal": _from(decimal.Decimal, str),
    "fractions.Fraction": _fraction,
    "pathlib.PosixPath": _from(_POSIX_PATH, str),
    "pathlib.WindowsPath": _from(_WINDOWS_PATH, str),
    "pathlib.PurePosixPath": _from(pathlib.PurePosixPath, str),
    "pathlib.PureWindowsPath": _from(pathlib.PureWindowsPath, str),
    "random.Random": _random,
    "re._compile": _pattern,
    "time.struct_time": lambda recipe: time.struct_time(
        tuple(_all(int, recipe.arguments[0])), *recipe.arguments[1:]
    ),
    "uuid.UUID": lambda recipe: uuid.UUID(int=_all(int, [recipe.state["int"]])[0]),
    "zoneinfo.ZoneInfo._unpickle": _zone,
    array_recipes.DTYPE: array_recipes.dtype_of,
    array_recipes.RECONSTRUCT: array_recipes.array_of,
    array_recipes.FROM_BUFFER: array_recipes.array_of,
    array_recipes.SCALAR: array_recipes.array_of,
    "numpy.ma.core._mareconstruct": array_recipes.masked_array_of,
    "numpy.random._pickle.__bit_generator_ctor": _bit_generator,
    "numpy.random._pickle.__generator_ctor": _generator,
    "numpy.random._pickle.__randomstate_ctor": _random_state,
    "numpy.random.bit_generator.__pyx_unpickle_SeedSequence": _seed_sequence,
}


def _deque(items: Any = (), most: int | None = None) -> collections.deque[Any]:
    return collections.deque(items if type(items) in (list, tuple) else None, most)  # type: ignore[arg-type]


# Each is made empty from a recipe's arguments and then filled, since its contents may lead back to it.
CONTAINERS: dict[str, Callable[..., Any]] = {
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": lambda: types.SimpleNamespace(),
    "collections.ChainMap": lambda: collections.ChainMap(),
    "collections.UserDict": lambda: collections.UserDict(),
    "collections.UserList": lambda: collections.UserList(),
    "collections.UserString": lambda text="": collections.UserString(""),
    "collections.defaultdict": lambda factory=None: collections.defaultdict(factory),
    "collections.deque": _deque,
}

_CLASSES = (
    *(bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict),
    *(collections.Counter, collections.OrderedDict, collections.deque),
    *(np.dtype(code).type for code in "?bBhHiIlLqQefdFDSUO"),
)
_CONSTANTS = {f"{kind.__module__}.{kind.__name__}": kind for kind in _CLASSES} | {
    "builtins.Ellipsis": ...,
    "numpy.bool": np.bool_,
    "numpy.bool_": np.bool_,
}


def constant_named(name: Name) -> Any:
    """A class of plain data, which is harmless to call. Any other name stays as it is."""
    return _CONSTANTS.get(name.path, name)
