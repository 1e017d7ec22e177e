"""Rewrites a function's tree into one that calls the module `calls`.

    if x > 0:                    def <if>():
        y = f(x)       becomes       nonlocal y
                                     y = calls.callee(f)(x)
                                 calls.branch(calls.compare(x, "Gt", 0), <if>, ...)

New nodes have the lines of those that they replace, so tracebacks show the user's own source.
"""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from typing import Any

from oarlock.paddle.jit._rewrite import jumps, scopes
from oarlock.paddle.jit._rewrite.liveness import dead_variables
from oarlock.paddle.jit._rewrite.scopes import Block, assign, load

# A constant that stands for the module `calls` until the code is compiled. A name would show in `locals()`.
CALLS = "<the calls of rewritten code>"
Function = ast.FunctionDef | ast.Lambda


def _call(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(ast.Constant(CALLS), name, ast.Load()), list(arguments), [])


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _later(expression: ast.expr, *parameters: str) -> ast.expr:
    return ast.copy_location(ast.Lambda(_parameters(*parameters), expression), expression)


def define(name: str, parameters: Iterable[str], body: Block) -> ast.FunctionDef:
    made: Any = ast.parse("def _(): pass").body[0]  # its fields differ from one Python to the next
    made.name, made.args, made.body = name, _parameters(*parameters), body
    return made  # type: ignore[no-any-return]


def _can_wait(*expressions: ast.expr) -> bool:
    """Whether they mean the same inside a lambda."""
    assigns = any(isinstance(node, ast.NamedExpr) for node in scopes.walk(expressions))
    return not assigns and not scopes.needs_its_frame(expressions)


def rewritten(function: Function) -> Function:
    """Changes the function, and those inside it, in place. Its decorators and defaults stay as they are."""
    parameters = [*function.args.posonlyargs, *function.args.args]
    first = parameters[0].arg if parameters else None
    if isinstance(function, ast.Lambda):
        function.body = _Expressions(first).visit(function.body)
    elif scopes.needs_its_frame(function.body) or not jumps.can_be_removed(function.body):
        function.body = _Expressions(first).block(function.body)
    else:
        function.body = _Statements(first, function).body()
    return function


