"""From a program and its options to one graph of fixed sizes, which computes one micro-batch."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from oarlock.formats import graph_files
from oarlock.formats.files import replacing
from oarlock.graph import Dim, Graph, Rule, Value, sizes
from oarlock.ops.legacy import legacy_names
from oarlock.paddle._ipu._options import OPTIONS, Effect
from oarlock.paddle.static._work import Work
from oarlock.passes.faults import with_fault_checks
from oarlock.passes.precision import ALL_HALVED, Halving, with_half_partials, with_scaled_loss
from oarlock.passes.resizing import retype
from oarlock.passes.simplify import simplify

Options = Mapping[str, Any]

_STAGES = tuple(OPTIONS["dot_checks"].allowed or ())
_SHAPING = ("enable_fp16", "loss_scaling", "partials_type_matmuls", "enable_floating_point_checks")


def refuse_options(options: Options, eager: bool) -> None:
    only_eager = () if eager else ("lr", "is_dynamic")
    for name, option in OPTIONS.items():
        if (option.effect is Effect.REFUSED or name in only_eager) and options[name] != option.default:
            where = "outside eager mode" if name in only_eager else "at all"
            raise NotImplementedError(f"Oarlock does not have the option {name}={options[name]!r} {where}")
    if options["enable_model_runtime_executor"] and options["is_training"]:
        raise ValueError("enable_model_runtime_executor serves requests, so is_training must be off")
    if options["timeout_ms"] > 0 and not options["enable_model_runtime_executor"]:
        raise ValueError("timeout_ms is set, but enable_model_runtime_executor is off")
    if not 0 < options["loss_scaling"] < float("inf"):
        raise ValueError(f"loss_scaling must be positive and finite, not {options['loss_scaling']}")


def refuse_program(work: Work, options: Options) -> None:
    program = work.program
    labels = program._trace.labels.values()
    devices, stages = (
        1 + max((x.get(key, -1) for x in labels), default=-1) for key in ("ipu_index", "ipu_stage")
    )
    share = max(options["num_ipus"] // options["replicated_graph_count"], 1)
    if options["virtual_graph_mode"] == 1 and devices > share:
        raise ValueError(f"the program has ipu_index {devices - 1}, but num_ipus gives each replica {share}")
    depth = "accumulation_factor" if options["enable_gradient_accumulation"] else "batches_per_step"
    if options["enable_pipelining"] and (stages := stages or devices) > options[depth]:
        raise ValueError(
            f"For pipelining, depth must cover the {stages} stages, but {depth} is {options[depth]}"
        )
    for name in dict.fromkeys(node.op.name for node in program._trace.graph.nodes):
        if custom := {name, *legacy_names(name)}.intersection(options["custom_ops"]):
            raise NotImplementedError(f"Oarlock cannot run the vendor's own kernel for {min(custom)}")
    if work.steps and options["loss_scaling"] != 1 and not program._backwards:
        raise NotImplementedError("loss_scaling needs the gradients to come from minimize or append_backward")
    if options["use_no_bias_optimizer"] and not any(hasattr(x, "_corrects_bias") for x, _ in work.steps):
        raise NotImplementedError(
            "use_no_bias_optimizer needs a program that trains with Adam, AdamW or Lamb"
        )


def refuse_feeds(work: Work, listed: Sequence[str]) -> None:
    """The list must hold every input that the work needs, since only those get fixed sizes, and no stray."""
    declared, needed = work.program._feeds, work.program._needed_for(work.outputs)
    faults = [
        f"Input tensor {x} is not found among the program's inputs" for x in listed if x not in declared
    ]
    used = {
        sizes.source(n) for node in needed.nodes for x in node.outputs for n in x.shape if isinstance(n, Dim)
    }
    used -= {sizes.source(n) for name in listed if name in declared for n in declared[name].shape}
    for name, value in declared.items():
        free = not used.isdisjoint(map(sizes.source, value.shape))
        if name not in listed and (free or value in needed.inputs):
            faults.append(f"The program needs the input {name!r}, which is not in feed_list")
            faults += ["That leaves one of its sizes free. Please check tensor shape setting"] * free
    if faults:
        raise ValueError(f"compile: {'. '.join(faults)}")


def fixed_sizes(feeds: Mapping[str, Value], micro_batch: int) -> dict[str, int]:
    for name, value in feeds.items():
        if any(isinstance(size, Dim) for size in value.shape[1:]):
            raise ValueError(f"the input {name!r} has a free size after its first, but shapes must be fixed")
    return {sizes.source(n): micro_batch for x in feeds.values() for n in x.shape[:1] if isinstance(n, Dim)}


class Lowering:
    def __init__(
        self, work: Work, fetches: int, symbols: Mapping[str, int], options: Options, all_checks: bool
    ) -> None:
        """With `all_checks`, calls that can fail stay even if the work does not need them."""
        self._outputs = [*work.outputs, *(work.program._checks() if all_checks else ())]
        self._work, self._fetches, self._symbols, self._options = work, fetches, symbols, options
        self.source = work.program._needed_for(self._outputs)

    def run(self) -> Graph:
        """Its inputs are those of `source`. Its outputs are the work's, and then any checks."""
        self._report(0)
        file = self._cache_file()
        graph = None if file is None or self._options["dot_checks"] else _cached(file)
        if graph is None:
            graph = self._lowered()
            if file is not None:
                _store(file, graph)
        self._report(len(_STAGES))
        return graph

    def _lowered(self) -> Graph:
        program, options = self._work.program, self._options
        rule: Rule = ALL_HALVED if options["enable_fp16"] else program._halving
        fetches = self._work.outputs[: self._fetches]
        self._reached("Fwd0", program._needed_for(fetches, Halving()))
        self._reached("Fwd1", program._needed_for(fetches, rule))
        if options["loss_scaling"] != 1:
            seeds = {seed for seed, _ in program._backwards}
            gradients = {gradient for _, found in program._backwards for gradient in found}
            rule = with_scaled_loss(rule, seeds, gradients, options["loss_scaling"])
        graph = replace(program._needed_for(self._outputs, rule), inputs=self.source.inputs)
        graph = self._reached("Bwd0", retype(graph, self._symbols))
        if options["partials_type_matmuls"] == "half":
            graph = with_half_partials(graph)
        if options["enable_floating_point_checks"]:
            graph = with_fault_checks(graph)
        return self._reached("Final", simplify(self._reached("PreAlias", graph)))

    def _reached(self, stage: str, graph: Graph) -> Graph:
        options = self._options
        if stage in options["dot_checks"]:
            shown = slice(options["first_dot_op"], options["final_dot_op"])
            picture = graph_files.to_dot(graph, shown, options["dot_op_names"])
            _write(Path(options["log_dir"], f"{stage}_main.dot"), picture)
        if stage != _STAGES[-1]:
            self._report(_STAGES.index(stage) + 1)
        return graph

    def _report(self, stages: int) -> None:
        total = self._options["compilation_progress_total"]
        if (logger := self._options["compilation_progress_logger"]) is not None:
            logger(total * stages // len(_STAGES), total)

    def _cache_file(self) -> Path | None:
        if not self._options["enable_engine_caching"]:
            return None
        program = self._work.program
        marked = {x for seed, found in program._backwards for x in (seed, *found)}
        places = [n for n, node in enumerate(program._trace.graph.nodes) if marked.intersection(node.outputs)]
        shaping = [self._options[name] for name in _SHAPING]
        key = [importlib.metadata.version("oarlock"), str(self.source), self._symbols, shaping, places]
        return Path(self._options["cache_path"], f"{_digest(repr(key))[:32]}.engine")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _cached(file: Path) -> Graph | None:
    """A damaged file is as good as none."""
    try:
        digest, _, text = file.read_text("ascii").partition("\n")
        return graph_files.from_json(text) if digest == _digest(text) else None
    except (OSError, ValueError):
        return None


def _store(file: Path, graph: Graph) -> None:
    with contextlib.suppress(TypeError):  # a `Print` that counts its turns cannot be stored
        text = graph_files.to_json(graph)
        _write(file, f"{_digest(text)}\n{text}")


def _write(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
