"""Rewrites stride-1 convolutions with small filters by Winograd's algorithm, where it is quicker.

Overlapping patches of the input are transformed, multiplied by the transformed filters in a batch
of matrix products, and transformed back into tiles of the result. A 6x6 patch takes a quarter of
a 3x3 convolution's multiplications, but four times its weights, so a cost model decides.
A volume is transformed plane by plane, and the products sum over the planes under the filter.

The direct convolution stays as the other side of a branch, for inputs that the algorithm would get
wrong: see `_winograd_guard`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import cast

import numpy as np

from occ.ir import index
from occ.ir.evaluate import values_over
from occ.ir.graph import Compute, Constant, Graph, If, Node, Producer
from occ.ir.index import Dim, Var, loop_vars
from occ.ir.patterns import (
    WINOGRAD_FILTER,
    can_be_tail,
    contraction_of,
    estimate,
    extents,
    is_map,
    padding_of,
    varying,
)
from occ.ir.program import Program
from occ.ir.rewrite import substitute, with_every_size
from occ.ir.scalar import (
    Load,
    Scalar,
    Tensor,
    all_of,
    apply,
    const,
    equal,
    is_op,
    less,
    select,
    when,
)
from occ.ir.semantics import F32
from occ.ir.weights import Weight
from occ.passes.cpu._cook_toom import (
    PATCHES,
    transform_filters,
    transform_patch,
    transform_result,
    transforms,
)
from occ.passes.cpu._winograd_guard import evenness_test, shares_of
from occ.passes.graph._rewrites import constants, drop_unread, fused
from occ.schedule import tuning
from occ.targets import TargetArch


@dataclass(frozen=True)
class _Convolution:
    node: Compute
    image: Load
    filters: Scalar  # a weight, or a narrow one's value
    batch: list[Var]
    groups: list[Var]
    spatial: list[Var]
    taps: list[Var]  # the reduction loop that slides along each spatial axis
    channel: Var
    column: Var
    planes: dict[Var, Var]  # the batch axis along which a volume's filter slides, and its loop

    @property
    def images(self) -> list[Dim]:
        return [
            x.extent + (self.planes[x].extent - 1 if x in self.planes else 0) for x in self.batch
        ]

    @property
    def filter_loops(self) -> list[Var]:
        """Those that the transform leaves alone."""
        return [*self.groups, *self.planes.values(), self.channel, self.column]

    @property
    def kernel(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], extents(self.taps))

    @property
    def padded(self) -> list[Dim]:
        return [axis.extent + taps - 1 for axis, taps in zip(self.spatial, self.kernel)]

    def tile(self, patch: int) -> list[int]:
        return [patch - taps + 1 for taps in self.kernel]

    def tiles(self, patch: int) -> list[Dim]:
        return [index.ceildiv(a.extent, size) for a, size in zip(self.spatial, self.tile(patch))]


def _match(node: Node, weights: Mapping[Tensor, Weight]) -> _Convolution | None:
    found = contraction_of(node)
    if not found or not isinstance(node, Compute) or node.result.dtype != F32:
        return None
    image, filters, loops = found.left, found.right, varying(node.reduction_axes)
    stored = filters.args[0] if is_op(filters, "decode") else filters
    if not (isinstance(image, Load) and isinstance(stored, Load)) or stored.tensor not in weights:
        return None
    slides = [
        (a, k) for a in found.rows for k in loops if a + k in image.indices and k.extent in (3, 5)
    ]
    spatial, taps = [a for a, _ in slides], [k for _, k in slides]
    others = [loop for loop in loops if loop not in taps]
    sliding = [x for x in image.indices if not index.leaves(x).isdisjoint((*spatial, *taps))]
    if len(slides) not in (1, 2, 3) or len(sliding) != len(slides) or len(others) != 1:
        return None
    if any(not index.leaves(x).isdisjoint(found.batch) for x in sliding):
        return None
    if image.children or index.coefficient(image.offset, others[0]) != 1:
        return None
    spatial, taps, planes = spatial[-2:], taps[-2:], dict(slides[:-2])
    batch = [axis for axis in found.rows if axis not in spatial]
    return _Convolution(
        node, image, filters, batch, [*found.batch], spatial, taps, others[0], found.column, planes
    )


def _typical(size: Dim) -> int:
    """Unlike `estimate`, this keeps the proportions of a symbolic image and its tiles."""
    return with_every_size(size, tuning.TYPICAL_IMAGE_SIDE)


def _best_patch(conv: _Convolution, target: TargetArch) -> int | None:
    channels, columns = estimate(conv.channel.extent), estimate(conv.column.extent)
    images = estimate(index.product([n if isinstance(n, int) else 1 for n in extents(conv.batch)]))
    depth = channels * estimate(index.product(extents([*conv.planes.values()])))
    costs = target.costs

    def cycles(points: int, positions: Sequence[Dim]) -> float:
        """Weights stream in while the products are computed, but not quite for free."""
        rows = images * _typical(index.product(positions))
        arithmetic = points * rows * depth * columns / (costs.fmas_per_cycle * target.lanes(F32))
        fetching = points * depth * columns * F32.itemsize / costs.memory_bytes_per_cycle
        return max(arithmetic, fetching) + min(arithmetic, fetching) / 4

    def with_transforms(patch: int) -> float:
        points, tiles = patch ** len(conv.taps), conv.tiles(patch)
        moved = (
            points * images * _typical(index.product(tiles)) * (channels + columns) * F32.itemsize
        )
        return cycles(points, tiles) + moved * costs.cycles_per_cached_byte

    patches = [patch for patch in PATCHES if min(conv.tile(patch)) > 1]
    best = min(patches, key=with_transforms)
    direct = cycles(estimate(index.product(extents(conv.taps))), extents(conv.spatial))
    is_quicker = (
        min(channels, columns) >= tuning.MIN_CHANNELS
        and tuning.MIN_WINOGRAD_GAIN * with_transforms(best) < direct
    )
    return best if is_quicker else None


def _along_each_axis(
    grid: np.ndarray, matrices: Sequence[np.ndarray], transform: Callable[..., list[Scalar]]
) -> np.ndarray:
    for axis, matrix in enumerate(matrices):
        grid = np.apply_along_axis(lambda x, m: np.array(transform(m, list(x))), axis, grid, matrix)
    return grid


def _chosen(grid: np.ndarray, position: Sequence[Dim]) -> Scalar:
    """The grid's element at a position. Unrolling the loops settles such a choice."""
    options = [_chosen(part, position[1:]) if position[1:] else part for part in grid]
    value = options[-1]
    for number in reversed(range(len(options) - 1)):
        value = select(equal(position[0], number), options[number], value)
    return value


