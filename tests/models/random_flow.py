"""Writes random functions that are all control flow. Their arithmetic is on whole numbers, and so exact."""

import importlib.util
import random

HEAD = """\
def program(x):
    a, b, n, m, flag = x[0], x[-1] + 1, 0, len(x), False
    table, rows = {"t": x[0] * 2, "k": 1}, [x[0]]
    grown, written = x[:1], x * 1
"""
RESULT = "a, b, n, m, flag, table['t'], table['k'], paddle.stack(rows), grown, written"


class Writer:
    def __init__(self, seed):
        self.random, self.loops = random.Random(seed), 0

    def pick(self, *choices):
        chosen = self.random.choice(choices)
        return chosen() if callable(chosen) else chosen

    def vector(self):
        return self.pick("a", "b", "table['t']", "rows[-1]", "grown.sum(0)", "written[0]", "x[n % len(x)]")

    def integer(self):
        return self.pick(
            "n", "m", "table['k']", "len(rows)", "len(grown)", "2", lambda: f"int({self.vector()}[1])"
        )

    def condition(self, depth=2):
        sign = self.pick("<", ">", "<=", "!=", "==")
        simple = [
            lambda: f"{self.vector()}.sum() {sign} {self.integer()}",
            lambda: f"{self.vector()}[0] > {self.vector()}[2]",
            lambda: f"{self.integer()} {sign} {self.integer()}",
            lambda: f"0 < {self.integer()} <= {self.integer()}",
            lambda: f"{self.integer()} % 2",
            "flag",
        ]
        compound = [
            lambda: f"({self.condition(depth - 1)} {self.pick('and', 'or')} {self.condition(depth - 1)})",
            lambda: f"not {self.condition(depth - 1)}",
        ]
        return self.pick(*simple, *(compound if depth else ()))

    def assignment(self):
        vector, integer = self.pick("a", "b", "table['t']"), self.pick("n", "m", "table['k']")
        return self.pick(
            lambda: f"{vector} = ({self.vector()} - {self.vector()} + {self.integer()}) % 7",
            lambda: f"{vector} = {self.vector()} + 1 if {self.condition(1)} else -{self.vector()}",
            lambda: f"{integer} = ({self.integer()} * 2 + {self.integer()}) % 5",
            lambda: f"{integer} = {self.pick('min', 'max')}({self.integer()}, {self.integer()}) % 6",
            lambda: f"{integer} += 1",
            lambda: f"flag = bool({self.condition()})",
            lambda: f"rows.append({self.vector()} + 1)",
            lambda: f"grown = paddle.concat([grown[-2:], {self.vector()}[None]])",
            lambda: f"written[{self.integer()} % len(x)] = {self.vector()} + 1",
            "a, b = b, a",
        )

    def loop(self, depth):
        self.loops += 1
        i = f"i{self.loops}"
        head = self.pick(
            lambda: [f"for {i} in range({self.integer()} % 4):", f"    n += {i}"],
            lambda: [f"for {i} in range(3):", f"    m = {i}"],
            lambda: [f"for {i} in (4, 1):", f"    m = {i}"],
            lambda: [f"for {i}, row in enumerate(x):", f"    a = row + {i}"],
            lambda: [f"{i} = 0", f"while {i} < 3 and {self.condition(1)}:", f"    {i} += 1"],
        )
        otherwise = ["else:", *self.block(0, False)] if self.random.random() < 0.25 else []
        return [*head, *self.block(depth - 1, True), *otherwise]

    def branch(self, depth, in_loop):
        lines = []
        for word in ["if", "elif"][: self.pick(1, 1, 2)]:
            jump = self.pick("", "", f"return {RESULT}", *(["break", "continue"] * in_loop))
            lines += [f"{word} {self.condition()}:", *self.block(depth - 1, in_loop), f"    {jump}"]
        return lines + (["else:", *self.block(depth - 1, in_loop)] if self.random.random() < 0.5 else [])

    def block(self, depth, in_loop, count=None):
        kinds = [lambda: self.loop(depth), lambda: self.branch(depth, in_loop)] * (depth > 0)
        statements = [self.pick(lambda: [self.assignment()], *kinds) for _ in range(count or self.pick(1, 2))]
        return [f"    {line}" for lines in statements for line in lines]


def random_function(seed, folder, depth=2):
    """It takes a float32 matrix of whole numbers, of any number of rows by 3."""
    body = "\n".join(Writer(seed).block(depth, False, 3))
    return imported(folder / f"random_{seed}.py", f"{HEAD}{body}\n    return {RESULT}\n").program


def imported(path, source):
    path.write_text(f"from oarlock import paddle\n{source}")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
