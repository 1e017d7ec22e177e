"""The other side of the tests that compare with the real Paddle.

Each line of its input names a folder that holds a call. It puts the result there and prints a status.
"""

import contextlib
import multiprocessing
import os
import pickle
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.static import InputSpec

assert paddle.__name__ == "paddle", "this must not run on Oarlock"


def run(jobs):
    """For each prefix and its inputs: the predictor's outputs, or its complaint."""
    results = []
    for prefix, arrays in jobs:
        suffix = "json" if os.path.exists(f"{prefix}.json") else "pdmodel"
        config = paddle.inference.Config(f"{prefix}.{suffix}", f"{prefix}.pdiparams")
        config.switch_ir_optim(suffix == "json")  # the older passes need every variable's true type
        config.disable_mkldnn()
        config.disable_glog_info()
        try:
            predictor = paddle.inference.create_predictor(config)
            for name, array in zip(predictor.get_input_names(), arrays, strict=True):
                predictor.get_input_handle(name).copy_from_cpu(array)
            predictor.run()
            results.append(
                [predictor.get_output_handle(x).copy_to_cpu() for x in predictor.get_output_names()]
            )
        except Exception as error:
            results.append(repr(error)[-600:])
    return results


def _legacy(kind, inputs, outputs, attrs, lengths):
    program = paddle.static.Program()
    block, feed = program.global_block(), {k: x for slot in inputs.values() for k, x in slot.items()}
    for name, x in feed.items():
        block.create_var(name=name, shape=x.shape, dtype=x.dtype, lod_level=int(name in lengths))
    proto = paddle.base.framework.OpProtoHolder.instance().get_op_proto(kind)
    slots = {x.name: [x.name] for x in proto.outputs if not x.dispensable or kind == "batch_norm"} | outputs
    # Its kernels take for granted that a state's output is the input's memory.
    states = {"LossScaling": "PrevLossScaling", "OutGoodSteps": "InGoodSteps", "OutBadSteps": "InBadSteps"}
    states |= {f"{name}Out": name for name in feed}
    if kind == "update_loss_scaling":
        states |= dict(zip(outputs["Out"], inputs["X"]))
    if kind == "check_finite_and_unscale":
        slots["Out"] = outputs.get("Out", [f"{name}_out" for name in inputs["X"]])
    made = {
        name: block.var(states[name]) if name in states else block.create_var(name=f"the_{name}")
        for names in slots.values()
        for name in names
    }
    results = {slot: [made[name] for name in names] for slot, names in slots.items()}
    operands = {slot: list(map(block.var, names)) for slot, names in inputs.items()}
    block.append_op(type=kind, inputs=operands, outputs=results, attrs=attrs)
    feed = {name: x.copy() for name, x in feed.items()}
    feed |= {k: paddle.base.create_lod_tensor(feed[k], [n], paddle.CPUPlace()) for k, n in lengths.items()}
    wanted = [name for names in outputs.values() for name in names]
    found = paddle.static.Executor().run(program, feed, [made[name] for name in wanted], return_numpy=False)
    return dict(zip(wanted, map(np.array, found)))


def run_legacy(jobs):
    """For each operator with its slots and attributes: its results by name."""
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        return [_legacy(*job) for job in jobs]


def load_and_call(prefix, arrays):
    return [y.numpy() for y in paddle.utils.flatten(paddle.jit.load(prefix)(*map(paddle.to_tensor, arrays)))]


def resume_for_one_step(stem):
    model = nn.Linear(3, 2)
    optimizer = paddle.optimizer.AdamW(0.1, parameters=model.parameters())
    model.set_state_dict(paddle.load(f"{stem}.pdparams"))
    optimizer.set_state_dict(paddle.load(f"{stem}.pdopt"))
    model(paddle.ones([4, 3])).square().sum().backward()
    optimizer.step()
    paddle.save(model.state_dict(), f"{stem}.pdparams")
    paddle.save(optimizer.state_dict(), f"{stem}.pdopt")