class _Expressions(ast.NodeTransformer):
    """The part of the rewrite that leaves a function's statements, and its variables, as they are."""

    def __init__(self, first_parameter: str | None) -> None:
        self._first_parameter = first_parameter

    def visit(self, node: ast.AST) -> Any:
        made = super().visit(node)
        if hasattr(node, "lineno"):
            for new in made if isinstance(made, list) else [made]:
                ast.copy_location(new, node)
        return made

    def block(self, statements: Block) -> Block:
        made = [self.visit(statement) for statement in statements]
        return [new for each in made for new in (each if isinstance(each, list) else [each])]

    def condition(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        made = self._chain(node, "both", "either", self.condition) if isinstance(node, ast.BoolOp) else None
        return ast.copy_location(made or _call("truth", self.visit(node)), node)

    def _chain(self, node: ast.BoolOp, of_and: str, of_or: str, visit: Any) -> ast.expr | None:
        if not _can_wait(*node.values[1:]):
            return None
        *others, made = map(visit, node.values)
        for operand in reversed(others):
            call = _call(of_and if isinstance(node.op, ast.And) else of_or, operand, _later(made))
            made = ast.copy_location(call, node)
        return made  # type: ignore[no-any-return]

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        return self._chain(node, "and_", "or_", self.visit) or self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        is_not = isinstance(node.op, ast.Not)
        return _call("not_", self.condition(node.operand)) if is_not else self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if not _can_wait(node.body, node.orelse):
            return self.generic_visit(node)
        sides = [_later(self.visit(side)) for side in (node.body, node.orelse)]
        return _call("branch", self.condition(node.test), *sides)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if not _can_wait(*node.comparators[1:]):
            return self.generic_visit(node)
        arguments = [self.visit(node.left)]
        for position, (operator, operand) in enumerate(zip(node.ops, map(self.visit, node.comparators))):
            arguments += [ast.Constant(type(operator).__name__), _later(operand) if position else operand]
        return _call("compare", *arguments)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        operator = ast.Constant(type(node.op).__name__)
        return _call("arithmetic", self.visit(node.left), operator, self.visit(node.right))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="super"), args=[], keywords=[]) if self._first_parameter:
                node.args = [load("__class__"), load(self._first_parameter)]
                return node
        self.generic_visit(node)
        node.func = ast.copy_location(_call("callee", node.func), node.func)
        return _call("current", node)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return _call("current", node) if isinstance(node.ctx, ast.Load) else node

    visit_Attribute = visit_Name

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        return _call("item", node.value, node.slice) if isinstance(node.ctx, ast.Load) else _stored(node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if len(node.targets) == 1 and (pattern := _pattern(node.targets[0])):
            node.value = _call("unpacked", node.value, ast.Constant(pattern))
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.AST:
        if not _can_wait(node):
            return self.generic_visit(node)
        last, tests = node.generators[-1], list[ast.expr]()
        if isinstance(node, ast.ListComp):  # a generator's items have no list to go into
            tests, last.ifs = last.ifs, []
        self.generic_visit(node)
        items, node.generators[0].iter = node.generators[0].iter, load("<items>")
        if not tests:
            return _call("comprehension", items, _later(node, "<items>"))
        test = self.condition(
            ast.copy_location(ast.BoolOp(ast.And(), tests), tests[0]) if tests[1:] else tests[0]
        )
        node.elt = _call("keep_if", test, load("<kept>"), _later(node.elt))
        return _call("filtered", items, _later(node, "<items>", "<kept>"))

    visit_GeneratorExp = visit_ListComp

    def visit_Lambda(self, node: Function) -> ast.AST:
        marks = [ast.unparse(x) for x in getattr(node, "decorator_list", ())]
        return node if any("not_to_static" in mark for mark in marks) else rewritten(node)

    visit_FunctionDef = visit_Lambda

    def visit_ClassDef(self, node: ast.AST) -> ast.AST:
        return node  # its methods are rewritten when they are called

    visit_AsyncFunctionDef = visit_TypeAlias = visit_ClassDef

    def visit_Match(self, node: ast.Match) -> ast.AST:
        node.subject = _call("usable", self.visit(node.subject))
        for case in node.cases:
            case.guard, case.body = case.guard and self.visit(case.guard), self.block(case.body)
        return node

    def _guarded(self, body: Block, caught: list[ast.expr]) -> Block:
        guard = _call("Guard", _later(ast.Tuple(caught, ast.Load())))
        return [ast.With([ast.withitem(guard)], body)]

    def visit_Try(self, node: ast.Try | ast.TryStar) -> ast.AST:
        caught = [
            ast.parse(ast.unparse(x.type) if x.type else "BaseException", mode="eval") for x in node.handlers
        ]
        self.generic_visit(node)
        node.body = self._guarded(node.body, [_moved(x.body, node) for x in caught if _can_wait(x.body)])
        return node

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With) -> ast.AST:
        self.generic_visit(node)
        node.body = self._guarded(node.body, [])
        return node


def _stored(target: Any) -> Any:
    if isinstance(target, ast.Subscript) and isinstance(target.ctx, ast.Store):
        target.value = _call("Items", target.value)
    return target


def _pattern(target: ast.expr) -> Any:
    """A tuple for each group of targets whose number is fixed, and None for any other target."""
    is_group = isinstance(target, ast.Tuple | ast.List)
    parts: list[ast.expr] = getattr(target, "elts", [])
    return tuple(map(_pattern, parts)) if is_group and ast.Starred not in map(type, parts) else None


def _moved(tree: ast.expr, place: ast.AST) -> ast.expr:
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return tree


