"""`IPUOpTest`: builds one program for each mode, and compares the IPU simulator's results with the CPU's."""

from __future__ import annotations

import enum
import functools
import os
import random
import unittest
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.conformance import running
from oarlock.conformance.harness._comparing import wide
from oarlock.graph import Array
from oarlock.paddle import static
from oarlock.paddle._core.dtypes import as_dtype
from oarlock.paddle._ipu._compiled import IpuCompiledProgram
from oarlock.paddle._ipu._strategy import IpuStrategy
from oarlock.paddle.static import amp
from oarlock.paddle.static._program import static_mode
from oarlock.paddle.utils import unique_name


def np_dtype_to_base_str(dtype: Any) -> str:
    """The name that `static.data` takes for a NumPy dtype."""
    return as_dtype(dtype).name


class ExecutionMode(enum.IntEnum):
    """Where and in what precision a program runs."""

    CPU_FP32 = 1
    IPU_FP32 = 2
    IPU_FP16 = 3


class IPUTest(unittest.TestCase):
    """Seeds every generator, and sets the mode for the class."""

    SEED = 2021
    _static = False

    @classmethod
    def setUpClass(cls) -> None:
        np.random.seed(cls.SEED)
        random.seed(cls.SEED)
        paddle.tensor.random.seed(cls.SEED)
        cls.enterClassContext(static_mode(cls._static))

    @classmethod
    def use_ipumodel(cls) -> bool:
        """Whether `POPLAR_IPUMODEL` asks for the vendor's own simulator."""
        return os.environ.get("POPLAR_IPUMODEL", "").lower() in ("1", "true")


class IPUD2STest(IPUTest):
    """For tests of the eager route. Each starts on the CPU, with no strategy in force."""

    loss_op: Any = None

    def run(self, result: Any = None) -> Any:
        try:
            with paddle.device_guard("cpu"):
                return super().run(result)
        finally:
            IpuStrategy().release_patch()


