"""Uses PaddleFormers on tiny models, and writes what came of it: `runs.py OUT.json [--paddle] RUN...`.

`--paddle` avoids what the real Paddle has only for GPUs.
"""

import json
import sys
import tempfile
import zlib

import numpy as np
import paddle
from paddleformers import transformers as models
from paddleformers.peft import LoRAConfig, LoRAModel
from paddleformers.trainer import Trainer, TrainerCallback, TrainingArguments

SIZES = {
    "vocab_size": 48, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2,
    "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4, "max_position_embeddings": 32,
    "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2,
    "fuse_rms_norm": "--paddle" not in sys.argv,  # Paddle has that kernel only for GPUs
}  # fmt: skip
EXPERTS = {
    "moe_num_experts": 4, "moe_k": 2, "moe_intermediate_size": 8, "moe_layer_start_index": 1,
    "moe_layer_end_index": 1, "moe_group": "dummy", "num_nextn_predict_layers": 0,
}  # fmt: skip
RECOMPUTING = {"recompute_granularity": "full", "recompute_method": "uniform", "recompute_num_layers": 1}
TOKENS = np.random.RandomState(0).randint(3, 48, (16, 9))


def seeded(model):
    """A weight that ranks share gets this rank's piece of the same numbers."""
    for key, x in model.state_dict().items():
        if x.ndim > 1 and not x.stop_gradient:
            shape, axis, rank, count = list(x.shape), 0, 0, 1
            if x.is_distributed:
                group = paddle.distributed.fleet.get_hybrid_communicate_group().get_model_parallel_group()
                axis, rank, count = x.split_axis, group.rank, group.nranks
            shape[axis] *= count
            if key == "model.embed_tokens.weight" and model.config.tie_word_embeddings:
                key = "lm_head.weight"  # which another stage may hold
            whole = np.random.RandomState(zlib.crc32(key.encode())).normal(0, 0.3, shape)
            numbers = np.split(whole, count, axis)[rank]
            x.set_value(paddle.to_tensor(numbers, "float32").astype(x.dtype))
    return model


def llama(kind=models.LlamaForCausalLM, **settings):
    return seeded(kind(models.LlamaConfig(**SIZES, **settings)))


def ernie_with_experts(**settings):
    paddle.distributed.fleet.init(is_collective=True)
    config = models.Ernie4_5_MoeConfig(**SIZES, **EXPERTS, **settings)
    return seeded(models.Ernie4_5_MoeForCausalLM(config))


class Losses(TrainerCallback):
    def __init__(self):
        self.seen = []

    def on_log(self, args, state, control, logs=None, **others):
        self.seen += [logs["loss"]] if "loss" in logs else []


def arguments_of(folder, replicas=1, **settings):
    """Four steps, each of two batches of two rows, which the replicas share."""
    settings = {"gradient_accumulation_steps": 2, "dataloader_shuffle": False} | settings
    return TrainingArguments(
        folder, device="cpu", max_steps=4, per_device_train_batch_size=2 // replicas, learning_rate=0.01,
        logging_steps=1, report_to="none", disable_tqdm=True, **settings,
    )  # fmt: skip


def losses_of(model, arguments, resume=None):
    data = [{"input_ids": row[:-1], "labels": row[1:]} for row in TOKENS]
    Trainer(model, args=arguments, train_dataset=data, callbacks=[losses := Losses()]).train(resume)
    return losses.seen


def trained(model, folder=None, resume=None, **settings):
    with tempfile.TemporaryDirectory() as scratch:
        return losses_of(model, arguments_of(folder or scratch, **settings), resume)


def logits(model):
    model.eval()
    return model(paddle.to_tensor(TOKENS[:1]))[0].astype("float32").numpy()[0, -1].tolist()


def generated(model=None, **settings):
    (model := model or llama()).eval()
    return model.generate(paddle.to_tensor(TOKENS[:2, :4]), max_new_tokens=6, **settings)[0].tolist()


def greedy():
    return generated(decode_strategy="greedy_search")


def beams():
    return generated(decode_strategy="beam_search", num_beams=3)


def sampling():
    """So cold that it has one outcome."""
    return generated(decode_strategy="sampling", top_k=5, top_p=0.9, temperature=0.001)


def saved_and_loaded():
    with tempfile.TemporaryDirectory() as folder:
        llama().save_pretrained(folder)
        return logits(models.AutoModelForCausalLM.from_pretrained(folder, dtype="float32"))


def training():
    return trained(llama(), amp_master_grad=False)


def untied():
    return trained(llama(tie_word_embeddings=False), amp_master_grad=False)


def shuffled():
    return trained(llama(), amp_master_grad=False, gradient_accumulation_steps=1, dataloader_shuffle=True)


def recomputing():
    return trained(llama(**RECOMPUTING), amp_master_grad=False)


def with_lora(model, **settings):
    config = LoRAConfig(target_modules=[".*qkv_proj.*", ".*[qv]_proj.*"], r=2, lora_alpha=4, **settings)
    (model := LoRAModel(model, config)).mark_only_lora_as_trainable()
    return seeded(model)


def lora():
    return trained(with_lora(llama()), amp_master_grad=False)


def lora_saved_and_loaded():
    model = seeded(LoRAModel(llama(), LoRAConfig(target_modules=[".*[qv]_proj.*"], r=2)))
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        return logits(LoRAModel.from_pretrained(llama(), folder))


def bfloat16():
    return trained(llama(), bf16=True, fp16_opt_level="O2")


def resumed(**settings):
    """The last two losses of an unbroken run, and those of one that went on from its second step."""
    paddle.distributed.fleet.init(is_collective=True)
    with tempfile.TemporaryDirectory() as folder:
        whole = trained(llama(), folder, save_steps=2, **settings)
        return [whole[2:], trained(llama(), resume=f"{folder}/checkpoint-2", **settings)[-2:]]


def resuming():
    return resumed(amp_master_grad=False)


def resuming_bfloat16():
    return resumed(bf16=True, fp16_opt_level="O2")


def experts():
    """The gradients of a loss, and its differences for small steps along them."""
    # The router's own losses add to the gradients, though not to the result.
    unbalanced = {"router_aux_loss_coef": 0, "router_z_loss_coef": 0, "moe_orthogonal_loss_lambda": 0}
    (model := ernie_with_experts(**unbalanced)).eval()
    tokens = paddle.to_tensor(TOKENS[:2])

    def loss():
        return model(tokens, return_dict=True).logits.square().mean()

    loss().backward()
    block, found = model.model.layers[1].mlp, []
    for x in block.gate.weight, block.experts[0].down_proj.weight, model.model.layers[0].mlp.down_proj.weight:
        start, slope, ends = x.numpy(), float(x.grad.norm()), []
        for step in 5e-4, -5e-4, 0:  # too small to change a choice of experts
            x.set_value(start + step * x.grad.numpy() / slope)
            ends.append(float(loss()))
        found.append([slope, (ends[0] - ends[1]) / 1e-3])
    single = trained(ernie_with_experts(), amp_master_grad=False)
    return {
        "slopes": found,
        "losses": [single, trained(ernie_with_experts(), bf16=True, fp16_opt_level="O2")],
    }


if __name__ == "__main__":
    if "--paddle" in sys.argv:
        paddle.device.synchronize = lambda: None  # the Trainer calls it, and Paddle refuses on a CPU
    with open(sys.argv[1], "w") as file:
        json.dump({name: globals()[name]() for name in sys.argv[2:] if name != "--paddle"}, file)
