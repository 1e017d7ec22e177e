"""Optimizers, penalties and clips: the weights after some steps, and the state."""

from kit import array, compare, nn, np, paddle

O, L1, L2 = paddle.optimizer, paddle.regularizer.L1Decay, paddle.regularizer.L2Decay  # noqa: E741
I = paddle.incubate  # noqa: E741


def weights(dtype="float32", **settings):
    """Two parameters, of which the first has the settings."""
    return [
        paddle.create_parameter(
            [3], dtype, attr=paddle.ParamAttr(initializer=nn.initializer.Assign(array(3, dtype=dtype)), **own)
        )
        for own in (settings, {})
    ]


def state(optimizer, parameters):
    found = optimizer.state_dict()
    for n, parameter in enumerate(parameters):
        found = {key.replace(parameter.name, f"p{n}"): x for key, x in found.items()}
    return dict(sorted(found.items()))


def backward(parameters):
    loss = sum((x * paddle.to_tensor(array(3)).astype(x.dtype)).sum() for x in parameters)
    loss.backward()
    return loss


def trained(make, steps=3, step=lambda optimizer, loss: optimizer.step(), **settings):
    parameters = weights(**settings)
    optimizer = make(parameters)
    for _ in range(steps):
        step(optimizer, backward(parameters))
        optimizer.clear_grad()
    return [x.numpy() for x in parameters], state(optimizer, parameters)


def groups(parameters, **settings):
    return [{"params": parameters[:1], **settings}, {"params": parameters[1]}]


class Signed(O.Optimizer):
    """A program's own optimizer."""

    def _create_accumulators(self, block, parameters):
        for x in self._update_param_group(parameters) if isinstance(parameters, dict) else parameters:
            if x.name not in self._already_create_accumulator:
                self._add_accumulator("trend", x, fill_value=0.5)
                self._add_accumulator("steps", x, dtype="int64", shape=[1])
                self._already_create_accumulator.add(x.name)

    def _update_param_group(self, group):
        return group["params"]

    def _append_optimize_op(self, block, pair):
        x, gradient = pair = self._update_param_group(pair) if isinstance(pair, dict) else pair
        trend, steps = self._get_accumulator("trend", x), self._accumulators["steps"][x.name]
        trend.set_value(trend / 2 + gradient)
        steps.set_value(steps + 1)
        x.set_value(x - self._create_param_lr(pair) * trend.sign())


class Halving(O.AdamW):
    def _append_optimize_op(self, block, pair):
        super()._append_optimize_op(block, (pair[0], pair[1] / 2 + 1))


class Negating(nn.clip.ClipGradBase):
    def _dygraph_clip(self, pairs):
        return [(x, -gradient) for x, gradient in pairs]


def searched(objective, start, steps=1, **settings):
    """The points that LBFGS tries, and its counts."""
    point, tried = paddle.to_tensor(start, "float64", stop_gradient=False), []
    optimizer = O.LBFGS(parameters=[point], **settings)

    def closure():
        optimizer.clear_grad()
        loss = objective(point)
        loss.backward()
        tried.append(point.numpy())
        return loss

    losses = [optimizer.step(closure).item() for _ in range(steps)]
    counts = [optimizer.state_dict()["state"][key] for key in ("n_iter", "func_evals")]
    return np.array(tried), point.numpy(), losses, counts


