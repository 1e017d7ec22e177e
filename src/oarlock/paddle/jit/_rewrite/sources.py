"""Finds a function's source, and compiles it again once it is rewritten."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import itertools
import linecache
import re
import warnings
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from oarlock.paddle.jit._rewrite import syntax

_BLOCK_NAME = re.compile(r"<(?:if|else|test|while|for)>\.<locals>\.")
_WITH_OPERANDS = {*dis.hasconst, *dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare}
_OPERATORS = ("BINARY_", "UNARY_", "IS_OP", "CONTAINS_OP", "POP_JUMP", "LOAD_SMALL_INT", "LOAD_COMMON")


@functools.lru_cache(maxsize=64)
def _functions_in(source: str) -> dict[tuple[str, int], list[syntax.Function]]:
    """By their names and first lines, as code objects give those."""
    found: dict[tuple[str, int], list[syntax.Function]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first = min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))
            found.setdefault((getattr(node, "name", "<lambda>"), first), []).append(node)
    return found


def _compiled(function: syntax.Function, original: CodeType, calls: object) -> CodeType:
    """In scopes that give it the free variables of the original, and mangle private names in the same way."""
    statement: ast.stmt
    if isinstance(function, ast.Lambda):
        statement, name = ast.Expr(function), "<lambda>"
    else:
        statement, name = function, "<function>"  # under its own name, it would take a global for itself
        function.name, function.decorator_list = name, []
    function.args.defaults, function.args.kw_defaults = [], [None] * len(function.args.kwonlyargs)
    outer: Any = syntax.define("<scope>", {*original.co_freevars, "__class__"}, [statement])
    parts = original.co_qualname.split(".")
    if classes := [x for x, after in itertools.pairwise(parts) if "<locals>" not in (x, after)]:
        inner, outer = outer, ast.parse("class _: pass").body[0]
        outer.name, outer.body = classes[-1], [inner]
    module = ast.fix_missing_locations(ast.Module([ast.copy_location(outer, function)], []))
    flags = original.co_flags & __future__.annotations.compiler_flag
    code = next(
        x for x in nested(compile(module, original.co_filename, "exec", flags, True)) if x.co_name == name
    )
    prefix = code.co_qualname

    def restored(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            constants = tuple(map(restored, constant.co_consts))
            return constant.replace(co_consts=constants, co_qualname=restored(constant.co_qualname))
        if isinstance(constant, str) and constant.startswith(prefix):
            return original.co_qualname + _BLOCK_NAME.sub("", constant.removeprefix(prefix))
        return calls if isinstance(constant, str) and constant == syntax.CALLS else constant

    return restored(code).replace(co_name=original.co_name)  # type: ignore[no-any-return]


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _operations(code: CodeType, skipped_lines: set[int]) -> list[str]:
    """The names, constants and operators of the code, in order. Those do not depend on what surrounds it."""
    found = []
    for step in (step for inner in nested(code) for step in dis.get_instructions(inner)):
        line = step.positions and step.positions.lineno
        if line and line not in skipped_lines and not isinstance(step.argval, CodeType):
            if step.opcode in _WITH_OPERANDS:
                found.append(
                    repr(sorted(map(repr, step.argval)) if type(step.argval) is frozenset else step.argval)
                )
            elif step.opname.startswith(_OPERATORS):
                found.append(step.opname if "JUMP" in step.opname else f"{step.opname} {step.arg}")
    return found


def _is_source_of(function: syntax.Function, code: CodeType) -> bool:
    """The file may have been edited since it was imported, and one line may hold several lambdas."""
    asserts = [node for node in ast.walk(function) if isinstance(node, ast.Assert)]  # pytest rewrites those
    lines = {line for node in asserts for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return _operations(_compiled(copy.deepcopy(function), code, None), lines) == _operations(code, lines)


@functools.lru_cache(maxsize=4096)
def _rewritten(code: CodeType, filename: str, name: str, calls: object) -> CodeType | None:
    """Code objects are equal whatever their files and qualified names, so those are part of the key."""
    linecache.checkcache(filename)
    source = "".join(linecache.getlines(filename))
    try:
        with warnings.catch_warnings(action="ignore"):  # the user has had those already
            candidates = _functions_in(source).get((code.co_name, code.co_firstlineno), [])
            found = next((function for function in candidates if _is_source_of(function, code)), None)
    except SyntaxError:
        return None
    return None if found is None else _compiled(syntax.rewritten(copy.deepcopy(found)), code, calls)


def is_rewritten(code: CodeType) -> bool:
    """No other code has a module among its constants."""
    return any(isinstance(constant, ModuleType) for constant in code.co_consts)


def rewritten_code(function: FunctionType, calls: object) -> CodeType | None:
    """Code that calls the members of `calls`, or None if the function's source is not to be had."""
    code = function.__code__
    if is_rewritten(code):  # with the function around it
        return code
    linecache.lazycache(code.co_filename, function.__globals__)  # for a module in an archive
    return _rewritten(code, code.co_filename, code.co_qualname, calls)
