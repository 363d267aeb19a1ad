"""Runs torch.export on a module or a function."""

import copy
import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import sympy
import torch
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import guard_bool

from occ.errors import OccError, UsageError, cause_of
from occ.frontends.pytorch.caches import is_cache
from occ.frontends.pytorch.fingerprint import same_results
from occ.frontends.pytorch.guards import sizes_of
from occ.frontends.pytorch.nesting import TENSOR, Arguments, Nest, argument_leaf, split_examples
from occ.frontends.pytorch.places import is_users, noting_every_line
from occ.frontends.pytorch.private import export_patches, pytree, shape_env_of
from occ.frontends.pytorch.slots import BufferWatch, NewSlots, Slot, holding
from occ.frontends.pytorch.small_sizes import (
    SMALLEST_GENERAL,
    SizeTests,
    excludes_one,
    holds_from,
    with_ones,
)
from occ.frontends.pytorch.snapshot import Snapshot
from occ.frontends.pytorch.traced import Traced
from occ.runtime.tensors import as_array, is_tensor

_CONSTANTS = (bool, int, float, str, type(None))
_NOISE = "(?s).*(_flat_weights|Manually populate|_check_is_size|assigned during export)"


class _Flat(torch.nn.Module):
    """Takes and returns only tensors, so that export need know nothing of how they are nested."""

    def __init__(self, function: Callable[..., Any], call: Callable[..., list[Any]]) -> None:
        super().__init__()
        self.model, self.call = getattr(function, "__self__", function), call

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        return self.call(tensors)


