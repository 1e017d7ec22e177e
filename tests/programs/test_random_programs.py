"""Seeded random programs, run compiled, operator by operator, and on NumPy.

OARLOCK_TEST_PROGRAMS sets how many. A program is lines of Python over sizes `a` and `b`, and runs at three
sets of them: the first compiles for its own sizes, the second for symbolic ones, and the third reuses that.
"""

import contextlib
import random
import warnings
from typing import NamedTuple

import numpy as np
import pytest

from oarlock import devices, paddle, settings
from oarlock.devices.observation import observe
from oarlock.runtime.tensor import state

COUNT = settings.count("OARLOCK_TEST_PROGRAMS", 24)
LENGTH = 14
LARGEST = 2000  # float16 holds every integer up to here
DTYPES = ["float32", "float32", "float32", "float64", "int32", "int64"]


class Line(NamedTuple):
    paddle: str
    numpy: str


class Program(NamedTuple):
    seed: int
    exact: bool  # elements stay whole numbers, so steps that jump (comparisons, casts) cannot disagree
    sizes: list[dict[str, int]]
    inputs: list[tuple[str, str]]  # shape and dtype
    lines: list[Line]

    def arrays(self, sizes):
        rng = np.random.default_rng(self.seed)
        drawn = [(rng.uniform(-3, 3, eval(shape, dict(sizes))), dtype) for shape, dtype in self.inputs]
        return {
            f"x{n}": np.array(np.rint(x) if self.exact else x, dtype) for n, (x, dtype) in enumerate(drawn)
        }

    def __str__(self):
        inputs = [f"# x{n} is {dtype}{shape}" for n, (shape, dtype) in enumerate(self.inputs)]
        return "\n".join([f"# seed {self.seed}", *inputs, *(line.paddle for line in self.lines)])


def variables(scope):
    return {name: x for name, x in scope.items() if name[0] == "v"}


def on_numpy(program, sizes):
    scope = {"np": np, "reads": [], "new": lambda x: np.array(x, order="C"), **sizes, **program.arrays(sizes)}
    # NumPy 1 only warns of an index that is out of range in an empty array.
    with np.errstate(all="raise", under="ignore"), warnings.catch_warnings(action="error"):
        exec("\n".join(line.numpy for line in program.lines), scope)
    return scope


