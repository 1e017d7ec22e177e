"""On Python's own values, rewritten code does just what the original does."""

import contextlib
import functools
import traceback

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.jit._rewrite.calls import rewritten

from .random_flow import imported, random_function

COUNTER = 0
SAMPLES = []


def sample(function):
    SAMPLES.append(function)
    return function


class Loud:
    """Notes each time that Python asks it something."""

    def __init__(self, log, value):
        self.log, self.value = log, value

    def __bool__(self):
        self.log.append(("bool", self.value))
        return bool(self.value)

    def __lt__(self, other):
        self.log.append(("lt", self.value))
        return Loud(self.log, self.value < other.value)

    def __getitem__(self, key):
        self.log.append(("get", key))
        return self.value

    def __setitem__(self, key, value):
        self.log.append(("set", key, value))


@sample
def order_of_evaluation(n):
    log = []

    def loud(value):
        log.append(("made", value))
        return Loud(log, value)

    if (loud(n) and not loud(n - 1)) or loud(n - 2):
        log.append("then")
    log.append((loud(n) or loud(5)).value)
    log.append((loud(n) < loud(2) < loud(3)).value)
    loud(n)[loud(1).value : 4, ...] += loud(7).value
    log.append(loud(1).value if loud(n) else loud(2).value)
    return log, any(loud(x) for x in (0, n, 3)), all(loud(x) for x in (1, n, 0)), min(x for x in (n, 1))


@sample
def jumps(n):
    log = []
    for i in range(4):
        j = 0
        while j < 3:
            j += 1
            if j == n:
                continue
            if i + j == 4:
                break
            if i * j == 3 * n:
                return log
            log.append((i, j))
        else:
            if i > n:
                break
            continue
        log.append("broken")
    else:
        log.append("else")
    if n > 2:
        return log, i, j


@sample
def jumps_through_handlers(n):
    log = []
    for i in range(4):
        try:
            try:
                if i == n:
                    continue
                if i == 2:
                    break
                log.append(1 // (i - 1))
            except ZeroDivisionError as error:
                if n == 3:
                    return log, str(error)
            else:
                log.append("no error")
            finally:
                log.append(6 // (i + n - 2))
        except ZeroDivisionError:
            log.append("the jump is cancelled")
        log.append("end")
    return log


@sample
def a_return_that_fails(n):
    with contextlib.suppress(ZeroDivisionError):
        return 1 / n
    if n == 0:
        return "suppressed"


@sample
def a_jump_in_finally(n):
    for _ in range(2):
        try:
            return 1 / n
        finally:
            for _ in range(2):
                break


@sample
def scopes(n):
    global COUNTER
    COUNTER, late, x = 0, [], "outer"

    def bump():
        nonlocal n
        if n < 3:
            n += 1

    for i in range(n):
        COUNTER += i
        late.append(lambda: i)  # noqa: B023
        bump()
        y: int = sum([x for x in range(i) if (z := x)])
        import os.path as imported
    if n > 1:
        del x
    return [f() for f in late], n, COUNTER, x if n < 2 else (y, imported.sep), n > 2 and z


@sample
def unbound_variables(n):
    if n > 1:
        x = 1
    if n % 2:
        try:
            return x
        except UnboundLocalError:
            return "unbound"


@sample
def generators(n):
    def echo():
        for i in range(n):
            got = (yield i) if i % 2 else i
            if got and (yield got):
                return
        yield from (x for x in range(3) if x != n)

    steps = iter(range(6))
    for x in steps:
        if x == n:
            break
    return list(echo()), list(steps)


@sample
def its_own_locals(n):
    for i in range(n):
        twice = 2 * i
    return locals() if n else eval("n + 1")


@sample
def patterns(n):
    for item in [(n, 1), {"k": n}, None]:
        match item:
            case (0, rest) if rest > 0:
                continue
            case {"k": 1 | 2 as found}:
                return found
            case None:
                break
    return item


@sample
def definitions(n):
    if n:

        class Local:
            size = 1 if n > 1 else 2

            def method(self, by=n):
                return self.size * by if by < 3 else __class__.__qualname__

        def inner():
            """Its own."""

        return Local().method(), inner.__qualname__, inner.__doc__, Local.method.__qualname__
    raise LookupError(n) from None


@sample
def recursion(n, *rest, gain=2, **more):
    a, (b, c), *d = n, "xy", 1, 2
    assert n < 3, f"{n} is too large"
    return (a, b, c, d, rest, more) if n == 0 else recursion(n - 1, n, *rest, last=gain)


class Base:
    def value(self, n):
        return n + 1

    @classmethod
    def make(cls):
        return cls.__name__


class Derived(Base):
    __hidden = 10

    def value(self, n):
        __own = 0
        for _ in range(n):
            if n > 1:
                __own += super().value(n) + self.__hidden + Derived.__hidden
        return __own, n and self.make()

    @classmethod
    def make(cls):
        return super().make() if cls else None

    def __call__(self, n):
        return self.value(n) if n else None


SAMPLES += [Derived().value, Derived(), functools.partial(recursion, gain=5)]
SAMPLES += [lambda n: n or "first", lambda n: n and "second"]


def outcome(function, n):
    try:
        return function(n)
    except Exception as error:
        lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == __file__]
        return type(error), str(error).partition("\n")[0], lines[-1]  # pytest adds lines to an assertion


@pytest.mark.parametrize("function", SAMPLES, ids=lambda x: getattr(x, "__name__", type(x).__name__))
def test_rewritten_code_does_what_the_original_does(function):
    twin = rewritten(function)
    assert twin is not function
    for n in range(4):
        assert outcome(twin, n) == outcome(function, n)


@pytest.mark.parametrize("seed", range(10))
def test_random_control_flow_runs_eagerly_as_it_did(seed, tmp_path):
    function = random_function(seed, tmp_path, depth=3)
    x = paddle.to_tensor(np.random.default_rng(seed).integers(-3, 4, (3, 3)), "float32")
    assert rewritten(function) is not function
    assert str(rewritten(function)(x)) == str(function(x))


def test_a_traceback_shows_the_users_lines():
    def failing(n):
        for i in range(n):
            if i:
                return {}[i]

    with pytest.raises(KeyError) as caught:
        rewritten(failing)(2)
    lines = [x.line for x in traceback.extract_tb(caught.tb)[1:] if x.filename == __file__]
    assert lines == ["for i in range(n):", "if i:", "return {}[i]"]


@pytest.mark.parametrize("function", [np.isclose, contextlib.contextmanager, paddle.concat, paddle.nn.ReLU()])
def test_libraries_are_not_rewritten(function):
    assert rewritten(function) is function


def test_an_installed_package_is_rewritten_if_it_uses_paddle(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "some_zoo.py").write_text("from oarlock import paddle\ndef f(x):\n    return x or 1\n")
    (folder / "some_library.py").write_text("def f(x):\n    return x or 1\n")
    monkeypatch.syspath_prepend(folder)
    zoo, library = __import__("some_zoo"), __import__("some_library")
    assert rewritten(zoo.f) is not zoo.f
    assert rewritten(library.f) is library.f


@pytest.mark.parametrize("edited", ["x - 1 if x else 0", "x + 2 if x else 0", "x + 1 if not x else 0", "(("])
def test_a_file_that_was_edited_since_its_import_is_not_used(edited, tmp_path):
    function = imported(path := tmp_path / "edited.py", "def f(x):\n    return x + 1 if x else 0\n").f
    path.write_text(path.read_text().replace("x + 1 if x else 0", edited))
    assert rewritten(function) is function
