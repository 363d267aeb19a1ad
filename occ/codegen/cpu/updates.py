"""Scatters and scans: stores in order, of which threads share the outer loops that never meet."""

from collections.abc import Sequence
from contextlib import nullcontext

from occ.codegen.common import payload
from occ.codegen.common.code import Code
from occ.codegen.common.payload import Lanes
from occ.codegen.common.sums import Bindings
from occ.codegen.cpu import tile
from occ.ir.graph import Update
from occ.ir.index import Dim, Var, loop_vars, product
from occ.ir.patterns import cost, extents, varying
from occ.ir.rewrite import Rewriter
from occ.ir.scalar import Const
from occ.ir.semantics import F32
from occ.schedule.maps import sieved_loop
from occ.schedule.nest import Nest


def emit_update(
    code: Code, node: Update, *, kind: str, shared_loops: int = 0, sieve: bool = False
) -> None:
    axes, nest = varying(loop_vars(node.extents)), Nest((), node.target, node.value)
    lanes = Lanes(code.lanes(node.target.dtype))
    reads_result = any(load.tensor is node.result for load in node.condition.loads)
    sieved = sieved_loop(node) if sieve else None

    def emit_steps(
        bound: Bindings, left: Sequence[Var], start: Dim, size: Dim, is_tested: bool
    ) -> None:
        with code.loop(size) as loop:
            emit_loops((*bound, (left[0], start + loop.index)), left[1:], is_tested)

    def emit_sieved(bound: Bindings, left: Sequence[Var]) -> None:
        """Skips each whole vector of steps in which the condition never holds."""
        tested = Lanes(code.lanes(F32))
        whole, rest = left[0].extent // tested.count, left[0].extent % tested.count
        with code.loop(whole, name="strip") as strip:
            start = strip.index * tested.count
            fails = ~Rewriter((*bound, (left[0], start + tested.lane)))(node.condition)
            code.branch(
                payload.in_every_lane(payload.emit(code, fails, tested)),
                lambda: None,
                lambda: emit_steps(bound, left, start, tested.count, False),
            )
        emit_steps(bound, left, whole * tested.count, rest, False)

    def emit_loops(bound: Bindings, left: Sequence[Var], is_tested: bool) -> None:
        """The condition is tested outside all the loops that cannot change it."""
        is_due = not left or (len(left) == 1 and kind == "map")
        if not is_tested and (is_due or not (reads_result or node.condition.leaves & set(left))):
            condition = Rewriter(bound)(node.condition)

            def test() -> None:
                code.branch(payload.emit(code, condition), lambda: emit_loops(bound, left, True))

            # It may read memory only because those loops have a step.
            code.if_less(0, product(extents(left)) if condition.loads else 1, test)
        elif not left:
            tile.store_point(code, nest, tile.Point(bound, None))
        elif is_due:

            def store_vector(start: Dim, size: Dim) -> None:
                point = tile.Point((*bound, (left[0], start + lanes.lane)), lanes.first(size))
                tile.store_point(code, nest, point)

            tile.for_strips(code, left[0].extent, lanes.count, store_vector)
        elif left[0] is sieved:
            code.if_less(0, product(extents(left)), lambda: emit_sieved(bound, left))
        else:
            emit_steps(bound, left, 0, left[0].extent, is_tested)

    if isinstance(node.condition, Const) and not node.condition.value:
        return
    shared, rest = axes[:shared_loops], axes[shared_loops:]
    work = product(extents(rest)) * (cost(node.value) + len(node.loads))
    work = work // lanes.count if kind == "map" else work
    with code.tasks(product(extents(shared)), work) if shared else nullcontext(0) as task:
        bound = tuple(zip(shared, code.unflatten(task, extents(shared))))
        emit_loops(bound, rest, isinstance(node.condition, Const))
