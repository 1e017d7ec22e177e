"""Every option of `IpuStrategy`. Validation, the refusals and `docs/ipu-options.md` all come from here."""

from __future__ import annotations

import enum
from collections.abc import Collection
from typing import Any, NamedTuple

UNSET = 2**64 - 1


class Effect(enum.Enum):
    RESULTS = "Options that change results"
    REFUSED = "Options that would change results, and are refused unless they have their defaults"
    VALIDITY = "Options that change what is accepted"
    FILES = "Options for files and callbacks"
    HINT = "Hints for the hardware, which are stored and have no effect"


class Option(NamedTuple):
    type: str  # bool, uint64, double, string, vector or map; or callable or dict, which cannot be read
    default: Any
    effect: Effect
    meaning: str = ""
    allowed: Collection[Any] | None = None  # values; for a vector its items, and for a dict its keys


OPTIONS: dict[str, Option] = {}

_TYPES = {bool: "bool", int: "uint64", float: "double", str: "string", tuple: "vector", dict: "map"}


def _declare(effect: Effect, *rows: tuple[Any, ...], type: str | None = None) -> None:
    """A row is names, their default, and perhaps their meaning and what they allow."""
    for names, default, *rest in rows:
        for name in names.split():
            OPTIONS[name] = Option(type or _TYPES[default.__class__], default, effect, *rest)


def _within(group: str, names: str) -> str:
    return " ".join(f"{group}.{name}" for name in names.split())