class _Statements(_Expressions):
    """Also turns the blocks of `if`, `while` and `for` into functions, which share the variables."""

    def __init__(self, first_parameter: str | None, function: ast.FunctionDef) -> None:
        super().__init__(first_parameter)
        self._globals = scopes.declared(function.body, ast.Global)
        self._nonlocals = scopes.declared(function.body, ast.Nonlocal)
        self._bound = scopes.bound(function.body)
        self._removal = removal = jumps.Removal(function.body)
        self._bound |= scopes.bound(removal.body)
        self._dead = dead_variables(
            removal.body, removal.stops, self._globals | self._nonlocals | {jumps.RESULT}
        )

    def body(self) -> Block:
        body = self.block(self._removal.body)
        if self._removal.returns:
            result = load(jumps.RESULT)
            body = [assign([result.id], _call("nothing")), *body, ast.Return(_call("returned", result))]
        # A variable that only blocks assign must still be this function's.
        if own := sorted(self._bound - self._globals - self._nonlocals):
            body.insert(0, ast.If(ast.Constant(False), [assign(own, ast.Constant(None))], []))
        return [*self._declarations(self._globals | self._nonlocals), *body]

    def _declarations(self, names: set[str]) -> Block:
        kinds = (ast.Global, names & self._globals), (ast.Nonlocal, names - self._globals)
        return [kind(sorted(chosen)) for kind, chosen in kinds if chosen]

    def _function(self, name: str, body: Block, *parameters: str) -> ast.stmt:
        """Of statements that are rewritten already."""
        shared = {x for node in body for x in scopes.bound([node])} & self._bound
        return define(name, parameters, [*self._declarations(shared | self._globals), *body, ast.Pass()])

    def _dead_cells(self, node: ast.stmt) -> ast.expr:
        """A function whose closure is the variables that nothing reads after the statement."""
        return _later(ast.Tuple([load(name) for name in sorted(self._dead.get(node, ()))], ast.Load()))

    def _stop(self, node: ast.stmt) -> ast.expr:
        stops = self._removal.stops
        return _later(load(stops[node]) if node in stops else ast.Constant(False))

    def visit_If(self, node: ast.If) -> Block:
        call = _call(
            "branch", self.condition(node.test), load("<if>"), load("<else>"), self._dead_cells(node)
        )
        then, otherwise = self.block(node.body), self.block(node.orelse)
        return [self._function("<if>", then), self._function("<else>", otherwise), _header(call, node)]

    def visit_While(self, node: ast.While) -> Block:
        test = self._function("<test>", [ast.Return(self.condition(node.test))])
        call = _call("while_", load("<test>"), load("<while>"), self._stop(node), self._dead_cells(node))
        return [test, self._function("<while>", self.block(node.body)), _header(call, node)]

    def visit_For(self, node: ast.For) -> Block:
        body = self.block(
            [ast.copy_location(ast.Assign([node.target], load("<item>")), node.target), *node.body]
        )
        call = _call("for_", self.visit(node.iter), load("<for>"), self._stop(node), self._dead_cells(node))
        return [self._function("<for>", body, "<item>"), _header(call, node)]

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        can_wait = node.exc is not None and _can_wait(node.exc)
        self.generic_visit(node)
        if node.exc is not None and can_wait:
            node.exc = _call("exception", _later(node.exc))
        return node

    def visit_Assert(self, node: ast.Assert) -> Block:
        error = ast.Call(load("AssertionError"), [node.msg] if node.msg else [], [])
        check = ast.If(node.test, [], [ast.Raise(error, None)])
        return (
            self.block([ast.fix_missing_locations(ast.copy_location(check, node))])
            if __debug__
            else [ast.Pass()]
        )

    def visit_AugAssign(self, node: ast.AugAssign) -> Block:
        """Spelled out, so that the old value is read as any other is."""
        made: Block = []
        target = node.target
        for field in ("value", "slice") if not isinstance(target, ast.Name) else ():
            if hasattr(target, field):
                made.append(assign([f"<{field}>"], self.visit(getattr(target, field))))
                setattr(target, field, load(f"<{field}>"))
        old = copy.copy(target)
        old.ctx = ast.Load()
        operands = self.visit(old), ast.Constant(type(node.op).__name__)
        return [
            *made,
            ast.Assign(
                [_stored(target)], _call("arithmetic", *operands, self.visit(node.value), ast.Constant("i"))
            ),
        ]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """A shared variable cannot be annotated."""
        return ast.Pass() if node.value is None else self.generic_visit(ast.Assign([node.target], node.value))

    def visit_Global(self, node: ast.AST) -> ast.AST:
        return ast.Pass()  # each function begins with its declarations

    visit_Nonlocal = visit_Global


def _header(call: ast.Call, statement: ast.stmt) -> ast.stmt:
    """The call in a compound statement's place, at its first line."""
    line, column = statement.lineno, statement.col_offset
    call.lineno, call.end_lineno, call.col_offset, call.end_col_offset = line, line, column, column
    return ast.Expr(call)
