"""The switches of a `Config` that concern Paddle's own engines, and the questions about them.

A switch is either needless, since Oarlock does what it is for in any case, or it says that it has no effect.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle.inference import _notices as notices


class PrecisionType(enum.Enum):
    """What a model's arithmetic may be lowered to."""

    Float32 = 0
    Int8 = 1
    Half = 2
    Bfloat16 = 3


class PassBuilder:
    """Paddle's list of passes. It is empty, since none of those runs here."""

    def __init__(self, config: Switches) -> None:
        self._config = config

    def all_passes(self) -> list[str]:
        """The names of Paddle's passes that will run: none."""
        return []

    analysis_passes = all_passes

    def debug_string(self) -> str:
        """What runs in their place."""
        return notices.OWN_PASSES

    def delete_pass(self, name: str) -> None:
        """Is not needed: that pass does not run."""
        self._config._remarks["delete_pass"] = f"not needed: {_NO_PASSES}"

    def append_pass(self, name: str) -> None:
        """Says that it has no effect."""
        self._config._decline("append_pass", notices.OWN_PASSES)

    def append_analysis_pass(self, name: str) -> None:
        """Says that it has no effect."""
        self._config._decline("append_analysis_pass", notices.OWN_PASSES)

    def insert_pass(self, index: int, name: str) -> None:
        """Says that it has no effect."""
        self._config._decline("insert_pass", notices.OWN_PASSES)

    def set_passes(self, names: Sequence[str]) -> None:
        """Says that it has no effect."""
        self._config._decline("set_passes", notices.OWN_PASSES)

    def turn_on_debug(self) -> None:
        """Says that it has no effect."""
        self._config._decline("turn_on_debug", notices.OWN_REPORTS)


class Switches:
    """The part of a `Config` that changes nothing in how a model runs."""

    def __init__(self) -> None:
        self._settings: dict[str, Any] = {}  # by the question that each answers
        self._remarks: dict[str, str] = {}  # by switch

    def _decline(self, switch: str, reason: str) -> None:
        self._remarks[switch] = f"no effect: {reason}"
        notices.tell_once(switch, reason, depth=2)

    def pass_builder(self) -> PassBuilder:
        """Paddle's list of passes, which is empty here."""
        return PassBuilder(self)


