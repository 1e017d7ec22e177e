"""Replaces `break`, `continue` and `return` by flags, so that a block can become a function.

A jump sets the flags of all that it leaves, and what follows it runs under an `if` of those. The flags' names
are no identifiers, so they cannot clash with the user's.
"""

from __future__ import annotations

import ast
from typing import NamedTuple

from oarlock.paddle.jit._rewrite.scopes import Block, assign, blocks, load, walk

RESULT, _RETURNED = "<result>", "<returned>"
Loop = ast.While | ast.For


class _Flags(NamedTuple):
    skip: str  # the rest of this iteration is left out
    stop: str  # and so are all later ones


def _jumps(statement: ast.stmt) -> set[type[ast.stmt]]:
    """The kinds of jump that may leave the statement."""
    if isinstance(statement, ast.Break | ast.Continue | ast.Return):
        return {type(statement)}
    if isinstance(statement, Loop):
        return (_jumps_of(statement.body) & {ast.Return}) | _jumps_of(statement.orelse)
    return _jumps_of([inner for block in blocks(statement) for inner in block])


def _jumps_of(block: Block) -> set[type[ast.stmt]]:
    return set().union(*map(_jumps, block))


def _never_ends(block: Block, unless_an_error_is_swallowed: bool = False) -> bool:
    """Whether no path runs off the block's end."""

    def holds(inner: Block) -> bool:
        return _never_ends(inner, unless_an_error_is_swallowed)

    match block[-1] if block else None:
        case ast.Break() | ast.Continue() | ast.Return() | ast.Raise():
            return True
        case ast.If(body=body, orelse=orelse):
            return holds(body) and holds(orelse)
        case ast.While(test=ast.Constant(value=value), body=body) if value:
            return ast.Break not in _jumps_of(body)
        case ast.While(body=body, orelse=orelse) | ast.For(body=body, orelse=orelse):
            return ast.Break not in _jumps_of(body) and holds(orelse)
        case ast.Try(body=body, orelse=orelse, handlers=handlers):
            return (holds(body) or holds(orelse)) and all(holds(handler.body) for handler in handlers)
        case ast.With(body=body):
            return unless_an_error_is_swallowed and holds(body)
    return False


def can_be_removed(body: Block) -> bool:
    """Not if there is one in a `finally`, which runs while another jump or an exception is under way."""
    final = walk(statement for node in walk(body) for statement in getattr(node, "finalbody", []))
    return not any(isinstance(node, ast.Break | ast.Continue | ast.Return) for node in final)


class Removal:
    """`body` has no jumps. If `returns`, it leaves the function's result in the variable `RESULT`."""

    def __init__(self, body: Block) -> None:
        self.stops: dict[ast.stmt, str] = {}  # the flag that ends each loop early
        self.returns = any(ast.Return in _jumps(x) for x in body if not isinstance(x, ast.Return))
        self._loops: list[_Flags] = []
        if self.returns and not _never_ends(body, unless_an_error_is_swallowed=True):
            body = [*body, ast.copy_location(ast.Return(None), body[-1])]
        self.body = [*self._cleared(), *self._block(body)]

    def _flags(self) -> list[str]:
        return [*(flag for loop in self._loops for flag in loop), *[_RETURNED] * self.returns]

    def _cleared(self) -> Block:
        """Where code runs at all, no jump is under way."""
        return [assign(flags, ast.Constant(False))] if (flags := self._flags()) else []

    def _block(self, statements: Block) -> Block:
        done: Block = []
        for position, statement in enumerate(statements):
            rest = statements[position + 1 :]
            if not rest or not _jumps(statement):
                done += self._statement(statement)
                continue
            if _never_ends([statement]):
                return [*done, *self._statement(statement)]
            if isinstance(statement, ast.If):
                # What follows is the other side's alone, which needs no flag.
                for side, other in (statement.body, statement.orelse), (statement.orelse, statement.body):
                    if _never_ends(side):
                        other += rest
                        return [*done, *self._statement(statement)]
            return [*done, *self._statement(statement), *self._unless(self._skip(), rest, statement)]
        return done

    def _skip(self) -> str:
        return self._loops[-1].skip if self._loops else _RETURNED

    def _unless(self, flag: str, statements: Block, source: ast.stmt) -> Block:
        guard = ast.If(load(flag), [], self._block(statements))
        return [ast.copy_location(guard, source)] if statements else []

    def _statement(self, statement: ast.stmt) -> Block:
        made: Block = [statement]
        match statement:
            case ast.Continue():
                made = [assign([self._loops[-1].skip], ast.Constant(True))]
            case ast.Break():
                made = [assign(self._loops[-1], ast.Constant(True))]
            case ast.Return(value=value) if self.returns:
                made = [
                    assign([RESULT], value or ast.Constant(None)),
                    assign(self._flags(), ast.Constant(True)),
                ]
            case ast.While() | ast.For():
                made = self._loop(statement)
            case ast.Try() | ast.TryStar():
                jumps, orelse = _jumps_of(statement.body), statement.orelse
                statement.body = self._block(statement.body)
                statement.orelse = (
                    self._unless(self._skip(), orelse, statement) if jumps else self._block(orelse)
                )
                statement.finalbody = self._block(statement.finalbody)
                for handler in statement.handlers:  # an exception cancels a jump
                    handler.body = [*(self._cleared() if jumps else ()), *self._block(handler.body)]
            case _:
                for block in blocks(statement):
                    block[:] = self._block(block)
        return [ast.copy_location(new, statement) for new in made]

    def _loop(self, loop: Loop) -> Block:
        jumps, orelse, loop.orelse = _jumps_of(loop.body), loop.orelse, []
        if not jumps:
            loop.body = self._block(loop.body)
            return [loop, *self._block(orelse)]
        depth = len(self._loops)
        self._loops.append(flags := _Flags(f"<skip {depth}>", f"<stop {depth}>"))
        loop.body = [*self._cleared(), *self._block(loop.body)]
        self._loops.pop()
        self.stops[loop] = flags.stop
        return [assign(flags, ast.Constant(False)), loop, *self._unless(flags.stop, orelse, loop)]