class Causal(nn.Layer):
    def __init__(self):
        super().__init__()
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(32, 4, 64), 2)

    def forward(self, x):
        length = paddle.shape(x)[1]
        return self.decoder(x, x[:, 1:] * 2, paddle.triu(paddle.full([length, length], -np.inf), 1))


class Flow(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(32, 32)

    def forward(self, x):
        turn = paddle.zeros([1], "int64")
        while turn < paddle.shape(x)[0] + 1:
            x = paddle.tanh(self.linear(x))
            if x.mean() > 0:
                x = x * 2
            turn += 1
        return x, turn


class Padded(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(32, 8, 2, direction="bidirect")

    def forward(self, x):
        return self.lstm(x, sequence_length=paddle.shape(x)[1] - paddle.arange(paddle.shape(x)[0]))


SEQUENCE_MODELS = {
    "encoder": lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, activation="gelu"), 2),
    "decoder": Causal,
    "lstm": lambda: nn.LSTM(32, 8, 2),
    "padded_lstm": Padded,
    "gru": lambda: nn.GRU(32, 8, direction="bidirect"),
    "flow": Flow,
}


def export(name, side, prefix):
    """Saves the model, and gives its inputs and outputs at two batch sizes."""
    paddle.seed(0)
    rng, tail = np.random.default_rng(0), (1 if name == "LeNet" else 3, side, side)
    model = getattr(paddle.vision.models, name)() if side else SEQUENCE_MODELS[name]()
    model.eval()
    inputs = [rng.standard_normal((n, *tail) if side else (n, 4 + n, 32), "float32") for n in (1, 3)]
    outputs = [[y.numpy() for y in paddle.utils.flatten(model(paddle.to_tensor(x)))] for x in inputs]
    paddle.jit.save(model, prefix, [InputSpec([None, *tail] if side else [None, None, 32])])
    return list(zip(inputs, outputs))


class _Detector(nn.Layer):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.head = kind, nn.Conv2D(3, 16, 4, 4)

    def forward(self, image, image_sizes):
        vision, x = paddle.vision.ops, self.head(image)
        priors, spread = vision.prior_box(x, image, [4.0], [9.0])
        if self.kind == "priors":
            codes = x[:, :8].transpose([0, 2, 3, 1]).reshape([0, -1, 4])
            return [
                vision.box_coder(priors.reshape([-1, 4]), [0.1] * 4, codes, "decode_center_size"),
                -image_sizes,
            ]
        if self.kind == "two_stages":
            boxes, _, counts = vision.generate_proposals(
                x[:, 8:10], x[:, :8], image_sizes.astype("float32"), priors * 16, spread, return_rois_num=True
            )
            levels, order, tallies = vision.distribute_fpn_proposals(boxes, 2, 3, 3, 5, rois_num=counts)
            pooled = [vision.roi_align(x, *level, 2, 0.25) for level in zip(levels, tallies)]
            return [
                *pooled,
                order,
                *(pool(x, boxes, counts, 2, 0.25) for pool in (vision.roi_pool, vision.psroi_pool)),
            ]
        boxes, scores = vision.yolo_box(x, image_sizes, [5, 7, 9, 6], 3, 0.1, 4)
        if self.kind == "matrix_nms":
            return list(
                vision.matrix_nms(boxes, scores.transpose([0, 2, 1]), 0.1, 0.2, 20, 15, return_index=True)
            )
        return list(
            paddle._C_ops.multiclass_nms3(
                boxes, scores.transpose([0, 2, 1]), None, 0.1, 20, 15, 0.2, False, 1.0, -1
            )
        )


def export_detector(kind, prefix):
    """Saves the model, and gives its inputs and outputs at two batch sizes."""
    paddle.seed(0)
    rng, model = np.random.default_rng(0), _Detector(kind)
    inputs = [[rng.standard_normal((n, 3, 16, 16), "float32"), np.full((n, 2), 16, "int32")] for n in (1, 3)]
    outputs = [[y.numpy() for y in model(*map(paddle.to_tensor, arrays))] for arrays in inputs]
    paddle.jit.save(model, prefix, [InputSpec([None, 3, 16, 16]), InputSpec([None, 2], "int32")])
    return list(zip(inputs, outputs))


