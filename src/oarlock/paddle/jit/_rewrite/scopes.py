"""Questions about a function's syntax tree."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

Block = list[ast.stmt]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them, except for the bodies of functions and classes."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        children = list(ast.iter_child_nodes(node))
        if isinstance(node, SCOPES):
            body = node.body if isinstance(node.body, list) else [node.body]
            children = [child for child in children if child not in body]
        waiting += children


def blocks(statement: ast.stmt) -> list[Block]:
    """The lists of statements that lie directly inside a compound statement."""
    if isinstance(statement, SCOPES):
        return []
    own = [getattr(statement, field, []) for field in ("body", "orelse", "finalbody")]
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    return [*own, *(clause.body for clause in clauses)]


def bound(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes may assign or delete in their own scope."""
    found, inner = set(), set[ast.AST]()
    for node in walk(nodes):
        match node:
            case ast.comprehension(target=target):
                inner.update(ast.walk(target))
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()) if node not in inner:
                found.add(name)
            case ast.alias():
                found.add(node.asname or node.name.partition(".")[0])
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                found.add(node.name)
            case ast.ExceptHandler(name=str(name)) | ast.MatchMapping(rest=str(name)):
                found.add(name)
            case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)):
                found.add(name)
    return found


def read(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these nodes, or functions inside them, may need to have a value."""
    found, own = set(), set[ast.AST]()
    for node in (inner for outer in nodes for inner in ast.walk(outer)):
        match node:
            case ast.ListComp(generators=[first, *_]) | ast.GeneratorExp(generators=[first, *_]):
                names = {x.id for x in ast.walk(first.target) if isinstance(x, ast.Name)}
                own |= {x for x in ast.walk(node.elt) if isinstance(x, ast.Name) and x.id in names}
            case _ if node in own:
                pass
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(id=name)):
                found.add(name)
    return found


def declared(body: Block, kind: type[ast.Global | ast.Nonlocal]) -> set[str]:
    return {name for node in walk(body) if isinstance(node, kind) for name in node.names}


def needs_its_frame(nodes: Iterable[ast.AST]) -> bool:
    """Whether this code cannot move into a function of its own: it suspends, or reads its locals."""
    for node in walk(nodes):
        match node:
            case ast.Yield() | ast.YieldFrom() | ast.Await() | ast.comprehension(is_async=1):
                return True
            case ast.Call(func=ast.Name(id="locals" | "vars" | "dir"), args=[]):
                return True
            case ast.Call(func=ast.Name(id="eval" | "exec"), args=[_]):
                return True
    return False


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(names: Iterable[str], value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(name, ast.Store()) for name in names], value)
