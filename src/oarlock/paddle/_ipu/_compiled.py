"""`IpuCompiledProgram`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.graph import TensorType
from oarlock.paddle._ipu._engine import Engine, IpuBackend
from oarlock.paddle._ipu._strategy import IpuStrategy
from oarlock.paddle._ipu._values import Values
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._loaded import LoadedProgram
from oarlock.paddle.static._program import Program, default_main_program
from oarlock.paddle.static._scope import Scope, global_scope
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import traced


def _recorded(loaded: LoadedProgram, micro_batch: int) -> Program:
    """A model from files, as a program of calls."""
    program, model = Program(), loaded._model
    with program._trace.recording(), state.grad_mode(False):
        inputs: list[Any] = []
        for declared in model.inputs:
            if min(declared.shape[1:], default=0) < 0:
                raise ValueError(f"the input {declared.name!r} has a free size after its first")
            shape = tuple(micro_batch if size < 0 else size for size in declared.shape)
            inputs.append(program._trace.argument(TensorType(declared.dtype, shape)))
            program._feeds[declared.name] = program._trace.names[declared.name] = traced(inputs[-1])
        for declared, result in zip(model.outputs, model.run(inputs)):
            program._trace.names[declared.name] = program._trace.local(result)
    return program


class _Compiled(Program):
    """A program with fixed shapes and fixed fetches."""

    def __init__(
        self, original: Program, feeds: list[str], fetches: list[str], scope: Scope, options: Values
    ) -> None:
        loaded = isinstance(original, LoadedProgram)
        program = _recorded(original, options["micro_batch_size"]) if loaded else original.clone()  # type: ignore[arg-type]
        vars(self).update(vars(program), _starts=[])
        for name in fetches:
            if not self.has_var(name):
                raise ValueError(f"Output tensor {name} is not found in the program")
        self.org_program, self._fetches = original, fetches
        self._engine = Engine(program, feeds, [program.var(name) for name in fetches], scope, options)

    def _run(self, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope) -> list[Tensor]:
        if strays := [x for x in wanted if x._name not in self._fetches]:
            raise ValueError(
                f"run: this program was compiled to fetch {self._fetches}, not {strays[0]._name!r}"
            )
        found: dict[Any, Tensor] = dict(zip(self._fetches, self._engine.run(feed)))
        return [found[x._name] for x in wanted]


class IpuCompiledProgram:
    """Compiles a program under a strategy, for an executor on any place."""

    def __init__(
        self,
        program: Program | None = None,
        scope: Scope | None = None,
        ipu_strategy: IpuStrategy | None = None,
    ) -> None:
        self._program = default_main_program() if program is None else program
        if not isinstance(self._program, Program):
            raise TypeError(f"IpuCompiledProgram: needs a Program, not {type(program).__name__}")
        self._scope, self._ipu_strategy = scope or global_scope(), ipu_strategy
        self._backend = IpuBackend.get_instance()

    def compile(self, feed_list: Sequence[str | Tensor], fetch_list: Sequence[str | Tensor]) -> Program:
        """A program that takes these inputs, for all micro-batches of a run, and gives these values."""
        feeds, fetches = ([x if isinstance(x, str) else x.name for x in xs] for xs in (feed_list, fetch_list))
        strategy = self._ipu_strategy
        compiled = _Compiled(
            self._program, feeds, fetches, self._scope, strategy._ipu_strategy if strategy else Values()
        )
        if strategy is not None:
            strategy.need_compile = False
        return compiled
