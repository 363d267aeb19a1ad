"""Gives each kernel a whole schedule for a GPU. What it has already is checked and kept."""

from dataclasses import replace

from occ.ir import index
from occ.ir.graph import Compute, Graph, Kernel, Schedule, Update, stages_of
from occ.ir.outline import outline
from occ.ir.patterns import estimate, is_reshape
from occ.schedule.choices import Choices, ImpossibleSchedule
from occ.schedule.fusion import steps_of
from occ.schedule.gpu.attention import choose_attention, find_attention
from occ.schedule.gpu.placement import why_on_cpu
from occ.schedule.gpu.products import FEW_ROWS, Product, choose_product, size_of
from occ.schedule.gpu.rows import Rows, choose_columns, choose_rows
from occ.schedule.gpu.runs import take_run
from occ.schedule.kernels import refused
from occ.schedule.nest import Nest, normalised
from occ.schedule.site import Site
from occ.targets import TargetArch
from occ.targets.gpus import GPU

Call = Kernel | Compute | Update

CPU = "cpu"  # the kind of a kernel that the host runs
_MIN_ROW = 8  # terms; a shorter sum is one thread's


def schedule_graph(graph: Graph, target: TargetArch) -> None:
    known: dict[tuple, Schedule] = {}
    for scope in graph.scopes():
        for number, node in enumerate(scope.nodes):
            if isinstance(node, Call) and not is_reshape(node):
                if (key := outline(node).key) not in known:
                    known[key] = schedule_of(node, target)
                scope.nodes[number] = replace(node, schedule=known[key])


def schedule_of(node: Call, target: TargetArch) -> Schedule:
    assert target.gpu
    choices = Choices(node.schedule)
    try:
        if why_on_cpu(node, target.gpu):
            choices.take("kind", CPU, [CPU])
        elif isinstance(node, Update):
            choices.take("kind", "update", ["update", CPU])
        elif nest := nest_of(Site(target), node):
            _choose_nest(choices, target.gpu, nest)
        else:
            _choose_fused(choices, target.gpu, node)
        return choices.schedule()
    except ImpossibleSchedule as error:
        raise refused(node, error) from None


def nest_of(site: Site, node: Kernel | Compute) -> Nest | None:
    """The node as one loop nest, unless it is a fusion of several."""
    step, *others = steps_of(stages_of(node))
    return None if others or step.blocks else normalised(site, step.nest, may_split=False)


def _choose_fused(choices: Choices, gpu: GPU, node: Kernel | Compute) -> None:
    if attention := find_attention(stages_of(node)):
        if choices.take("kind", "attention", ["attention", CPU]) != CPU:
            choose_attention(choices, gpu, attention)
    elif rows := Rows.of_stages(stages_of(node)):
        if choices.take("kind", "rows", ["rows", CPU]) != CPU:
            choose_rows(choices, gpu, rows)
    else:
        choices.take("kind", CPU, [CPU])  # as a CPU's passes have fused it


def _choose_nest(choices: Choices, gpu: GPU, nest: Nest) -> None:
    if not nest.reduction:
        if choices.take("kind", "map", ["map", CPU]) != CPU:
            take_run(choices, "run", nest.target, nest.axes, 4)
        return
    product = Product.of(nest)
    kinds = [*["contraction"] * bool(product), *_reduction_kinds(nest), CPU]
    best = kinds[bool(product and not product.is_worth_tiling)]
    if (kind := choices.take("kind", best, kinds)) == "contraction":
        assert product
        choose_product(choices, gpu, nest, product)
        _choose_for_few_rows(choices, gpu, nest, product)
    elif kind != CPU:
        _choose_reduction(choices, gpu, nest)


def _reduction_kinds(nest: Nest) -> list[str]:
    """The better first."""
    is_row = estimate(nest.depth) >= _MIN_ROW and Rows.of_nest(nest).reads_along_rows
    return ["rows", "columns"] if is_row or not nest.axes else ["columns", "rows"]


def _choose_reduction(choices: Choices, gpu: GPU, nest: Nest, results: int | None = None) -> None:
    if choices["kind"] == "rows":
        choose_rows(choices, gpu, Rows.of_nest(nest), results)
    else:
        choose_columns(choices, gpu, nest, results)


def _choose_for_few_rows(choices: Choices, gpu: GPU, nest: Nest, product: Product) -> None:
    """A decoder's products have many rows for a prompt, and then one for each token."""
    rows, columns = size_of(product.rows), size_of(product.columns)
    if index.bounds(rows)[0] > FEW_ROWS or isinstance(rows, int) or not isinstance(columns, int):
        return
    if not isinstance(given := choices.given.get("few_rows", {}), dict):
        raise ImpossibleSchedule("few_rows must be a schedule")
    own, kinds = Choices(given), _reduction_kinds(nest)
    own.take("kind", kinds[0], kinds)
    _choose_reduction(own, gpu, nest, columns * estimate(size_of(product.batch)))
    choices["few_rows"] = own.schedule()
