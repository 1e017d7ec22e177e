import importlib.util
import json

import pytest

PROGRAM = """
    import json
    from pathlib import Path

    import numpy as np
    import paddle
    from paddleseg import core, datasets, models, transforms
    from PIL import Image

    rng, losses = np.random.default_rng(0), []
    paddle.seed(0)
    np.random.seed(0)
    for n in range(16):  # a red and a green square on noise
        image, label = rng.integers(0, 120, (64, 64, 3), np.uint8), np.zeros((64, 64), np.uint8)
        for channel in (0, 1):
            top, left = rng.integers(0, 40, 2)
            image[top : top + 24, left : left + 24] = np.eye(3)[channel] * 230
            label[top : top + 24, left : left + 24] = channel + 1
        Image.fromarray(image).save(f"{n}.png")
        Image.fromarray(label).save(f"{n}_label.png")
    Path("list.txt").write_text("".join(f"{n}.png {n}_label.png\\n" for n in range(16)))

    class Noted(models.CrossEntropyLoss):
        def forward(self, *args, **keywords):
            losses.append(float(loss := super().forward(*args, **keywords)))
            return loss

    def dataset(mode, *steps):
        return datasets.Dataset(mode, ".", [*steps, transforms.Normalize()], 3, 3, "list.txt", "list.txt")

    model = models.LPSNet([1] * 5, [8, 16, 16, 32, 32], [1.0, 0.5], 3)
    rate = paddle.optimizer.lr.PolynomialDecay(0.05, 60, power=0.9)
    core.train(
        model,
        dataset("train", transforms.RandomHorizontalFlip()),
        dataset("val"),
        paddle.optimizer.Momentum(rate, parameters=model.parameters(), weight_decay=4e-5),
        iters=60,
        batch_size=4,
        num_workers=1,
        use_ema=True,
        losses={"types": [Noted()], "coef": [1]},
    )
    model.set_state_dict(paddle.load("output/best_model/model.pdparams"))
    Path("result.json").write_text(json.dumps([losses, core.evaluate(model, dataset("val"))[0]]))
"""


@pytest.mark.skipif(not importlib.util.find_spec("paddleseg"), reason="needs PaddleSeg: see CONTRIBUTING.md")
def test_its_own_loop_lowers_the_loss_and_saves_a_model_that_segments(oarlock_command, tmp_path):
    # Its log indexes the array of a 0-d loss, as was done in Paddle 2.
    finished = oarlock_command("run", "train.py", files={"train.py": PROGRAM}, FLAGS_set_to_1d="1")
    assert finished.returncode == 0, finished.stderr
    losses, mean_iou = json.loads((tmp_path / "result.json").read_text())
    assert len(losses) == 60
    assert max(losses[-5:]) < losses[0] / 3
    assert mean_iou > 0.6
