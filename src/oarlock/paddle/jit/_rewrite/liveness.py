"""Finds the variables that a branch or a loop assigns and nothing reads later: no graph carries those."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from oarlock.paddle.jit._rewrite.scopes import SCOPES, Block, blocks, bound, read, walk


def dead_variables(body: Block, stops: Mapping[ast.stmt, str], shared: set[str]) -> dict[ast.stmt, set[str]]:
    """For each `if`, `while` and `for` of a body that has no jumps. Others can see the `shared` names."""
    dead: dict[ast.stmt, set[str]] = {}

    def before(block: Block, live: set[str], always: set[str]) -> set[str]:
        for statement in reversed(block):
            live = step(statement, live | always, always)
        return live

    def step(statement: ast.stmt, live: set[str], always: set[str]) -> set[str]:
        match statement:
            case ast.If(test=test, body=body, orelse=orelse):
                dead[statement] = bound([statement]) - live
                return read([test]) | before(body, live, always) | before(orelse, live, always)
            case ast.While(test=header, body=body) | ast.For(iter=header, body=body):
                if isinstance(statement, ast.For):
                    body = [ast.Assign([statement.target], ast.Constant(None)), *body]
                live = live | before(body, set(), always) | read([header])
                live |= {stops[statement]} if statement in stops else set()
                before(body, live, always)
                dead[statement] = bound([statement]) - live
                return live
            case ast.Assign(targets=targets):
                names = [x for target in targets for x in ast.walk(target) if isinstance(x, ast.Name)]
                return (live - bound(names)) | read([statement])
            case ast.With(items=items, body=body):  # it may be left at any point, by an exception
                return live | read(items) | before(body, live, always | live)
        live = live | read([statement])
        for block in blocks(statement):
            before(block, live, always | live)
        return live

    # A closure may run at any time.
    closures = [node for node in walk(body) if isinstance(node, (*SCOPES, ast.GeneratorExp))]
    before(body, set(), shared | read(closures))
    return dead
