"""Everyday eager programs, whose graphs and sizes change as they run. Oarlock and Paddle both run this file.

Each is a generator that yields a number after each round. All its randomness comes from NumPy,
so that the engines' numbers can be compared.
"""

import itertools
import math

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import nn, optimizer

from .workloads import weights


def _loaded(model):
    model.set_state_dict(weights(model.state_dict()))
    return model


def _perceptron(inputs, hidden, outputs, activation=nn.Tanh):
    layers = nn.Linear(inputs, hidden), activation(), nn.Linear(hidden, hidden), activation()
    return _loaded(nn.Sequential(*layers, nn.Linear(hidden, outputs)))


def _floats(array):
    return paddle.to_tensor(np.asarray(array, np.float32))


def _noise(rng, *shape):
    return paddle.to_tensor(rng.standard_normal(shape, np.float32))


def _descend(trainer, loss):
    trainer.clear_grad()
    loss.backward()
    trainer.step()
    return float(loss)


def gan(rng):
    """Two optimizers take turns, and the critic steps twice as often."""
    maker, critic = _perceptron(16, 96, 2, nn.LeakyReLU), _perceptron(2, 96, 1, nn.LeakyReLU)
    making, judging = (optimizer.Adam(1e-4, 0.5, parameters=x.parameters()) for x in (maker, critic))

    def loss(points, real):
        logits = critic(points)
        return F.binary_cross_entropy_with_logits(logits, paddle.full_like(logits, real))

    while True:
        total = 0
        for turn in range(20):
            angles = rng.uniform(0, 2 * math.pi, 64)
            ring, made = _floats(np.stack([np.cos(angles), np.sin(angles)], 1)), maker(_noise(rng, 64, 16))
            total += _descend(judging, loss(ring, 0.9) + loss(made.detach(), 0.0))
            if turn % 2:
                total += _descend(making, loss(made, 1.0))
        yield total


def policy_gradient(rng):
    """An agent samples its moves until it leaves a square, and learns from the whole episode."""
    policy = _perceptron(2, 48, 4)
    trainer = optimizer.RMSProp(1e-4, parameters=policy.parameters())
    moves = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]]) / 4
    while True:
        total = 0
        for _ in range(6):
            position, chosen = np.zeros(2), []
            while np.abs(position).max() < 1 and len(chosen) < 60:
                log_odds = F.log_softmax(policy(_floats(position)))
                move = int((log_odds + _floats(rng.gumbel(size=4))).argmax())
                chosen.append(log_odds[move])
                position = position + moves[move]
            returns = (2 + position[0]) * 0.95 ** np.arange(len(chosen))[::-1]
            total += _descend(trainer, -(paddle.stack(chosen) * _floats(returns)).sum())
        yield total


def clipping_and_averaging(rng):
    """Accumulated and clipped gradients, a schedule, and a moving average of the weights."""
    model, average = (_perceptron(40, 128, 8, nn.GELU) for _ in range(2))
    rate = optimizer.lr.CosineAnnealingDecay(1e-3, 200)
    trainer = optimizer.AdamW(rate, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.5))
    while True:
        for _ in range(15):
            for _ in range(3):
                x = _noise(rng, 24, 40)
                (F.mse_loss(model(x), x[:, :8].sin()) / 3).backward()
            trainer.step()
            trainer.clear_grad()
            rate.step()
            with paddle.no_grad():
                for slow, fast in zip(average.parameters(), model.parameters()):
                    paddle.assign(0.95 * slow + 0.05 * fast, slow)
        yield average(_noise(rng, 24, 40)).abs().mean()


def k_means(rng):
    """Each data set has its own number of points and of clusters."""
    while True:
        total = 0
        for _ in range(5):
            count, k = int(rng.integers(800, 1600)), int(rng.integers(4, 12))
            points = _floats(rng.normal(size=(k, 12))[np.arange(count) % k] + rng.normal(size=(count, 12)))
            centres = points[:k]
            for _ in range(12):
                distances = ((points.unsqueeze(1) - centres.unsqueeze(0)) ** 2).sum(-1)
                members = F.one_hot(distances.argmin(1), k)
                centres, before = members.t() @ points / members.sum(0).clip(min=1).unsqueeze(1), centres
                if paddle.allclose(centres, before, atol=1e-4):
                    break
            total += distances.min(1).mean().item()
        yield total


def adaptive_ode(rng):
    """The Bogacki-Shampine method, whose error estimate sets the next step, on a learnt field."""
    field = _perceptron(6, 64, 6)
    while True:
        y, now, step = _noise(rng, 32, 6), 0.0, 0.1
        with paddle.no_grad():
            k1 = field(y)
            while now < 12:
                step = min(step, 12 - now)
                k2 = field(y + step / 2 * k1)
                k3 = field(y + 3 * step / 4 * k2)
                ahead = y + step * (2 / 9 * k1 + 1 / 3 * k2 + 4 / 9 * k3)
                k4 = field(ahead)
                error = (
                    step * (-5 / 72 * k1 + 1 / 12 * k2 + 1 / 9 * k3 - 1 / 8 * k4).abs().max().item() / 3e-5
                )
                if error <= 1:
                    y, k1, now = ahead, k4, now + step
                step *= min(2, 0.9 * (error + 1e-9) ** (-1 / 3))
        yield y.abs().mean()


