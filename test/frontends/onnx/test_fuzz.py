"""Mutates the node suite's models at random: each must work, or be refused with a message."""

import random
from collections import defaultdict

import numpy as np
import onnx
import pytest
from frontends.onnx.test_node_suite import all_cases
from support.onnx_models import FULL, assert_close, run

import occ
from occ.abi.element_types import numpy_dtype
from occ.frontends.onnx.structure import all_nodes, subgraphs

NUMBERS = [0, 1, 2, 3, -1, -2, 7, 2**31, 2**62, -(2**63)]


def change_dimension(rng, graph):
    dims = rng.choice(graph.input).type.tensor_type.shape.dim
    rng.choice(dims).dim_value = rng.choice(NUMBERS)


def change_rank(rng, graph):
    dims = rng.choice(graph.input).type.tensor_type.shape.dim
    dims.pop() if dims and rng.random() < 0.5 else dims.add(dim_value=rng.randrange(3))


def change_type(rng, graph):
    rng.choice(graph.input).type.tensor_type.elem_type = rng.randrange(30)


def change_attribute(rng, graph):
    attribute = rng.choice(rng.choice(graph.node).attribute)
    if attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(NUMBERS)
    else:
        attribute.i, attribute.f, attribute.s = rng.choice(NUMBERS), rng.choice(NUMBERS), b"\xff"


def drop_attribute(rng, graph):
    attributes = rng.choice(graph.node).attribute
    attributes.remove(rng.choice(attributes))


def rewire(rng, graph):
    names = ["", *(x.name for x in graph.input), *(y for node in graph.node for y in node.output)]
    inputs = rng.choice(graph.node).input
    inputs[rng.choice(range(len(inputs)))] = rng.choice(names)


def drop_input(rng, graph):
    del rng.choice(graph.node).input[-1]


MUTATIONS = [change_dimension, change_rank, change_type, change_attribute]
MUTATIONS += [drop_attribute, rewire, drop_input]


def mutants(seed, count):
    rng = random.Random(seed)
    by_operator = defaultdict(list)
    for case in all_cases().values():
        if len(case.model.graph.node) < 4:
            by_operator[case.model.graph.node[-1].op_type].append(case.model)
    while count:
        model = onnx.ModelProto()
        model.CopyFrom(rng.choice(rng.choice(list(by_operator.values()))))
        graphs = [
            model.graph,
            *(g for node in all_nodes(model.graph.node) for g in subgraphs(node)),
        ]
        try:
            rng.choice(MUTATIONS)(rng, rng.choice(graphs))
        except IndexError:
            continue  # the model has nothing of that kind
        count -= 1
        yield model


@pytest.mark.parametrize("seed", range(10 if FULL else 1))
def test_mutants_import_or_are_refused(seed):
    target, imported = occ.TargetArch.detect_host(), 0
    for model in mutants(seed, 500):
        try:
            assert "@main_graph" in occ.ONNXFrontend().load(model, target).input_text()
            imported += 1
        except occ.OccError as error:
            assert str(error).startswith("model ")
    assert 50 < imported < 450


def small_feeds(model):
    """None if the model is refused, or too large to be worth running."""
    try:
        program = occ.ONNXFrontend().load(model, occ.TargetArch.detect_host())
    except occ.OccError:
        return None
    graph, rng = program.graph, np.random.default_rng(0)
    tensors = [*graph.inputs, *(tensor for node in graph.walk() for tensor in node.results)]
    if any(isinstance(n, int) and n > 2**16 for x in tensors for n in (x.size, *x.shape)):
        return None
    return {
        spec.name: rng.integers(-1, 3, [n if isinstance(n, int) else 2 for n in spec.shape]).astype(
            numpy_dtype(spec.dtype)
        )
        for spec in program.signature.inputs
    }


@pytest.mark.parametrize("seed", range(5 if FULL else 1))
def test_mutants_that_import_give_one_answer(seed):
    for model in mutants(100 + seed, 60):
        if (feeds := small_feeds(model)) is None:
            continue
        try:
            expected = run(model, feeds, "plain")
        except occ.OccError as error:
            with pytest.raises(occ.OccError) as optimised:
                run(model, feeds)
            assert str(optimised.value) == str(error)
        else:
            assert_close(run(model, feeds), expected, 1e-2, 1e-4, model.graph.name)
