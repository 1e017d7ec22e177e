"""One step in Paddle's eager API or its predictor, on whichever implementation `import paddle` gives."""

import tempfile

import paddle
import paddle.nn.functional as F
from paddle import inference

from .paddle_models import MODELS
from .processes import cores
from .workloads import WEIGHT_DECAY, Batches, Case, Step, learning_rate, weights

VERSION = paddle.__version__


def _model(case: Case) -> paddle.nn.Layer:
    paddle.set_device("cpu")
    model = MODELS[case.model]()
    model.set_state_dict(weights(model.state_dict()))
    if case.mode == "infer":
        model.eval()
    return model


def save(case: Case, folder: str) -> None:
    """Write the model's files, with fixed sizes."""
    paddle.jit.save(_model(case), f"{folder}/{case.model}", [paddle.static.InputSpec(list(case.shape))])


def predicting(case: Case, folder: str, batches: Batches) -> Step:
    """Load the files that `save` wrote, and return the predictor's step."""
    config = inference.Config(f"{folder}/{case.model}.json", f"{folder}/{case.model}.pdiparams")
    config.enable_mkldnn()
    config.set_cpu_math_library_num_threads(cores())
    predictor = inference.create_predictor(config)
    given = predictor.get_input_handle(predictor.get_input_names()[0])
    result = predictor.get_output_handle(predictor.get_output_names()[0])

    def infer(step):
        given.copy_from_cpu(batches.inputs(step))
        predictor.run()
        return result.copy_to_cpu()

    return infer


def prepare(case: Case) -> Step:
    """Build the model and return its step."""
    batches = Batches(case)
    if case.manner == "predictor":
        with tempfile.TemporaryDirectory() as folder:
            save(case, folder)
            return predicting(case, folder, batches)
    model = _model(case)

    def forward(step):
        x = paddle.to_tensor(batches.inputs(step))
        if case.manner != "bfloat16":
            return model(x)
        with paddle.amp.auto_cast(dtype="bfloat16"):
            return model(x).astype("float32")

    def infer(step):
        with paddle.no_grad():
            return forward(step).numpy()

    if case.mode == "infer":
        return infer

    optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), weight_decay=WEIGHT_DECAY)

    def train(step):
        optimizer.set_lr(learning_rate(step))
        loss = F.cross_entropy(forward(step), paddle.to_tensor(batches.labels(step)), axis=1)
        if case.mode == "train-read":
            loss.item()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return train
