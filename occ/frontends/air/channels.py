"""Gives each put and get what its channel's declaration says, and drops the declarations."""

import math

from occ.codegen.gpu import air
from occ.codegen.gpu.building import Index, before, refusal
from occ.ir import mlir
from occ.ir.mlir import Module, Operation, ir

_MAX_RECEIVERS = 4096


def attach_channels(module: Module) -> None:
    shapes: dict[str, tuple[list[int], list[int]]] = {}
    for op in mlir.find(module.operation, {air.CHANNEL}):
        if shapes.setdefault(air.channel_of(op), found := _shapes(op)) != found:
            raise refusal(op, f"@{air.channel_of(op)} is declared twice, with different sizes")
        op.erase()
    for op in mlir.find(module.operation, air.TRANSFERS):
        if (name := air.channel_of(op)) not in shapes:
            raise refusal(op, f"there is no air.channel @{name}")
        if not isinstance(op.operands[0].type, ir.MemRefType):
            raise refusal(op, f"{op.name} needs a memref with a rank")
        _complete(op, *shapes[name])


def _shapes(declaration: Operation) -> tuple[list[int], list[int]]:
    """Those of the senders and of the receivers."""
    options = declaration.attributes["options"]
    senders = receivers = list(declaration.attributes["sizes"])
    if "broadcast_shape" in options:
        given = options["broadcast_shape"]
        items = given if isinstance(given, ir.ArrayAttr) else [given]
        receivers = [x.value if isinstance(x, ir.IntegerAttr) else 0 for x in items]
        senders = [1] * (len(receivers) - len(senders)) + senders
    fits = len(senders) == len(receivers) and all(a in (1, b) for a, b in zip(senders, receivers))
    if not fits or min(receivers, default=1) < 1 or math.prod(receivers) > _MAX_RECEIVERS:
        cause = f"a channel has from 1 to {_MAX_RECEIVERS} receivers"
        raise refusal(declaration, f"{cause}, and broadcasts only along sizes of 1")
    return senders, receivers


def _complete(op: Operation, senders: list[int], receivers: list[int]) -> None:
    """Indices that are left out are 0."""
    *counts, given = op.attributes["groups"]
    if given > len(receivers):
        raise refusal(op, f"{given} indices, but @{air.channel_of(op)} has {len(receivers)}")
    with before(op):
        mlir.create(
            op.name,
            [*op.operands, *(Index(0).value for _ in receivers[given:])],
            channel=ir.StringAttr.get(air.channel_of(op)),
            groups=mlir.segments(*counts, len(receivers)),
            senders=ir.DenseI64ArrayAttr.get(senders),
            receivers=ir.DenseI64ArrayAttr.get(receivers),
        )
    op.erase()