def valley(x):
    return (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2


def quartic(x):
    return (x**4).sum()


def averages(*window):
    point, seen = weights()[0], []
    average = I.ModelAverage(window[0], [point], *window[1:])
    for _ in range(12):
        point.set_value(array(3))
        backward([point])
        average.step()
        with average.apply():
            seen.append(point.numpy())
    return np.array(seen), point.numpy(), state(average, [point])


WOLFE = {"line_search_fn": "strong_wolfe"}

compare("""
    trained(lambda p: O.SGD(0.1, p, L1(0.2)), learning_rate=0.5)
    trained(lambda p: O.SGD(0.1, p, 0.2, nn.ClipGradByValue(0.5, -1)), regularizer=L1(0.3), need_clip=False)
    trained(lambda p: O.SGD(0.1, groups(p, learning_rate=2, weight_decay=0.3), 0.1, nn.ClipGradByNorm(1.0)))
    trained(lambda p: O.SGD(0.1, groups(p), grad_clip=nn.ClipGradByGlobalNorm(1.0)))
    trained(lambda p: O.SGD(0.1, p, grad_clip=Negating()), step=lambda o, loss: o.minimize(loss))
    trained(lambda p: O.SGD(0.1, p), step=lambda o, loss: (o.step(), o.set_lr(o.get_lr() / 2)))
    trained(lambda p: O.SGD(0.1, p),
        step=lambda o, loss: (o.step(), o.set_lr_scheduler(O.lr.StepDecay(0.5, 1))))
    trained(lambda p: O.Momentum(0.1, 0.8, p, True, 0.1, name="own"))
    trained(lambda p: O.Momentum(0.1, 0.8, groups(p, weight_decay=L2(0.3), learning_rate=0.5), False, 0.1))
    trained(lambda p: O.Adam(0.1, 0.5, 0.6, 1e-3, p, 0.1, lazy_mode=True, amsgrad=True))
    trained(lambda p: O.Adam(0.1, parameters=groups(p, beta1=0.5, epsilon=0.1, weight_decay=0.2)))
    trained(lambda p: O.Adam(0.1, paddle.to_tensor(0.9), parameters=p, use_multi_tensor=True))
    trained(lambda p: O.AdamW(0.1, parameters=p, weight_decay=0.3, amsgrad=True,
        apply_decay_param_fun=lambda name: name == p[1].name), learning_rate=0.5)
    trained(lambda p: O.AdamW(0.1, parameters=groups(p, weight_decay=0.5, learning_rate=0.3),
        multi_precision=True))
    trained(lambda p: O.Adamax(0.1, 0.5, 0.6, 1e-3, p, 0.1))
    trained(lambda p: O.Adagrad(0.1, 1e-2, p, 0.1, initial_accumulator_value=0.5))
    trained(lambda p: O.Adadelta(0.5, 1e-2, 0.8, p, 0.1))
    trained(lambda p: O.RMSProp(0.1, 0.8, 1e-2, 0.5, True, p, 0.1))
    trained(lambda p: O.Lamb(0.1, 0.2, parameters=p, exclude_from_weight_decay_fn=lambda x: x is p[0]))
    trained(lambda p: O.ASGD(0.1, 3, p, 0.1), 5, learning_rate=0.5)
    trained(lambda p: O.ASGD(0.1, parameters=groups(p, learning_rate=2.0), weight_decay=0.1))
    trained(lambda p: O.Rprop(0.1, (0.04, 0.2), p, (0.6, 1.5)), 8)
    trained(lambda p: O.NAdam(0.1, parameters=p, weight_decay=0.1), 5)
    trained(lambda p: O.NAdam(0.1, 0.7, 0.8, 1e-2, 0.5, groups(p, beta1=0.3), 0.1), 5)
    trained(lambda p: O.RAdam(0.1, parameters=p, weight_decay=0.1), 9)
    trained(lambda p: O.RAdam(0.1, 0.7, 0.9, 1e-2, groups(p, learning_rate=0.5), 0.1), 9)
    trained(lambda p: Signed(0.1, p, 0.3, nn.ClipGradByValue(1.0)), learning_rate=0.5)
    trained(lambda p: Signed(0.1, groups(p, learning_rate=2.0)))
    trained(lambda p: Halving(0.1, parameters=p))
    trained(lambda p: I.LookAhead(O.Adam(0.1, parameters=p), 0.2, 3), 7)
    trained(lambda p: I.LookAhead(O.SGD(0.1, p), k=1), step=lambda o, loss: o.minimize(loss))
    averages(0.5, 2, 4)
    averages(0.3, 1, 30)
    searched(quartic, [2.0, 1.0], 2, max_iter=3)
    searched(quartic, [2.0, 1.0], 2, max_iter=5, learning_rate=0.5, history_size=2)
    searched(quartic, [0.1, 0.2], tolerance_grad=1e-3)
    searched(quartic, [200.0, 1.0], max_iter=3, max_eval=99, **WOLFE)
    searched(quartic, [2.0, 1.0], max_iter=3, max_eval=99, learning_rate=50.0, **WOLFE)
    searched(valley, [-1.2, 1.0], 2, history_size=5, **WOLFE)
    [by.numpy() for _, by in O.SGD(0.1, weights()).append_regularization_ops(
        [(w, w * 2) for w in weights(regularizer=L1(0.5))], L2(0.1))]
    len(O.SGD(0.1, (p := weights())).backward(backward(p[:1])))
    nn.clip._squared_l2_norm(x(2, 3))
    nn.clip.clip_by_norm(x(2, 3, grad=False), 0.5)
    str(nn.ClipGradByValue(1)), str(nn.ClipGradByNorm(1)), str(nn.ClipGradByGlobalNorm(1)), str(L1(0.1))
""")
