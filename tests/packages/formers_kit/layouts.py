"""Repeats runs of `runs.py` on several ranks, one layout after another: `layouts.py OUT.json LAYOUT...`."""

import json
import sys

import paddle
import runs

FLOAT32 = {"amp_master_grad": False}
TENSOR = {"tensor_model_parallel_size": 2}


def arranged(replicas=1, **settings):
    """The Trainer's arguments, which set `fleet` up if the job has no groups. The model comes after that."""
    paddle.distributed.destroy_process_group()
    return runs.arguments_of("output", replicas, **settings)


def llama(arguments, **settings):
    return runs.llama(
        tensor_model_parallel_size=max(arguments.tensor_model_parallel_size, 1),
        tensor_parallel_rank=arguments.tensor_parallel_rank,
        sequence_parallel=arguments.sequence_parallel,
        **settings,
    )


def trained(replicas=1, **settings):
    """`replicas` is how many ranks see other data."""
    arguments = arranged(replicas, **settings)
    return runs.losses_of(llama(arguments), arguments)


def data():
    return trained(2, **FLOAT32)


def tensor():
    return trained(**TENSOR, **FLOAT32)


def tensor_and_sequence():
    return trained(**TENSOR, **FLOAT32, sequence_parallel=True)


def tensor_recomputing():
    arguments = arranged(**TENSOR, **FLOAT32, **runs.RECOMPUTING)
    return runs.losses_of(llama(arguments, **runs.RECOMPUTING, tensor_parallel_output=True), arguments)


def tensor_lora():
    arguments = arranged(**TENSOR, **FLOAT32)
    return runs.losses_of(runs.with_lora(llama(arguments), **TENSOR), arguments)


def tensor_bfloat16():
    return trained(**TENSOR, bf16=True, fp16_opt_level="O2")


def tensor_greedy():
    model = llama(arranged(**TENSOR, **FLOAT32), tensor_parallel_output=False)
    return runs.generated(model, decode_strategy="greedy_search")


if __name__ == "__main__":
    found = {name: globals()[name]() for name in sys.argv[2:]}
    if paddle.distributed.get_rank() == 0:
        with open(sys.argv[1], "w") as file:
            json.dump(found, file)
