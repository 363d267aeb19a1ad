"""occ as a standard ONNX backend: `prepare`, `run_model`, `run_node` and `supports_device`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend import base

import occ
from occ.errors import OccError, UsageError
from occ.frontends.onnx.containers_at_edges import has_containers, run_with_containers
from occ.frontends.onnx.interface import input_infos
from occ.frontends.onnx.support import unsupported_operators

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(base.BackendRep):
    """A model with a sequence or an optional among its inputs or outputs compiles at each run."""

    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._model, self._options = model, options
        self._compiled = None if has_containers(model) else occ.compile(model, **options)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs can be indexed either way."""
        given = _by_name(inputs, [info.name for info in input_infos(self._model.graph)])
        feeds = {name: _array(value) for name, value in given.items()}
        names = [info.name for info in self._model.graph.output]
        if self._compiled is None:
            results = run_with_containers(self._model, feeds, self._compile_and_run)
        else:
            results = list(map(self._compiled.run(feeds).get, names))
        return base.namedtupledict("Outputs", names)(*results)

    def _compile_and_run(
        self, model: onnx.ModelProto, feeds: Mapping[str, np.ndarray]
    ) -> Mapping[str, np.ndarray]:
        with occ.compile(model, **self._options) as compiled:
            return compiled.run(feeds)


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> bool:
    return supports_device(device) and not unsupported_operators(model)


def prepare(model: onnx.ModelProto, device: str = "CPU", **options: Any) -> base.BackendRep:
    """Compiles the model. It takes the `threads`, `pipeline` and `target` of `occ.compile`."""
    if not supports_device(device):
        raise UsageError(f"the device must be CPU, not {device}")
    return _Prepared(model, **{key: options.get(key) for key in ("threads", "pipeline", "target")})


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
        if missing := [name for name in names if name not in inputs]:
            raise OccError(f"missing input {missing[0]!r}")
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise OccError(f"the model takes {len(names)} input(s), but was given {len(values)}")
    return dict(zip(names, values))


def _array(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value