class Author:
    """Proposes a line, which may be invalid. `states` are the variables at each set of sizes."""

    def __init__(self, rng, exact, states):
        self.rng, self.exact, self.states = rng, exact, states
        names = list(states[0])
        self.name = f"v{len(names)}"
        self.x = rng.choice(names + names[-3:])
        self.ndim, self.dtype = states[0][self.x].ndim, states[0][self.x].dtype.name
        self.axis = rng.randrange(self.ndim or 1)
        other = rng.choice(names)
        self.y = other if states[0][other].dtype == self.dtype else f"{other}.astype('{self.dtype}')"

    def computed(self, on_paddle, on_numpy=None):
        return Line(f"{self.name} = {on_paddle}", f"{self.name} = new({on_numpy or on_paddle})")

    def viewed(self, on_paddle, on_numpy=None):
        return Line(f"{self.name} = {on_paddle}", f"{self.name} = {on_numpy or on_paddle}")

    def region(self):
        parts = [":", ":", ":", "1:", ":-1", "::2", "::-1", "1::3", "-2:", "2:2", ":a // 2", "0", "-1"]
        return ", ".join([*self.rng.choices(parts, k=self.rng.randint(min(self.ndim, 1), self.ndim)), "..."])

    def positions(self):
        return [self.rng.randrange(3) for _ in range(self.rng.choice([1, 2, 5]))]

    def slice(self):
        return self.viewed(f"{self.x}[{self.rng.choice(['', '', 'None, '])}{self.region()}]")

    def transpose(self):
        return self.viewed(f"{self.x}.transpose({self.rng.sample(range(self.ndim), self.ndim)})")

    def reshape(self):
        x = self.x
        shape = self.rng.choice(["[-1]", f"[-1, {x}.shape[-1]]", f"[{x}.shape[0], -1]", f"{x}.shape[::-1]"])
        if all(arrays[x].flags.c_contiguous for arrays in self.states):
            return self.viewed(f"{x}.reshape({shape})")
        return self.computed(f"{x}.reshape({shape}).clone()", f"{x}.reshape({shape})")

    def write(self):
        text = f"{self.x}[{self.region()}] = {self.rng.choice([self.y, self.y, self.y, 2])}"
        return Line(text, text)

    def write_rows(self):
        text = f"{self.x}[{self.rng.sample(range(3), 2)}] = {self.rng.choice([self.y, -1])}"
        return Line(text, text)

    def update(self):
        method, sign = self.rng.choice([("add_", "+"), ("subtract_", "-"), ("multiply_", "*")])
        return Line(f"{self.x}.{method}({self.y})", f"{self.x} {sign}= {self.y}")

    def arithmetic(self):
        return self.computed(f"{self.x} {self.rng.choice('+-*')} {self.rng.choice([self.y] * 3 + [2, 'a'])}")

    def broadcast(self):
        arguments = f"broadcast_to({self.x}, [{self.rng.choice(['2', 'b'])}, *{self.x}.shape])"
        return self.computed(f"paddle.{arguments} + {self.y}", f"np.{arguments} + {self.y}")

    def reduce(self):
        kind = self.rng.choice(["sum", "amax", "amin"] if self.exact else ["sum", "mean"])
        axis, keep = self.rng.choice([self.axis, self.axis, None]), self.rng.random() < 0.5
        if kind == "mean" and not all(arrays[self.x].size for arrays in self.states):
            return None
        call = f"{kind}({self.x}, axis={axis}, keepdim"
        return self.computed(f"paddle.{call}={keep})", f"np.{call}s={keep})")

    def matmul(self):
        return self.computed(f"{self.x} @ {self.y}{self.rng.choice(['', '.T'])}")

    def concat(self):
        arguments = f"([{self.x}, {self.y}], axis={self.axis})"
        return self.computed(f"paddle.concat{arguments}", f"np.concatenate{arguments}")

    def gather(self):
        positions = self.positions()
        return self.computed(
            f"paddle.gather({self.x}, paddle.to_tensor({positions}), axis={self.axis})",
            f"{self.x}[{':, ' * self.axis}{positions}]",
        )

    def nonlinear(self):
        x, y = self.x, self.y
        smooth = [f"{{0}}.tanh({x})", f"{{0}}.exp(-{x} * {x})", f"{x} / ({y} * {y} + 1)"]
        jumping = [f"{{0}}.where({x} > {y}, {x}, -{y})", f"{{0}}.maximum({x}, {y})", f"{{0}}.abs({x})"]
        text = self.rng.choice(jumping if self.exact else smooth)
        return self.computed(text.format("paddle"), text.format("np"))

    def cast(self):
        dtype = self.rng.choice(DTYPES if self.exact else ["float32"])
        through = self.rng.choice(["", ".astype('bool')", ".astype('float16')"]) if self.exact else ""
        return (
            self.computed(f"{self.x}{through}.astype('{dtype}')") if through or dtype != self.dtype else None
        )

    def read(self):
        return Line(f"reads.append({self.x}.numpy())", f"reads.append({self.x}.copy())")

    def forget(self):
        """Lets go of a value, so that it can be fused away, or its memory reused."""
        return Line(f"{self.x} = -{self.x}", f"{self.x} = new(-{self.x})")


STEPS = {
    "slice": 3, "transpose": 2, "reshape": 1, "write": 3, "write_rows": 1, "update": 2, "arithmetic": 3,
    "broadcast": 1, "reduce": 2, "matmul": 2, "concat": 1, "gather": 1, "nonlinear": 2, "cast": 1, "read": 1,
    "forget": 3,
}  # fmt: skip


def states_of(program):
    """The variables at each set of sizes, or None if NumPy refuses the program or it grows too large."""
    try:
        states = [variables(on_numpy(program, sizes)) for sizes in program.sizes]
    except (ValueError, IndexError, TypeError, FloatingPointError, Warning):
        return None
    largest = LARGEST if program.exact else 100
    arrays = [x for arrays in states for x in arrays.values()]
    return (
        states if all(x.ndim < 5 and x.size < 20_000 and np.all(abs(x) < largest) for x in arrays) else None
    )


def is_sloppy(line, author):
    """NumPy takes axis 0 of a 0-d array, which is its own quirk."""
    return author.ndim == 0 and "axis=0" in line.paddle


