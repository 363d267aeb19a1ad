"""AIR's channels, as queues in global memory within one launch.

AIR runs a launch's parts side by side, and occ runs them in turn. So the parts are first put in an
order in which every get finds its data, which a dry run proves.
"""

from occ.codegen.gpu import air
from occ.codegen.gpu.building import ancestors, refusal, run_passes
from occ.codegen.gpu.channels.ordering import order_for_channels
from occ.codegen.gpu.channels.queues import lower_to_queues, take_turns
from occ.codegen.gpu.channels.traffic import Starved, Traffic, follow
from occ.ir import mlir
from occ.ir.mlir import Operation


def lower_channels(module: Operation) -> None:
    for op in mlir.find(module, air.TRANSFERS):
        if not any(outer.name == air.LAUNCH for outer in ancestors(op)):
            raise refusal(op, f"{op.name} must be inside the air.launch that holds its other end")
    for launch in mlir.find(module, {air.LAUNCH}):
        if mlir.find(launch, air.TRANSFERS):
            traffic = _ordered(launch)
            for herd in traffic.in_turns:
                take_turns(herd, traffic.is_descending)
            lower_to_queues(launch, traffic.capacities)
    run_passes(module, "canonicalize")


def _ordered(launch: Operation) -> Traffic:
    try:
        return follow(launch)
    except Starved:
        order_for_channels(launch)
    try:
        return follow(launch)
    except Starved as starved:
        try:
            return follow(launch, is_descending=True)
        except Starved:
            raise refusal(
                starved.get,
                f"this get from @{air.channel_of(starved.get)} waits for data that is not put in"
                " this launch, or only by a part that has to wait for this one",
            ) from None