def vision_model(name, settings, x, path):
    """A new model's summary. Then, with the weights that it saves: its outputs and gradients."""
    paddle.seed(0)
    model, rng = getattr(paddle.vision.models, name)(**settings), np.random.default_rng(0)
    model.eval()
    start = {
        key: (weight.numpy().std(), abs(weight.numpy()).max()) for key, weight in model.state_dict().items()
    }
    kinds = nn.Dropout | nn.BatchNorm2D
    options = {key: layer.extra_repr() for key, layer in model.named_sublayers() if isinstance(layer, kinds)}
    for weight in model.parameters():
        if weight.ndim == 1:  # so that no two normalisations are alike
            weight.set_value(weight.numpy() + rng.uniform(-0.2, 0.2, weight.shape).astype("float32"))
    paddle.save(model.state_dict(), path)
    x = paddle.to_tensor(x, stop_gradient=False)
    outputs = paddle.utils.flatten(model(x))
    sum(y.sum() for y in outputs).backward()
    small = {key: w for key, w in model.named_parameters() if not w.stop_gradient and w.size < 10**6}
    gradients = {key: w.grad.numpy() for key, w in (small | {"x": x}).items()}
    return start, options, [y.numpy() for y in outputs], gradients


def _rarer_operators(x):
    """Of two images of 4 by 4 by 4."""
    F, ops, vision = nn.functional, paddle._C_ops, paddle.vision.ops
    boxes, counts = paddle.to_tensor([[0.5, 0, 3, 2.5], [1, 1, 2, 3.5]]), paddle.to_tensor([1, 1], "int32")
    ids = paddle.arange(4)
    return [
        *(F.grid_sample(x, x[..., :2], padding_mode=mode) for mode in ("zeros", "border", "reflection")),
        vision.deform_conv2d(x, x, x[:, :, :1, :1], deformable_groups=2, mask=x[:, :2]),
        vision.roi_align(x, boxes, counts, 2, sampling_ratio=2),
        F.conv3d(x[:, None], x[:, None, :2, :3, :2], stride=[1, 2, 1], padding=1),
        F.unfold(x, 2, paddings=1),
        F.temporal_shift(x, 2),
        paddle.cumprod(x, 2),
        paddle.diagonal(x, 1, 1, 3),
        ops.fill_diagonal(x[0, 0], 2.0, 1, False),
        ops.fill_diagonal_tensor(x, paddle.ones([2, 4, 4]), 0, 2, 3),
        ops.affine_channel(x, x[0, 0, 0], x[1, 0, 0], "NCHW"),
        ops.swiglu(x, None),
        ops.fill(x, 3.0),
        paddle.repeat_interleave(x, ids, 1),
        paddle.shard_index(ids[:, None], 4, 2, 1),
        paddle.is_empty(x),
        paddle.static.accuracy(x[0, 0], ids[:, None], 2),
    ]


def export_rarer_operators(prefix, array):
    """Gives the results, and the gradient of the sum of the sines of each of the first 14."""
    paddle.enable_static()
    with paddle.static.program_guard(program := paddle.static.Program()):
        x = paddle.static.data("x", array.shape)
        x.stop_gradient = False
        results, executor = _rarer_operators(x), paddle.static.Executor()
        paddle.static.save_inference_model(prefix, [x], results, executor, program=program)
        gradients = [paddle.static.gradients(y.sin().sum(), x)[0] for y in results[:14]]
        return [executor.run(program, {"x": array}, fetches) for fetches in (results, gradients)]