def _gathered(conv: _Convolution, weight: Weight, loops: Sequence[Var]) -> np.ndarray:
    """The filters, with an axis for each of `loops`."""
    array = values_over(conv.filters, loops, {conv.filters.loads[0].tensor: weight})
    assert array is not None
    return array


def _derived_filters(conv: _Convolution, patch: int) -> list[Producer]:
    """Narrow filters are transformed in a first run, or the library would hold them wide."""
    matrices = [transforms(patch, taps).filter for taps in conv.kernel]
    factors = Weight.of("winograd_factors", reduce(np.multiply.outer, matrices).astype(F32))
    table, loops = Tensor(F32, factors.shape), conv.filter_loops
    axes = loop_vars(shape := (*[patch] * len(matrices), *extents(loops)))
    total: Scalar = const(0, F32)
    for taps in np.ndindex(conv.kernel):
        tap = substitute(conv.filters, [*conv.taps, *loops], [*taps, *axes[len(taps) :]])
        total = apply("fma", table[[*chain(*zip(axes, taps))]], tap, total)
    sources = conv.node.sources
    derived = Compute(Tensor(F32, shape), total, sources=sources, role=WINOGRAD_FILTER)
    return [Constant(table, factors, sources=sources), derived]


def _transformed_filters(conv: _Convolution, patch: int, weight: Weight) -> Constant:
    loops = conv.filter_loops
    shape = (*[patch] * len(conv.taps), *cast(tuple[int, ...], extents(loops)))

    def load() -> np.ndarray:
        array = _gathered(conv, weight, [*conv.taps, *loops])
        for axis, taps in enumerate(conv.kernel):
            array = transform_filters(transforms(patch, taps).filter, array, axis)
        return array

    return Constant(
        Tensor(F32, shape), Weight(weight.name, F32, shape, load), sources=conv.node.sources
    )


