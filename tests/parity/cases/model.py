"""paddle.Model with its callbacks, paddle.summary and paddle.flops."""

import os
import tempfile

from kit import array, compare, ints, nn, np, paddle

C, Spec, Accuracy = paddle.callbacks, paddle.static.InputSpec, paddle.metric.Accuracy
paddle.Tensor.__int__ = lambda x: int(x.item())  # Paddle's `flops` needs what newer NumPy refuses


class Data(paddle.io.Dataset):
    def __init__(self, count):
        self.samples = list(zip(array(count, 2), ints(count, 1, high=3).numpy()))

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        return self.samples[index]


class Diary(C.Callback):
    def __init__(self):
        self.events = []
        for name in dir(C.Callback):
            if name.startswith("on_"):
                setattr(self, name, lambda *given, name=name: self.note(name, *given))

    def note(self, name, *given):
        self.events.append(f"{name}{given[:-1]}")
        if name in ("on_train_batch_end", "on_eval_end"):
            logs = given[-1]
            scores = np.hstack([logs[key] for key in self.params["metrics"]])
            self.events.append([logs["step"], logs["batch_size"], scores])


def built(metrics=None, loss=nn.CrossEntropyLoss(), rate=0.1, inputs=None):  # noqa: B008
    network = nn.Linear(2, 3, weight_attr=nn.initializer.Assign(array(2, 3)))
    model = paddle.Model(network, inputs)
    model.prepare(paddle.optimizer.Momentum(rate, parameters=model.parameters()), loss, metrics)
    return model


def fitted(model, *arguments, callbacks=(), **settings):
    diary, folder = Diary(), tempfile.mkdtemp(dir=".")
    model.fit(*arguments, callbacks=[diary, *callbacks], save_dir=folder, **settings)
    weights = model.network.weight.numpy()
    return diary.events, diary.params, weights, model._optimizer.get_lr(), sorted(os.listdir(folder))


def batch():
    return [array(2, 2)], [ints(2, 1, high=3).numpy()]


def steered(callback, values):
    callback.set_model(model := built())
    callback.on_train_begin()
    seen = []
    for value in values:
        callback.on_eval_end({callback.monitor: [value]})
        seen.append([model.stop_training, model._optimizer.get_lr()])
    return np.array(seen)


class Network(nn.Layer):
    """It has a parameter of its own, a frozen one, a layer that runs twice and one that does not run."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2D(2, 2, 3), nn.BatchNorm2D(2), nn.ReLU(), nn.Flatten())
        self.twice, self.idle, self.own = nn.Linear(8, 8), nn.Linear(1, 1), self.create_parameter([5])
        self.twice.bias.stop_gradient = True

    def forward(self, image):
        return self.twice(self.twice(self.features(image)))


class Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.cells = nn.Embedding(5, 4), nn.LSTM(4, 3, 2)

    def forward(self, words, scale):
        return self.cells(self.words(words) * scale)


def counts(*arguments, **settings):
    return {key: int(count) for key, count in paddle.summary(*arguments, **settings).items()}


def flops(shape, *layers):
    return [paddle.flops(nn.Sequential(layer), shape) for layer in layers]


def count_five(layer, inputs, output):
    layer.total_ops += 5


StepDecay = paddle.optimizer.lr.StepDecay

compare("""
    fitted(built(Accuracy((1, 2))), Data(5), Data(3), [2, 3], 3, eval_freq=2, save_freq=2)
    fitted(built(rate=StepDecay(0.1, 1, 0.5)), Data(5), None, 2, 2, shuffle=False, accumulate_grad_batches=2)
    fitted(built(), Data(5), None, 2, 9, drop_last=True, num_iters=3, verbose=1)
    fitted(built(rate=StepDecay(0.1, 1, 0.5)), [batch()], epochs=2, callbacks=[C.LRScheduler(False, True)])
    fitted(built(), Data(2), Data(2), 2, 9, verbose=3, callbacks=[C.EarlyStopping(patience=2, min_delta=9)])
    built([Accuracy(), Accuracy((2,))]).evaluate(Data(7), 2, num_iters=3)
    built(Accuracy(), None).evaluate(paddle.io.DataLoader(Data(5), batch_size=2))
    built(loss=lambda y, label: [y.sum(), y.mean()]).evaluate(Data(2), 2)
    built().predict(Data(3), 2)
    built(inputs=Spec([None, 2], name="x")).predict(Data(3), 2, stack_outputs=True)
    built().train_batch(*batch()), built(Accuracy()).train_batch(*batch(), update=False)
    built().eval_batch(*batch()), built(Accuracy()).eval_batch(*batch()), built().predict_batch(array(2, 2))
    built(Accuracy(), None).eval_batch(*batch()), built(None, None).eval_batch(*batch())
    steered(C.EarlyStopping(patience=2), [3, 2, 2, 1, 1, 1]), steered(C.EarlyStopping(), [3])
    steered(C.EarlyStopping("acc", patience=2, baseline=2), [1, 3, 3, 2])
    steered(C.ReduceLROnPlateau(patience=2, cooldown=2, factor=0.5, min_lr=0.02), [3] + [2] * 12)
    steered(C.ReduceLROnPlateau("auc", 0.5, 0, mode="max", min_delta=0.5), [1, 2, 2.4, 3, 3])
    counts(Network(), (None, 2, 4, 4)), counts(nn.Linear(2, 3), input=x(1, 2)), counts(nn.Linear(2, 3), 2)
    counts(Reader(), [(2, 3), Spec([1])], ["int64", "float32"])
    int(built(inputs=Spec([None, 2], name="x")).summary()["total_params"])
    paddle.flops(Network(), [1, 2, 4, 4], {nn.Flatten: count_five}, print_detail=True)
    flops([2, 4, 7, 7], nn.Conv2D(4, 6, 3, groups=2, bias_attr=False), nn.Conv2DTranspose(4, 6, 3, 2),
        nn.BatchNorm(4), nn.ReLU6(), nn.LeakyReLU(), nn.Linear(7, 3), nn.AvgPool2D(2), nn.MaxPool2D(2),
        nn.AdaptiveAvgPool2D((2, 3)))
    flops([2, 4, 7], nn.Conv1D(4, 6, 3), nn.BatchNorm1D(4), nn.AvgPool1D(2), nn.AdaptiveAvgPool1D(2))
    flops([1, 2, 4, 5, 6], nn.Conv3D(2, 3, 2), nn.AvgPool3D(2), nn.AdaptiveAvgPool3D(2))
""")
