"""Records one call with unknown sizes, runs it at awkward ones, and compares each run with eager code.

A call is an expression in the notation of `tests/parity/kit.py`. Each `x(...)`, `ints(...)` and `mask(...)`
in it becomes an input of a program and of an export. Layers are built once, in eager mode.
"""

import ast
import contextlib
import random
import warnings
import zlib
from typing import NamedTuple

import numpy as np

from oarlock import paddle
from oarlock.graph.sizes import UnknownSizeError
from oarlock.paddle import static
from oarlock.paddle._core.nests import leaves
from oarlock.runtime.tensor.tracing import UntraceableError

REFUSALS = (UnknownSizeError, UntraceableError)
# What a run may raise for sizes that do not fit.
MISFITS = (ArithmeticError, IndexError, ValueError)


class Input(NamedTuple):
    shape: tuple
    dtype: str
    low: float
    high: float
    grad: bool

    def drawn(self, shape, rng):
        if self.dtype == "bool":
            return rng.random(shape) < 0.5
        if "int" in self.dtype:
            return rng.integers(self.low, self.high, shape).astype(self.dtype)
        real, imaginary = rng.uniform(self.low, self.high, (2, *shape))
        return np.asarray(real + 1j * imaginary if "complex" in self.dtype else real).astype(self.dtype)


def _floats(*shape, low=-2, high=2, dtype="float32", grad=True):
    return Input(shape, dtype, low, high, grad)


class _Hoisting(ast.NodeTransformer):
    """Replaces each input and each layer by a name."""

    def __init__(self):
        self.inputs, rng = [], np.random.default_rng(0)
        self.names = {
            "paddle": paddle,
            "nn": paddle.nn,
            "F": paddle.nn.functional,
            "np": np,
            "x": _floats,
            "ints": lambda *shape, low=0, high=5, dtype="int64": Input(shape, dtype, low, high, False),
            "mask": lambda *shape: Input(shape, "bool", 0, 1, False),
            "array": lambda *shape, **more: _floats(*shape, **more).drawn(shape, rng),
            "given": lambda elements, dtype="float32", grad=True: paddle.to_tensor(np.array(elements, dtype)),
            "fixed": lambda layer, scale=None: layer,
        }

    def visit_Call(self, node):
        callee = ast.unparse(node.func)
        is_layer = callee == "fixed" or (callee.startswith("nn.") and callee[3:].isalnum())
        if not is_layer and callee not in ("x", "ints", "mask"):
            return self.generic_visit(node)
        made = eval(ast.unparse(node), self.names)
        if is_layer:
            name = f"layer{len(self.names)}"
            self.names[name] = made
        else:
            name = f"input{len(self.inputs)}"
            self.inputs.append(made)
        return ast.Name(name, ast.Load())


class Call:
    def __init__(self, text):
        hoisting = _Hoisting()
        paddle.seed(0)
        self.text, self._code = text, ast.unparse(hoisting.visit(ast.parse(text, mode="eval")))
        self.inputs, self._names = hoisting.inputs, hoisting.names
        self.shapes = [given.shape for given in self.inputs]
        self.axes = {(n, axis) for n, shape in enumerate(self.shapes) for axis in range(len(shape))}
        for layer in self._names.values():
            if isinstance(layer, paddle.nn.Layer):
                layer.eval()

    def __call__(self, *tensors):
        names = self._names | {f"input{n}": tensor.clone() for n, tensor in enumerate(tensors)}
        return [y for y in leaves(eval(self._code, names)) if isinstance(y, paddle.Tensor)]

    def with_gradients(self, *tensors):
        sources = [x for x, given in zip(tensors, self.inputs) if given.grad and "float" in given.dtype]
        for source in sources:
            source.stop_gradient = False
        results = self(*tensors)
        losses = [y.sin().sum() for y in results if y.is_floating_point() and not y.stop_gradient]
        found = paddle.grad(losses, sources, allow_unused=True) if losses and sources else []
        return results + [by for by in found if by is not None]

    def arrays(self, shapes):
        rng = np.random.default_rng(0)
        return [given.drawn(shape, rng) for given, shape in zip(self.inputs, shapes)]

    def variations(self, free):
        """Shapes in which sizes that were equal change together, or one axis changes alone."""

        def changed(new):
            return tuple(
                tuple(new(n, axis, size) if (n, axis) in free else size for axis, size in enumerate(shape))
                for n, shape in enumerate(self.shapes)
            )

        found = [changed(lambda n, axis, size, to=to: to) for to in (1, 2, 3)]
        for old in {self.shapes[n][axis] for n, axis in free}:
            for to in 0, 1, 2, 3, old + 1, 2 * old:
                found.append(changed(lambda n, axis, size, old=old, to=to: to if size == old else size))
        for place in sorted(free):
            for to in 0, 1, 3:
                found.append(changed(lambda n, axis, size, at=place, to=to: to if (n, axis) == at else size))
        return list(dict.fromkeys(found))