def graph_network(rng):
    """Messages pass along the edges of graphs that all differ in size."""
    layers = _loaded(nn.LayerList([nn.Linear(64, 32) for _ in range(3)] + [nn.Linear(32, 5)]))
    trainer = optimizer.Adam(1e-4, parameters=layers.parameters())
    while True:
        total = 0
        for _ in range(12):
            nodes = int(rng.integers(30, 200))
            sources, targets = map(paddle.to_tensor, rng.integers(nodes, size=(2, rng.integers(100, 800))))
            h, ones = _noise(rng, nodes, 32), paddle.ones([len(targets), 1])
            degrees = paddle.index_add(paddle.ones([nodes, 1]), targets, 0, ones)
            for layer in layers[:-1]:
                heard = paddle.index_add(paddle.zeros_like(h), targets, 0, paddle.gather(h, sources))
                h = F.relu(layer(paddle.concat([h, heard / degrees], 1)))
            labels = paddle.to_tensor(rng.integers(5, size=nodes))
            total += _descend(trainer, F.cross_entropy(layers[-1](h), labels))
        yield total


def ctc_training(rng):
    """Lines of text, with a new width in each batch."""
    columns = nn.Conv2D(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2D(16, 48, (8, 3), (1, 2), (0, 1)), nn.ReLU()
    model = _loaded(nn.LayerList([nn.Sequential(*columns), nn.Linear(48, 30)]))
    trainer = optimizer.Momentum(1e-4, parameters=model.parameters())
    while True:
        total = 0
        for _ in range(6):
            features = model[0](_noise(rng, 8, 1, 16, int(rng.integers(64, 200))))
            logits = model[1](features.squeeze(2).transpose([2, 0, 1]))
            lengths = rng.integers(2, 8, 8)
            labels = paddle.to_tensor(rng.integers(1, 30, (8, lengths.max()), np.int32))
            frames = paddle.full([8], logits.shape[0], "int64")
            total += _descend(trainer, F.ctc_loss(logits, labels, frames, paddle.to_tensor(lengths)))
        yield total


def multi_scale_images(rng):
    """Each batch is resized to a random height and width before a small convolutional network."""
    layers = []
    for inputs, outputs in itertools.pairwise([3, 12, 24, 48]):
        layers += [nn.Conv2D(inputs, outputs, 3, padding=1), nn.BatchNorm2D(outputs), nn.Hardswish()]
        layers.append(nn.AvgPool2D(2))
    model = _loaded(nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(48, 6)))
    trainer = optimizer.Momentum(1e-3, parameters=model.parameters(), weight_decay=1e-4)
    while True:
        total = 0
        for _ in range(4):
            size = (8 * rng.integers(4, 10, 2)).tolist()
            logits = model(F.interpolate(_noise(rng, 4, 3, 48, 48), size, mode="bilinear"))
            total += _descend(trainer, F.cross_entropy(logits, paddle.to_tensor(rng.integers(6, size=4))))
        yield total


def box_matching(rng):
    """A detector's anchors are matched to each image's objects, and given offsets to learn."""

    def boxes(count):
        corners = rng.uniform(0, 70, (count, 2))
        return _floats(np.hstack([corners, corners + rng.uniform(15, 40, (count, 2))]))

    def area(box):
        return (box[:, 2] - box[:, 0]) * (box[:, 3] - box[:, 1])

    anchors = boxes(1200)
    while True:
        total = 0
        for _ in range(30):
            objects = boxes(int(rng.integers(1, 20)))
            low = paddle.maximum(anchors[:, None, :2], objects[None, :, :2])
            high = paddle.minimum(anchors[:, None, 2:], objects[None, :, 2:])
            shared = (high - low).clip(min=0).prod(2)
            overlaps = shared / (area(anchors)[:, None] + area(objects)[None] - shared)
            matched = paddle.where(overlaps.max(1) > 0.4, overlaps.argmax(1), -1)
            kept = paddle.nonzero(matched >= 0).flatten()
            offsets = objects.gather(matched.gather(kept)) - anchors.gather(kept)
            total += offsets.abs().sum().item()
        yield total


def tree_network(rng):
    """A recursive network, on trees of which no two have the same shape."""
    words, join, head = model = _loaded(
        nn.LayerList([nn.Embedding(200, 40), nn.Linear(80, 40), nn.Linear(40, 3)])
    )
    trainer = optimizer.Adagrad(1e-3, parameters=model.parameters())

    def encode(leaves):
        if leaves == 1:
            return words(paddle.to_tensor(rng.integers(200, size=1)))
        left = int(rng.integers(1, leaves))
        return paddle.tanh(join(paddle.concat([encode(left), encode(leaves - left)], 1)))

    while True:
        total = 0
        for _ in range(10):
            logits = head(encode(int(rng.integers(5, 25))))
            total += _descend(trainer, F.cross_entropy(logits, paddle.to_tensor(rng.integers(3, size=1))))
        yield total


