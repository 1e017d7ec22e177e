"""The steps of the rarer optimizers, and scales that are learnt for quantising."""

import numpy as np

from .kit import case, normal, one, positive

param, grad, speed, squares, rate = normal(3, 2), normal(3, 2), normal(3, 2), positive(3, 2), one(0.1)
older, newer = {"Param": param, "Grad": grad, "LearningRate": rate}, {"param": param, "grad": grad}
norm, ones = np.linalg.norm, np.ones_like(param)

mean = 0.8 * squares + 0.2 * grad**2
wanted = {"ParamOut": param - 0.1 * grad / (mean**0.5 + 0.01), "MomentOut": mean}
case("decayed_adagrad", older | {"Moment": squares}, wanted, decay=0.8, epsilon=0.01)
case("dpsgd", older, {"ParamOut": param - 0.05 * grad / norm(grad)}, clip=0.5, sigma=0.0)

grown = squares + grad**2
linear = speed + grad - (grown**0.5 - squares**0.5) * param / 0.1
wanted = {"SquaredAccumOut": grown, "LinearAccumOut": linear}
wanted["ParamOut"] = (linear.clip(-2, 2) - linear) / (grown**0.5 / 0.1 + 0.6)
case("ftrl", older | {"SquaredAccumulator": squares, "LinearAccumulator": speed}, wanted, l1=2.0, l2=0.3)

moved = 0.9 * speed + 0.1 * 0.5 * norm(param) / (norm(grad) + 0.2 * norm(param)) * (grad + 0.2 * param)
wanted = {"ParamOut": param - moved, "VelocityOut": moved}
case("lars_momentum", older | {"Velocity": speed}, wanted, mu=0.9, lars_coeff=0.5, lars_weight_decay=[0.2])
moved = 0.9 * speed + np.stack([grad[1], 0 * grad[0], grad[0] + grad[2]])
sparse = older | {"Velocity": speed, "Index": np.int32([2, 0, 2])}
case("sparse_momentum", sparse, {"ParamOut": param - 0.1 * moved, "VelocityOut": moved}, mu=0.9)

total = speed - squares + grad
kept = newer | {"learning_rate": rate, "d": speed, "y": squares, "n": one(4)}
case("asgd", kept, {"param_out": param - 0.025 * total, "d_out": total, "y_out": grad})
agrees = grad * speed > 0
rates = np.where(agrees, squares * 1.5, squares / 2).clip(0.2, 1)
kept = newer | {"prev": speed, "learning_rate": squares}
kept |= {"learning_rate_range": np.float32([0.2, 1]), "etas": np.float32([0.5, 1.5])}
wanted = {"param_out": param - np.sign(grad) * rates * agrees, "prev_out": grad * agrees}
case("rprop", kept, wanted | {"learning_rate_out": rates})

# Step 10 of Adam's kin, with both betas 0.8.
first, power, betas = 0.8 * speed + 0.2 * grad, 0.8**10, {"beta1": 0.8, "beta2": 0.8}
kept = newer | {"learning_rate": rate, "moment1": speed, "moment2": squares, "beta2_pow": ones * 0.8**9}
shared = {"moment1_out": first, "moment2_out": mean, "beta2_pow_out": ones * power}
root = (mean / (1 - power)) ** 0.5
now, ahead = (0.8 * (1 - 0.96 ** (n * 0.5) / 2) for n in (10, 11))
step = (1 - now) / (1 - 0.3 * now) * grad + ahead / (1 - 0.3 * now * ahead) * first
wanted = shared | {"param_out": param - 0.1 * step / root, "mu_product_out": ones * 0.3 * now}
state = {"momentum_decay_pow": ones * 0.96**9, "mu_product": ones * 0.3}
case("nadam", kept | state, wanted, momentum_decay=0.5, **betas)
span = 9 - 2 * 10 * power / (1 - power)
step = first / (1 - power) * ((span - 4) * (span - 2) * 9 / (5 * 7 * span)) ** 0.5 / root
state = {"beta1_pow": ones * 0.8**9, "rho": ones * 9 * 0.8**9 / (1 - 0.8**9)}
case("radam", kept | state, shared | {"param_out": param - 0.1 * step}, **betas)
fresh = {"beta1_pow": ones, "beta2_pow": ones, "rho": ones}
case("radam", kept | fresh, {"param_out": param - 0.1 * first / 0.2}, **betas)


def twice(**slots):
    return {slot: [(f"{slot}{n}", x.copy()) for n in range(2)] for slot, x in slots.items()}


given = twice(**older, Moment1=speed, Moment2=squares, Beta1Pow=one(power), Beta2Pow=one(power))
wanted = twice(
    ParamOut=param - 0.1 * first / (1 - power) / root, Moment1Out=first, Beta2PowOut=one(power * 0.8)
)
case("merged_adam", given, wanted, gone=True, **betas)
speeds = [("plain", 0.9 * speed + grad), ("decayed", 0.9 * speed + grad + param / 2)]
wanted = {"VelocityOut": speeds, "ParamOut": [(f"{name}_param", param - 0.1 * x) for name, x in speeds]}
decays = {"regularization_method": ["", "l2_decay"], "regularization_coeff": [0.0, 0.5]}
given = twice(Param=param, Grad=grad, Velocity=speed) | {"LearningRate": rate}
case("merged_momentum", given, wanted, gone=True, mu=0.9, **decays)

x = np.float32([[0.3, -2], [1.1, 0.7]])
history, learnt = {"X": x, "InAccum": one(1), "InState": one(2)}, {"OutAccum": one(2.5), "OutState": one(2)}
learnt["OutScale"], whole = one(1.25), (x.clip(-1.25, 1.25) / 1.25 * 127).round()
case("moving_average_abs_max_scale", history, learnt | {"Out": x}, moving_rate=0.5)
history |= {"InScale": one(9)}
case("fake_quantize_moving_average_abs_max", history, learnt | {"Out": whole}, moving_rate=0.5)
restored = learnt | {"Out": whole * 1.25 / 127}
case("fake_quantize_dequantize_moving_average_abs_max", history, restored, moving_rate=0.5)
case("fake_quantize_moving_average_abs_max", history, (x / 9 * 127).round(), is_test=True)
wanted = {"Out": (x / 2 * 127).round(), "OutScale": one(2), "OutScales": np.float32([2, 0])}
case(
    "fake_quantize_range_abs_max", {"X": x, "InScale": one(1), "Iter": one(0, "int64")}, wanted, window_size=2
)
observed = {"X": x, "Scale": np.float32([9, 9]), "ZeroPoint": np.float32([0, 0])}
wanted = {"Y": (x / [[2], [1.1]] * 127).round(), "OutScale": np.float32([2, 1.1])}
case("quantize_linear", observed, wanted, is_test=False)