def _pixel(conv: _Convolution, paddings: Mapping[Tensor, Compute], at: Sequence[Dim]) -> Scalar:
    """The padded input at [batch..., spatial..., groups..., channel]."""
    taps = [*conv.taps, *conv.planes.values()]
    old = [*conv.batch, *conv.spatial, *conv.groups, conv.channel, *taps]
    element = substitute(conv.image, old, [*at, *[0] * len(taps)])
    if isinstance(element, Load) and element.tensor in paddings:
        return paddings[element.tensor].at(element.indices)
    return element


def _test(
    conv: _Convolution, patch: int, weight: Weight, paddings: Mapping[Tensor, Compute]
) -> tuple[list[Node], Scalar] | None:
    """Nodes and a condition that tell whether the algorithm is accurate, unless it never is."""
    groups, count = extents(conv.groups), len(conv.spatial)
    # Each plane of a filter is judged as a filter of its own.
    columns = [conv.column, *conv.planes.values()]
    filters = _gathered(conv, weight, [*conv.groups, *columns, *conv.taps, conv.channel])
    shape = (-1, index.product(extents(columns)), math.prod(conv.kernel), conv.channel.extent)
    if (shares := shares_of(filters.reshape(cast(tuple[int, ...], shape)))) is None:
        return None
    image = Tensor(F32, (*conv.images, index.product(groups), *conv.padded, shape[-1]))
    *batch, group = loop_vars(image.shape)[: -count - 1]
    *position, channel = loop_vars(image.shape)[-count - 1 :]
    pixel = _pixel(conv, paddings, [*batch, *position, *index.unflatten(group, groups), channel])
    view = Compute(image, pixel, sources=conv.node.sources)
    return evenness_test(view, shares, conv.kernel, tuple(conv.tile(patch)), weight.name)


def _transformed_patches(
    conv: _Convolution, patch: int, paddings: Mapping[Tensor, Compute]
) -> Compute:
    count, sizes = len(conv.spatial), conv.tile(patch)
    places, depth = (*conv.images, *conv.tiles(patch)), [*conv.groups, conv.channel]
    axes = loop_vars(shape := (*[patch] * count, *places, *extents(depth)))
    point, place, channel = axes[:count], axes[count : -len(depth)], axes[-len(depth) :]
    batch, tiles = place[:-count], place[-count:]
    grid = np.empty([patch] * count, object)
    for offsets in np.ndindex(grid.shape):
        position = [tile * size + offset for tile, size, offset in zip(tiles, sizes, offsets)]
        # The last patches may reach past the input, for elements of the result that do not exist.
        inside = all_of(list(map(less, position, conv.padded)))
        grid[offsets] = when(inside, _pixel(conv, paddings, [*batch, *position, *channel]), 0)
    matrices = [transforms(patch, taps).patch for taps in conv.kernel]
    body = _chosen(_along_each_axis(grid, matrices, transform_patch), point)
    node = Compute(Tensor(F32, shape), body, sources=conv.node.sources, role="winograd_input")
    return _unrolled(node, dict.fromkeys(point, patch))


def _unrolled(node: Compute, periods: Mapping[Dim, int]) -> Compute:
    """The node, scheduled to compute so many steps of those axes at once."""
    steps = zip(node.axes, node.result.shape)
    block = tuple(min(periods.get(axis, 1), index.bounds(extent)[1]) for axis, extent in steps)
    return replace(node, schedule={"kind": "unrolled", "block": block})


