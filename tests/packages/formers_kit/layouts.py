"""Repeats runs of `runs.py` on several ranks, one layout after another: `layouts.py OUT.json LAYOUT...`."""

import json
import sys

import paddle
import runs
from paddle.distributed.auto_parallel.intermediate import parallelize

TENSOR = {"tensor_model_parallel_size": 2}
PIPELINE = {"pipeline_model_parallel_size": 2}


def arranged(replicas=1, sharding="", **settings):
    """The Trainer's arguments, which set `fleet` up if the job has no groups. The model comes after that."""
    paddle.distributed.destroy_process_group()
    half = settings.get("bf16", False)
    arguments = runs.arguments_of("output", replicas, sharding=sharding, amp_master_grad=half, **settings)
    # PaddleFormers refuses master gradients in float32, yet needs them to clip in a hybrid job.
    arguments.amp_master_grad |= arguments.use_hybrid_parallel
    return arguments


def llama(arguments, **settings):
    if arguments.pipeline_model_parallel_size > 1:
        # Without a mask in the data, a pipeline's default attention would see later tokens.
        settings |= {"kind": runs.models.LlamaForCausalLMPipe, "_attn_implementation": "sdpa"}
    return runs.llama(
        tensor_model_parallel_size=max(arguments.tensor_model_parallel_size, 1),
        tensor_parallel_rank=arguments.tensor_parallel_rank,
        sequence_parallel=arguments.sequence_parallel,
        max_sequence_length=runs.TOKENS.shape[1] - 1,
        **settings,
    )


def trained(replicas=1, **settings):
    """`replicas` is how many ranks see other data."""
    arguments = arranged(replicas, **settings)
    return runs.losses_of(llama(arguments), arguments)


def data():
    return trained(2)


def tensor():
    return trained(**TENSOR)


def tensor_and_sequence():
    return trained(**TENSOR, sequence_parallel=True)


def tensor_recomputing():
    arguments = arranged(**TENSOR, **runs.RECOMPUTING)
    return runs.losses_of(llama(arguments, **runs.RECOMPUTING, tensor_parallel_output=True), arguments)


def tensor_lora():
    arguments = arranged(**TENSOR)
    return runs.losses_of(runs.with_lora(llama(arguments), **TENSOR), arguments)


def tensor_bfloat16():
    return trained(**TENSOR, bf16=True, fp16_opt_level="O2")


def tensor_saved_and_loaded():
    llama(arranged(**TENSOR)).save_pretrained("saved")
    paddle.distributed.barrier()
    config = runs.models.AutoConfig.from_pretrained("saved", **TENSOR, tensor_parallel_output=False)
    return runs.logits(
        runs.models.AutoModelForCausalLM.from_pretrained("saved", config=config, dtype="float32")
    )


def tensor_greedy():
    model = llama(arranged(**TENSOR), tensor_parallel_output=False)
    return runs.generated(model, decode_strategy="greedy_search")


def pipeline():
    return trained(**PIPELINE)


def pipeline_interleaved():
    """Two empty layers make up the four chunks."""
    arguments = arranged(**PIPELINE)
    model = llama(arguments, virtual_pipeline_model_parallel_size=2, num_empty_layers_add_in_tail=2)
    assert model.get_num_virtual_stages() == 2
    return runs.losses_of(model, arguments)


def pipeline_untied():
    arguments = arranged(**PIPELINE)
    return runs.losses_of(llama(arguments, tie_word_embeddings=False), arguments)


def pipeline_bfloat16():
    return trained(**PIPELINE, bf16=True, fp16_opt_level="O2")


def tensor_and_pipeline():
    return trained(**TENSOR, **PIPELINE)


def pipeline_and_sharding():
    return trained(2, **PIPELINE, sharding="stage1", split_param=False)


def resuming_under_each_layout():
    """Each step's loss comes from another layout, which goes on from the last one's checkpoint."""
    sharding, found = {"replicas": 2, "sharding": "stage3", "split_param": False}, []
    for step, layout in enumerate([TENSOR, PIPELINE, sharding, {"replicas": 2}]):
        arguments = arranged(**layout, save_steps=step + 1)
        arguments.output_dir = f"layout{step}"
        resume = f"layout{step - 1}/checkpoint-{step}" if step else None
        found.append(runs.losses_of(llama(arguments), arguments, resume)[0])
    return found


def sharding(stage):
    """PaddleFormers allows `split_param`, its default, only in half precision."""
    return {"sharding": f"stage{stage}", "sharding_parallel_size": 2, "split_param": False}


def stage1():
    return trained(2, **sharding(1))


def stage3_recomputing_bfloat16():
    arguments = arranged(2, **sharding(3), **runs.RECOMPUTING, bf16=True, fp16_opt_level="O2")
    return runs.losses_of(llama(arguments, **runs.RECOMPUTING), arguments)


def resumed_under(**settings):
    """The losses of a run that saves after two steps, and then those of one that goes on from there."""
    first = trained(2, save_steps=2, **settings)
    arguments = arranged(2, **settings)
    second = runs.losses_of(llama(arguments), arguments, "output/checkpoint-2")
    assert len(second) == 2
    return first[:2] + second


def default_bfloat16_resumed():
    return resumed_under(sharding="stage1", bf16=True, fp16_opt_level="O2")


def stage2_resumed():
    return resumed_under(**sharding(2))


def stage3():
    return trained(2, **sharding(3))


def tensor_sequence_and_stage1():
    return trained(2, **TENSOR, **sharding(1), sequence_parallel=True)


def tensor_and_stage2():
    return trained(2, **TENSOR, **sharding(2))


def planned(replicas=1, **settings):
    """The Trainer always shuffles in this mode, which stays on for the rest of the job."""
    parallelize.has_parallelized_model = False
    switches = {"enable_auto_parallel": True, "use_intermediate_api": True, "gradient_accumulation_steps": 1}
    arguments = arranged(replicas, **switches, **settings)
    losses = runs.losses_of(model := runs.llama(use_single_model_implementation=True), arguments)
    assert model.lm_head.weight.num_shard == 2
    return losses


def auto_tensor():
    return planned(**TENSOR)


def auto_data():
    return planned(2)


if __name__ == "__main__":
    found = {name: globals()[name]() for name in sys.argv[2:]}
    if paddle.distributed.get_rank() == 0:
        with open(sys.argv[1], "w") as file:
            json.dump(found, file)
