"""Ranks that share each batch train and score a `Model` as one process would."""

import os

import numpy as np
import paddle

rng = np.random.default_rng(0)
features, labels = rng.normal(size=(5, 2)).astype("float32"), rng.integers(0, 3, (5, 1))
start = rng.normal(size=(2, 3)).astype("float32")


def data(count):
    return paddle.io.Subset(
        paddle.io.TensorDataset([*map(paddle.to_tensor, (features, labels))]), range(count)
    )


def built():
    model = paddle.Model(paddle.nn.Linear(2, 3, paddle.nn.initializer.Assign(start)))
    optimizer = paddle.optimizer.SGD(0.5, model.parameters())
    model.prepare(optimizer, paddle.nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    return model


shared, alone = built(), built()
shared.fit(data(4), batch_size=1, shuffle=False, accumulate_grad_batches=2, save_dir="saved", verbose=0)
alone.fit([(features[n : n + 2], labels[n : n + 2]) for n in (0, 2)], accumulate_grad_batches=2, verbose=0)
(found,) = shared.predict(data(5), 2, stack_outputs=True, verbose=0)
np.testing.assert_allclose(found, alone.predict_batch(features)[0], atol=1e-5)
scores = shared.evaluate(data(5), 3, verbose=0)
expected = alone.evaluate([(features, labels)], verbose=0)
np.testing.assert_allclose(np.hstack([*scores.values()]), np.hstack([*expected.values()]), atol=1e-5)
assert os.path.exists("saved/final.pdparams")
print("finished")