class IPUOpTest(IPUTest):
    """A test supplies `feed_fp32`, `feed_fp16`, `feed_list` and `fetch_list`."""

    ExecutionMode = ExecutionMode
    _static = True

    feed_fp32: Any
    feed_fp16: Any
    feed_list: Any
    fetch_list: Any
    scope: static.Scope
    main_prog: static.Program
    startup_prog: static.Program

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self.output_dict: dict[Any, Any] = {}
        IPUOpTest.set_atol(self)
        IPUOpTest.set_training(self)

    def run(self, result: Any = None) -> Any:
        """The simulator runs the NumPy references, so the CPU must not."""
        with running.in_tier("compiled"):
            return super().run(result)

    @property
    def fp16_enabled(self) -> bool:
        return True

    def skip_mode(self, exec_mode: int) -> bool:
        """Whether the test leaves that mode out."""
        return self.is_fp16_mode(exec_mode) and not self.fp16_enabled

    def is_ipu_mode(self, exec_mode: int) -> bool:
        """Whether it runs on the simulator."""
        return exec_mode != ExecutionMode.CPU_FP32

    def is_fp16_mode(self, exec_mode: int) -> bool:
        """Whether it runs in float16."""
        return exec_mode == ExecutionMode.IPU_FP16

    def set_atol(self) -> None:
        """Sets the usual tolerances."""
        self.atol, self.rtol, self.atol_fp16, self.rtol_fp16 = 1e-10, 1e-6, 1e-3, 1e-3

    def set_training(self) -> None:
        """Sets one run, without training."""
        self.is_training, self.epoch = False, 1

    @staticmethod
    def static_graph(builder: Callable[..., Any]) -> Callable[..., Any]:
        """Each call builds into new programs, with the same names and first values as the last."""

        @functools.wraps(builder)
        def build(self: IPUOpTest, *args: Any, **keywords: Any) -> Any:
            self.scope, self.main_prog, self.startup_prog = static.Scope(), static.Program(), static.Program()
            paddle.tensor.random.seed(self.SEED)
            with (
                static.scope_guard(self.scope),
                unique_name.guard(),
                static.program_guard(self.main_prog, self.startup_prog),
                paddle.device_guard("cpu"),
            ):
                return builder(self, *args, **keywords)

        return build

    @classmethod
    def cast_model_to_fp16(cls, main_program: static.Program) -> None:
        """Casts all but `scale`, and the weights in the global scope."""
        lists = amp.CustomOpLists()
        lists.unsupported_list = {"scale"}
        names = amp.cast_model_to_fp16(main_program, lists, use_fp16_guard=False)
        amp.cast_parameters_to_fp16(paddle.CPUPlace(), main_program, to_fp16_var_names=names)

    def run_op_test(self, exec_mode: int, ipu_strategy: IpuStrategy | None = None) -> None:
        """Runs the program in that mode, and puts what it fetches in `output_dict`."""
        on_ipu, program, feed = self.is_ipu_mode(exec_mode), self.main_prog, self.feed_fp32
        executor = static.Executor(paddle.IPUPlace() if on_ipu else paddle.CPUPlace())
        with static.scope_guard(self.scope):
            executor.run(self.startup_prog)
            if on_ipu:
                if ipu_strategy is None:
                    (ipu_strategy := IpuStrategy()).set_graph_config(is_training=self.is_training)
                if self.is_fp16_mode(exec_mode):
                    ipu_strategy.set_precision_config(enable_fp16=True)
                    self.cast_model_to_fp16(program)
                    feed = self.feed_fp16
                program = IpuCompiledProgram(program, None, ipu_strategy).compile(
                    self.feed_list, self.fetch_list
                )
            runs = [
                executor.run(program, feed, self.fetch_list)
                for _ in range(self.epoch if self.is_training else 1)
            ]
        found = runs if self.is_training else runs[0]
        self.output_dict[exec_mode] = found[0] if len(found) == 1 else found

    def check(self, check_shape: bool = False, output_dict: dict[Any, Any] | None = None) -> None:
        """Compares each of the IPU's modes with the CPU."""
        outputs = self.output_dict if output_dict is None else output_dict
        if not outputs:
            raise ValueError("output_dict is empty")
        wanted = _items(outputs[ExecutionMode.CPU_FP32])
        limits = {
            ExecutionMode.IPU_FP32: (self.rtol, self.atol),
            ExecutionMode.IPU_FP16: (self.rtol_fp16, self.atol_fp16),
        }
        modes = [mode for mode in limits if mode in outputs]
        if not modes:
            self.skipTest("no mode ran on the IPU")
        for mode in modes:
            found, label = _items(outputs[mode]), f"{mode.name.lower()} check failed"
            if len(found) != len(wanted):
                raise ValueError(f"different outputs number: {len(found)} and {len(wanted)}")
            for ours, theirs in zip(found, wanted):
                _assert_alike(label, ours, theirs, check_shape)
                exact = theirs.dtype.kind != "f"
                rtol, atol = limits[mode]
                np.testing.assert_allclose(
                    wide(ours).ravel(), wide(theirs).ravel(), 0 if exact else rtol, atol, False, label
                )
        if not wanted:
            self.skipTest("the test fetches nothing")


def _assert_alike(label: str, found: Array, wanted: Array, check_shape: bool) -> None:
    """The IPU has narrower dtypes, and stacks the batches of a step, which changes a result's rank."""
    if (found.dtype.kind == "f") != (wanted.dtype.kind == "f"):
        raise AssertionError(f"{label}: dtype {found.dtype} is not {wanted.dtype}")
    comparable = check_shape or found.ndim == wanted.ndim
    if found.size != wanted.size or (comparable and found.shape != wanted.shape):
        raise AssertionError(f"{label}: shape {list(found.shape)} is not {list(wanted.shape)}")


def _items(output: Any) -> list[Array]:
    """Its arrays, however they are nested in lists."""
    if isinstance(output, list | tuple):
        return [array for item in output for array in _items(item)]
    return [np.asarray(output)]
