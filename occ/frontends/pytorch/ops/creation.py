"""Operations that make a tensor from numbers, copy one, or ask about one."""

from typing import Any

from occ.errors import OccError
from occ.frontends.pytorch.call import TRAINING_HINT, Call, axis_of
from occ.frontends.pytorch.numbers import is_float
from occ.frontends.pytorch.registry import aten
from occ.ir.index import Dim, Shape, ceildiv
from occ.ir.scalar import Scalar, Tensor, apply, cast, equal, less, select
from occ.ir.semantics import BOOL, F64, I64
from occ.ops.padding import triangle


def _filled(call: Call, shape: Any, value: Any) -> Tensor:
    return call.build.broadcast_to(call.tensor(value), call.build.shape(shape))


for _name, _value in (("zeros", 0), ("ones", 1), ("empty", 0)):
    aten(_name)(lambda call, shape, *_, value=_value: _filled(call, shape, value))
    aten(f"{_name}_like")(lambda call, x, *_, value=_value: _filled(call, x.shape, value))
    aten(f"new_{_name}")(lambda call, x, shape, *_, value=_value: _filled(call, shape, value))

aten("empty.memory_format", "empty_strided", "empty_permuted")(
    lambda call, shape, *_: _filled(call, shape, 0)
)
aten("zero")(lambda call, x: _filled(call, x.shape, 0))
aten("full")(lambda call, shape, value, *_: _filled(call, shape, value))
aten("new_full")(lambda call, x, shape, value, *_: _filled(call, shape, value))
aten("full_like", "fill.Scalar", "fill.Tensor", "copy")(
    lambda call, x, value, *_: _filled(call, x.shape, value)
)
aten("scalar_tensor", "prim.NumToTensor.Scalar", "tensor.int", "tensor.float", "tensor.bool")(
    lambda call, value, *_: call.tensor(value)
)

# The result's type does any conversion. Devices and memory formats mean nothing here.
aten(
    *("alias", "clone", "contiguous", "detach", "lift_fresh", "lift_fresh_copy", "type_as"),
    *("_to_copy", "to.device", "to.dtype", "to.dtype_layout", "to.other", "to.prim_Device"),
    "prims.convert_element_type",
)(lambda call, x, *_: x)

aten("_assert_tensor_metadata", "sym_constrain_range", "sym_constrain_range_for_size")(
    lambda call, *_: None
)
aten("size.int", "sym_size.int")(lambda call, x, dim: x.shape[axis_of(x, dim)])
aten("size")(lambda call, x: list(x.shape))
aten("dim")(lambda call, x: x.rank)
aten("numel", "sym_numel")(lambda call, x: x.size)


@aten("item", "_local_scalar_dense", "Int.Tensor", "Float.Tensor", "Bool.Tensor", "is_nonzero")
def item(call: Call, x: Tensor) -> Scalar:
    return call.build.item(x, "the tensor")


@aten("_assert_scalar", "_assert_async.msg")
def assert_true(call: Call, condition: Any, message: str) -> None:
    value = item(call, condition) if isinstance(condition, Tensor) else condition
    call.build.check(cast(value, BOOL), message)


@aten("arange.start_step")
def arange(call: Call, start: Any, end: Any, step: Any, *_: Any) -> Tensor:
    build = call.build
    if call.dtype == I64:  # only this type has its length from whole numbers too
        start, end, step = (build.dim(cast(x, I64)) for x in (start, end, step))
    build.check(~equal(cast(step, F64), 0), "the step is 0")
    if any(map(is_float, (start, end, step))) or not isinstance(step, int):
        span = (cast(end, F64) - cast(start, F64)) / cast(step, F64)
        count: Dim = build.dim(cast(apply("ceil", span), I64))
    else:
        count = ceildiv(end - start, step) if step > 0 else ceildiv(start - end, -step)
    # An integer range counts in whole steps from a whole start, whatever its length came from.
    exact = F64 if call.dtype.kind == "f" and any(map(is_float, (start, step))) else I64
    return build.compute(
        build.shape([count]), lambda i: cast(start, exact) + cast(i[0], exact) * cast(step, exact)
    )


aten("arange")(lambda call, end, *_: arange(call, 0, end, 1))
aten("arange.start")(lambda call, start, end, *_: arange(call, start, end, 1))
aten("prims.iota")(
    lambda call, count, start, step, *_: arange(call, start, start + count * step, step)
)


_ENDS = ("", ".Tensor_Tensor", ".Tensor_Scalar", ".Scalar_Tensor")


@aten(*(f"{family}{overload}" for family in ("linspace", "logspace") for overload in _ENDS))
def spaced(call: Call, start: Any, end: Any, count: Dim, *options: Any) -> Tensor:
    """Each half counts from its own end, so both ends are exact. Integers have whole ends."""
    given = [cast(item(call, x) if isinstance(x, Tensor) else x, F64) for x in (start, end)]
    first, last = given if call.dtype.kind == "f" else (apply("trunc", x) for x in given)
    step = (last - first) / (count - 1)

    def element(i: Shape) -> Scalar:
        rising = apply("fma", step, i[0], first)
        falling = apply("fma", step, i[0] + 1 - count, last)
        point = select(equal(count, 1), given[0], select(less(i[0], count // 2), rising, falling))
        return apply("powf", options[0], point) if call.name.startswith("log") else point

    return call.build.compute(call.build.shape([count]), element)


@aten("tril", "triu")
def half(call: Call, x: Tensor, diagonal: Dim) -> Tensor:
    return triangle(call.build, x, diagonal, upper=call.name == "triu")


@aten("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "native_dropout")
def dropout(call: Call, x: Tensor, chance: float, is_training: bool | None) -> Any:
    if chance and is_training is not False:
        raise OccError("dropout is random in training mode", TRAINING_HINT)
    return (x, call.build.full(x.shape, True, BOOL)) if call.name == "native_dropout" else x
