"""What a variable holds after a branch or a loop, where a graph cannot simply hand its value out."""

from __future__ import annotations

from typing import Any, NoReturn

from oarlock.graph.location import user_line
from oarlock.paddle.jit._rewrite.numbers import Number
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.tracing import UntraceableError

ABSENT: Any = object()  # the value of an unbound variable, or of a missing attribute or key


class UnusableError(UntraceableError):
    """`region` is the branch or the loop that lost the value."""

    region: object = None


class Unusable:
    """It may be passed around and overwritten. Any other use is refused, and so is `isinstance`."""

    def __init__(self, reason: str, region: object = None) -> None:
        self.reason, self.region = reason, region

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        error = UnusableError(f"{user_line()}: {self.reason}")
        error.region = self.region
        raise error

    __class__ = property(refuse)

    def __repr__(self) -> str:
        return f"<unusable: {self.reason}>"


_BINARY = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
_OTHERS = "eq ne lt le gt ge neg pos abs invert bool int float index hash str format len iter contains call"
for _name in f"{_BINARY} r{_BINARY.replace(' ', ' r')} {_OTHERS} getattr getitem setitem delitem".split():
    setattr(Unusable, f"__{_name}__", Unusable.refuse)


class Partial(Unusable):
    """A value that only some paths assign. Rewritten code takes it out, and checks that it is `defined`."""

    def __init__(self, reason: str, value: Any, defined: Number) -> None:
        super().__init__(reason)
        self.value, self.defined = value, defined


class TensorTuple(TensorList):
    """It stands for a tuple, so `+=` makes a new one."""


def like(kind: type, items: TensorList) -> TensorList:
    """A copy that stands for a sequence of that type."""
    twin = items.copy()
    twin.__class__ = TensorTuple if issubclass(kind, tuple | TensorTuple) else TensorList
    return twin


class Moved(Unusable):
    """The only item of a Python list whose length has come to depend on the data.

    The list stays the same object, so all that refer to it see that. Rewritten code uses `items` for it.
    """

    def __init__(self, items: TensorList) -> None:
        super().__init__(
            "the length of this list depends on the data, and code that is not rewritten reads it"
        )
        self.items = items


def followed(value: Any) -> Any:
    """A list's `TensorList`, if its items have moved there."""
    moved = type(value) is list and len(value) == 1 and type(value[0]) is Moved
    return value[0].items if moved else value


def usable(value: Any) -> Any:
    return value.refuse() if isinstance(value, Unusable) else value
