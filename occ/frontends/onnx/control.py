"""Branches and loops over ONNX's values: tensors of any type, sequences and optionals."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass

from occ.errors import OccError
from occ.frontends.onnx.containers import Maybe, extended, tensor_of, written
from occ.frontends.onnx.forms import Form, check_same_type, common_form, form_of, pattern_without
from occ.frontends.onnx.values import AnyValue
from occ.ir.graph import Graph, If, Loop
from occ.ir.graph_builder import FailedCheck
from occ.ir.index import Atom, Dim, Shape, Symbol, flatten, product
from occ.ir.scalar import Const, Scalar, Tensor, equal, less
from occ.ir.semantics import I64
from occ.ops.builder import Builder, Value
from occ.ops.limits import MAX_LOOP_NESTING

Values = Sequence[AnyValue]

_OTHER_RANK = "at these sizes its result has another rank; compile the model with its shapes fixed"


def branch(
    build: Builder, condition: Scalar, then: Callable[[], Values], otherwise: Callable[[], Values]
) -> Values:
    """A branch that cannot succeed, for these shapes, is an error only when it is taken."""
    if isinstance(condition := build.known(condition), Const):
        return then() if condition.value else otherwise()
    graphs, results = [Graph(), Graph()], []
    failures: list[Graph] = []
    for graph, side, taken in zip(graphs, (then, otherwise), (condition, ~condition)):
        try:
            with build.inside(graph):
                results.append(side())
        except FailedCheck as error:
            if failures:
                raise
            failures.append(graph)
            build.check(~taken, error.message)
    if failures:
        build.graph.nodes += next(graph for graph in graphs if graph is not failures[0]).nodes
        return results[0]
    ranks = [[x.tensor.rank for x in values if isinstance(x, Value)] for values in results]
    if sum(ranks[0]) != sum(ranks[1]) and not condition.loads:
        # A squeeze of a symbolic dimension is exported so, and that dimension is meant to be 1.
        kept = int(sum(ranks[1]) < sum(ranks[0]))
        build.check(~condition if kept else condition, _OTHER_RANK)
        build.graph.nodes += graphs[kept].nodes
        return results[kept]
    if len(results[0]) != len(results[1]):
        raise OccError(f"its branches have {len(results[0])} and {len(results[1])} outputs")
    inner, forms = _symbols(*graphs), []
    for number, (a, b) in enumerate(zip(*results)):
        check_same_type(a, b, f"output {number}")
        forms.append(common_form(form_of(a), form_of(b), f"output {number}").without(inner))
    for graph, values in zip(graphs, results):
        with build.inside(graph):
            graph.outputs = _taken_apart(build, forms, values)
    outputs, sizes = _placeholders(build, forms)
    build.add(If(tuple(outputs), tuple(sizes), condition, *graphs, sources=build.sources))
    return _put_together(build, forms, outputs)


def repeat(
    build: Builder,
    initial: Values,
    body: Callable[[Dim, Values], tuple[Scalar, Values]],
    limit: Dim | None,
    starts: Scalar,
) -> Values:
    """Runs `body(counter, carried)` at most `limit` times, for as long as it says to go on.

    After the next carried values, the body returns any tensors to be stacked along a new first
    axis. It is translated again whenever it turns out to change what is known of a carried value.
    """
    if len(build.loop_counters) == MAX_LOOP_NESTING:
        raise OccError(f"loops nest past the limit of {MAX_LOOP_NESTING}")
    counter, forms = build.fresh_symbol(), [form_of(value) for value in initial]
    while True:
        graph, (carried, sizes) = Graph(), _placeholders(build, forms)
        with build.inside(graph, counter):
            goes_on, results = body(counter, _put_together(build, forms, carried))
        inner = _symbols(graph) | {counter, *sizes}
        if (wider := _widened(forms, initial, results, inner)) == forms:
            break
        forms = wider

    before = _taken_apart(build, forms, initial)
    starts, goes_on = build.known(starts), build.known(goes_on)
    is_counted = all(isinstance(x, Const) and x.value for x in (starts, goes_on))
    if is_counted and limit is None:
        raise OccError("the loop never ends")
    with build.inside(graph):
        graph.outputs = _taken_apart(build, forms, results)
    state = _LoopState(build, graph, counter, before, carried, sizes)
    condition = equal(0, 0) if limit is None else less(counter, limit)
    if not is_counted:
        going = state.carry(build.full((), starts), lambda _: build.full((), goes_on))
        trips = state.carry(build.full((), 0), lambda _: build.full((), counter + 1))
        condition &= going[()]
    stacks = [state.stack(x, inner, limit if is_counted else None) for x in results[len(forms) :]]
    build.add(
        Loop(
            tuple(carried),
            tuple(sizes),
            tuple(before),
            counter,
            condition,
            graph,
            sources=build.sources,
        )
    )
    count = limit if is_counted and limit is not None else build.dim(trips[()], signed=False)
    finals = [
        # As the body has it: an optional that it always fills is no longer one.
        final.get(build) if isinstance(final, Maybe) and not isinstance(result, Maybe) else final
        for final, result in zip(_put_together(build, forms, carried), results)
    ]
    return [*finals, *(stack(count) for stack in stacks)]


@dataclass
class _LoopState:
    """A loop whose body has been built, and which can still be given more to carry."""

    build: Builder
    body: Graph
    counter: Symbol
    initial: list[Tensor]
    carried: list[Tensor]
    sizes: list[Symbol]

    def carry(self, first: Tensor, step: Callable[[Tensor], Tensor], grows: bool = False) -> Tensor:
        sizes = [self.build.fresh_symbol()] if grows else []
        tensor = Tensor(first.dtype, tuple(sizes) or first.shape)
        with self.build.inside(self.body):
            self.body.outputs.append(step(tensor))
        self.initial.append(first)
        self.carried.append(tensor)
        self.sizes += sizes
        return tensor

    def stack(self, value: AnyValue, inner: Set[Atom], count: Dim | None) -> Callable[[Dim], Value]:
        """Collects a scan output. The result reads it after the loop, given the number of trips."""
        build, x = self.build, tensor_of(value, "a scan output")
        assert isinstance(value, Value)
        pattern, start = pattern_without(x.shape, inner), self.counter * x.size

        def same_shape(last: Tensor) -> Tensor:
            for axis in (axis for axis, dim in enumerate(pattern) if dim is None):
                is_same = equal(self.counter, 0) | equal(last[axis], x.shape[axis])
                message = "a dimension of a scan output changes from {} to {}"
                build.check(is_same, message, last[axis], x.shape[axis])
            return build.vector(x.shape)

        if None in pattern:
            dims = self.carry(build.full((x.rank,), 0, I64), same_shape)
        if count is None or None in pattern:
            empty = build.full((0,), 0, x.dtype)
            data = self.carry(empty, lambda old: extended(build, old, start, x), grows=True)
        else:
            room = build.full((product(build.shape((count, *x.shape))),), 0, x.dtype)
            data = self.carry(room, lambda old: written(build, old, start, x))

        def stacked(trips: Dim) -> Value:
            each = (build.dim(dims[k], False) if d is None else d for k, d in enumerate(pattern))
            shape: Shape = (trips, *each)
            return build.exact(build.compute(shape, lambda i: data[flatten(i, shape)]), value.type)

        return stacked


def _widened(
    forms: Sequence[Form], initial: Values, results: Values, inner: Set[Atom]
) -> list[Form]:
    if len(results) < len(forms):
        raise OccError(f"its body returns {len(results)} values, but {len(forms)} are carried")
    wider = []
    for number, (form, first, result) in enumerate(zip(forms, initial, results)):
        check_same_type(first, result, what := f"carried value {number}")
        wider.append(common_form(form, form_of(result), what).without(inner))
    return wider


def _symbols(*graphs: Graph) -> set[Atom]:
    return {symbol for graph in graphs for node in graph.nodes for symbol in node.symbols}


def _placeholders(build: Builder, forms: Sequence[Form]) -> tuple[list[Tensor], list[Symbol]]:
    """A region's results, and the symbols of their dimensions that vary."""
    sizes: list[Symbol] = []

    def fresh() -> Symbol:
        sizes.append(build.fresh_symbol())
        return sizes[-1]

    parts = (part for form in forms for part in form.parts())
    tensors = [Tensor(t, tuple(fresh() if d is None else d for d in dims)) for t, dims in parts]
    return tensors, sizes


def _taken_apart(build: Builder, forms: Sequence[Form], values: Values) -> list[Tensor]:
    return [part for form, value in zip(forms, values) for part in form.take_apart(build, value)]


def _put_together(build: Builder, forms: Sequence[Form], tensors: Sequence[Tensor]) -> Values:
    parts = iter(tensors)
    return [form.put_together(build, parts) for form in forms]
