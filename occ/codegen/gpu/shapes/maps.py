"""Kernels whose threads never meet: maps, updates and checks."""

from collections.abc import Callable, Sequence

from occ.codegen.common import payload
from occ.codegen.common.sums import Bindings
from occ.codegen.gpu.shapes.launching import Launcher
from occ.codegen.gpu.shapes.together import at, run_at, store_points
from occ.codegen.gpu.shapes.workgroup import Workgroup
from occ.ir import index
from occ.ir.graph import Check, Update
from occ.ir.index import Var, loop_vars
from occ.ir.patterns import extents, varying
from occ.ir.scalar import Scalar, Tensor, cast
from occ.ir.semantics import I64
from occ.schedule.gpu.products import size_of
from occ.schedule.gpu.runs import THREADS
from occ.schedule.nest import Nest
from occ.schedule.updates import independent_axes


def _each_run(
    launcher: Launcher,
    axes: Sequence[Var],
    run: int,
    emit: Callable[[Workgroup, list[Bindings]], None],
) -> None:
    count = size_of(axes) // run
    with launcher.launch(index.ceildiv(count, THREADS), THREADS) as (code, workgroup):
        number = workgroup * THREADS + code.thread
        code.if_less(
            number, count, lambda: emit(code, run_at(code, axes, code.let(number, count), run))
        )


def emit_map(launcher: Launcher, nest: Nest, *, run: int) -> None:
    _each_run(
        launcher,
        nest.axes,
        run,
        lambda code, points: store_points(code, nest.target, nest.value, points),
    )


def emit_update(launcher: Launcher, node: Update) -> None:
    """The steps that may touch the same element are one thread's, in their order."""
    parallel = independent_axes(node)
    ordered = [axis for axis in varying(loop_vars(node.extents)) if axis not in parallel]

    def emit(code: Workgroup, points: list[Bindings]) -> None:
        with code.loops(extents(ordered)) as position:
            point = (*points[0], *zip(ordered, position))
            holds = payload.emit(code, at(node.condition, point))
            code.branch(holds, lambda: store_points(code, node.target, node.value, [point]))

    _each_run(launcher, parallel, 1, emit)


def emit_check(launcher: Launcher, node: Check, status: Tensor, message: Scalar) -> None:
    """Leaves the message's number and values for the host, which reads them as the run ends."""
    with launcher.launch(1, 1) as (code, _):

        def fail() -> None:
            for place, x in enumerate([message + 1, *node.values]):
                payload.store(code, status[place], payload.emit(code, cast(x, I64)))

        code.branch(payload.emit(code, ~node.condition), fail)
