"""Learning-rate schedules: stepped, sent to an epoch, started late, and resumed."""

from kit import compare, np, paddle

L = paddle.optimizer.lr


def rates(schedule, count=12):
    return np.array([(schedule(), schedule.step())[0] for _ in range(count)], float)


def tour(kind, *arguments, **settings):
    def make(**more):
        return kind(*arguments, **settings, **more)

    first, resumed, sent = make(), make(), make()
    early = rates(first, 5)
    resumed.set_state_dict(first.state_dict())
    sent.step(7)
    return (
        early,
        list(first.state_dict()),
        rates(first),
        rates(resumed),
        float(sent()),
        rates(make(last_epoch=3)),
    )


def plateau(metrics, **settings):
    schedule = L.ReduceOnPlateau(1.0, **settings)
    return np.array([(schedule.step(x), schedule())[1] for x in metrics], float), list(schedule.state_dict())


class Counting(L.LRScheduler):
    def get_lr(self):
        self.calls = getattr(self, "calls", 0) + 1
        return self.base_lr / self.calls

    def state_keys(self):
        super().state_keys()
        self.keys.append("calls")


compare(
    """
    tour(L.NoamDecay, 16, 4, 2.0)
    tour(L.PiecewiseDecay, [2, 6], [1.0, 0.5, 0.1])
    tour(L.NaturalExpDecay, 0.5, 0.2)
    tour(L.InverseTimeDecay, 0.5, 0.2)
    tour(L.ExponentialDecay, 0.5, 0.8)
    tour(L.PolynomialDecay, 0.5, 6, 0.1, 2.0)
    tour(L.PolynomialDecay, 0.5, 6, 0.1, 0.9, cycle=True)
    tour(L.LinearWarmup, 0.5, 4, 0.1, 0.4)
    rates(L.LinearWarmup(L.CosineAnnealingDecay(0.5, 5), 4, 0.1, 0.5))
    tour(L.MultiStepDecay, 0.5, [2, 9], 0.5)
    tour(L.StepDecay, 0.5, 3, 0.5)
    tour(L.LambdaDecay, 0.5, lambda n: 1 / (n + 2))
    tour(L.MultiplicativeDecay, 0.5, lambda n: 1 - n / 50)
    # Paddle works these out from the rate before, so it goes astray in the rest of the tour.
    tour(L.LinearLR, 0.5, 9, 0.2, 0.8)[:4]
    tour(L.CosineAnnealingDecay, 0.5, 6, 0.1)[:5]
    tour(L.CosineAnnealingWarmRestarts, 0.5, 3, 2, 0.1)[:3]
    tour(L.OneCycleLR, 0.5, 20, 10.0, 0.01, 0.25)
    tour(L.OneCycleLR, 0.5, 20, anneal_strategy="linear", three_phase=True)
    tour(L.CyclicLR, 0.1, 0.5, 2, 3, "triangular2")
    tour(L.CyclicLR, 0.1, 0.5, 2, mode="exp_range", exp_gamma=0.9)
    tour(L.CyclicLR, 0.1, 0.5, 2, scale_fn=lambda n: 1 / (n + 1), scale_mode="iterations")
    tour(Counting, 0.5)
    plateau([3, 2, 2, 2, 2, 2, 2, 2, 2], factor=0.5, patience=1, cooldown=1, min_lr=0.3)
    plateau([1, 1.05, 1.08, 2, 2], mode="max", patience=0, threshold=0.1, threshold_mode="abs")
    """,
    1e-6,
)
