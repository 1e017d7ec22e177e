"""Follows a pickle's opcodes.

Python's own unpickler believes the lengths and memo positions that a pickle claims, and hashes any key.
A few bytes can make it fill the memory, run for ever or overflow the stack.
"""

from __future__ import annotations

import _compat_pickle
import os
import pickletools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

from oarlock.formats import limits, nests
from oarlock.formats.files import FormatError
from oarlock.formats.recipes import Name, Recipe

BYTEARRAY = Name("builtins", "bytearray")

_OPCODES = {opcode.code.encode("latin1"): opcode for opcode in pickletools.opcodes}
_ARGUMENT_ALONE = frozenset(
    """INT BININT BININT1 BININT2 LONG LONG1 LONG4 FLOAT BINFLOAT STRING BINSTRING SHORT_BINSTRING UNICODE
    BINUNICODE SHORT_BINUNICODE BINUNICODE8 SHORT_BINBYTES""".split()  # noqa: SIM905
)
_LENGTH_BYTES = {"BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_COUNTS = {"APPEND": 1, "SETITEM": 2, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_WORTH_SKIPPING, _LONGEST_READ, _LONGEST_LINE = 1 << 16, 1 << 26, 1 << 26


@dataclass(frozen=True)
class Span:
    """Bytes that were left in the file."""

    offset: int
    length: int

    @property
    def nbytes(self) -> int:
        return self.length


def _name(module: Any, name: Any) -> Name:
    """Protocol 2 keeps Python 2's names."""
    if not all(type(x) is str and x.isprintable() for x in (module, name)):
        raise ValueError("a name is not text")
    if module in ("__builtin__", "copy_reg", "exceptions", "UserDict", "UserList", "UserString"):
        renamed = _compat_pickle.IMPORT_MAPPING.get(module, "builtins"), name
        module, name = _compat_pickle.NAME_MAPPING.get((module, name), renamed)
    return Name(module, name)


class _Source:
    """A file that is never asked for much more than it has proved to hold."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.consumed = file, 0

    def read(self, count: int) -> bytes:
        parts = []
        while count:
            if not (part := self._file.read(min(count, _LONGEST_READ))):
                raise EOFError("it ends too soon")
            parts.append(part)
            count, self.consumed = count - len(part), self.consumed + len(part)
        return b"".join(parts)

    def readline(self) -> bytes:
        self.consumed += len(line := self._file.readline(_LONGEST_LINE))
        return line

    def skip(self, count: int) -> Span:
        start = self._file.tell()
        if start + count > self._file.seek(0, os.SEEK_END):
            raise EOFError("it ends too soon")
        self._file.seek(start + count)
        self.consumed += count
        return Span(start, count)


class Unpickler:
    """Only the `makers` are called: any other call becomes a `Recipe`.

    With `skim`, long runs of bytes become `Span`s.
    """

    def __init__(self, file: BinaryIO, makers: Mapping[str, Callable[..., Any]], skim: bool = False) -> None:
        self._source, self._makers, self._skim = _Source(file), makers, skim
        self._stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}
        self._worked_on = 0

    def load(self) -> Any:
        """The next object. The file is left at its end."""
        try:
            while (opcode := _OPCODES[self._source.read(1)]).name != "STOP":
                if opcode.name in _LENGTH_BYTES:
                    data = self._bytes(_LENGTH_BYTES[opcode.name])
                    self._stack.append(Recipe(BYTEARRAY, (data,)) if opcode.name == "BYTEARRAY8" else data)
                else:
                    self._step(opcode.name, opcode.arg and opcode.arg.reader(self._source))  # type: ignore[arg-type]
            result = self._stack.pop()
        except FormatError:
            raise
        except (ArithmeticError, AttributeError, EOFError, LookupError, TypeError, ValueError) as error:
            raise FormatError(
                f"it is cut short, damaged or not a pickle, at byte {self._source.consumed} ({error!s:.200})"
            ) from None
        limits.require_proportion(nests.unpacked_size(result), self._source.consumed)
        return result

    def _bytes(self, width: int) -> bytes | Span:
        length = int.from_bytes(self._source.read(width), "little")
        return (self._source.skip if self._skim and length >= _WORTH_SKIPPING else self._source.read)(length)

    def _step(self, name: str, argument: Any) -> None:
        stack = self._stack
        if name in _ARGUMENT_ALONE or name in _CONSTANTS:
            return stack.append(_CONSTANTS.get(name, argument))
        match name:
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "EMPTY_LIST" | "EMPTY_DICT" | "EMPTY_SET":
                stack.append(_EMPTY[name]())
            case "MARK":
                self._below_marks.append(stack)
                self._stack = []
            case "REDUCE" | "NEWOBJ":
                stack[-2:] = [self._called(stack[-2], stack[-1], name == "NEWOBJ")]
            case "NEWOBJ_EX":
                stack[-3:] = [Recipe(Name("copyreg", "__newobj_ex__"), (stack[-3], stack[-2], stack[-1]))]
            case "BUILD":
                state, target = stack.pop(), stack[-1]
                if type(target) is Recipe:
                    target.state = state
                elif not isinstance(target, dict):  # an `OrderedDict` may have attributes, which are dropped
                    raise ValueError("it gives a state to what is not an object")
            case "GLOBAL":
                stack.append(_name(*argument.split(" ")))
            case "STACK_GLOBAL":
                stack[-2:] = [_name(*self._counted(stack[-2:]))]
            case "POP":
                stack.pop()
            case "POP_MARK":
                self._stack = self._below_marks.pop()
            case "PROTO" | "FRAME" | "BINPERSID" | "READONLY_BUFFER":
                pass  # a persistent object's name stands for it
            case _:
                self._gather(name)

    def _called(self, maker: Any, arguments: Any, only_new: bool) -> Any:
        if type(maker) not in (Name, Recipe) or type(arguments) is not tuple:
            raise ValueError("it calls what is not a function")
        if type(maker) is Name and (known := self._makers.get(self._counted(maker).path)):
            return known(*self._counted(arguments))
        return Recipe(maker, arguments, only_new)

    def _gather(self, name: str) -> None:
        """The opcodes that take a fixed number of items, or all since the last mark."""
        if name in _COUNTS:
            items = [self._stack.pop() for _ in range(_COUNTS[name])][::-1]
        elif name in ("TUPLE", "LIST", "DICT", "FROZENSET", "APPENDS", "SETITEMS", "ADDITEMS"):
            items, self._stack = self._stack, self._below_marks.pop()
        else:
            raise ValueError(f"plain data has no opcode {name}")
        match name:
            case "APPEND" | "APPENDS":
                (top.items if type(top := self._stack[-1]) is Recipe else top).extend(items)
            case "SETITEM" | "SETITEMS":
                entries = top.entries if type(top := self._stack[-1]) is Recipe else top
                entries.update(zip(self._counted(items[::2]), items[1::2], strict=True))
            case "ADDITEMS":
                self._stack[-1].update(self._counted(items))
            case "DICT":
                self._stack.append(dict(zip(self._counted(items[::2]), items[1::2], strict=True)))
            case "FROZENSET":
                self._stack.append(frozenset(self._counted(items)))
            case _:
                self._stack.append(items if name == "LIST" else tuple(items))

    def _counted(self, items: Any) -> Any:
        """For what is about to be hashed or copied, which takes as long as it is large."""
        self._worked_on += nests.unpacked_size(items)
        limits.require_proportion(self._worked_on, self._source.consumed)
        return items
