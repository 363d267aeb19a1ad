"""occ as a standard ONNX backend: `prepare`, `run_model`, `run_node` and `supports_device`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

import occ
from occ.errors import OccError, UsageError
from occ.frontends.onnx.support import unsupported_operators

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._compiled = occ.compile(model, **options)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs can be indexed either way."""
        signature = self._compiled.signature
        feeds = _by_name(inputs, [spec.name for spec in signature.inputs])
        results = self._compiled.run({name: _array(value) for name, value in feeds.items()})
        names = [spec.name for spec in signature.outputs]
        return base.namedtupledict("Outputs", names)(*(results[name] for name in names))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
    return supports_device(device) and not unsupported_operators(model)


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
    """Compiles the model. Of the options, `threads` and `pipeline` are as for `occ.compile`."""
    if not supports_device(device):
        raise UsageError(f"the device must be CPU, not {device}")
    return _Prepared(model, threads=options.get("threads"), pipeline=options.get("pipeline"))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    **options: Any,
) -> tuple[Any, ...]:
    """Runs one node, at the opset given by `opset_version` or else the newest."""
    given = _by_name(inputs, [name for name in node.input if name])
    feeds = {name: np.asarray(_array(value)) for name, value in given.items()}
    infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opset = helper.make_opsetid("", options.get("opset_version", onnx.defs.onnx_opset_version()))
    graph = helper.make_graph([node], node.op_type, infos, outputs)
    return run_model(helper.make_model(graph, opset_imports=[opset]), feeds, device, **options)


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise OccError(f"the model takes {len(names)} input(s), but was given {len(values)}")
    return dict(zip(names, values))


def _array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
