"""A program's own classes, and values of them and of the standard library's, as a checkpoint may hold."""

import argparse
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import pathlib
import re
import types
import uuid

import numpy as np

calls = []  # of the methods that loading must not run


@dataclasses.dataclass
class Settings:
    rate: float
    extra: object = None

    class Stage(enum.Enum):
        WARM, COLD = "warm", "cold"

    def __post_init__(self):
        calls.append("__post_init__")

    def doubled(self):
        return 2 * self.rate


@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    layer: int
    name: str


class Level(enum.IntEnum):
    LOW, HIGH = 1, 2


class Parts(enum.Flag):
    HEAD, BODY = 1, 2


Best = collections.namedtuple("Best", "epoch score")


class Config(dict):
    def __init__(self, **items):
        calls.append("__init__")
        super().__init__(items)
        self.__dict__ = self


class History(list):
    pass


class Label(str):
    pass


class Meter:
    """An ordinary class."""

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def mean(self):
        return self.total / self.count


@dataclasses.dataclass
class Restoring:
    path: str

    def __setstate__(self, state):
        calls.append("__setstate__")
        vars(self).update(state)


@dataclasses.dataclass
class Cleaning:
    path: str

    def __del__(self):
        calls.append("__del__")


class Fetching(dict):
    def __getitem__(self, key):
        calls.append("__getitem__")


VALUES = {
    "namespace": argparse.Namespace(rate=0.1, sizes=[1, 2]),
    "simple namespace": types.SimpleNamespace(a=None),
    "path": pathlib.Path("runs/été"),
    "pure path": pathlib.PureWindowsPath("c:/runs"),
    "date": datetime.date(2024, 2, 29),
    "time": datetime.time(23, 59, 1, 5),
    "moment": datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=8), "CST")),
    "duration": datetime.timedelta(-1, 2, 3),
    "decimal": decimal.Decimal("1.10"),
    "fraction": fractions.Fraction(-1, 3),
    "deque": collections.deque([1, 2], 2),
    "defaultdict": collections.defaultdict(list, a=[1]),
    "counter": collections.Counter("aab"),
    "chain": collections.ChainMap({"a": 1}, {"b": 2}),
    "user string": collections.UserString("a"),
    "range": range(1, 10**12, 3),
    "slice": slice(None, 2),
    "uuid": uuid.UUID(int=7),
    "pattern": re.compile("a+", re.I),
    "bytearray": bytearray(b"\xff"),
    "typed array": array.array("h", [1, -2]),
    "dtypes": [np.dtype("float16"), np.dtype(">i4"), np.dtype([("a", "f4", 2)]), np.float32, int, type(None)],
    "day": np.datetime64("2024-03-01"),
    "odd keys": {datetime.date(2020, 1, 1): ..., (1, 2): {pathlib.PurePosixPath("a")}},
}
OWN = {
    "dataclass": Settings(0.5, Settings(1)),
    "frozen keys": {Key(1, "a"): 1, Key(2, "a"): 2},
    "enum": Settings.Stage.COLD,
    "number enum": Level.HIGH,
    "flags": Parts.HEAD | Parts.BODY,
    "named tuple": Best(3, 0.9),
    "dict": Config(depth=2),
    "list": History([1.5]),
    "text": Label("cat"),
}
