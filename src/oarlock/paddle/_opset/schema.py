"""The operators of model files. Each is declared once, and that drives reading both formats and writing.

An operator is a function on tensors. Its positional parameters are the `.json` format's operands, in order.
Its keywords are the attributes, annotated with the format's tags. It gives a tensor, a list of tensors as one
result, or a tuple of its leading results. A result that few models read is given as a function, which is
called only if something does.

`ops/legacy.txt` says which function runs each operator of the legacy format, and from which slots.
"""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from oarlock.formats.messages import dtype_of
from oarlock.graph import dtypes
from oarlock.ops import legacy
from oarlock.paddle._core.aliasing import as_in_eager_mode
from oarlock.paddle._tensor import Tensor

F = TypeVar("F", bound=Callable[..., Any])

i32: TypeAlias = int
i64: TypeAlias = int
f32: TypeAlias = float
f64: TypeAlias = float
i32s: TypeAlias = Sequence[int]
i64s: TypeAlias = Sequence[int]
f32s: TypeAlias = Sequence[float]
f64s: TypeAlias = Sequence[float]
strs: TypeAlias = Sequence[str]
intarray: TypeAlias = Sequence[int]
place: TypeAlias = Sequence[Any]
dtype: TypeAlias = Any
Legacy: TypeAlias = Any  # an attribute that only the legacy format has

ANYWHERE = (0, 0, "")
_WRITTEN_OUT = ("str_value", "rtol", "atol")  # numbers that the legacy format holds as text


def _is_integer(item: Any, bits: int = 64) -> bool:
    return isinstance(item, int) and -(1 << bits - 1) <= item < 1 << bits - 1


def _is_number(item: Any) -> bool:
    return isinstance(item, float) or _is_integer(item)


_KINDS: dict[str, Callable[[Any], bool]] = {
    "bool": _is_integer,
    "i32": lambda item: _is_integer(item, 32),
    "i64": _is_integer,
    "intarray": _is_integer,
    "f32": _is_number,
    "f64": _is_number,
    "Legacy": _is_number,
    "str": lambda item: isinstance(item, str),
}


class Schema(NamedTuple):
    function: Callable[..., Any]
    parameters: dict[str, inspect.Parameter]  # the keywords
    operands: tuple[str, ...] = ()
    renamed: dict[str, str] = {}  # noqa: RUF012
    results: tuple[str, ...] = ()

    def attributes(self, given: dict[str, Any]) -> dict[str, Any]:
        """Those that the function takes. The others are notes for Paddle's own tools."""
        found = {
            name: given[key] for name in self.parameters if (key := self.renamed.get(name, name)) in given
        }
        for name, value in found.items():
            if self.parameters[name].annotation == "dtype":
                found[name] = _dtype(value)
        return found

    def require_kinds(self, given: dict[str, Any]) -> None:
        """Of a file's attributes, so that no text is taken for a number or a flag."""
        sources = (name for text in self.operands for name in text.split("|"))
        tags = {name: "str" if name in _WRITTEN_OUT else "Legacy" for name in sources}
        for name, x in self.parameters.items():
            tags[self.renamed.get(name, name)] = "str" if isinstance(x.default, str) else x.annotation
        for name, tag in tags.items():
            # Over the releases, some attributes have gone from one number to a list.
            fits, value = _KINDS.get(tag.removesuffix("s")), given.get(name, [])
            if fits and not all(map(fits, value if isinstance(value, list) else [value])):
                raise ValueError(f"its attribute {name} cannot be {reprlib.repr(value)}")

    def with_defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """Every attribute that a `.json` file must hold."""
        written = {name: x.default for name, x in self.parameters.items() if x.annotation != "Legacy"}
        assert given.keys() <= written.keys()
        return written | given


def _dtype(value: Any) -> Any:
    if isinstance(value, int):
        return None if value < 0 else dtype_of(value)
    return None if value.startswith("Undefined") else dtypes.BY_NAME[value]


CURRENT: dict[str, Schema] = {}
LEGACY: dict[str, Schema] = {}
_LEGACY_ONLY: dict[str, Schema] = {}


def _schema_of(function: Callable[..., Any]) -> Schema:
    parameters = inspect.signature(function).parameters
    keywords = {name: x for name, x in parameters.items() if x.kind is x.KEYWORD_ONLY}
    return Schema(as_in_eager_mode()(function), keywords)


def operator(*names: str, named: bool = True) -> Callable[[F], F]:
    """Declares an operator under each of the names, and under its function's if `named`."""

    def declare(function: F) -> F:
        own = [function.__name__.rstrip("_")] if named else []
        CURRENT.update(dict.fromkeys([*own, *names], _schema_of(function)))
        return function

    return declare


def plain(count: int, **functions: Callable[..., Any]) -> None:
    """Declares operators without attributes. Each only hands its `count` operands to its function."""
    for name, function in functions.items():
        CURRENT[name] = _schema_of(_taking(count, function))


def _taking(count: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """Hides the function's further parameters, which no file may set."""
    forms: list[Callable[..., Any]]
    forms = [lambda x: function(x), lambda x, y: function(x, y), lambda x, y, z: function(x, y, z)]
    return forms[count - 1]


def legacy_only(function: F) -> F:
    """Declares a function that only operators of the legacy format use."""
    _LEGACY_ONLY[function.__name__] = _schema_of(function)
    return function


def serving(function: str) -> Schema:
    """What a row of the legacy table means by that name."""
    return _LEGACY_ONLY.get(function) or CURRENT[function]


def declare_legacy() -> None:
    for row in legacy.table():
        if row.operands is not None:
            LEGACY[row.name] = Schema(*serving(row.function)[:2], row.operands, row.renamed, row.results)


def find(kind: str, legacy: bool = False) -> Schema | None:
    """A trailing underscore only lets Paddle use an operand's memory again."""
    return LEGACY.get(kind) if legacy else CURRENT.get(kind.removesuffix("_"))


def tag_of(kind: str, attribute: str) -> str:
    tag: str = CURRENT[kind.removesuffix("_")].parameters[attribute].annotation
    return f"{tag[:-1]}*" if tag.endswith("s") else tag


def number(operand: Any) -> Any:
    """A Python number if the file fixes this operand, and otherwise the tensor without its axes."""
    if isinstance(operand, Tensor):
        return vars(operand)["_number"] if "_number" in vars(operand) else operand.reshape([])
    return operand


def is_channels_last(data_format: str) -> bool:
    """Files name one layout for every rank, or say "AnyLayout"."""
    return data_format.endswith("C") and data_format != "NC"


def layout_of(data_format: str) -> str:
    return "NHWC" if is_channels_last(data_format) else "NCHW"
