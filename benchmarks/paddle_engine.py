"""One step in Paddle's eager API, on whichever implementation `import paddle` gives."""

import paddle
import paddle.nn.functional as F

from .paddle_models import MODELS
from .workloads import WEIGHT_DECAY, Batches, Case, Step, learning_rate, weight

VERSION = paddle.__version__


def prepare(case: Case) -> Step:
    """Build the model and return its step."""
    paddle.set_device("cpu")
    model = MODELS[case.model]()
    model.set_state_dict({name: weight(name, value.shape) for name, value in model.state_dict().items()})
    batches = Batches(case)

    def infer(step):
        with paddle.no_grad():
            return model(paddle.to_tensor(batches.inputs(step))).numpy()

    if case.mode == "infer":
        model.eval()
        return infer

    optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), weight_decay=WEIGHT_DECAY)

    def train(step):
        optimizer.set_lr(learning_rate(step))
        logits = model(paddle.to_tensor(batches.inputs(step)))
        loss = F.cross_entropy(logits, paddle.to_tensor(batches.labels(step)))
        if case.mode == "train-read":
            loss.item()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return train