# fmt: off
_declare(
    Effect.RESULTS,
    ("is_training", True, "Runs the backward pass and the optimizer too. If not, no weight changes."),
    ("enable_fp16", False, "Makes every float32 tensor and weight float16."),
    ("batches_per_step", 1, "B: the updates in each run."),
    ("micro_batch_size", 1, "Takes the place of an input's free first size."),
    ("enable_gradient_accumulation", False, "Allows `accumulation_factor`."),
    ("accumulation_factor", 1, "A: the micro-batches of each replica in an update."),
    ("enable_replicated_graphs", False, "Allows `replicated_graph_count`."),
    ("replicated_graph_count", 1, "R: the data-parallel copies, which run in turn."),
    ("accumulation_and_replication_reduction_type", 1,
     "Gradients are 0 summed, 1 averaged, or 2 summed by each replica for weights of its own.", range(3)),
    ("mean_accumulation_and_replication_reduction_strategy", 1,
     "0 keeps a running mean, and 1 divides at the end.", range(2)),
    ("random_seed", UNSET, "Gives the compiled program random numbers of its own, from this seed."),
    ("runtime_options.enable_eval", False, "Freezes weights and optimizer state. It is read at each run."),
    ("loss_scaling", 1.0, "Multiplies the loss for the backward pass, and then divides the gradients."),
    ("use_no_bias_optimizer", False, "Runs Adam, AdamW and Lamb without their bias correction."),
    ("partials_type_matmuls", "", "With `half`, float16 matrix products keep their totals in float16.",
     ("", "half", "float")),
    ("enable_half_partial", False, "Stands for `partials_type_matmuls`: true is `half`."),
    ("synthetic_data_mode", 0, "Replaces the feeds with 1 zeros, 2 normal or 3 uniform numbers.", range(4)),
    ("lr", 0.0, "Stands for the rate of the optimizer from `set_optimizer`. Without one, it is refused."),
    ("is_dynamic", False, "Is set by `set_optimizer`. In static mode it is refused."),
)
_declare(
    Effect.REFUSED,
    ("max_weight_norm", 65504.0, "Caps the norm of weights in Lamb."),
    ("accl1_type accl2_type accl3_type", "FLOAT", "The precision of the optimizer's state.",
     ("FLOAT", "FLOAT16")),
    ("weight_decay_mode", "", "Overrides the optimizer's kind of decay.", ("", "decay", "l2_regularization")),
    ("enable_stochastic_rounding", False, "Rounds to float16 at random."),
    ("enable_non_stable_softmax enable_stable_norm", False, "Chooses another formula."),
    ("group_norm_strided_channel_grouping", False, "Groups channels in another way."),
    ("automatic_loss_scaling_settings.enabled", False, "Adapts the loss scale."),
    ("automatic_loss_scaling_settings.bin_edge_location", 0.125, "Tunes that."),
    ("automatic_loss_scaling_settings.threshold_upper_count_proportion", 1e-7, "Tunes that."),
    ("enable_distribution enable_distributed_replicated_graphs", False, "Spreads replicas over hosts."),
    ("global_replication_factor", 1, "The replicas on all hosts."),
    ("global_replica_offset", 0, "This host's first replica."),
    ("onnx_dump_path", "", "Changes no result, but Oarlock writes no ONNX."),
)
_declare(
    Effect.VALIDITY,
    ("num_ipus", 1, "With manual sharding, each replica's share must cover every `ipu_index`."),
    ("virtual_graph_mode", 0, "Sharding is 0 off, 1 manual, 2 automatic or 3 phased.", range(4)),
    ("enable_manual_shard", False, "Stands for `virtual_graph_mode`: true is 1."),
    ("enable_pipelining", False, "Needs A, or without accumulation B, to be at least the number of stages."),
    ("enable_floating_point_checks", False,
     "Raises `FloatingPointError` if an operator gives an infinity or a NaN that no operand had."),
    ("enable_supported_data_type_casting", True, "If not, int64 feeds are refused."),
    ("enable_model_runtime_executor", False, "Serves requests: refuses training, and allows `timeout_ms`."),
    ("timeout_ms", 0.0,
     "If positive, serving fills a short batch up with zeros, and cuts each fetch to the rows fed."),
    ("compile_engine", True, "If not, the program is checked but cannot run."),
    ("custom_ops", (), "Is filled by `add_custom_op`. A program that calls one of them is refused."),
)
_declare(
    Effect.FILES,
    ("enable_engine_caching", False, "Keeps the lowered graph on disk, for the next `compile`."),
    ("cache_path", "session_cache", "The folder for that. `POPART_CACHE_DIR` sets both options."),
    ("log_dir", "", "The folder for `dot_checks`."),
    ("dot_checks", (), "The stages at which the graph is drawn, in `<stage>_main.dot`.",
     ("Fwd0", "Fwd1", "Bwd0", "PreAlias", "Final")),
    ("first_dot_op", 0, "The first operator that is drawn."),
    ("final_dot_op", 10000, "The operator before which drawing stops."),
    ("dot_op_names", False, "Adds each operator's number to its label."),
    ("compilation_progress_total", 100, "The `total` that the logger is given."),
)
_declare(
    Effect.FILES,
    ("compilation_progress_logger", None, "Is called with `progress` and `total` as `compile` goes on."),
    type="callable",
)
_declare(
    Effect.HINT,
    ("""constant_weights delay_var_updates enable_fully_connected_pass enable_merge_exchange enable_outlining
     enable_outlining_copy_cost_pruning enable_prefetch_datastreams enable_serialized_matmuls
     rearrange_anchors_on_host separate_call_op_pdfs strict_op_versions""", True),
    (_within("batch_serialization_settings", """concat_on_virtual_graph_change
     concat_on_execution_phase_change concat_on_pipeline_stage_change"""), True),
    ("""need_avg_shard alias_zero_copy create_implicit_pipelining_fwd_only_program decompose_grad_sum
     disable_grad_accumulation_tensor_streams enable_explicit_main_loops explicit_recomputation
     export_poplar_computation_graph export_poplar_vertex_graph group_host_sync
     instrument_with_hardware_cycle_counter opx_alias_checking opx_modify_checking
     schedule_non_weight_update_gradient_consumers_early use_host_copy_ops""", False),
    ("scaled_optimizer_state", False),  # it keeps float16 state in range, and the state here is float32
    ("auto_recomputation", 0, "", range(5)),
    ("merge_var_update", 0, "", range(4)),
    ("subgraph_copying_strategy batch_serialization_settings.transform_context", 0, "", range(2)),
    ("autodiff_settings.stitch_strategy batch_serialization_settings.batch_schedule", 1, "", range(4)),
    ("batch_serialization_settings.method", 0, "", range(3)),
    ("batch_serialization_settings.factor execution_phase_settings.phases num_io_tiles", 0),
    ("execution_phase_settings.stages", 2),
    ("merge_var_update_mem_threshold", 1_000_000),
    ("loose_threshold_at_peak", 8000),
    ("swap_limit_scheduler", 10**9),
    ("default_prefetch_buffering_depth", 111122),
    ("transitive_closure_optimization_threshold", 100_000),
    ("tiles_per_ipu", 4),
    ("num_buffers", 10),
    ("available_memory_proportion", 0.0),
    ("outline_threshold", 1.0),
    ("outline_sequence_break_cost", 10000.0),
    ("time_limit_scheduler", 1e9),
    ("kahn_tie_breaker", "greedy"),
    ("custom_codelet_compile_flags serialized_poprithms_shift_graphs_dir", ""),
    ("custom_codelets", ()),
    ("hardware_instrumentations", ("0",)),
    ("engine_options report_options convolution_options lstm_options gcl_options", {}),
)
_declare(
    Effect.HINT,
    ("location_activation location_weight location_optimizer location_accumulator", {}, "",
     ("on_chip", "use_replicated_tensor_sharding", "use_io_tiles_to_load", "use_io_tiles_to_store",
      "min_elements_for_off_chip", "min_elements_for_replicated_tensor_sharding", "sharding_domain_with_all",
      "sharding_domain_with_consecutive", "sharding_domain_with_orthogonal")),
    ("replicated_collectives_settings", {}, "",
     ("prepare_schedule_for_merging_collectives", "merge_all_reduce_collectives")),
    ("accumulate_outer_fragment", {}),
    ("custom_op", {}, "", ("paddle_op", "popart_op", "domain", "version")),
    type="dict",
)
# fmt: on
