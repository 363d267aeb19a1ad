"""Mutates the node suite's models at random: each must import, or be refused with a message."""

import random

import onnx
import pytest
from frontends.onnx.test_node_suite import FULL, all_cases

import occ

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
    small = [case for case in all_cases().values() if len(case.model.graph.node) < 4]
    while count:
        model = onnx.ModelProto.FromString(rng.choice(small).model.SerializeToString())
        try:
            rng.choice(MUTATIONS)(rng, model.graph)
        except IndexError:
            continue  # the model has nothing of that kind
        count -= 1
        yield model


@pytest.mark.parametrize("seed", range(10 if FULL else 1))
def test_mutants_import_or_are_refused(seed):
    target, imported = occ.TargetArch.detect_host(), 0
    for model in mutants(seed, 500):
        try:
            occ.ONNXFrontend().load(model, target)
            imported += 1
        except occ.OccError as error:
            assert str(error).startswith("model ")
    assert 50 < imported < 450