@dataclass(frozen=True)
class Traceable:
    """A module or a function, and the tensors among its example arguments."""

    source: Any
    origin: str
    arguments: Arguments
    examples: Sequence[Any]
    shapes: Sequence[Sequence[int | str]]

    @staticmethod
    def of(source: Any, examples: Any, shapes: Mapping[str, Sequence[int | str]]) -> "Traceable":
        origin = getattr(source, "__name__", None) or type(source).__name__
        if examples is None:
            raise UsageError(f"{origin}: it needs example inputs", "occ.compile(model, (x,))")
        source = getattr(source, "_orig_mod", source)  # what torch.compile has wrapped
        arguments, given = _arguments(source, *split_examples(examples))
        if unknown := [name for name in shapes if name not in arguments.names]:
            known = ", ".join(arguments.names)
            raise UsageError(f"{origin}: there is no input '{unknown[0]}'; the inputs are {known}")
        declared = [tuple(shapes.get(name, x.shape)) for name, x in zip(arguments.names, given)]
        return Traceable(source, origin, arguments, given, declared)

    @property
    def names(self) -> list[str]:
        return self.arguments.names

    @contextmanager
    def blaming(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
            place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
            cause = cause_of(error)
            names = self.names
            cause = re.sub(r"L\['tensors'\]\[(\d+)\]", lambda k: names[int(k[1])], cause)
            is_branch = "data-dependent" in cause
            raise OccError(
                f"{self.origin}: {place}torch.export cannot trace it: {cause}",
                "torch.cond for a branch on a tensor's value" if is_branch else None,
            ) from error


def trace(function: Traceable, slots: Sequence[Slot]) -> Traced:
    """Raises `NewSlots` if it assigns to a buffer that is not among the slots."""
    examples = [*function.examples, *(slot.first for slot in slots)]
    shapes = [*function.shapes, *(slot.shape for slot in slots)]
    source, origin = function.source, function.origin
    return _Tracer(source, origin, function.arguments, examples, shapes, slots).traced()


@dataclass(frozen=True)
class _Run:
    program: ExportedProgram
    results: Nest
    tests: SizeTests
    changes_state: bool

    def kinds(self) -> list:
        values = (node.meta["val"] for node in self.program.graph.output_node().args[0])
        return [(x.ndim, x.dtype) if torch.is_tensor(x) else type(x) for x in values]


@dataclass(frozen=True)
class _Tracer(Traceable):
    slots: Sequence[Slot]

    @property
    def names(self) -> list[str]:
        return [*self.arguments.names, *(slot.name for slot in self.slots)]

    def traced(self) -> Traced:
        watch = BufferWatch(self.source, self.slots)
        try:
            run = self._run(watch=watch)
            if run.changes_state and not self._repeats(run):
                raise OccError(
                    f"{self.origin}: its results depend on an attribute or a variable that it "
                    "changes, and a compiled model keeps state only in buffers",
                    "register_buffer, or pass the state in and return it, or use torch.compile",
                )
        except OccError:
            if watch.assigned:
                raise NewSlots(watch.assigned) from None
            raise
        if _depends_on_strides(run.program, self.examples):
            raise OccError(
                f"{self.origin}: it uses as_strided, and a compiled model does not keep its "
                "inputs' strides or offsets",
                ".clone(memory_format=torch.contiguous_format) of each example",
            )
        return self._with_small_sizes(run, ())

    def _repeats(self, run: _Run) -> bool:
        """A second call gives the same if the first has only kept a log or a table."""
        try:
            return same_results(run.program, self._run(calls=2).program, with_effects=False)
        except OccError:
            return False

    def _with_small_sizes(self, run: _Run, settled: Sequence[str]) -> Traced:
        """Where a branch on a small size matters, a size of 1 gets a trace of its own.

        Sizes that no trace covers fail a guard. Earlier cases have taken 1 for those in `settled`.
        """
        small = list(filter(excludes_one, run.tests.conditions))
        idle, at_one = list[sympy.Symbol](), dict[str, Traced]()
        for size, names in self._names_of_sizes(run).items():
            if names[0] in settled or not any(size in x.free_symbols for x in small):
                continue
            others = (ones for count in range(len(idle) + 1) for ones in combinations(idle, count))
            if all(self._is_the_same(run, (size, *ones)) for ones in others):
                idle.append(size)
            elif special := self._at_one(run, names, (*settled, *at_one)):
                at_one[names[0]] = special
        guards, not_zero = list[Any](), set(run.tests.not_zero)
        for x in run.tests.conditions:
            if x not in small or not x.free_symbols <= set(idle):
                guards.append(x)
            else:
                not_zero |= {size for size in x.free_symbols if x.subs(size, 0) is not sympy.true}
        sizes = shape_env_of(run.program.graph_module)
        guards += sorted(f"{sizes.replace(size)} > 0" for size in not_zero)
        trees = self.arguments, run.results
        return Traced(run.program, self.origin, *trees, guards, self.shapes, at_one, self.slots)

    def _names_of_sizes(self, run: _Run) -> dict[sympy.Expr, list[str]]:
        inputs = run.program.graph.find_nodes(op="placeholder")[-len(self.shapes) :]
        names: dict[sympy.Expr, list[str]] = {}
        for size, (_, node, axis) in sizes_of(inputs):
            names.setdefault(size, []).append(str(self.shapes[inputs.index(node)][axis]))
        return names

    def _is_the_same(self, run: _Run, ones: Sequence[sympy.Symbol]) -> bool:
        """Whether the program does the same when its tests take those sizes to be 1."""
        try:
            other = self._run(ones)
        except OccError:
            return False
        pairs = [(excludes_one(x), with_ones(x, ones)) for x in run.tests.conditions]
        covered = [x for is_small, x in pairs if not is_small or holds_from(SMALLEST_GENERAL, x)]
        return (
            all(condition in covered for condition in other.tests.conditions)
            and other.tests.not_zero <= run.tests.not_zero
            and other.results == run.results
            and same_results(run.program, other.program, ones)
        )

    def _at_one(self, run: _Run, names: Sequence[str], settled: Sequence[str]) -> Traced | None:
        """None if the program fails there, or returns what one signature cannot describe."""
        shapes = [[1 if size in names else size for size in shape] for shape in self.shapes]
        tracer = replace(self, shapes=shapes)
        try:
            special = tracer._run()
        except OccError:
            return None
        is_alike = (special.results, special.kinds()) == (run.results, run.kinds())
        return tracer._with_small_sizes(special, settled) if is_alike else None

    def _run(
        self, ones: Sequence[sympy.Symbol] = (), calls: int = 1, watch: BufferWatch | None = None
    ) -> _Run:
        """Leaves the source and its arguments as they were."""
        arguments, source = self.arguments, self.source
        stand_in = partial(_stand_in, {})
        tensors = tuple(map(stand_in, self.names, self.examples, self.shapes))
        dynamic = tuple(
            {axis: Dim.DYNAMIC for axis, size in enumerate(shape) if isinstance(size, str)}
            for shape in self.shapes
        )
        outcomes: list[tuple[Nest, bool]] = []

        def call(tensors: Sequence[torch.Tensor]) -> list[Any]:
            _equate_namesakes(tensors, self.shapes)
            state, count = Snapshot(source), len(arguments.names)
            for is_last in [False] * (calls - 1) + [True]:
                own = [x if is_last else x.clone() for x in tensors[:count]]
                args, kwargs = arguments.filled(own)
                with (
                    arguments.undoing_writes(),
                    holding(self.slots, tensors[count:]) as held,
                    watch.watching() if watch else nullcontext(),
                ):
                    leaves, spec = pytree.tree_flatten(source(*args, **kwargs))
                    kept = held()
            results = Nest(spec, list(map(_result_leaf, leaves)))
            outcomes.append((results, state.has_changed()))
            return [*(x for x, leaf in zip(leaves, results.leaves) if leaf is TENSOR), *kept]

        with ExitStack() as stack:
            stack.callback(Snapshot(source).restore)
            for context in (self.blaming(), torch.no_grad(), noting_every_line()):
                stack.enter_context(context)
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", _NOISE)
            if any(dynamic):  # or a recurrent layer's shape is worked out by unrolling it
                stack.enter_context(export_patches.register_lstm_while_loop_decomposition())
                stack.enter_context(export_patches.register_gru_while_loop_decomposition())
            if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
                source = _unscripted(source, *arguments.filled(tensors))
            stack.enter_context((tests := SizeTests(ones)).watching())
            program = torch.export.export(
                _Flat(source, call),
                tensors,
                {},
                dynamic_shapes=(dynamic,) if any(dynamic) else None,
            )
        results, changes_state = outcomes[-1]
        return _Run(program, results, tests, changes_state)


def _arguments(
    source: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Arguments, list]:
    """Also gives the examples' tensors."""
    parameters = _parameter_names(source)
    names = [*parameters, *(f"arg{k}" for k in range(len(parameters), len(args)))][: len(args)]
    order = {name: position for position, name in enumerate(parameters)}
    keywords = sorted(kwargs.items(), key=lambda item: order.get(item[0], len(order)))
    nests, tensors = {}, list[Any]()
    for name, value in (*zip(names, args), *keywords):
        leaves, spec = pytree.tree_flatten(value)
        nests[name] = Nest(spec, list(map(argument_leaf, leaves)))
        tensors += filter(is_tensor, leaves)
    return Arguments(nests, len(args)), tensors


def _parameter_names(source: Any) -> list[str]:
    function = source.forward if isinstance(source, torch.nn.Module) else source
    if isinstance(function, torch.ScriptMethod | torch.jit.ScriptFunction):
        return [each.name for each in function.schema.arguments if each.name != "self"]
    if inspect.isbuiltin(function):
        return []
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _stand_in(
    named: dict[str, int], name: str, example: Any, shape: Sequence[int | str]
) -> torch.Tensor:
    """A tensor of its own, since export would take two inputs that share memory to be one."""
    if len(shape) != len(example.shape):
        raise UsageError(f"input '{name}' has rank {len(example.shape)}, not {len(shape)}")
    sizes = [
        named.setdefault(size, max(own, SMALLEST_GENERAL)) if isinstance(size, str) else size
        for size, own in zip(shape, example.shape)
    ]
    if min(sizes, default=0) < 0:
        raise UsageError(f"input '{name}' cannot have the shape {list(shape)}")
    if isinstance(example, torch.Tensor):
        return torch.zeros(sizes, dtype=example.dtype, device=example.device)
    return torch.zeros(sizes, dtype=getattr(torch, np.dtype(as_array(example).dtype).name))


def _equate_namesakes(tensors: Sequence[Any], shapes: Sequence[Sequence[int | str]]) -> None:
    first: dict[str, Any] = {}
    for tensor, shape in zip(tensors, shapes):
        for size, name in zip(tensor.shape, shape):
            if isinstance(name, str):
                guard_bool(first.setdefault(name, size) == size)


def _depends_on_strides(program: ExportedProgram, examples: Sequence[Any]) -> bool:
    """Whether an example that is not row-major leads to an `as_strided`."""
    inputs = program.graph.find_nodes(op="placeholder")
    unusual = {node for node, x in zip(inputs[::-1], examples[::-1]) if not _is_row_major(x)}
    for node in program.graph.nodes:
        if not unusual.isdisjoint(node.all_input_nodes):
            unusual.add(node)
    return any(str(node.target).startswith("aten.as_strided") for node in unusual)


def _is_row_major(x: Any) -> bool:
    return not torch.is_tensor(x) or (x.is_contiguous() and x.storage_offset() == 0)


def _result_leaf(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
        return TENSOR
    if isinstance(leaf, _CONSTANTS):
        return leaf
    if is_cache(leaf):
        return None
    message = f"the compiled model returns None in place of a {type(leaf).__name__}"
    warnings.warn(message, stacklevel=1)
    return None


def _unscripted(source: Any, args: list[Any], kwargs: dict[str, Any]) -> Callable[..., Any]:
    from occ.frontends.pytorch.private import TS2EPConverter

    if isinstance(source, torch.jit.ScriptModule):
        source = copy.deepcopy(source)  # the converter runs it on real tensors
    module = TS2EPConverter(source, (*args, *kwargs.values())).convert().module()
    return lambda *args, **kwargs: module(*args, *kwargs.values())
