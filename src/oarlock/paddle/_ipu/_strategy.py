"""`IpuStrategy`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock.paddle._ipu._eager import Route
from oarlock.paddle._ipu._values import Values
from oarlock.paddle.jit._marking import StaticFunction
from oarlock.runtime.tensor import state


class IpuStrategy:
    """How a program is batched, replicated and rounded. In eager mode it takes over `to_static`."""

    def __init__(self) -> None:
        self._ipu_strategy = Values()
        self._patterns: dict[str, bool] = {}
        self.need_compile = True
        if state.current_program() is None:
            self.register_patch()

    def set_options(self, options: Mapping[str, Any]) -> None:
        """Writes each in turn. They are checked against each other only when a program is compiled."""
        for name, value in options.items():
            self._ipu_strategy[name] = value
            self.need_compile |= name != "lr"

    def get_option(self, option: str) -> Any:
        """The option's value."""
        return self._ipu_strategy.get_option(option)["value"]

    def set_graph_config(
        self,
        num_ipus: int = 1,
        is_training: bool = True,
        micro_batch_size: int = 1,
        enable_manual_shard: bool = False,
    ) -> None:
        """Writes these four options."""
        if enable_manual_shard and num_ipus == 1:
            raise RuntimeError("Only if num_ipus > 1 can enable_manual_shard be true")
        self.set_options(_arguments(locals()))

    def set_pipelining_config(
        self,
        enable_pipelining: bool = False,
        batches_per_step: int = 1,
        enable_gradient_accumulation: bool = False,
        accumulation_factor: int = 1,
    ) -> None:
        """Writes these four options."""
        if enable_pipelining and not self.get_option("enable_manual_shard"):
            raise RuntimeError("Only if enable_manual_shard=True can enable_pipelining be true")
        self.set_options(_arguments(locals()))

    def set_precision_config(self, enable_fp16: bool = False) -> None:
        """Writes that option."""
        self.set_options({"enable_fp16": enable_fp16})

    def add_custom_op(
        self, paddle_op: str, popart_op: str | None = None, domain: str = "custom.ops", version: int = 1
    ) -> None:
        """Notes that an operator has a kernel of the vendor's. A program that calls it is refused."""
        self.set_options({"custom_op": _arguments(locals()) | {"popart_op": popart_op or paddle_op}})

    @property
    def custom_op_names(self) -> list[str]:
        return list(self._ipu_strategy["custom_ops"])

    @property
    def has_custom_ops(self) -> bool:
        return bool(self.custom_op_names)

    def enable_pattern(self, pattern: str) -> None:
        """Is noted, and has no effect: it names a rewrite of the vendor's compiler."""
        self._patterns[pattern] = True

    def disable_pattern(self, pattern: str) -> None:
        """Is noted, and has no effect."""
        self._patterns[pattern] = False

    def parse_optimizer(self, optimizer: Any) -> dict[str, Any]:
        """The options that `set_optimizer` gives."""
        return {"is_dynamic": True, "lr": optimizer.get_lr()}

    def set_optimizer(self, optimizer: Any) -> None:
        """From here on, one call of a `to_static` model is a whole training step."""
        if state.current_program() is not None:
            raise RuntimeError("set_optimizer is for eager mode; in static mode, call minimize(loss)")
        self._ipu_strategy.optimizer = optimizer
        self.set_options({"is_dynamic": True})

    def register_patch(self) -> None:
        """Makes `to_static` functions run under this strategy, in place of any other."""
        StaticFunction._route = Route(self)

    def release_patch(self) -> None:
        """Makes `to_static` functions run as plain Python again."""
        StaticFunction._route = None

    @property
    def num_ipus(self) -> int:
        return int(self.get_option("num_ipus"))

    @property
    def is_training(self) -> bool:
        return bool(self.get_option("is_training"))

    @property
    def enable_pipelining(self) -> bool:
        return bool(self.get_option("enable_pipelining"))

    @property
    def enable_fp16(self) -> bool:
        return bool(self.get_option("enable_fp16"))


def _arguments(names: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in names.items() if name != "self"}
