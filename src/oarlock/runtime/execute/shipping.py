"""How jobs and their results pass between a program and its helper process, through pipes of their own."""

from __future__ import annotations

import contextvars
import io
import pickle
from typing import IO, Any

from oarlock.graph import OPS, Composite, Dim, Op, Size, SizeScope, evaluation, sizes
from oarlock.ops.autodiff import Gradient, gradient_operator
from oarlock.runtime.execute.compilation import Job

_LENGTH_BYTES = 8

_symbols: contextvars.ContextVar[dict[str, Dim]] = contextvars.ContextVar("symbols")


def _size(source: str) -> Size:
    size: Size = evaluation.evaluate_source(source, _symbols.get(), sizes.minimum)
    return size


def _registered(name: str) -> Op:
    return OPS[name]


def _reduced_operator(op: Op) -> tuple[Any, ...]:
    if isinstance(op, Gradient):
        return gradient_operator, (op.forward,)
    if OPS.get(op.name) is op:
        return _registered, (op.name,)
    if isinstance(op, Composite) and op.body.__module__.startswith("oarlock.ops."):
        return Composite, (op.name, op.body, op.dtypes), {"grad": op.grad}
    raise pickle.PicklingError("a helper must not import the program's own modules")


def packed(content: object) -> bytes:
    """A symbolic size goes as its formula, since its parts compare by identity."""
    pickler = pickle.Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    reducers: dict[type, Any] = dict.fromkeys({Gradient, *map(type, OPS.values())}, _reduced_operator)
    pickler.dispatch_table = reducers | {Dim: lambda size: (_size, (sizes.source(size),))}
    pickler.dump(content)
    return stream.getvalue()


def packed_job(job: Job) -> bytes:
    return packed(dict(zip(job.template.symbols, job.pattern.sizes))) + packed(job)


def unpacked_job(request: bytes) -> Job:
    stream, scope = io.BytesIO(request), SizeScope()
    _symbols.set({name: scope.symbol(example) for name, example in pickle.load(stream).items()})
    job: Job = pickle.load(stream)
    return job


def send(pipe: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def receive(pipe: IO[bytes]) -> bytes:
    return _read(pipe, int.from_bytes(_read(pipe, _LENGTH_BYTES)))


def _read(pipe: IO[bytes], count: int) -> bytes:
    """The pipes have no buffers, whose locks a fork could leave taken."""
    found = bytearray()
    while len(found) < count:
        if not (part := pipe.read(count - len(found))):
            raise EOFError
        found += part
    return bytes(found)