def export_counts_and_ranks(prefix, array):
    """Gives the results. The array is 3 by 4, and lies between 0 and 2."""
    paddle.enable_static()
    with paddle.static.program_guard(program := paddle.static.Program()):
        x, executor = paddle.static.data("x", array.shape), paddle.static.Executor()
        ids = (x * 2).astype("int64")
        results = paddle.utils.flatten([
            paddle.unique(ids, True, True, True), paddle.unique_consecutive(ids, True, True, 1),
            paddle.bincount(ids[0], x[0], 7), paddle.histogram(x, 4, 0, 2), paddle.bucketize(x, x[0].sort()),
            paddle.cummax(x, 1), paddle.cummin(x), paddle.median(x, 1), paddle.nanmedian(x, 0, mode="min"),
            paddle.quantile(x, 0.3), paddle.renorm(x, 2, 0, 1.0), paddle.reduce_as(x, x[0]),
            paddle.broadcast_tensors([x, x[:1]]), paddle.range(0, 3), paddle.logspace(0, 1, 4),
            paddle.tril_indices(3, 2), paddle.triu_indices(2, 3), paddle.equal_all(x, x),
            *(close(x, x * 1.1, atol=0.1) for close in (paddle.isclose, paddle.allclose)),
        ])  # fmt: skip
        paddle.static.save_inference_model(prefix, [x], results, executor, program=program)
        return executor.run(program, {"x": array}, results)


class _Collector(nn.Layer):
    """Gathers regions image by image, as the heads of two-stage detectors do."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 4)

    def forward(self, x):
        x, ops = self.linear(x), paddle.vision.ops
        boxes, counts = x * x + paddle.to_tensor([0.0, 0, 9, 30]), paddle.to_tensor([1, 0, 3], "int32")
        features = nn.functional.interpolate(paddle.reshape(x[:3], [3, 1, 2, 2]), [16, 16])
        levels, order, tallies = ops.distribute_fpn_proposals(boxes, 2, 5, 4, 20, rois_num=counts)
        pooled = paddle.concat([ops.roi_align(features, z, n, 2, 0.5) for z, n in zip(levels, tallies)])
        pooled, parts, start = paddle.gather(pooled, order), [], 0
        for n in range(paddle.shape(counts)[0]):
            if counts[n] == 0:
                part = paddle.zeros([1, 1, 2, 2])
            else:
                part = paddle.mean(pooled[start : start + counts[n]], 0, keepdim=True)
                start += counts[n]
            parts.append(part)
        return paddle.concat(parts), parts[2], paddle.concat(parts[1:3])


def export_quantized(prefix, array):
    """With Paddle's own tool, which writes only the legacy format."""
    paddle.seed(0)
    model = nn.Sequential(nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 5))
    tool = paddle.quantization.ImperativeQuantAware(
        weight_quantize_type="channel_wise_abs_max", onnx_format=True
    )
    tool.quantize(model)
    model(paddle.to_tensor(array))
    model.eval()
    with _format(legacy=True):
        tool.save_quantized_model(model, prefix, input_spec=[InputSpec([None, 3, 4, 4])])


def _format(legacy):
    return paddle.pir_utils.DygraphOldIrGuard() if legacy else contextlib.nullcontext()


def export_collector(prefix, legacy):
    paddle.seed(0)
    if legacy:  # its branches need this function, which no longer works in that format
        paddle.logical_not = lambda x: paddle.cast(x, "int32") == 0
    with _format(legacy):
        paddle.jit.save(paddle.jit.to_static(_Collector(), [InputSpec([None, 3])], full_graph=True), prefix)


def _answer(folder):
    with (folder / "log").open("w") as log:
        for stream in sys.stdout, sys.stderr:
            os.dup2(log.fileno(), stream.fileno())
    name, arguments = pickle.loads((folder / "call").read_bytes())
    (folder / "result").write_bytes(pickle.dumps(globals()[name](*arguments)))


if __name__ == "__main__":
    while folder := sys.stdin.readline().rstrip("\n"):
        # A fork starts from Paddle's first state, as a new process would, but need not import it again.
        child = multiprocessing.get_context("fork").Process(target=_answer, args=[Path(folder)])
        child.start()
        child.join()
        print(child.exitcode, flush=True)
