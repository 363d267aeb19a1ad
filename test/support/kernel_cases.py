"""Small ONNX graphs with their inputs, and a way to check many of them in one compilation."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

from support.accuracy import allowances, difference, function_draws, model_draws
from support.onnx_models import DEFAULT_OPSET, run_reference


@dataclass(frozen=True)
class Data:
    """Random elements. A dimension is a number or a name."""

    shape: tuple
    dtype: np.dtype
    between: tuple | None
    is_weight: bool
    among: tuple = ()  # values that each replace one element

    def sample(self, name, sizes):
        shape = [sizes.get(dim, dim) for dim in self.shape]
        random = np.random.default_rng([zlib.crc32(name.encode()), *shape])
        if self.dtype.kind != "f":
            low, high = self.between or {"b": (0, 2), "u": (0, 50), "i": (-50, 50)}[self.dtype.kind]
            return np.asarray(random.integers(low, high, shape), self.dtype)
        values = random.uniform(*self.between, shape) if self.between else random.normal(size=shape)
        values = np.array(values, self.dtype)
        if values.size:
            values.flat[random.integers(values.size, size=len(self.among))] = self.among
        return values


def given(*shape, dtype="float32", between=None, among=()):
    return Data(shape, np.dtype(dtype), between, is_weight=False, among=among)


def weight(*shape, dtype="float32", between=None):
    return Data(shape, np.dtype(dtype), between, is_weight=True)


class Case:
    """Nodes in ONNX's text syntax, one to a line. The results named y... are the outputs.

    A tensor is `given(...)`, `weight(...)`, an array, a float, or int64s as a number or a list.
    """

    def __init__(self, text, /, **tensors):
        self.text, self.tensors, self.runs, self.expect = text, tensors, [{}], None
        self.rounding = {}

    def at(self, **sizes):
        """One run for each position in the lists, which give the named dimensions."""
        self.runs = [dict(zip(sizes, values)) for values in zip(*sizes.values(), strict=True)]
        return self

    def equal_to(self, function, rounding=None):
        """Expects `function(**tensors)`, where ONNX Runtime has no answer.

        `rounding` maps the names of some tensors to what is done to them first.
        """
        self.expect, self.rounding = function, rounding or {}
        return self

    def static(self):
        """A case for each run, with its sizes known to the compiler."""

        def fixed(x, sizes):
            is_data = isinstance(x, Data)
            return replace(x, shape=tuple(sizes.get(d, d) for d in x.shape)) if is_data else x

        return [
            Case(self.text, **{k: fixed(x, run) for k, x in self.tensors.items()}).equal_to(
                self.expect, self.rounding
            )
            for run in self.runs
        ]

    def both(self):
        return [self, *self.static()]

    @property
    def inputs(self):
        return {k: x for k, x in self.tensors.items() if isinstance(x, Data) and not x.is_weight}

    def feeds(self, run):
        sizes = self.runs[run % len(self.runs)]
        return {name: x.sample(name, sizes) for name, x in self.inputs.items()}

    def constants(self):
        return {
            name: x.sample(name, {})
            if isinstance(x, Data)
            else np.asarray(x, {float: np.float32, list: np.int64}.get(type(x)))
            for name, x in self.tensors.items()
            if name not in self.inputs
        }

    def model(self, prefix=""):
        nodes = onnx.parser.parse_graph(f"case () => () {{ {self.text} }}").node
        inputs = [
            helper.make_tensor_value_info(
                name,
                helper.np_dtype_to_tensor_dtype(x.dtype),
                [prefix + dim if isinstance(dim, str) else dim for dim in x.shape],
            )
            for name, x in self.inputs.items()
        ]
        outputs = [onnx.ValueInfoProto(name=y) for n in nodes for y in n.output if y[:1] == "y"]
        weights = [numpy_helper.from_array(x, name) for name, x in self.constants().items()]
        graph = helper.make_graph(nodes, "case", inputs, outputs, weights)
        return _model_of(onnx.compose.add_prefix_graph(graph, prefix) if prefix else graph)

    def expected(self, run):
        if self.expect is None:
            return run_reference(self.model(), self.feeds(run))
        return self._call_expect(self._arguments(run))

    def fault(self, run, actual):
        """What is wrong with a run's outputs, or None."""
        expected, feeds = self.expected(run), self.feeds(run)
        if difference(actual, expected, [0] * len(expected)) is None:
            return None
        if self.expect is None:
            draws = model_draws(self.model(), feeds)
        else:
            draws = function_draws(self._call_expect, self._arguments(run))
        is_tame = not any(x.among for x in self.inputs.values())
        return difference(actual, expected, allowances(expected, draws, is_capped=is_tame))

    def _arguments(self, run):
        tensors = self.feeds(run) | self.constants()
        with np.errstate(all="ignore"):
            return tensors | {name: change(tensors[name]) for name, change in self.rounding.items()}

    def _call_expect(self, tensors):
        with np.errstate(all="ignore"):
            results = self.expect(**tensors)
        return [np.asarray(x) for x in (results if isinstance(results, list) else [results])]

    def __repr__(self):
        def spelt(x):
            if not isinstance(x, Data):
                return repr(x)
            parts = [*map(repr, x.shape)] + [f"dtype='{x.dtype}'"] * (x.dtype != np.float32)
            parts += [f"between={x.between}"] * bool(x.between)
            parts += [f"among={x.among}"] * bool(x.among)
            return f"{'weight' if x.is_weight else 'given'}({', '.join(parts)})"

        tensors = ", ".join(f"{name}={spelt(x)}" for name, x in self.tensors.items())
        sizes = ", ".join(f"{name}={[run[name] for run in self.runs]}" for name in self.runs[0])
        return f'Case("""{self.text}""", {tensors})' + (f".at({sizes})" if sizes else "")


def _model_of(graph):
    opsets = [helper.make_opsetid("", DEFAULT_OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def run_together(machine, cases, pipeline="default"):
    """Yields each case, the number of each of its runs, and the outputs of that run."""
    graph, models = onnx.GraphProto(), [case.model(f"c{k}_") for k, case in enumerate(cases)]
    for model in models:
        graph.MergeFrom(model.graph)
    compiled = machine.compile(_model_of(graph), pipeline)
    for run in range(max(len(case.runs) for case in cases)):
        # A case that has had all its runs repeats the first.
        feeds = [case.feeds(run if run < len(case.runs) else 0) for case in cases]
        results = compiled({f"c{k}_{n}": x for k, own in enumerate(feeds) for n, x in own.items()})
        for case, model in zip(cases, models):
            if run < len(case.runs):
                yield case, run, [results[output.name] for output in model.graph.output]


def check(machine, cases, pipeline="default"):
    """Compares the machine's share of the cases with their references."""
    faults = [
        f"{case}\nrun {run}: {fault}"
        for case, run, actual in run_together(machine, machine.share(cases), pipeline)
        if (fault := case.fault(run, actual))
    ]
    assert not faults, "\n\n".join(faults)