def padded_sequences(rng):
    """A tagger, on batches that are padded to their longest sentence."""
    layers = nn.Embedding(300, 24, padding_idx=0), nn.GRU(24, 32, direction="bidirect"), nn.Linear(64, 9)
    words, reader, head = model = _loaded(nn.LayerList(layers))
    trainer = optimizer.Adam(1e-4, parameters=model.parameters())
    while True:
        total = 0
        for _ in range(5):
            lengths = paddle.to_tensor(rng.integers(3, rng.integers(12, 40), 12))
            mask = paddle.arange(int(lengths.max()))[None] < lengths[:, None]
            ids = paddle.to_tensor(rng.integers(1, 300, mask.shape)) * mask.astype("int64")
            states, _ = reader(words(ids), sequence_length=lengths)
            losses = F.cross_entropy(head(states), ids % 9, reduction="none")
            total += _descend(trainer, (losses * mask.astype("float32")).sum() / lengths.sum().item())
        yield total


def confusion_matrix(rng):
    """The mean intersection over union of label maps of many sizes, with some pixels ignored."""
    while True:
        counts = paddle.zeros([7, 7], "int64")
        for _ in range(25):
            height, width = rng.integers(40, 90, 2).tolist()
            truth = paddle.to_tensor(rng.integers(-1, 7, (height, width)))
            guess, known = _noise(rng, 7, height, width).argmax(0), truth >= 0
            pairs = paddle.masked_select(truth * 7 + guess, known)
            counts += paddle.bincount(pairs, minlength=49).reshape([7, 7])
        counts = counts.astype("float32")
        right = counts.diagonal()
        yield (right / (counts.sum(0) + counts.sum(1) - right)).mean()


def adversarial_attack(rng):
    """Projected gradient ascent on the inputs of a fixed network."""
    layers = nn.Conv2D(1, 8, 5), nn.ReLU(), nn.MaxPool2D(2), nn.Conv2D(8, 16, 3), nn.ReLU(), nn.Flatten()
    model = _loaded(nn.Sequential(*layers, nn.Linear(16 * 6 * 6, 10)))
    model.eval()
    while True:
        total = 0
        for _ in range(3):
            clean = _floats(rng.random((rng.integers(4, 17), 1, 20, 20)))
            labels, images = model(clean).argmax(1), clean.clone()
            for _ in range(int(rng.integers(5, 12))):
                images.stop_gradient = False
                loss = F.cross_entropy(model(images), labels)
                (slope,) = paddle.grad(loss, images)
                change = (images.detach() + 0.01 * slope.sign() - clean).clip(-0.05, 0.05)
                images = (clean + change).clip(0, 1)
            total += loss.item()
        yield total


def power_iteration(rng):
    """The largest singular values of matrices of many sizes, with a test for convergence now and then."""
    while True:
        total = 0
        for _ in range(8):
            matrix = _noise(rng, *rng.integers(50, 250, 2).tolist())
            v, previous = _noise(rng, matrix.shape[1]), 0.0
            for turn in range(1, 61):
                u = F.normalize(paddle.mv(matrix, v), axis=0)
                v = paddle.matmul(u, matrix)
                if turn % 10 == 0:
                    value = paddle.linalg.norm(v).item()
                    if value - previous < 1e-3 * value:
                        break
                    previous = value
            total += value
        yield total


def lbfgs_fit(rng):
    """Logistic regression, by an optimizer that calls the model from its line search."""
    while True:
        x = _noise(rng, int(rng.integers(300, 600)), 20)
        y = (x[:, :3].sum(1, keepdim=True) + _noise(rng, len(x), 1) > 0).astype("float32")
        model = _loaded(nn.Linear(20, 1))
        trainer = optimizer.LBFGS(max_iter=12, line_search_fn="strong_wolfe", parameters=model.parameters())

        def closure(x=x, y=y, model=model, trainer=trainer):
            trainer.clear_grad()
            loss = F.binary_cross_entropy_with_logits(model(x), y) + 1e-3 * model.weight.square().sum()
            loss.backward()
            return loss

        trainer.step(closure)
        yield closure().item()


def physics_informed(rng):
    """The loss holds the network's own derivative: it is to solve `u' = cos(3x) - u` from `u(0) = 0`."""
    model = _perceptron(1, 32, 1)
    trainer = optimizer.Adam(1e-3, parameters=model.parameters())
    while True:
        total = 0
        for _ in range(25):
            x = _floats(rng.uniform(0, 2, (100, 1)))
            x.stop_gradient = False
            u = model(x)
            (slope,) = paddle.grad(u.sum(), x, create_graph=True)
            residual = slope + u - paddle.cos(3 * x)
            total += _descend(trainer, residual.square().mean() + model(paddle.zeros([1, 1])).square().sum())
        yield total
