"""Builds small ONNX models, and compares what occ makes of them with a reference."""

import os
import re

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import occ
from occ.errors import OccError

FULL = os.environ.get("OCC_FULL_SUITE") == "1"
DEFAULT_OPSET = 21
_MAX_LIST = 8  # a short integer vector may be a shape or axes, whose length must be static


def floats(*shape, seed=0, dtype=np.float32):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def refused(message):
    """Expects an error that contains `message`, at compile time or at run time."""
    return pytest.raises(OccError, match=re.escape(message))


def text_model(text, opset=DEFAULT_OPSET):
    """A graph in ONNX's text syntax, then any functions, in the domain "local"."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n'
    return onnx.parser.parse_model(header + text)


def node_model(op_type, *inputs, opset=DEFAULT_OPSET, constants=(), outputs=1, **attributes):
    """A model of one node, and its feeds. None leaves an input out; `constants` are positions."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(inputs)]
    feeds = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    results = [f"y{k}" for k in range(outputs)]
    node = helper.make_node(op_type, names, results, **attributes)
    infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    graph = helper.make_graph([node], "g", infos, [onnx.ValueInfoProto(name=y) for y in results])
    opsets = [helper.make_opsetid("", opset)]
    opsets += [helper.make_opsetid(node.domain, 1)] if node.domain else []
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    return with_constants(model, feeds, [names[k] for k in constants if names[k]])


def side_by_side(cases):
    """One model and its feeds from many (model, feeds), which is quicker to compile."""
    merged, all_feeds = onnx.ModelProto(), {}
    for k, (model, feeds) in enumerate(cases):
        merged.graph.MergeFrom(onnx.compose.add_prefix(model, f"case{k}_").graph)
        all_feeds |= {f"case{k}_{name}": x for name, x in feeds.items()}
    merged.opset_import.extend(model.opset_import)
    merged.ir_version = model.ir_version
    return merged, all_feeds


def with_constants(model, feeds, names):
    """The model with these inputs as initializers, and the feeds that remain."""
    model = _copy(model)
    kept = [info for info in model.graph.input if info.name not in names]
    del model.graph.input[:]
    model.graph.input.extend(kept)
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(feeds[n]), n) for n in names)
    return model, {name: x for name, x in feeds.items() if name not in names}


def with_symbolic_shapes(model, static=()):
    """Every dimension gets a name of its own, but for short lists and the inputs in `static`."""
    model = _copy(model)
    for info in model.graph.input:
        tensor = info.type.tensor_type
        dims = tensor.shape.dim
        is_integer = tensor.elem_type in (onnx.TensorProto.INT64, onnx.TensorProto.INT32)
        is_list = is_integer and len(dims) == 1 and dims[0].dim_value <= _MAX_LIST
        for axis, dim in enumerate(dims):
            if dim.HasField("dim_value") and not is_list and info.name not in static:
                dim.dim_param = f"{info.name}_{axis}"
    return model


def run(model, feeds, pipeline="default"):
    """occ's outputs, in order."""
    with occ.compile(model, pipeline=pipeline, threads=1) as compiled:
        results = compiled.run(feeds)
    return [results[output.name] for output in model.graph.output]


def run_reference(model, feeds, reference="onnxruntime"):
    if reference == "onnx":
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)
    return reference_session(model).run(None, feeds)


def reference_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_close(actual, expected, rtol=1e-5, atol=1e-6, note=""):
    """Types and shapes must be the same, and so must every value that is not a float."""
    assert len(actual) == len(expected), note
    for got, want in zip(actual, map(np.asarray, expected)):
        assert (got.dtype, got.shape) == (want.dtype, want.shape), note
        if "float" in want.dtype.name:
            with np.errstate(invalid="ignore"):
                got, want = got.astype(np.float64), want.astype(np.float64)
            np.testing.assert_allclose(got, want, rtol=rtol, atol=atol, err_msg=note)
        else:
            np.testing.assert_array_equal(got, want, err_msg=note)


def check(model, feeds, expected=None, *, reference="onnxruntime", symbolic=True, **tolerances):
    """Compares the results with `expected`, or else with the reference's outputs.

    The full suite adds the plain pipeline, and symbolic shapes: `symbolic` may be False, or list
    the inputs to keep.
    """
    feeds = {name: np.asarray(x) for name, x in feeds.items()}
    expected = run_reference(model, feeds, reference) if expected is None else expected
    variants = {"default": (model, "default")} | ({"plain": (model, "plain")} if FULL else {})
    static = symbolic if isinstance(symbolic, list | tuple) else ()
    if FULL and symbolic is not False and (general := with_symbolic_shapes(model, static)) != model:
        variants["symbolic"] = (general, "default")
    for note, (variant, pipeline) in variants.items():
        assert_close(run(variant, feeds, pipeline), expected, note=note, **tolerances)
    return expected


def check_node(
    op_type,
    *inputs,
    constants=(),
    run_time=True,
    expected=None,
    reference="onnxruntime",
    symbolic=True,
    rtol=1e-5,
    atol=1e-6,
    **node,
):
    """`check` on `node_model`; then, if `run_time`, once more with the constants as inputs."""
    model, feeds = node_model(op_type, *inputs, constants=constants, **node)
    options = {"reference": reference, "symbolic": symbolic, "rtol": rtol, "atol": atol}
    expected = check(model, feeds, expected, **options)
    if constants and run_time:
        actual = run(*node_model(op_type, *inputs, **node))
        assert_close(actual, expected, rtol, atol, "run-time operands")
    return expected


def _copy(model):
    return onnx.ModelProto.FromString(model.SerializeToString())
