"""Repeats runs of `runs.py` on several ranks, one layout after another: `layouts.py OUT.json LAYOUT...`."""

import json
import sys

import paddle
import runs

TENSOR = {"tensor_model_parallel_size": 2}


def arranged(replicas=1, sharding="", **settings):
    """The Trainer's arguments, which set `fleet` up if the job has no groups. The model comes after that."""
    paddle.distributed.destroy_process_group()
    half = settings.get("bf16", False)
    arguments = runs.arguments_of("output", replicas, sharding=sharding, amp_master_grad=half, **settings)
    # PaddleFormers refuses master gradients in float32, yet needs them to clip in a hybrid job.
    arguments.amp_master_grad |= arguments.use_hybrid_parallel
    return arguments


def llama(arguments, **settings):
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


def tensor_greedy():
    model = llama(arranged(**TENSOR), tensor_parallel_output=False)
    return runs.generated(model, decode_strategy="greedy_search")


if __name__ == "__main__":
    found = {name: globals()[name]() for name in sys.argv[2:]}
    if paddle.distributed.get_rank() == 0:
        with open(sys.argv[1], "w") as file:
            json.dump(found, file)