def _rewritten(
    conv: _Convolution, patch: int, filters: Tensor, paddings: Mapping[Tensor, Compute]
) -> list[Node]:
    count, sources = len(conv.spatial), conv.node.sources
    patches = _transformed_patches(conv, patch, paddings)
    places = (*extents(conv.batch), *conv.tiles(patch), *extents(conv.groups))
    products = Tensor(F32, (*[patch] * count, *places, conv.column.extent))
    summed = extents([*conv.planes.values(), conv.channel])
    loops = loop_vars((*products.shape, *summed))
    (*outer, column), (*taps, channel) = loops[: products.rank], loops[products.rank :]
    batch = (*outer[:count], *outer[len(outer) - len(conv.groups) :])
    source: list[Dim] = [*outer, channel]
    for axis, tap in zip(conv.planes, taps):
        source[count + conv.batch.index(axis)] += tap
    term = patches.result[source] * filters[(*batch, *taps, channel, column)]

    sizes = conv.tile(patch)
    tile = [*conv.batch, *(axis // size for axis, size in zip(conv.spatial, sizes))]
    grid = np.empty([patch] * count, object)
    for point in np.ndindex(grid.shape):
        grid[point] = products[(*point, *tile, *conv.groups, conv.column)]
    matrices = [transforms(patch, taps).result for taps in conv.kernel]
    within_tile = [axis % size for axis, size in zip(conv.spatial, sizes)]
    body = _chosen(_along_each_axis(grid, matrices, transform_result), within_tile)
    product = Compute(products, term, summed, "add", sources=sources, role="winograd_product")
    result = Compute(conv.node.result, body, sources=sources, role="winograd_output")
    return [patches, product, _unrolled(result, dict(zip(conv.spatial, sizes)))]


def _branch(condition: Scalar, fast: list[Node], direct: list[Node], tail: Compute | None) -> If:
    """Both sides end in the convolution's result. Each gets its own copy of the tail."""
    last = cast(Compute, fast[-1])
    if tail:
        fast = [*fast[:-1], fused(tail, last)]
        direct = [*direct, tail]
    return If(fast[-1].results, (), condition, _apart(fast), _apart(direct), sources=last.sources)


def _apart(nodes: Sequence[Node]) -> Graph:
    """A graph of the nodes with results of their own, which returns the last one's."""
    renamed = {node.results[0]: replace(node.results[0]) for node in nodes}
    producers = cast(Sequence[Producer], nodes)
    copies: list[Node] = [replace(n.renamed(renamed), result=renamed[n.result]) for n in producers]
    return Graph([], copies, [*copies[-1].results])


def _rewrite(
    graph: Graph, weights: Mapping[Tensor, Weight], target: TargetArch, is_outermost: bool
) -> None:
    users = graph.users()
    maps = {node.result: node for node in graph.nodes if isinstance(node, Compute) and is_map(node)}
    paddings = {result: node for result, node in maps.items() if _is_plain_padding(node)}
    replacements: dict[Node, list[Node]] = {}
    for node in graph.nodes:
        if not (conv := _match(node, weights)) or not (patch := _best_patch(conv, target)):
            continue
        weight = weights[conv.filters.loads[0].tensor]
        is_narrow = not isinstance(conv.filters, Load)
        if (is_narrow and not is_outermost) or not (test := _test(conv, patch, weight, paddings)):
            continue
        user, *others = users.get(conv.node.result, [None])
        is_free = not others and user not in replacements
        tail = (
            user if is_free and isinstance(user, Compute) and can_be_tail(conv.node, user) else None
        )
        padding = [paddings[tensor] for tensor in node.reads() if tensor in paddings]
        filters = (
            _derived_filters(conv, patch)
            if is_narrow
            else [_transformed_filters(conv, patch, weight)]
        )
        fast = _rewritten(conv, patch, filters[-1].result, paddings)
        replacements[node] = []
        replacements[tail or node] = [
            *filters,
            *test[0],
            _branch(test[1], fast, [*padding, node], tail),
        ]
    graph.nodes = [new for node in graph.nodes for new in replacements.get(node, [node])]
    drop_unread(graph)


def _is_plain_padding(node: Compute) -> bool:
    padding, axes = padding_of(node.body), varying(node.axes)
    return bool(padding and axes and index.coefficient(padding[1].offset, axes[-1]) == 1)


def run(program: Program) -> None:
    weights = constants(program.graph)
    for graph in program.graph.scopes():
        _rewrite(graph, weights, program.target, graph is program.graph)
