"""Stores state so that appending to it moves nothing, and as the products over it read it.

The growing axis comes first, so the old elements stay where they are. For attention it is cut into
blocks, and a block of keys is a contraction's panel. Such a cache is float16 if the weights are
narrow. The stored shape then hides the true length, which an empty tensor of the state keeps.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from occ.abi.element_types import BFLOAT16, FLOAT16, ElementType, element_type, native_type
from occ.abi.signature import NO_AXIS, StateSpec, TensorSpec
from occ.ir import index
from occ.ir.conversions import Conversion, decode, encode, to_type
from occ.ir.entries import dispatch, entry_graphs
from occ.ir.graph import Check, Compute, Graph, Node, Size, Update
from occ.ir.index import Dim, Shape, Symbol, Var, loop_vars
from occ.ir.patterns import contraction_of, estimate, extents
from occ.ir.program import Program
from occ.ir.rewrite import substitute
from occ.ir.scalar import (
    Load,
    Scalar,
    Tensor,
    apply,
    const,
    from_index,
    less,
    select,
    walk,
    when,
)
from occ.ir.semantics import F32, U8
from occ.ir.state import Append, copied_tensor, extension, find_append, original
from occ.ops.builder import replaced
from occ.passes.graph._rewrites import constants, inlined
from occ.passes.graph.fold_views import fold_views

BLOCK = 64  # positions; a multiple of every target's tile, so that all share one layout
_LARGEST_HALF = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class _Layout:
    axis: int
    block: int
    is_last: bool  # whether a block's positions come innermost, or else where their axis was
    declared: ElementType
    stored: ElementType

    def place(self, at: Sequence[Dim]) -> Shape:
        position = at[self.axis]
        return self._arranged(at, position // self.block, position % self.block)

    def shape(self, logical: Shape) -> Shape:
        return self._arranged(logical, index.ceildiv(logical[self.axis], self.block), self.block)

    def logical(self, at: Shape) -> Shape:
        """The inverse of `place`."""
        first, *rest = at
        inner = rest.pop(-1 if self.is_last else self.axis)
        return (*rest[: self.axis], first * self.block + inner, *rest[self.axis :])

    def packed(self, x: Scalar) -> Scalar:
        """From an element as the model holds or stores it."""
        if x.dtype != self.declared.held:
            return x
        return encode(to_type(x, self.stored), self.stored)

    def range_check(self, x: Scalar, shape: Shape, sources: tuple[str, ...]) -> list[Node]:
        """Fails the run, before it stores them, if rounding would make finite elements infinite."""
        if self.stored is self.declared:
            return []
        size = select(abs(x) < np.inf, abs(x), 0)
        largest = Compute(Tensor(F32, ()), size, shape, "max", sources=sources)
        message = "a value is too large for a cache in float16: compile with --precision f32"
        return [largest, Check(largest.result[()] <= _LARGEST_HALF, message, sources=sources)]

    def view(self, stored: Tensor, like: Tensor) -> Compute:
        code = stored[self.place(loop_vars(like.shape))]
        return Compute(like, code if like.dtype == code.dtype else decode(code, self.stored))

    def _arranged(self, items: Sequence[Dim], outer: Dim, inner: Dim) -> Shape:
        if self.is_last:
            return (outer, *replaced(items, self.axis), inner)
        return (outer, *replaced(items, self.axis, inner))


@dataclass
class _Side:
    """One entry's graph, and the nodes that are to take the place of some of its own."""

    graph: Graph
    views: dict[Tensor, Compute] = field(default_factory=dict)
    instead: dict[Node, list[Node]] = field(default_factory=dict)
    last: list[Node] = field(default_factory=list)
    counts: dict[tuple, tuple[Symbol, list[Node]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.producers = {tensor: node for node in self.graph.nodes for tensor in node.results}
        self.users = self.graph.users()

    def copies(self, tensor: Tensor, type: ElementType) -> list[Tensor]:
        """The tensor, and those that repeat it."""
        found = [tensor]
        for each in found:
            users = (x for x in self.users.get(each, ()) if x and copied_tensor(x, type) is each)
            found += [user.results[0] for user in users]
        return found

    def finish(self, shared: dict[Tensor, Node]) -> None:
        """`shared` are the views of the state as it was, of which each entry takes its own."""
        graph, placed = self.graph, set[Node]()
        listed = [new for node in graph.nodes for new in self.instead.get(node, [node])]
        graph.nodes = []
        for node in (*shared.values(), *listed, *self.last):
            if node not in placed:  # several appends may need one count
                placed.add(node)
                graph.nodes.append(inlined(node, self.views) if node.loads else node)
        own = {tensor: replace(tensor) for tensor in shared}
        graph.nodes = [
            replace(x, result=own[x.result]) if isinstance(x, Compute) and x.result in own else x
            for x in graph.nodes
        ]
        graph.rename(own)
        fold_views(graph)


@dataclass
class _Use:
    """What one entry does with one tensor of the state."""

    side: _Side
    old: Tensor
    new: Tensor
    type: ElementType

    def __post_init__(self) -> None:
        self.append = find_append(self.old, self.new, self.type, self.side.producers)
        self.is_kept = original(self.new, self.type, self.side.producers) is self.old
        self.before = self.side.copies(self.old, self.type)
        self.after = self.side.copies(self.append.node.result, self.type) if self.append else []

    def reads(self) -> list[tuple[Node, Load | None]]:
        """All but the copies, and the append itself."""
        values = {*self.before, *self.after}
        users = {user: None for x in values for user in self.side.users.get(x, ()) if user}
        return [
            (user, load)
            for user in users
            if values.isdisjoint(user.results)
            for load in list[Load | None](x for x in user.loads if x.tensor in values) or [None]
        ]


def _column_axis(user: Node, load: Load | None, weights: Mapping[Tensor, object]) -> int | None:
    """The axis of the load along a product's columns, if the other factor is computed."""
    found = contraction_of(user)
    if not found or load is None or found.right is not load:
        return None
    axes = [axis for axis, x in enumerate(load.indices) if found.column in index.leaves(x)]
    is_computed = any(x.tensor not in weights for x in found.left.loads)
    return axes[0] if len(axes) == 1 and is_computed else None


def _choose(
    uses: Sequence[_Use], weights: Mapping[Tensor, object], is_narrow: bool
) -> _Layout | None:
    old, type = uses[0].old, uses[0].type
    growing = {use.append.axis for use in uses if use.append}
    columns = {_column_axis(*read, weights) for use in uses for read in use.reads()}
    if len(growing) > 1 or any(x.reads() and not (x.append or x.is_kept) for x in uses):
        return None
    if len(columns) != 1 or (column := columns.pop()) is None:
        return _Layout(min(growing), 1, False, type, type) if growing else None
    stored = FLOAT16 if is_narrow and old.dtype == F32 else type
    axis = min(growing, default=column if column < old.rank - 1 else max(old.rank - 2, 0))
    return _Layout(axis, BLOCK, axis == column, type, stored)


def _has_narrow_weights(program: Program) -> bool:
    """Most of them. bfloat16 does not count: such a model may need its range."""
    if program.precision or program.quantize:
        return program.precision != "f32"
    parts = (x for node in program.graph.walk() for x in walk(*node.scalars))
    decoded = (x for x in parts if isinstance(x, Conversion) and x.type is BFLOAT16)
    wide = {load.tensor for x in decoded for load in x.loads}
    sizes = [
        (estimate(x.size), x.dtype.itemsize < 4 and x not in wide) for x in constants(program.graph)
    ]
    return sum(size if is_narrow else -size for size, is_narrow in sizes) > 0


def _added_count(side: _Side, append: Append, length: Dim, number: int) -> tuple[Dim, list[Node]]:
    """How many positions at the end may be new, and the nodes that work that out."""
    node, total = append.node, append.node.result.shape[append.axis]
    if set(append.ends) == {length}:
        return total - length, []
    if (key := (append.ends, total)) not in side.counts:
        first, nodes = from_index(length), list[Node]()
        for end in map(from_index, append.ends):
            if loops := [x for x in node.axes if isinstance(x, Var) and x in end.leaves]:
                body = substitute(end, loops, loop_vars(extents(loops)))
                nodes.append(least := Compute(Tensor(end.dtype, ()), body, extents(loops), "min"))
                end = least.result[()]
            first = apply("min", first, end)
        count = index.symbol(f"added{number}_{len(side.counts)}")
        nodes.append(Size(count, total - apply("max", first, 0)))
        side.counts[key] = count, [replace(x, sources=node.sources) for x in nodes]
    return side.counts[key]


def _appended(use: _Use, append: Append, layout: _Layout, stored: Tensor, number: int) -> Tensor:
    node, axis, side = append.node, append.axis, use.side
    shape, (is_old, _, value) = node.result.shape, node.body.args
    count, counting = _added_count(side, append, use.old.shape[axis], number)
    added = loop_vars(replaced(shape, axis, count))
    at = replaced(added, axis, added[axis] + shape[axis] - count)
    value = substitute(value, node.axes, at)
    codes, checking = layout.packed(value), layout.range_check(value, extents(added), node.sources)
    fresh = Compute(Tensor(codes.dtype, extents(added)), codes, sources=node.sources)
    longer = extension(stored, layout.shape(shape)[0], node.sources)
    result = replace(longer.result)
    condition, target = ~substitute(is_old, node.axes, at), result[layout.place(at)]
    update = Update(
        result,
        longer.result,
        extents(added),
        condition,
        target,
        fresh.result[added],
        sources=node.sources,
    )
    side.instead[node] = [*counting, *checking, fresh, longer, update]
    for tensor in use.after:
        side.views[tensor] = view = layout.view(result, tensor)
        side.instead.setdefault(side.producers[tensor], []).append(view)
    return result


def _stored_anew(use: _Use, layout: _Layout) -> Tensor:
    shape, sources = layout.shape(use.new.shape), use.side.producers.get(use.new, Node()).sources
    at = layout.logical(loop_vars(shape))
    is_inside = less(at[layout.axis], use.new.shape[layout.axis])
    codes = when(is_inside, layout.packed(use.new[at]), 0)
    use.side.last += layout.range_check(use.new[loop_vars(use.new.shape)], use.new.shape, sources)
    use.side.last.append(node := Compute(Tensor(codes.dtype, shape), codes, sources=sources))
    return node.result


@dataclass
class _Kept:
    """A tensor of the state: its input, and its next value in each entry."""

    spec: TensorSpec
    state: StateSpec
    old: Tensor
    new: list[Tensor]


def _spec(name: str, type: ElementType, tensor: Tensor) -> TensorSpec:
    shape = tuple(x if isinstance(x, int) else str(x) for x in tensor.shape)
    return TensorSpec(name, type.code, shape)


def _length(uses: Sequence[_Use], axis: int, name: str, can_rewind: bool) -> _Kept:
    old = Tensor(U8, (uses[0].old.shape[axis], 0))
    new = [old if x.is_kept else Tensor(U8, (x.new.shape[axis], 0)) for x in uses]
    for use, tensor in zip(uses, new):
        use.side.last += [Compute(tensor, const(0, U8))] * (tensor is not old)
    spec = _spec(f"{name}.length", native_type(U8), old)
    return _Kept(spec, StateSpec(0 if can_rewind else NO_AXIS), old, new)


def run(program: Program) -> None:
    graph, signature = program.graph, program.signature
    if not signature.state:
        return
    sides = list(map(_Side, entry_graphs(graph, signature)))
    weights, is_narrow = constants(graph), _has_narrow_weights(program)
    kept, lengths, views = list[_Kept](), dict[tuple, _Kept](), dict[Tensor, Node]()
    for state, i, o in zip(signature.state, signature.state_inputs, signature.state_outputs):
        spec, old = signature.inputs[i], graph.inputs[i]
        uses = [_Use(x, old, x.graph.outputs[o], element_type(spec.dtype)) for x in sides]
        if not (layout := _choose(uses, weights, is_narrow)):
            kept.append(_Kept(spec, state, old, [use.new for use in uses]))
            continue
        shape, length = layout.shape(old.shape), old.shape[layout.axis]
        if isinstance(length, Symbol):
            key = (length, state.axis, *(use.new.shape[layout.axis] for use in uses))
            if key not in lengths:
                lengths[key] = _length(uses, layout.axis, spec.name, state.axis != NO_AXIS)
            blocks = f"{length}.blocks{list(lengths).index(key)}x{layout.block}"
            shape = (index.symbol(blocks), *shape[1:])
        stored, new = Tensor(layout.stored.stored, shape), []
        views[old] = layout.view(stored, old)
        for number, use in enumerate(uses):
            use.side.views.update({x: layout.view(stored, x) for x in use.before})
            if use.append:
                new.append(_appended(use, use.append, layout, stored, number))
            else:
                new.append(stored if use.is_kept else _stored_anew(use, layout))
        keeps_past = all(set(x.append.ends) == {length} for x in uses if x.append)
        spec = _spec(spec.name, layout.stored, stored)
        kept.append(_Kept(spec, StateSpec(keeps_past=keeps_past), stored, new))

    kept += lengths.values()
    inputs, first = signature.state_inputs, signature.state_outputs.start
    graph.inputs[inputs.start : inputs.stop] = [x.old for x in kept]
    for number, side in enumerate(sides):
        side.graph.outputs = [*side.graph.outputs[:first], *(x.new[number] for x in kept)]
        side.finish(views)
    if signature.entries:
        dispatch(graph, [side.graph for side in sides])
    specs = tuple(x.spec for x in kept)
    program.signature = replace(
        signature,
        inputs=(*signature.inputs[: inputs.start], *specs, *signature.inputs[inputs.stop :]),
        outputs=(*signature.outputs[:first], *specs),
        state=tuple(x.state for x in kept),
    )