def _forget_late_errors():
    with contextlib.suppress(*MISFITS):
        paddle.device.synchronize()


def eagerly(function, arrays):
    """The results, or None if eager code refuses these inputs."""
    try:
        return [y.numpy() for y in function(*map(paddle.to_tensor, arrays))]
    except Exception:
        _forget_late_errors()
        return None


def specs(call, free):
    def spec(n, given):
        shape = [None if (n, axis) in free else size for axis, size in enumerate(given.shape)]
        return static.InputSpec(shape, given.dtype, f"x{n}", stop_gradient=True)

    return [spec(n, given) for n, given in enumerate(call.inputs)]


def as_program(function, specs, folder):
    program, startup, scope = static.Program(), static.Program(), static.Scope()
    paddle.enable_static()
    try:
        with static.program_guard(program, startup):
            fetches = function(*[static.data(spec.name, spec.shape, spec.dtype) for spec in specs])
    finally:
        paddle.disable_static()
    executor = static.Executor()
    executor.run(startup, scope=scope)
    return lambda arrays: executor.run(
        program, {x.name: a for x, a in zip(specs, arrays)}, fetches, scope=scope
    )


def as_export(function, specs, folder):
    paddle.jit.save(lambda *xs: function(*xs), folder / "model", specs)
    model = paddle.jit.load(str(folder / "model"))
    return lambda arrays: [y.numpy() for y in leaves(model(*map(paddle.to_tensor, arrays)))]


def widest(record, function, call, folder):
    """The run of a recording with as many unknown sizes as the call takes, and which those are."""
    with contextlib.suppress(*REFUSALS):
        return record(function, specs(call, call.axes), folder), call.axes
    free = set()
    for place in sorted(call.axes):
        with contextlib.suppress(*REFUSALS):
            as_program(function, specs(call, free | {place}), folder)
            free.add(place)
    return (record(function, specs(call, free), folder) if free else None), free


def difference(found, wanted, values):
    types = [[f"{y.dtype}{list(y.shape)}" for y in side] for side in (found, wanted)]
    if types[0] != types[1]:
        return f"gives {types[0]}, not {types[1]}"
    for n, (y, right) in enumerate(zip(found, wanted) if values else ()):
        slack = 0 if right.dtype.kind not in "fc" else 2e-2 if right.itemsize == 2 else 1e-3
        if not np.allclose(y, right, slack, slack * np.abs(right[np.isfinite(right)]).max(initial=1), True):
            return f"result {n} is {y.ravel()[:4]}, not {right.ravel()[:4]}"
    return None


def faults(call, record, folder, most=None, gradients=True):
    """Yields the kind and the details of each way in which the recording differs from eager code."""
    warnings.simplefilter("ignore")
    arrays = call.arrays(call.shapes)
    function = call.with_gradients if gradients and eagerly(call.with_gradients, arrays) else call
    first, second = eagerly(function, arrays), eagerly(function, arrays)
    repeats = first is None or not difference(first, second, True)  # or else it is random
    try:
        run, free = widest(record, function, call, folder)
    except NotImplementedError as error:
        yield "unrecordable", str(error)
        return
    if fixed := sorted(call.axes - free):
        yield "fixed", f"these axes of its inputs cannot be unknown: {fixed}"
    if run is None:
        return
    variations = call.variations(free)
    random.Random(zlib.crc32(call.text.encode())).shuffle(variations)
    for shapes in [tuple(call.shapes), *variations[:most]]:
        arrays = call.arrays(shapes)
        wanted = eagerly(function, arrays)
        try:
            found = run(arrays)
        except MISFITS as error:
            _forget_late_errors()
            if wanted is not None:
                yield "refused", f"at {shapes}: {error}"
            continue
        if wanted is None:
            yield "accepted", f"at {shapes}, which eager code refuses"
        elif problem := difference(found, wanted, repeats):
            yield "wrong", f"at {shapes}: {problem}"