_NO_PASSES = "Paddle's passes do not run"
_NEEDLESS = {
    "the CPU's kernels are Oarlock's own, and suit the processor": """disable_mkldnn disable_onednn
        enable_mkldnn enable_onednn set_mkldnn_op set_onednn_op""",
    "one compilation serves all sizes": "set_mkldnn_cache_capacity set_onednn_cache_capacity",
    "a run always reuses its memory": "enable_memory_optim",
    _NO_PASSES: "delete_pass disable_mkldnn_fc_passes disable_onednn_fc_passes",
    "both model formats run on one engine": "enable_new_executor enable_new_ir",
    "inputs are always reached through handles": "switch_specify_input_names switch_use_feed_fetch_ops",
    "a predictor writes no log": "disable_glog_info",
    "no operator is handed to another engine": """disable_onnxruntime exp_disable_tensorrt_dynamic_shape_ops
        exp_disable_tensorrt_ops exp_disable_tensorrt_subgraph""",
    "a quantised model always runs on integer kernels": "enable_mkldnn_int8 enable_onednn_int8",
    "no operator's precision is lowered": "exp_disable_mixed_precision_ops",
}
_UNMET = {
    notices.OWN_COMPILER: """enable_cinn enable_onnxruntime enable_openvino_engine enable_ort_optimization
        enable_tensorrt_dla enable_tensorrt_engine enable_tensorrt_explicit_quantization
        enable_tensorrt_inspector enable_tensorrt_memory_optim enable_tensorrt_varseqlen
        enable_tuned_tensorrt_dynamic_shape exp_enable_use_cutlass exp_sparse_conv_using_buffer
        exp_specify_tensorrt_subgraph_precision mark_trt_engine_outputs set_tensorrt_optimization_level
        set_trt_dynamic_shape_info""",
    notices.OWN_DTYPES: "enable_low_precision_io exp_enable_mixed_precision_ops",
    notices.OWN_PASSES: "enable_custom_passes set_optimization_level switch_ir_optim",
    notices.OWN_CACHE: "enable_save_optim_model set_optim_cache_dir use_optimized_model",
    notices.OWN_REPORTS: "enable_profile switch_ir_debug",
    notices.SIMULATOR: "load_ipu_config set_ipu_config set_ipu_custom_info",
}
# With other arguments, these ask for what Oarlock does anyway.
_UNMET_ONLY_IF: dict[str, Callable[..., object]] = {
    "enable_custom_passes": lambda passes=(), custom_pass_only=False: passes or custom_pass_only,
    "enable_low_precision_io": lambda x=True: x,
    "enable_save_optim_model": lambda save_optimized_model=False: save_optimized_model,
    "set_optimization_level": lambda opt_level=2: opt_level < 2,
    "switch_ir_debug": lambda x=True, passes=(): x,
    "switch_ir_optim": lambda x=True: not x,
    "use_optimized_model": lambda x=True: x,
}
# Each question's first answer, and the switches that change it.
_ONEDNN: dict[str, Callable[..., bool]] = {
    "enable_mkldnn": lambda: True, "enable_onednn": lambda: True,
    "disable_mkldnn": lambda: False, "disable_onednn": lambda: False,
}  # fmt: skip
_INT8 = dict.fromkeys(["enable_mkldnn_int8", "enable_onednn_int8"], lambda *names: True)
_QUESTIONS: dict[str, tuple[Any, dict[str, Callable[..., Any]]]] = {
    "mkldnn_enabled": (True, _ONEDNN),
    "onednn_enabled": (True, _ONEDNN),
    "mkldnn_int8_enabled": (False, _INT8),
    "onednn_int8_enabled": (False, _INT8),
    "glog_info_disabled": (False, {"disable_glog_info": lambda: True}),
    "ir_optim": (True, {"switch_ir_optim": lambda x=True: bool(x)}),
    "new_ir_enabled": (False, {"enable_new_ir": lambda x=True: bool(x)}),
    "specify_input_name": (False, {"switch_specify_input_names": lambda x=True: bool(x)}),
    "use_feed_fetch_ops_enabled": (False, {"switch_use_feed_fetch_ops": lambda x=True: bool(x)}),
    "tensorrt_optimization_level": (3, {"set_tensorrt_optimization_level": lambda level: level}),
    "tensorrt_precision_mode": (PrecisionType.Float32, {}),
    "fraction_of_gpu_memory_for_pool": (0.0, {}),
}
# Programs report these, so none claims an engine that does not run.
_NEVER = """onnxruntime_enabled openvino_engine_enabled
tensorrt_dla_enabled tensorrt_dynamic_shape_enabled tensorrt_engine_enabled
tensorrt_explicit_quantization_enabled tensorrt_inspector_enabled tensorrt_varseqlen_enabled
trt_allow_build_at_runtime tuned_tensorrt_dynamic_shape"""


def _add(name: str, method: Callable[..., Any], docstring: str) -> None:
    method.__name__, method.__qualname__, method.__doc__ = name, f"Config.{name}", docstring
    setattr(Switches, name, method)


def _add_switch(name: str, reason: str, unmet: bool) -> None:
    answers = {question: setters[name] for question, (_, setters) in _QUESTIONS.items() if name in setters}
    asks = _UNMET_ONLY_IF.get(name)

    def switch(self: Switches, *arguments: Any, **keywords: Any) -> None:
        self._settings |= {question: answer(*arguments, **keywords) for question, answer in answers.items()}
        if unmet and (asks is None or asks(*arguments, **keywords)):
            self._decline(name, reason)
        else:
            self._remarks[name] = f"not needed: {reason}"

    _add(name, switch, f"Has no effect, and says so: {reason}." if unmet else f"Is not needed: {reason}.")


def _add_question(name: str, first: Any, docstring: str) -> None:
    _add(name, lambda self: self._settings.get(name, first), docstring)


for _table in _NEEDLESS, _UNMET:
    for _reason, _names in _table.items():
        for _name in _names.split():
            _add_switch(_name, _reason, _table is _UNMET)
for _name, (_first, _) in _QUESTIONS.items():
    _add_question(_name, _first, f"What the switches have set, or else {_first}.")
for _name in _NEVER.split():
    _add_question(_name, False, "False, since Oarlock does not have that engine.")
