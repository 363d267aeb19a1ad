"""The type in which PyTorch brings an operation's operands together."""

from functools import reduce
from typing import Any

import numpy as np

from occ.abi.element_types import ElementType, native_type
from occ.frontends.pytorch.call import Call
from occ.frontends.pytorch.numbers import is_float
from occ.ir.conversions import to_type
from occ.ir.scalar import Tensor, cast
from occ.ir.semantics import BOOL, F32, I64


def promoted(call: Call, *operands: Any) -> ElementType:
    """For the call's first operands, as `torch.result_type` has it.

    Floats outrank integers, and those booleans. Within a kind, a tensor with axes outranks one
    without, and that a number.
    """
    ranked = []
    for x, own in zip(operands, call.operand_types):
        type_ = own or native_type(F32 if is_float(x) else BOOL if isinstance(x, bool) else I64)
        kind = {"b": 0, "f": 2}.get(type_.held.kind, 1)
        ranked.append(((kind, 1 + (x.rank > 0) if own else 0), type_))
    top = max(rank for rank, _ in ranked)
    return reduce(_holding_both, (type_ for rank, type_ in ranked if rank == top))


def working_type(call: Call, *operands: Any) -> ElementType:
    """The result's type, or the wider one that an operation in place narrows its result from."""
    common, result = promoted(call, *operands), call.types[0]
    assert result
    return common if (common.held.kind == "f") == (result.held.kind == "f") else result


def rounded(call: Call, x: Any, type_: ElementType) -> Any:
    """A tensor or a number, rounded to a type if that is narrow. Any other needs only a cast."""
    if not type_.encoding:
        return x
    if isinstance(x, Tensor):
        return call.build.typed(x, type_).tensor
    return to_type(cast(x, F32), type_)


def _holding_both(a: ElementType, b: ElementType) -> ElementType:
    return a if a is b else native_type(np.promote_types(a.held, b.held))
