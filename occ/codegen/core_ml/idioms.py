"""Finds a bias, a mean, a softmax, a layer norm or a GELU in the operations that spell it out.

Core ML has each as one operation, whose sums and squares cannot overflow float16 on the way.
"""

import math
from collections.abc import Iterator

from occ.codegen.core_ml.values import WEIGHT, Value, make, number, reshaped


def simplified(value: Value) -> Value:
    rules = _biased, _mean, _unscaled, _softmax, _layer_norm, _gelu
    return next(filter(None, (rule(value) for rule in rules)), value)


def _sides(value: Value, op: str) -> Iterator[tuple[Value, Value]]:
    """Its two operands if it is that operation, and the other way round too if that is the same."""
    if value.op == op:
        yield value["x"], value["y"]
        if op in ("add", "mul"):
            yield value["y"], value["x"]


def _is_near(value: Value, target: float) -> bool:
    return math.isclose(value.number or math.nan, target, rel_tol=1e-6)


def _scaled(value: Value, factor: float) -> Value | None:
    """What it is that multiple of."""
    found = [x for x, y in _sides(value, "mul") if _is_near(y, factor)]
    found += [x for x, y in _sides(value, "real_div") if _is_near(y, 1 / factor)]
    return next(iter(found), None)


def _biased(value: Value) -> Value | None:
    for x, bias in _sides(value, "add"):
        product = x["x"] if x.op == "reshape" else x
        if product.op not in ("conv", "linear") or "bias" in product.arguments:
            continue
        axis = 1 if product.op == "conv" else len(product.shape) - 1
        count, inner = product.shape[axis], math.prod(product.shape[axis + 1 :])
        if bias.op != WEIGHT or x.shape != value.shape or math.prod(bias.shape) != count:
            continue
        place = bias.shape.index(count) if count in bias.shape else None
        if place is not None and math.prod(x.shape[place + 1 :]) == inner:
            arguments = {**product.arguments, "bias": reshaped(bias, [count])}
            return reshaped(Value(product.op, product.shape, arguments), value.shape)
    return None


def _mean(value: Value) -> Value | None:
    for operand in value.operands:
        total = operand["x"] if operand.op == "reshape" else operand
        if total.op == "reduce_sum":
            count = math.prod(total["x"].shape) // math.prod(total.shape)
            if _scaled(value, 1 / count) is operand:
                return reshaped(Value("reduce_mean", total.shape, total.arguments), value.shape)
    return None


def _unscaled(value: Value) -> Value | None:
    """A window's sum is its mean times its size, which a pool then divides it by."""
    for x, y in _sides(value, "real_div"):
        if y.number and (found := _scaled(x, y.number)) and found.op == "avg_pool":
            return found
    return None


def _less_own(value: Value, reduction: str) -> Value | None:
    """The reduction, if the value is a tensor less that of itself."""
    return next((y for x, y in _sides(value, "sub") if y.op == reduction and y["x"] is x), None)


def _softmax(value: Value) -> Value | None:
    for powers, total in _sides(value, "real_div"):
        if powers.op == "exp" and total.op == "reduce_sum" and total["x"] is powers:
            largest = _less_own(powers["x"], "reduce_max")
            if largest and largest["axes"] == total["axes"] and len(total["axes"]) == 1:
                return make("softmax", value.shape, x=largest["x"], axis=total["axes"][0])
    return None


def _layer_norm(value: Value) -> Value | None:
    quotients = list(_sides(value, "real_div"))
    for x, inverse in _sides(value, "mul"):
        quotients += [(x, root) for one, root in _sides(inverse, "real_div") if one.number == 1]
    for centred, root in quotients:
        if not (mean := _less_own(centred, "reduce_mean")) or root.op != "sqrt":
            continue
        for variance, epsilon in _sides(root["x"], "add"):
            is_mean = variance.op == "reduce_mean" and variance["axes"] == mean["axes"]
            if is_mean and epsilon.number and (centred, centred) in _sides(variance["x"], "mul"):
                return make(
                    "layer_norm",
                    value.shape,
                    x=mean["x"],
                    axes=mean["axes"],
                    epsilon=number(epsilon.number),
                )
    return None


def _gelu(value: Value) -> Value | None:
    """x * (1 + erf(x / sqrt(2))) / 2, wherever the half comes."""
    inner = _scaled(value, 0.5)
    products = list(_sides(inner, "mul")) if inner else []
    for a, b in _sides(value, "mul"):
        products += [(x, y) for x, y in ((_scaled(a, 0.5), b), (a, _scaled(b, 0.5))) if x and y]
    for x, step in products:
        for curve, one in _sides(step, "add"):
            if one.number == 1 and curve.op == "erf" and _scaled(curve["x"], math.sqrt(0.5)) is x:
                return make("gelu", value.shape, x=x, mode="EXACT")
    return None
