"""If, Loop and Scan."""

from collections.abc import Sequence
from functools import reduce

from occ.errors import OccError
from occ.frontends.onnx.containers import tensor_of
from occ.frontends.onnx.control import Values, branch, repeat
from occ.frontends.onnx.node import Node, Subgraph
from occ.frontends.onnx.registry import operator
from occ.frontends.onnx.values import AnyValue, schema_type
from occ.ir.index import Dim, maximum
from occ.ir.scalar import Scalar, Tensor, const, less, when
from occ.ir.semantics import BOOL
from occ.ops.axes import normal_axis
from occ.ops.builder import Builder, Value, replaced
from occ.ops.checks import check_lengths, require_rank
from occ.ops.views import slice_at

_TRUE = const(True, BOOL)


@operator("If")
def conditional(node: Node, condition: Tensor) -> Values:
    chosen = node.build.item(condition, "the condition")
    then, otherwise = node.graph("then_branch"), node.graph("else_branch")
    for side in (then, otherwise):
        _check_outputs(node, side, 0)
    return branch(node.build, chosen, then, otherwise)


@operator("Loop")
def loop(
    node: Node, most: Tensor | None = None, condition: Tensor | None = None, *_: object
) -> Values:
    """The body's condition counts even where the node has none, as exporters expect."""
    build, body = node.build, node.graph("body")
    _check_outputs(node, body, 1)
    limit = maximum(build.dim(build.item(most, "the trip count")), 0) if most else None
    starts = build.item(condition, "the condition") if condition else _TRUE

    def step(counter: Dim, carried: Values) -> tuple[Scalar, Values]:
        given = (
            build.full((), counter),
            build.full((1,) * (condition.rank if condition else 0), _TRUE),
        )
        goes_on, *results = body(*map(build.native, given), *carried)
        if (flag := tensor_of(goes_on, "the body's condition")).dtype != BOOL:
            raise OccError(f"the body's condition must be a bool, not {schema_type(goes_on)}")
        return build.item(flag, "the body's condition"), results

    return repeat(build, _given(node, 2), step, limit, starts)


@operator("Scan", since=9)
def scan(node: Node, *_: object) -> Values:
    build, body, (states, scanned) = node.build, node.graph("body"), _scan_inputs(node, 0)
    _check_outputs(node, body, 0)
    stacked = max(node.output_count - len(states), 0)
    axes = _each(node, "scan_input_axes", len(scanned))
    backwards = _directions(node, "scan_input_directions", len(scanned))
    axes = [normal_axis(axis, x.tensor.rank) for axis, x in zip(axes, scanned)]
    count = _common_size(build, [x.tensor.shape[axis] for x, axis in zip(scanned, axes)])
    results = _scan(build, body, states, list(zip(scanned, axes, backwards)), count)

    def placed(value: AnyValue, axis: int, is_backward: int) -> Value:
        assert isinstance(value, Value)
        x, axis = value.tensor, normal_axis(axis, value.tensor.rank)
        y = build.compute(
            (*x.shape[1 : axis + 1], count, *x.shape[axis + 1 :]),
            lambda i: x[(count - 1 - i[axis] if is_backward else i[axis], *replaced(i, axis))],
        )
        return build.exact(y, value.type)

    output_axes = _each(node, "scan_output_axes", stacked)
    directions = _directions(node, "scan_output_directions", stacked)
    return [*results[: len(states)], *map(placed, results[len(states) :], output_axes, directions)]


@operator("Scan", since=8)
def batched_scan(node: Node, lengths: Tensor | None, *_: object) -> Values:
    """Each member of the batch is scanned by itself. Outputs are padded with zeros."""
    build, body, (states, scanned) = node.build, node.graph("body"), _scan_inputs(node, 1)
    _check_outputs(node, body, 0)
    backwards = _directions(node, "directions", len(scanned))
    for values, rank in ((states, 1), (scanned, 2)):
        for value in values:
            require_rank(value.tensor, rank, "each input")
    batch = _common_size(build, [x.tensor.shape[0] for x in (*states, *scanned)])
    longest = _common_size(build, [x.tensor.shape[1] for x in scanned])
    if lengths:
        check_lengths(build, lengths, batch, longest, "sequence_lens")

    def member(number: Dim, _: Values) -> tuple[Scalar, Values]:
        def padded(value: AnyValue) -> Value:
            assert isinstance(value, Value)
            x = value.tensor
            y = build.compute((longest, *x.shape[1:]), lambda i: when(less(i[0], count), x[i], 0))
            return build.exact(y, value.type)

        count = build.dim(lengths[number], signed=False) if lengths else longest
        inputs = [(_slice(build, x, 0, number), 0, way) for x, way in zip(scanned, backwards)]
        results = _scan(build, body, [_slice(build, x, 0, number) for x in states], inputs, count)
        return _TRUE, [*results[: len(states)], *map(padded, results[len(states) :])]

    return repeat(build, [], member, batch, _TRUE)


def _scan(
    build: Builder,
    body: Subgraph,
    states: Values,
    scanned: Sequence[tuple[Value, int, int]],
    count: Dim,
) -> Values:
    """Each scanned input comes with its axis and whether it is read backwards."""

    def step(counter: Dim, carried: Values) -> tuple[Scalar, Values]:
        slices = [
            _slice(build, x, axis, count - 1 - counter if is_backward else counter)
            for x, axis, is_backward in scanned
        ]
        return _TRUE, body(*carried, *slices)

    return repeat(build, states, step, count, _TRUE)


def _slice(build: Builder, value: Value, axis: int, position: Dim) -> Value:
    return build.exact(slice_at(build, value.tensor, axis, position), value.type)


def _given(node: Node, first: int) -> list[AnyValue]:
    return [value for value in node.inputs[first:] if value]


def _scan_inputs(node: Node, first: int) -> tuple[list[Value], list[Value]]:
    values = [value for value in node.inputs[first:] if isinstance(value, Value)]
    if not 0 < (count := node.integer("num_scan_inputs")) <= len(values):
        raise OccError(f"'num_scan_inputs' is {count}, but must be from 1 to {len(values)}")
    return values[:-count], values[-count:]


def _common_size(build: Builder, sizes: Sequence[Dim]) -> Dim:
    return reduce(lambda a, b: build.same(a, b, "the lengths of the inputs"), sizes)


def _each(node: Node, name: str, count: int) -> Sequence[int]:
    if len(values := node.integers(name, (0,) * count)) != count:
        raise OccError(f"{name!r} must have {count} entries, not {len(values)}")
    return values


def _directions(node: Node, name: str, count: int) -> Sequence[int]:
    if not set(values := _each(node, name, count)) <= {0, 1}:
        raise OccError(f"{name!r} must be zeros and ones, not {list(values)}")
    return values


def _check_outputs(node: Node, graph: Subgraph, extra: int) -> None:
    if (count := len(graph.proto.output)) != node.output_count + extra:
        raise OccError(f"its subgraph must have {node.output_count + extra} outputs, not {count}")