def generate(seed):
    rng = random.Random(seed)
    exact = rng.random() < 0.6
    sizes = [
        dict(zip("ab", pair)) for pair in zip(rng.sample([3, 5, 8, 18], 3), rng.sample([4, 7, 17, 33], 3))
    ]
    shapes = ["[a, b]", "[a, b]", "[b, a]", "[b]", "[a, 1]", "[]", "[3, a, b]", "[b, 19]", "[0, b]", "[1, b]"]
    chosen = [rng.choice(shapes[:3]), *rng.choices(shapes, k=2)]
    dtypes = ["float32", *rng.choices(DTYPES if exact else DTYPES[:4], k=2)]
    lines = [Line(f"v{n} = x{n}.clone()", f"v{n} = x{n}.copy()") for n in range(3)]
    program = Program(seed, exact, sizes, list(zip(chosen, dtypes)), lines)
    states = states_of(program)
    while len(program.lines) < LENGTH:
        (step,) = rng.choices(list(STEPS), list(STEPS.values()))
        for _ in range(10):
            author = Author(rng, exact, states)
            line = getattr(author, step)()
            longer = program._replace(lines=[*program.lines, line])
            if line and not is_sloppy(line, author) and (found := states_of(longer)):
                program, states = longer, found
                break
    return program


@contextlib.contextmanager
def on_device(name):
    former = state.current_device()
    state.set_device(devices.find(name))
    try:
        yield
    finally:
        state.set_device(former)


def on_oarlock(program, sizes, after_each_line=lambda: None):
    """The values that were read, then the last variables; and the inputs' gradients."""
    arrays = program.arrays(sizes)
    inputs = {name: paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for name, x in arrays.items()}
    scope = {"paddle": paddle, "reads": [], **sizes, **inputs}
    for line in program.lines:
        exec(line.paddle, scope)
        after_each_line()
    rng = np.random.default_rng(program.seed)
    kept = list(variables(scope).values())
    terms = [
        (x.astype("float32") * paddle.to_tensor(rng.integers(-2, 3, x.shape).astype("float32"))).sum()
        for x in kept
        if not x.stop_gradient
    ]
    if terms:
        sum(terms).backward()
    values = [*scope["reads"], *(x.numpy() for x in kept), *(x.numpy() for x in inputs.values())]
    return values, {name: x.grad.numpy() for name, x in inputs.items() if x.grad is not None}


def assert_agree(what, found, wanted, tolerance):
    assert (found.shape, found.dtype) == (wanted.shape, wanted.dtype), what
    scale = max(1, np.abs(wanted).max(initial=0))
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * scale, err_msg=what)


def check(program, sizes, next_tier):
    scope = on_numpy(program, sizes)
    wanted = [(f"read {n}", x) for n, x in enumerate(scope["reads"])]
    wanted += [*variables(scope).items(), *program.arrays(sizes).items()]
    with on_device("reference"):
        stepwise, wanted_gradients = on_oarlock(program, sizes, state.synchronize)
    recorded, gradients = on_oarlock(program, sizes, next_tier)
    for way, values in (("op by op", stepwise), ("recorded", recorded)):
        for (name, array), found in zip(wanted, values, strict=True):
            assert_agree(f"{name}, {way}", found, array, 0 if program.exact else 2e-4)
    assert gradients.keys() == wanted_gradients.keys()
    for name, gradient in gradients.items():
        assert_agree(f"gradient of {name}", gradient, wanted_gradients[name], 1e-3)


@pytest.mark.parametrize("seed", range(COUNT))
def test_recorded_stepwise_and_numpy_agree(seed, thresholds, next_tier):
    program = generate(seed)
    for sizes in program.sizes:
        try:
            check(program, sizes, next_tier)
        except Exception as error:
            error.add_note(f"With {sizes}, after {program.sizes[: program.sizes.index(sizes)]}:\n{program}")
            raise


def test_other_sizes_take_the_symbolic_path(always_compile):
    if not state.current_device().symbolic:
        pytest.skip("this device takes concrete sizes only")
    program = generate(0)
    for sizes, symbolic in zip(program.sizes, (False, True)):
        with observe() as seen:
            on_oarlock(program, sizes)
        assert any("s0" in compilation.optimized for compilation in seen.compilations) == symbolic
